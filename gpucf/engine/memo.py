"""Results that are worked out once, and then looked up by a key."""

from collections.abc import Callable, Hashable
from typing import Any, Protocol, TypeVar, cast

T = TypeVar("T")


class Reuse(Protocol):
    def __call__(self, key: Hashable, derive: Callable[[], T], /) -> T:
        """`derive`'s result, or an earlier one under that key on the same data."""


def anew(key: Hashable, derive: Callable[[], T]) -> T:
    """A `Reuse` that keeps nothing."""
    return derive()


class Memo(dict[Hashable, Any]):
    """A `Reuse` that keeps everything. Its owner clears it when the data changes."""

    def __call__(self, key: Hashable, derive: Callable[[], T]) -> T:
        if key not in self:
            self[key] = derive()
        return cast(T, self[key])
