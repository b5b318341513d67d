"""The ways of recommending. Each is the `METHOD` of the module that has its name.

A new one needs its module, and its line in `gpucf.settings.METHOD_DEFAULTS`.
"""

from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from gpucf.engine.methods.method import Method


@cache
def method_named(name: str) -> "Method":
    method: Method = import_module(f"{__name__}.{name}").METHOD
    return method
