"""Keeping what was prepared from a matrix, so that a recompute's shards prepare it only once."""

import weakref
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from typing import Any, NamedTuple, Protocol, TypeVar, cast

from numpy.typing import NDArray
from torch import Tensor

from gpucf.kernels.operands import Sparse

_MOST_KEPT = 12
_KEPT_SHARE = 0.25  # of the memory budget


class Prepared(Protocol):
    @property
    def size_bytes(self) -> int: ...


T = TypeVar("T", bound=Prepared)


class _Kept(NamedTuple):
    result: Prepared
    watchers: list[weakref.ref[Tensor]]


class Keeper:
    """A result is found again while its sources are the same tensors, and none was written to.

    It goes when one of them does. Any thread may call: each step on the dict is atomic.
    """

    def __init__(self) -> None:
        self._kept: dict[Hashable, _Kept] = {}  # the least recently used first

    def reused(self, name: Hashable, sources: Sequence[Sparse], make: Callable[[], T]) -> T:
        parts = [part for source in sources for part in vars(source).values()]
        key, kept = (name, *map(_state, parts)), self._kept
        if (found := kept.pop(key, None)) is None:
            drop = partial(_drop, weakref.ref(self), key)  # a cycle would hold the memory for long
            found = _Kept(make(), [weakref.ref(t, drop) for t in parts if isinstance(t, Tensor)])
        kept[key] = found
        for oldest in list(kept)[:-_MOST_KEPT]:
            kept.pop(oldest, None)
        return cast(T, found.result)

    def trim(self, budget: int) -> int:
        """Keep the most recently used that fit in their share of it. Returns their size."""
        total = 0
        for key, found in reversed(self._kept.copy().items()):
            if total + found.result.size_bytes <= budget * _KEPT_SHARE:
                total += found.result.size_bytes
            else:
                self._kept.pop(key, None)
        return total

    def clear(self) -> None:
        self._kept.clear()


_LENT: ContextVar[Keeper | None] = ContextVar("keeper", default=None)


@contextmanager
def lending(keeper: Keeper, budget: int) -> Iterator[None]:
    """For this thread's products of matrices that no write changes while the keeper lives.

    The CPU back end keeps nothing otherwise: it writes through NumPy, which torch does not count.
    """
    token = _LENT.set(keeper)
    try:
        yield
    finally:
        _LENT.reset(token)
        keeper.trim(budget)


def lent() -> Keeper | None:
    return _LENT.get()


class Slot(NamedTuple):
    """Where a keeper holds what is prepared from one matrix. With no keeper, nothing stays."""

    keeper: Keeper | None = None
    sources: Sequence[Sparse] = ()
    room_bytes: int = 0

    @classmethod
    def of(cls, keeper: Keeper, source: Sparse, budget: int) -> "Slot":
        return cls(keeper, [source], int(budget * _KEPT_SHARE))

    def reused(self, make: Callable[[], T], name: str, *arrays: NDArray[Any]) -> T:
        """The result depends on the matrix, and on what those arrays hold."""
        if self.keeper is None:
            return make()
        return self.keeper.reused((name, *(a.tobytes() for a in arrays)), self.sources, make)


NO_SLOT = Slot()


def _drop(keeper: weakref.ref[Keeper], key: Hashable, _: object) -> None:
    if alive := keeper():
        alive._kept.pop(key, None)


def _state(part: Any) -> Hashable:
    """torch counts the writes to a tensor and its views, except in inference mode."""
    if not isinstance(part, Tensor):
        return cast(Hashable, part)
    return object() if part.is_inference() else (id(part), part._version)
