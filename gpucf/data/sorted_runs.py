"""The ledger's runs: records that ascend by pair. They are never changed, only struck out."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpucf.data.blocks import in_blocks
from gpucf.data.interactions import Codes
from gpucf.data.lazy import cached_property
from gpucf.data.meaning import Values
from gpucf.data.records import Pairs, Places, Records, firsts, pairs_of


class Run:
    def __init__(self, records: Records) -> None:
        self.records = records
        self.struck = np.zeros(records.size, bool)

    def __len__(self) -> int:
        return len(self.struck)

    @property
    def size_bytes(self) -> int:
        return sum(column.nbytes for column in (*self.records, self.struck) if column is not None)

    @property
    def has_columns(self) -> bool:
        """Whether any of its records may have a time or an event."""
        return self.records.times is not None or self.records.events is not None

    def find(self, lowest: Pairs, highest: Pairs) -> Places:
        """The records from each lowest pair up to and including its highest. Both ascend."""
        places = _within(self.records.pairs, lowest, highest)
        return places[~self.struck[places]]

    def take(self, places: Places) -> Records:
        return self.records.take(places)

    def standing(self) -> Records:
        return self.records.take(~self.struck) if self.struck.any() else self.records

    def merged(self, smaller: "Run") -> "Run":
        """A block at a time, so that a large run is never held three times."""
        own, extra = self.records, smaller.standing()
        struck = np.flatnonzero(self.struck)
        size = own.size - len(struck) + extra.size
        whole = Records._make(
            None if ours is None and theirs is None else np.empty(size, extra.column(name).dtype)
            for name, ours, theirs in zip(Records._fields, own, extra, strict=True)
        )
        places = own.pairs.searchsorted(extra.pairs)

        def merge(block: slice) -> None:
            first, last = places.searchsorted([block.start, block.stop + (block.stop == own.size)])
            lost_before, lost = struck.searchsorted([block.start, block.stop])
            kept = own.take(block).take(~self.struck[block] if lost > lost_before else slice(None))
            into = whole.take(slice(block.start - lost_before + first, block.stop - lost + last))
            _interleave(kept, extra.take(slice(first, last)), into)

        in_blocks(own.size, merge)
        return Run(whole)


def _interleave(many: Records, few: Records, into: Records) -> None:
    slots = many.pairs.searchsorted(few.pairs) + np.arange(few.size)
    is_other = np.ones(into.size, bool)
    is_other[slots] = False
    others = is_other if few.size else slice(None)
    for name, column in zip(Records._fields, into, strict=True):
        if column is not None:
            column[others], column[slots] = many.column(name), few.column(name)


class ByUser(NamedTuple):
    """Ratings or totals with no time, as a matrix holds them: each user's end at their `ends`."""

    ends: NDArray[np.int64]
    items: Codes
    values: Values

    def records(self) -> Records:
        users = np.arange(len(self.ends), dtype=np.int32).repeat(np.diff(self.ends, prepend=0))
        return Records(pairs_of(users, self.items), self.values)


class MatrixRun(Run):
    """Reads a matrix where it lies, so that the first write to a large one need not copy it."""

    def __init__(self, matrix: ByUser) -> None:
        self._matrix = matrix
        self._bounds = np.append(0, matrix.ends)
        self.struck = np.zeros(len(matrix.values), bool)

    @cached_property
    def records(self) -> Records:
        return self._matrix.records()

    @property
    def size_bytes(self) -> int:
        return self.struck.nbytes + self._bounds.nbytes

    @property
    def has_columns(self) -> bool:
        return False

    def find(self, lowest: Pairs, highest: Pairs) -> Places:
        users = lowest >> 32
        users = users[firsts(users) & (users < len(self._matrix.ends))]
        theirs = _ranges(self._bounds[users], self._bounds[users + 1])
        places = theirs[_within(self.take(theirs).pairs, lowest, highest)]
        return places[~self.struck[places]]

    def take(self, places: Places) -> Records:
        ends, items, values = self._matrix
        return Records(pairs_of(ends.searchsorted(places, "right"), items[places]), values[places])


def _within(pairs: Pairs, lowest: Pairs, highest: Pairs) -> Places:
    return _ranges(pairs.searchsorted(lowest), pairs.searchsorted(highest, "right"))


def _ranges(starts: Places, ends: Places) -> Places:
    counts = ends - starts
    shifts = (ends - counts.cumsum()).repeat(counts)
    places: Places = shifts + np.arange(len(shifts))
    return places
