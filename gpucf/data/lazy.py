"""A cached property that one thread can work out without holding up the others."""

import functools
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any, TypeVar

T = TypeVar("T")


def cached_property(compute: Callable[[Any], T]) -> "functools.cached_property[T]":
    """On Python 3.11, that of functools holds one lock for all instances while it computes."""
    cached = functools.cached_property(compute)
    vars(cached)["lock"] = nullcontext()
    return cached
