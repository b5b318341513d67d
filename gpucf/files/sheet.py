"""Any source as Arrow columns, and the account of its bad rows."""

import reprlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from gpucf.errors import InvalidInput
from gpucf.files.cells import BLANKS, Test, is_number, mostly
from gpucf.files.names import HIDDEN, MARKER
from gpucf.files.read_options import ReadOptions
from gpucf.files.report import BadRow

SAMPLE_ROWS = 200
TEXT = pa.large_string()
_SHOWN = 5

Column = Any  # an Arrow array, chunked or not
Rows = NDArray[np.intp]
Mask = NDArray[np.bool_]


class Fault(NamedTuple):
    rows: Rows  # ascending
    cause: Callable[[int], str]  # what is wrong with one of them

    def blank_in(self, column: Column) -> Rows:
        return self.rows[blanks(column.take(self.rows))] if len(self.rows) else self.rows

    def without(self, rows: Rows) -> "Fault":
        return Fault(np.setdiff1d(self.rows, rows, assume_unique=True), self.cause)


@dataclass
class Sheet:
    options: ReadOptions
    format: str
    header: list[str] | None
    columns: list[Column]
    lines: Rows | None = None  # the line on which each row starts
    separator: str | None = None  # set for delimited text, whose cells are trimmed
    broken: list[BadRow] = field(default_factory=list)  # lines that made no row
    notes: list[str] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.columns[0]) if self.columns else 0

    @property
    def is_export(self) -> bool:
        return MARKER in (self.header or ())

    @property
    def is_verbatim(self) -> bool:
        """Whether gpucf wrote it, so that its texts are escaped and need no trimming."""
        return self.is_export or HIDDEN in (self.header or ())

    @cached_property
    def samples(self) -> list[list[str]]:
        """The first rows as text, column by column."""
        return [texts_of(column[:SAMPLE_ROWS]) for column in self.columns]

    def name(self, column: int) -> str:
        return self.header[column] if self.header else ""

    def label(self, column: int) -> str:
        return repr(name[:60]) if (name := self.name(column)) else f"column {column + 1}"

    def listing(self) -> str:
        if self.header:
            return f"the columns {reprlib.repr(self.header)}"
        return f"no header and rows like {reprlib.repr([c for s in self.samples for c in s[:1]])}"

    def bad_row(self, row: int, cause: str) -> BadRow:
        unit, number = ("row", row + 1) if self.lines is None else ("line", self.lines[row])
        return BadRow(int(number), f"{unit} {number}: {cause}")

    def holds(self, test: Test, column: int) -> bool:
        return mostly(test, self.samples[column])

    def is_numeric(self, column: int) -> bool:
        return self.holds(is_number, column)

    def is_empty(self, column: int) -> bool:
        cells = self.columns[column]
        return bool(blanks(cells[:SAMPLE_ROWS]).all() and blanks(cells).all())

    def is_unique(self, column: int) -> bool:
        """Whether no filled cell repeats."""
        cells = self.columns[column]
        parts = (part.filter(~blanks(part)) for part in (cells[:SAMPLE_ROWS], cells))
        return not pa.types.is_nested(cells.type) and all(len(p.unique()) == len(p) for p in parts)

    def settle(self, faults: Sequence[Fault]) -> tuple[Mask, int, tuple[BadRow, ...]]:
        """Raise for the earliest bad row, unless those are skipped.

        Returns the rows to keep, how many were skipped, and the first of those.
        """
        keep = np.ones(len(self), bool)
        for fault in faults:
            keep[fault.rows] = False
        bad = np.flatnonzero(~keep)
        shown = [
            self.bad_row(row, next(fault.cause(row) for fault in faults if row in fault.rows))
            for row in bad[:_SHOWN].tolist()
        ]
        count, first = len(bad) + len(self.broken), sorted(shown + self.broken)[:_SHOWN]
        if count and not self.options.skip_bad_rows:
            rest = "it" if count == 1 else f"all {count:,} bad rows"
            option = self.options.spell("skip_bad_rows")
            raise InvalidInput(f"{first[0].message} ({option} skips {rest})")
        return keep, count, tuple(first)


def is_text(column: Column) -> bool:
    return column.type in (pa.string(), TEXT)


def blanks(column: Column) -> Mask:
    if is_text(column):
        cells = pc.ascii_lower(pc.utf8_trim_whitespace(column))
        return np.array(pc.is_in(cells, pa.array([*BLANKS, None])), bool)
    return np.array(column.is_null(nan_is_null=True), bool)


def as_text(column: Column) -> Column:
    """Trimmed text. Lists and other such cells show only their type."""
    try:
        return pc.utf8_trim_whitespace(column if is_text(column) else column.cast(TEXT))
    except pa.ArrowException:
        return pa.repeat(str(column.type), len(column))


def texts_of(column: Column) -> list[str]:
    return [cell or "" for cell in as_text(column).to_pylist()]
