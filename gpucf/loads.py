"""The writes that take many rows or settings, which each interface hands over in its own way."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from gpucf.admission import Proposal
from gpucf.calls.changes import Change, Changes, ReceiptT
from gpucf.data.items import hidden_among
from gpucf.data.rows import from_event_rows
from gpucf.errors import InvalidInput
from gpucf.files import ReadOptions, as_items, read_source
from gpucf.proposals import loading, proposal_of, recording
from gpucf.settings import SettingsSource, changes_in, combined
from gpucf.writes import Write


class Writes(Changes[ReceiptT]):
    """All writes. Each applies whole or not at all.

    `rows` is a path, a pandas, polars or Arrow table, a SciPy matrix, or
    (user, item[, value[, timestamp[, event]]]) rows. `read` says how to read a file or a table.
    """

    def _change(self, check: Callable[[], Change]) -> ReceiptT:
        return self._write(lambda: proposal_of(check()))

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

    def record_many(self, rows: Any, *, read: ReadOptions | None = None) -> ReceiptT:
        """Add each row as an event. Rows may also be (user, item, event[, amount[, timestamp]])."""
        options = replace(read or ReadOptions(), keep_duplicates=True)
        return self._write(lambda: recording(read_source(rows, options, from_event_rows)))

    def increment_many(self, rows: Any, *, read: ReadOptions | None = None) -> ReceiptT:
        options = replace(read or ReadOptions(), keep_duplicates=True)
        return self._write(lambda: recording(read_source(rows, options)))

    def describe_items(
        self, items: Any, *, read: ReadOptions | None = None, settings: SettingsSource = None
    ) -> ReceiptT:
        """From a path, a table, or (item, title[, tags]) rows. What is left out stays."""

        def build() -> Proposal:
            described = tuple(as_items(items, read or ReadOptions()))
            write = Write("describe", items=described, hidden=hidden_among(described))
            return Proposal(write, changes_in(settings) or None)

        return self._write(build)

    def configure(self, settings: SettingsSource = None, **changes: Any) -> ReceiptT:
        """Change the given settings and keep the others."""
        return self._write(
            lambda: Proposal(Write("configure"), combined(changes_in(settings), changes))
        )
