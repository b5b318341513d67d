"""How kernels are compiled. They never allocate: their launchers hand them scratch arrays."""

import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np

Function = TypeVar("Function", bound=Callable[..., Any])

# Without the runtime there are no reference counts on arrays for threads to fight over.
_OPTIONS: dict[str, Any] = {
    "_nrt": False,
    "nogil": True,
    "fastmath": {"contract"},
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
}

# Numba's cache notices changes to a kernel's own file only, and kernels call into the others.
_FOLDER = Path(__file__).parent
_SHARED_DIGEST = zlib.crc32(
    b"".join(map(Path.read_bytes, [_FOLDER.parent / "operands.py", *sorted(_FOLDER.glob("*.py"))]))
)


# Marks a first value. Numba would otherwise compile each callee again for that one constant.
variable = cast(Callable[[int], int], np.int64)


def kernel(function: Function, **options: Any) -> Function:
    """Called from Python. Compiled on first use, and cached on disk under its qualified name."""
    function.__qualname__ += f"_{_SHARED_DIGEST:08x}"
    dispatcher: Any = numba.njit(**_OPTIONS | options)(function)
    with suppress(RuntimeError):  # no folder is writable, so every process compiles for itself
        dispatcher.enable_caching()
    return cast(Function, dispatcher)


def summing_kernel(function: Function) -> Function:
    """A kernel whose sums may go in any order, so that they can use vector registers."""
    return kernel(function, fastmath={"contract", "reassoc"})


def subroutine(function: Function) -> Function:
    """Called from kernels only."""
    options = {"no_cpython_wrapper": True, **_OPTIONS}
    return cast(Function, numba.njit(**options)(function))


def inlined(function: Function) -> Function:
    """A subroutine that is too small to be worth a call."""
    options = {"no_cpython_wrapper": True, "forceinline": True, **_OPTIONS}
    return cast(Function, numba.njit(**options)(function))


def intrinsic(definition: Callable[..., Any]) -> Callable[..., Any]:
    """Given argument types, `definition` returns a signature and a function that emits LLVM IR."""
    define: Callable[..., Callable[..., Any]] = numba.extending.intrinsic
    return define(definition)
