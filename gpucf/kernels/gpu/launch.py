"""How the kernels are declared."""

import inspect
from collections.abc import Callable
from typing import Any

import triton
import triton.language as tl


def helper(function: Callable[..., Any]) -> Any:
    """`triton.jit`, for a function that kernels call. The interpreter is quicker without it."""
    return function if triton.knobs.runtime.interpret else triton.jit(function)


def kernel(function: Callable[..., None]) -> Any:
    """`triton.jit`, compiled once per set of constants and element types.

    By default Triton compiles afresh whenever an integer or an address turns out to be 1 or a
    multiple of 16, which would stall live queries long after the warm-up.
    """
    parameters = inspect.signature(function).parameters.values()
    variables = [each.name for each in parameters if each.annotation is not tl.constexpr]
    return triton.jit(function, do_not_specialize=variables)
