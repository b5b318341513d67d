"""The changes."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import replace
from typing import Any, Generic, TypeVar

import numpy as np

from gpucf.admission import Proposal
from gpucf.data.interactions import INCREMENT, Interactions
from gpucf.data.meaning import RECORDED
from gpucf.data.rows import as_rating, from_event_rows, from_rows
from gpucf.data.times import NO_TIME, Timestamp
from gpucf.errors import InvalidInput
from gpucf.files import RatingsFile, ReadOptions, as_items, read_source
from gpucf.settings import SettingsSource, changes_in, combined
from gpucf.validation import Id, as_id
from gpucf.writes import Write, WriteKind

ReceiptT = TypeVar("ReceiptT")


class Writes(ABC, Generic[ReceiptT]):
    """Each call applies whole or not at all.

    `rows` is a path, a pandas, polars or Arrow table, a SciPy matrix, or
    (user, item[, value[, timestamp[, event]]]) rows. `read` says how to read a file or a table.
    """

    @abstractmethod
    def _write(self, build: Callable[[], Proposal]) -> ReceiptT:
        """Building a write may read a file, so the subclass chooses the thread for it."""

    def rate(
        self, user: Id, item: Id, value: float, timestamp: Timestamp | None = None
    ) -> ReceiptT:
        """Set a rating or a total, unless a `timestamp` says that the stored one is later."""

        def build() -> Proposal:
            row = from_rows([(user, item, as_rating(value), timestamp)])
            return Proposal(Write("rate", _arriving_now(row)))

        return self._write(build)

    def rate_many(
        self,
        rows: Any,
        *,
        read: ReadOptions | None = None,
        items: Any = None,
        settings: SettingsSource = None,
    ) -> ReceiptT:
        """Load ratings, totals or a log of events. Events that are stored already count once.

        `items` are described, and `settings` changed, in the same write.
        """
        return self._write(lambda: loading("rate", rows, read, items, settings))

    def replace_all(
        self,
        rows: Any,
        *,
        read: ReadOptions | None = None,
        items: Any = None,
        settings: SettingsSource = None,
    ) -> ReceiptT:
        """Swap all interactions, and their meaning, for these. All else stays."""

        def build() -> Proposal:
            proposal = loading("replace", rows, read, items, settings)
            if not proposal.write.interactions:  # more likely a failed query upstream than a wish
                raise InvalidInput("there are no ratings to replace the data set with")
            return proposal

        return self._write(build)

    def record(
        self,
        user: Id,
        item: Id,
        event: str,
        amount: float = 1.0,
        timestamp: Timestamp | None = None,
    ) -> ReceiptT:
        """Add an event, such as "view" or "purchase"."""
        row = {"user": user, "item": item, "event": event, "amount": amount, "timestamp": timestamp}
        return self.record_many([row])

    def record_many(self, rows: Any, *, read: ReadOptions | None = None) -> ReceiptT:
        """Add each row as an event. Rows may also be (user, item, event[, amount[, timestamp]])."""
        options = replace(read or ReadOptions(), keep_duplicates=True)
        return self._write(lambda: _recording(read_source(rows, options, from_event_rows)))

    def increment(
        self, user: Id, item: Id, by: float = 1.0, timestamp: Timestamp | None = None
    ) -> ReceiptT:
        """Add to a count, which starts at 0. A negative amount takes away, as a return does."""
        return self.record(user, item, INCREMENT, by, timestamp)

    def increment_many(self, rows: Any, *, read: ReadOptions | None = None) -> ReceiptT:
        options = replace(read or ReadOptions(), keep_duplicates=True)
        return self._write(lambda: _recording(read_source(rows, options)))

    def unrate(self, user: Id, item: Id) -> ReceiptT:
        """Remove a pair's rating and events, if it has any."""
        return self._write(lambda: Proposal(Write("unrate", from_rows([(user, item)]))))

    def delete_user(self, user: Id) -> ReceiptT:
        """Remove all of the user's interactions. A new one brings the user back."""
        return self._naming("delete_user", user, "user id")

    def delete_item(self, item: Id) -> ReceiptT:
        """Remove all of the item's interactions. A new one brings the item back."""
        return self._naming("delete_item", item, "item id")

    def hide_item(self, item: Id) -> ReceiptT:
        """Keep the item out of every list. Its ratings still count."""
        return self._naming("hide", item, "item id")

    def show_item(self, item: Id) -> ReceiptT:
        return self._naming("show", item, "item id")

    def describe_items(
        self, items: Any, *, read: ReadOptions | None = None, settings: SettingsSource = None
    ) -> ReceiptT:
        """Set titles and tags from a path, a table, or (item, title[, tags]) rows."""

        def build() -> Proposal:
            described = tuple(as_items(items, read or ReadOptions()))
            return Proposal(Write("describe", items=described), changes_in(settings) or None)

        return self._write(build)

    def configure(self, settings: SettingsSource = None, **changes: Any) -> ReceiptT:
        """Change the given settings and keep the others."""
        return self._write(
            lambda: Proposal(Write("configure"), combined(changes_in(settings), changes))
        )

    def _naming(self, kind: WriteKind, id_: Id, what: str) -> ReceiptT:
        return self._write(lambda: Proposal(Write(kind, ids=(as_id(id_, what),))))


def loading(
    kind: WriteKind,
    rows: Any,
    read: ReadOptions | None = None,
    items: Any = None,
    settings: SettingsSource = None,
) -> Proposal:
    described = () if items is None else tuple(as_items(items))
    proposal = _of_source(kind, read_source(rows, read or ReadOptions()))
    return Proposal(
        replace(proposal.write, items=described), changes_in(settings) or None, proposal.report
    )


def _recording(source: RatingsFile | Interactions) -> Proposal:
    write, _, report = _of_source("record", source)
    assert write.interactions is not None
    events = replace(write.interactions.as_events(), meaning=RECORDED, valueless=False)
    return Proposal(replace(write, interactions=_arriving_now(events)), report=report)


def _of_source(kind: WriteKind, source: RatingsFile | Interactions) -> Proposal:
    if isinstance(source, Interactions):
        return Proposal(Write(kind, source))
    write = Write(kind, source.ratings, titles=dict(source.titles))
    return Proposal(write, report=tuple(source.describe()))


def _arriving_now(rows: Interactions) -> Interactions:
    """The rows with no time get theirs when the write is accepted, from the one clock."""
    live = np.ones(len(rows), bool) if rows.times is None else rows.times == NO_TIME
    return replace(rows, live=live if live.any() else None)
