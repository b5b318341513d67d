"""Consecutive writes that go into the ledger and the matrix together."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, Self, cast

import numpy as np

from gpucf.data.interactions import Codes
from gpucf.data.joining import moving
from gpucf.data.ledger import Change, Ledger
from gpucf.data.mixing import Effect, Part, mixed
from gpucf.data.numbering import UNKNOWN, Numbering
from gpucf.data.records import NO_RECORDS, Pairs, halves, pairs_of
from gpucf.data.times import NO_TIMES, Times
from gpucf.engine.matrix import OTHER, Matrix
from gpucf.results import Side
from gpucf.writes import Write

# Per kind of write that can join others: the side whose ids it deletes, or "rows".
_FAMILIES = dict.fromkeys(("rate", "record", "unrate", "merge_users"), "rows") | {
    "delete_user": "user",
    "delete_item": "item",
}


class Removal(NamedTuple):
    """Pairs that a batch may have removed. Their ids may have no ratings left."""

    deleted: Side | None  # None where the writes named the pairs themselves
    pairs: Pairs
    numberings: dict[Side, Numbering]
    accounts: Sequence[str] = ()  # that users were merged into, whether or not anything moved

    def ids(self, side: Side) -> list[str]:
        positions: Codes = halves(self.pairs)[side == "item"]
        return list(map(self.numberings[side].names.__getitem__, np.unique(positions).tolist()))


class Aftermath(NamedTuple):
    vanished: dict[Side, list[str]]  # the ids with no ratings left
    outdated_items: list[str]  # the others that have lost a deleted user
    deleted_pairs: int
    has_deleted_user: bool
    accounts: dict[str, bool]  # those of merges, and whether each has ratings


def aftermath(matrix: Matrix, removals: Sequence[Removal]) -> Aftermath:
    vanished = {}
    for side in OTHER:
        ids = list({id_ for removal in removals for id_ in removal.ids(side)})
        vanished[side] = [id_ for id_, known in _are_known(matrix, side, ids).items() if not known]
    of_users = [removal for removal in removals if removal.deleted == "user"]
    lost = {item for removal in of_users for item in removal.ids("item")}
    deleted = sum(len(removal.pairs) for removal in removals if removal.deleted)
    accounts = _are_known(matrix, "user", [id_ for each in removals for id_ in each.accounts])
    outdated = list(lost.difference(vanished["item"]))
    return Aftermath(vanished, outdated, deleted, bool(of_users), accounts)


def _are_known(matrix: Matrix, side: Side, ids: Sequence[str]) -> dict[str, bool]:
    """Looking applies the side's waiting changes, so it does not look for nothing."""
    found = (matrix.find(side, ids) != UNKNOWN).tolist() if ids else []
    return dict(zip(ids, found, strict=True))


class Step(NamedTuple):
    change: Change
    times: Times  # of the rows that it adds
    removal: Removal | None


class Batch:
    """Either writes of rows and merges of users, in any mix, or deletions of one side's ids.

    Its merges go first, all at once. So it takes one only if it has not yet named those users.
    """

    def __init__(self) -> None:
        self._family: str | None = None
        self._parts: list[Part] = []
        self._deleted: set[str] = set()
        self._accounts: list[str] = []
        self._moves: dict[str, str] = {}  # per source that has ratings, its account
        self._named: set[str] = set()  # the users of the merges, and of the first `_parts_named`
        self._parts_named = 0
        self._rows = 0
        self._removes = False

    @classmethod
    def of(cls, write: Write, matrix: Matrix) -> Self:
        batch = cls()
        batch.add(write, matrix)
        return batch

    def __bool__(self) -> bool:
        return self._family is not None

    def takes(self, write: Write) -> bool:
        if write.kind == "merge_users" and not self._named_users().isdisjoint(write.ids):
            return False
        return write.kind in _FAMILIES and self._family in (None, _FAMILIES[write.kind])

    def stays_within(self, room: int) -> bool:
        """Whether it removes nothing, and cannot add more pairs than that."""
        return not (self._removes or self._moves) and self._rows <= room

    def add(self, write: Write, matrix: Matrix) -> int:
        """Returns how many pairs the write changes, which no other way of batching would alter."""
        self._family = _FAMILIES[write.kind]
        if write.kind == "merge_users":
            return self._add_merge(matrix, *write.ids)
        self._removes |= write.kind not in ("rate", "record")
        if write.interactions is not None:
            self._parts.append(Part(cast(Effect, write.kind), write.interactions, write.time))
            self._rows += len(write.interactions)
            return len(write.interactions)
        side, ids = cast(Side, self._family), set(write.ids) - self._deleted
        self._deleted |= ids
        return int(matrix.counts(side, matrix.ids[side].find(ids)).sum())

    def steps(self, ledger: Ledger, matrix: Matrix) -> Iterator[Step]:
        """Each must be committed before the next is asked for."""
        numberings = dict(zip(OTHER, (ledger.users, ledger.items), strict=True))

        def removal(side: Side | None, change: Change) -> Removal:
            gone = change.pairs[~np.isin(change.pairs, change.after.pairs)]
            return Removal(side, gone, numberings)

        if self._accounts:  # no item loses its last rating, and writers bar the sources themselves
            merged = Removal(None, NO_RECORDS.pairs, numberings, self._accounts)
            yield Step(moving(ledger, self._moves), NO_TIMES, merged)
        if self._parts:
            change, times = mixed(ledger, self._parts)
            yield Step(change, times, removal(None, change) if self._removes else None)
        elif self._removes:
            side = cast(Side, self._family)
            change = ledger.removing(pairs_of(*matrix.cells_of(side, list(self._deleted))))
            yield Step(change, NO_TIMES, removal(side, change))

    def _named_users(self) -> set[str]:
        """Gathered only when a merge asks, so that other writes do not pay for it."""
        self._named.update(*(part.rows.users for part in self._parts[self._parts_named :]))
        self._parts_named = len(self._parts)
        return self._named

    def _add_merge(self, matrix: Matrix, source: str, account: str) -> int:
        self._named |= {source, account}
        self._accounts.append(account)
        pairs = int(matrix.counts("user", matrix.ids["user"].find([source]))[0])
        if not pairs or source == account:
            return 0
        self._moves[source] = account
        return pairs
