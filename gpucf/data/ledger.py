"""All the interactions of a data set, held so that a write costs what its own pairs hold."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gpucf.data.blocks import in_blocks
from gpucf.data.folding import fold
from gpucf.data.interactions import NO_EVENT, Codes, Interactions
from gpucf.data.numbering import UNKNOWN, Numbering
from gpucf.data.records import (
    NO_RECORDS,
    Pairs,
    Places,
    Records,
    firsts,
    halves,
    joined,
)
from gpucf.data.sorted_runs import ByUser, MatrixRun, Run
from gpucf.data.times import NO_TIME, Times, expired

_RUN_GROWTH = 16  # each run is at least this many times the size of the next
_SMALLEST_RUN = 2048  # rows; a smaller one is quicker to copy than to search beside another


class Change(NamedTuple):
    """What some pairs hold now, and what they will hold once it is committed."""

    pairs: Pairs  # distinct and ascending
    before: Records
    after: Records
    places: list[Places]  # of `before`, per run


class Ledger:
    """A pair's records lie together in one run. A write strikes them out and adds them anew."""

    def __init__(
        self, users: Numbering, items: Numbering, records: Records | ByUser = NO_RECORDS
    ) -> None:
        """`records` ascend by pair."""
        self.users, self.items, self.events = users, items, Numbering()
        self._runs = [Run(records) if isinstance(records, Records) else MatrixRun(records)]

    @classmethod
    def of(cls, interactions: Interactions, time: int = NO_TIME, adding: bool = False) -> "Ledger":
        users, user_positions = Numbering.in_id_order(interactions.users)
        items, item_positions = Numbering.in_id_order(interactions.items)
        ledger = cls(users, items)
        records = ledger._records(interactions, user_positions, item_positions, time)
        ledger._runs = [Run(fold(NO_RECORDS, records.by_pair(copy=True), adding))]
        return ledger

    @property
    def size_bytes(self) -> int:
        return sum(run.size_bytes for run in self._runs)

    @property
    def runs(self) -> tuple[Run, ...]:
        """For reading all records where they lie, which `records` would first copy into one."""
        return tuple(self._runs)

    def holding(self, records: Records) -> "Ledger":
        """A ledger of other records with the same ids, to which no ids may be added."""
        other = Ledger(self.users, self.items, records)
        other.events = self.events
        return other

    def numbered(self, interactions: Interactions, time: int | Times) -> Records:
        """Gives positions to new ids, and `time` to the live rows that have none."""
        users, items = self.users.add(interactions.users), self.items.add(interactions.items)
        return self._records(interactions, users, items, time)

    def writing(self, new: Records, adding: bool) -> Change:
        new = new.by_pair(copy=True)
        change = self._finding(new.pairs[firsts(new.pairs)])
        return change._replace(after=fold(change.before, new, adding))

    def removing(self, pairs: Pairs) -> Change:
        return self._finding(np.unique(pairs))

    def expiring(self, cutoff: int) -> Change:
        """Drop the events from before the cutoff."""
        pairs = [NO_RECORDS.pairs]
        for run in self._runs:
            if (old := expired(run.records.times, run.records.events, cutoff)) is not None:
                pairs.append(run.records.pairs[old & ~run.struck])
        change = self.removing(np.concatenate(pairs))
        old = expired(change.before.times, change.before.events, cutoff)
        return change if old is None else change._replace(after=change.before.take(~old))

    def commit(self, change: Change) -> None:
        """Nothing else may have been committed, or read whole, since the change was worked out."""
        runs, added = self._runs, Run(change.after)
        for run, places in zip(runs, change.places, strict=True):
            run.struck[places] = True
        runs.append(added)
        while len(runs) > 1 and len(runs[-2]) < max(len(runs[-1]) * _RUN_GROWTH, _SMALLEST_RUN):
            runs[-2:] = [runs[-2].merged(runs[-1])]

    def records(self) -> Records:
        """All of them, by pair."""
        runs = self._runs
        while len(runs) > 1:
            runs[-2:] = [runs[-2].merged(runs[-1])]
        if runs[0].struck.any():
            runs[0] = Run(runs[0].standing())
        return runs[0].records

    def of_users(self, users: Codes) -> Records:
        """By pair. The users' positions ascend."""
        first_pairs = users.astype(np.int64) << 32
        return self._finding(first_pairs, first_pairs | 0xFFFFFFFF).before

    def of_ids(self, users: Sequence[str]) -> Records:
        """By pair. Unknown users have none."""
        positions = np.unique(self.users.find(users))
        return self.of_users(positions[positions != UNKNOWN].astype(np.int32))

    def interactions(self) -> Interactions:
        """They share memory with the ledger."""
        pairs, values, times, events, live = self.records()
        ids = (self.users.names, self.items.names)
        whole = Interactions(*ids, *halves(pairs), values, times, self.events.names, events, live)
        return whole.take(slice(None))

    def _records(self, new: Interactions, users: Pairs, items: Pairs, time: int | Times) -> Records:
        """`users` and `items` hold the position of each of the new ids."""
        pairs, high = np.empty(len(new), np.int64), users << 32

        def pair(block: slice) -> None:
            pairs[block] = high.take(new.user_codes[block]) | items.take(new.item_codes[block])

        in_blocks(len(new), pair)
        events, times = new.event_codes, new.times
        if events is not None:
            events = np.array([*self.events.add(new.events), NO_EVENT], np.int32)[events]
        if new.live is not None and np.any(time != NO_TIME):
            given = np.full(len(new), NO_TIME) if times is None else times
            times = np.where(new.live & (given == NO_TIME), time, given)
        return Records(pairs, new.values, times, events, new.live)

    def _finding(self, pairs: Pairs, lasts: Pairs | None = None) -> Change:
        places = [run.find(pairs, pairs if lasts is None else lasts) for run in self._runs]
        found = [run.take(at) for run, at in zip(self._runs, places, strict=True) if len(at)]
        return Change(pairs, joined(found).by_pair(), NO_RECORDS, places)
