"""Fold a namespace's snapshot and log into one write, as a worker would, but with no matrix."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TypeVar, assert_never

import numpy as np

from gpucf.archive import Saved
from gpucf.data.interactions import Interactions
from gpucf.data.items import merged
from gpucf.data.joining import moving
from gpucf.data.ledger import Ledger
from gpucf.data.mixing import Part, mixed
from gpucf.data.records import Pairs
from gpucf.data.times import NO_TIME, cutoff
from gpucf.results import Item
from gpucf.store.copying import Copy, Logged
from gpucf.writes import Write, note_deleted_items

T = TypeVar("T")

# Tables are kept while a worker would surely still use them. It learns any others again.
_SMALL_DATA, _CHANGED_SHARE = 1000, 0.01


def folded(copy: Copy) -> Saved:
    """It empties the copy's log as it goes, so that the data is not held twice."""
    writes = list(_unpacked(copy.log))
    items, hidden = _catalogue([*copy.catalogue, *writes])
    # Finding an item's rows means reading all, so those of deleted items are never taken in.
    deleted_at = {i: at for at, w in enumerate(writes) if w.kind == "delete_item" for i in w.ids}
    deleted: set[str] = set()
    for at in range(len(writes)):  # a name for the last write would keep it in memory
        note_deleted_items(deleted, writes[at])
    replay = _Replay()
    left = _emptying(writes)
    for at in range(len(writes)):
        replay.follow(_without_later_deleted(next(left), at, deleted_at))
    whole = replace(replay.snapshot(), ids=tuple(sorted(deleted)), items=items, hidden=hidden)
    schedule = copy.schedule.model_dump() if copy.schedule else None
    return Saved(copy.version, copy.state, whole, schedule)


class _Replay:
    def __init__(self) -> None:
        self._ledger = Ledger.of(Interactions.empty())
        self._parts: list[Part] = []
        self._users_in_parts: set[str] = set()
        self._learned = Write("replace")  # the latest choice and tables
        self._changes = 0.0  # since those
        self._retention: str | None = None
        self._now = NO_TIME

    def follow(self, write: Write) -> None:
        if write.settings and write.settings.retention != self._retention:
            self._expire()
            self._retention = write.settings.retention
        match write.kind:
            case "rate" | "record" | "unrate":
                assert write.interactions is not None
                self._parts.append(Part(write.kind, write.interactions, write.time))
                self._users_in_parts.update(write.interactions.users)
                self._changes += len(write.interactions)
            case "replace":
                assert write.interactions is not None
                self._ledger, self._parts = Ledger.of(write.interactions, write.time), []
            case "delete_user":
                self._flush(only_if_about=write.ids)
                pairs = self._pairs_of(write.ids)
                self._ledger.commit(self._ledger.removing(pairs))
            case "merge_users":
                self._flush(only_if_about=write.ids)
                source, account = write.ids
                if source != account and len(self._pairs_of([source])):
                    self._ledger.commit(moving(self._ledger, {source: account}))
            case "delete_item":
                self._changes = np.inf  # its rows were left out, so nothing says how many it had
            case "hide" | "show" | "describe":
                return
            case "configure" | "refit":
                pass
            case _:
                assert_never(write.kind)
        self._now = write.time
        if write.kind == "replace" or write.table_basis:
            self._changes = 0
            self._learned = Write(
                "replace", choice=write.choice, tables=write.tables, table_basis=write.table_basis
            )

    def snapshot(self) -> Write:
        self._expire()
        rows = self._ledger.interactions()
        are_current = self._changes <= max(len(rows) - _SMALL_DATA, 0) * _CHANGED_SHARE
        tables = self._learned.tables if are_current else {}
        return replace(self._learned, interactions=rows, tables=tables)

    def _flush(self, only_if_about: Sequence[str] | None = None) -> None:
        """The waiting rows go in. What is done to other users need not wait for them."""
        if only_if_about is not None and self._users_in_parts.isdisjoint(only_if_about):
            return
        if self._parts:
            self._ledger.commit(mixed(self._ledger, self._parts)[0])
            self._parts, self._users_in_parts = [], set()

    def _pairs_of(self, users: Sequence[str]) -> Pairs:
        """Those that are about to change."""
        pairs = self._ledger.of_ids(users).pairs
        self._changes += len(pairs)
        return pairs

    def _expire(self) -> None:
        self._flush()
        if self._retention and self._now != NO_TIME:
            change = self._ledger.expiring(cutoff(self._now, self._retention))
            self._ledger.commit(change)
            self._changes += len(change.pairs)


def _unpacked(log: list[Logged]) -> Iterator[Write]:
    for entry, packed, is_snapshot in _emptying(log):
        write = entry.write(packed)
        yield replace(write, kind="replace") if is_snapshot else write


def _without_later_deleted(write: Write, at: int, deleted_at: dict[str, int]) -> Write:
    if not deleted_at or not (rows := write.interactions):
        return write
    is_kept = np.array([deleted_at.get(item, -1) < at for item in rows.items])
    if is_kept.all():
        return write
    return replace(write, interactions=rows.take(is_kept[rows.item_codes]))


def _emptying(values: list[T]) -> Iterator[T]:
    values.reverse()
    while values:
        yield values.pop()


def _catalogue(writes: list[Write]) -> tuple[tuple[Item, ...], tuple[str, ...]]:
    """The described items, and the hidden ones."""
    items: list[Item] = []
    hidden: set[str] = set()
    for write in writes:
        if write.restores:
            items, hidden = [], set()
        items += write.items
        hidden.update(write.ids if write.kind == "hide" else write.hidden)
        hidden.difference_update(write.ids if write.kind == "show" else ())
    described = (Item(id_, title or None, (*tags,)) for id_, title, tags in merged(items))
    return tuple(described), tuple(sorted(hidden))
