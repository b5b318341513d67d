"""Each described item's tags and title words as numbers, read once and only when needed."""

from array import array
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpucf.data.numbering import Numbering
from gpucf.engine.finding import plain_words
from gpucf.results import Item
from gpucf.validation import SEPARATOR


class Features(NamedTuple):
    """The item at position p has codes[starts[p]:ends[p]]. None of this changes in place."""

    starts: NDArray[np.int64]
    ends: NDArray[np.int64]
    codes: NDArray[np.int32]
    width: int


class FeatureReader:
    def __init__(self, described: Mapping[str, Item]) -> None:
        self._described = described
        self._items: Numbering | None = None
        self._unread: set[str] = set()

    def forget(self, id_: str) -> None:
        if self._items is not None:
            self._unread.add(id_)

    def read(self, items: Numbering) -> Features:
        """The same object for as long as it holds. Every described item has a position."""
        if self._items is not items or self._is_mostly_outdated():
            self._items, self._unread, self._codes = items, set(self._described), dict[str, int]()
            nothing = np.zeros(0, np.int64)
            self._features, self._outdated = Features(nothing, nothing, np.zeros(0, np.int32), 0), 0
        if self._unread or len(self._features.starts) < items.capacity:
            self._features, self._unread = self._with(sorted(self._unread), items), set()
        return self._features

    def frozen(self, items: Numbering, view: Numbering) -> "FeatureReader":
        """For a view with the same positions, which later descriptions must not change."""
        reader = FeatureReader({})
        reader._features, reader._items, reader._outdated = self.read(items), view, 0
        return reader

    def _is_mostly_outdated(self) -> bool:
        return 2 * self._outdated > len(self._features.codes)

    def _with(self, ids: list[str], items: Numbering) -> Features:
        known, old = self._codes, self._features
        codes, bounds = array("i"), array("q", [0])
        for _, title, tags in map(self._described.__getitem__, ids):
            # No word holds the separator, so a tag never counts as the word that it spells.
            names = [*plain_words(title or "").split(), *(SEPARATOR + tag for tag in tags)]
            codes.extend(known.setdefault(name, len(known)) for name in dict.fromkeys(names))
            bounds.append(len(codes))
        new, positions = (0, items.capacity - len(old.starts)), items.find(ids)
        starts, ends = np.pad(old.starts, new), np.pad(old.ends, new)
        self._outdated += int((ends[positions] - starts[positions]).sum())
        places = np.array(bounds) + len(old.codes)
        starts[positions], ends[positions] = places[:-1], places[1:]
        return Features(starts, ends, np.append(old.codes, np.array(codes, np.int32)), len(known))
