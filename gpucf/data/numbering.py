"""Ids and their positions."""

import zlib
from collections.abc import Iterable, Sequence
from itertools import repeat

import numpy as np
from numpy.typing import NDArray

from gpucf.data.lazy import cached_property

UNKNOWN = -1


def scrambled(checksums: NDArray[np.uint32]) -> NDArray[np.uint32]:
    """Spread evenly over their range, by Fibonacci hashing. Those of similar ids are alike."""
    return checksums * np.uint32(0x9E3779B1)


class Numbering:
    """Positions never change. New ids take spare ones, so arrays seldom have to grow."""

    def __init__(self, names: Sequence[str] | range = ()) -> None:
        """A range stands for the ids "0", "1", ..., which are spelled out only when needed."""
        self._first_names = names
        self.capacity = len(names)

    @classmethod
    def in_id_order(cls, ids: Sequence[str]) -> tuple["Numbering", NDArray[np.int64]]:
        """With the position of each id. The order of a file's rows then cannot change any sum."""
        ascending = sorted(range(len(ids)), key=ids.__getitem__)
        positions = np.empty(len(ids), np.int64)
        positions[ascending] = np.arange(len(ids))
        return cls([ids[at] for at in ascending]), positions

    @cached_property
    def names(self) -> list[str]:
        return list(map(str, self._first_names))

    @cached_property
    def _positions(self) -> dict[str, int]:
        return dict(zip(self.names, range(len(self.names)), strict=True))

    def ascending(self) -> NDArray[np.int32]:
        """The positions, in id order."""
        count = len(self.names)
        if self._first_names != range(count):
            return np.array(sorted(range(count), key=self.names.__getitem__), np.int32)
        numbers, first = np.arange(count), 10
        while first < count:  # as text, numbers sort as if padded with zeros on the right
            numbers[:first] *= 10
            first *= 10
        return numbers.argsort(kind="stable").astype(np.int32)

    def checksums(self) -> NDArray[np.uint32]:
        """Per position, a number that depends on its id alone."""
        return np.fromiter(map(zlib.crc32, map(str.encode, self.names)), np.uint32)

    def find(self, ids: Iterable[str]) -> NDArray[np.int64]:
        """Positions, with UNKNOWN for an id that was never added."""
        return np.fromiter(map(self._positions.get, ids, repeat(UNKNOWN)), np.int64)

    def add(self, ids: Sequence[str]) -> NDArray[np.int64]:
        """The positions of the ids, taking new ones where needed."""
        positions = self.find(ids)
        if not (places := (positions == UNKNOWN).nonzero()[0].tolist()):
            return positions
        new = [ids[place] for place in places]
        for id_ in sorted(set(new)):
            self._positions[id_] = len(self.names)
            self.names.append(id_)
        if len(self.names) > self.capacity:
            self.capacity = len(self.names) + len(self.names) // 16 + 4
        positions[places] = self.find(new)
        return positions
