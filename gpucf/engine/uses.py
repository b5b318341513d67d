"""When each pair was last used, and so the order of a user's items."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpucf.data.interactions import Codes
from gpucf.data.meaning import Values
from gpucf.data.numbering import Numbering
from gpucf.data.records import Mask, Places, Records, firsts
from gpucf.data.times import NO_TIME, Times
from gpucf.engine.signal import Signal


class Uses(NamedTuple):
    """A row per pair, and a user's rows together. Having no time counts as the earliest moment."""

    users: Codes
    items: Codes
    likings: Values
    times: Times

    def take(self, rows: Mask | Places) -> "Uses":
        return Uses._make(column[rows] for column in self)

    def liked(self) -> "Uses":
        return self.take(self.likings > 0)

    def in_time_order(self, shuffle: NDArray[np.uint32] | None = None) -> "Uses":
        """Per user. Within one moment, rows go by `shuffle` if it is given."""
        by_time = self.times.argsort()
        keys = firsts(self.users).cumsum() * (len(by_time) + 1)
        keys[by_time] += firsts(self.times[by_time]).cumsum()
        if shuffle is not None:
            keys = keys << 23 | shuffle >> 9
        return self.take(keys.argsort())

    def bounds(self) -> tuple[Places, Places, Places, Places]:
        """Per row in time order: where its user's rows start and end, and then its moment's."""
        return *_run_bounds(firsts(self.users)), *_run_bounds(firsts(self.users, self.times))


class Reader(NamedTuple):
    """Turns records into uses, under one fit."""

    signal: Signal
    events: Numbering
    neutral: float | None

    def uses(self, records: Records) -> Uses:
        """Of records that ascend by pair."""
        users, items, values, likings = self.signal.cells(records, self.events)
        if self.neutral is not None:
            likings = (values - np.float64(self.neutral)).astype(np.float32)
        elif likings is None:
            likings = np.ones_like(values)
        times = records.column("times")
        if len(times) > len(values):
            first = firsts(records.pairs)
            is_liked = (likings > 0)[first.cumsum() - 1]
            is_undoing = is_liked & (self.signal.amounts_used(records, self.events) == 0)
            times = np.maximum.reduceat(np.where(is_undoing, NO_TIME, times), first.nonzero()[0])
        return Uses(users, items, likings, times)


def _run_bounds(first: Mask) -> tuple[Places, Places]:
    edges = np.append(first.nonzero()[0], len(first))
    run = first.cumsum()
    return edges[run - 1], edges[run]
