"""Any source as columns of cells, and the account of its bad rows."""

import heapq
import reprlib
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from gpucf.errors import InvalidInput
from gpucf.files.arrays import (
    TEXT,
    Column,
    from_numpy,
    from_texts,
    is_numeric,
    is_temporal,
    is_text,
    plain,
    to_numpy,
)
from gpucf.files.cells import BLANKS, is_number, mostly
from gpucf.files.names import MARKER
from gpucf.files.options import ReadOptions
from gpucf.files.report import BadRow

SAMPLE_ROWS = 200
_SHOWN = 5
_BLANKS = from_texts(BLANKS)

Rows = NDArray[np.intp]
Mask = NDArray[np.bool_]

NO_ROWS: Rows = np.empty(0, np.intp)


class Fault(NamedTuple):
    rows: Rows  # ascending
    cause: Callable[[int], str]  # what is wrong with one of them


class Settled(NamedTuple):
    keep: Mask
    skipped: int
    first_skipped: tuple[BadRow, ...]


@dataclass
class Sheet:
    options: ReadOptions
    format: str
    header: list[str] | None
    columns: list[Column]
    lines: Callable[[Rows], Rows] | None = None  # the line on which each of these rows starts
    separator: str | None = None  # set for delimited text, whose cells are trimmed
    broken: list[tuple[int, str]] = field(default_factory=list)  # lines that made no row, and why
    notes: list[str] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.columns[0]) if self.columns else 0

    @property
    def is_export(self) -> bool:
        return MARKER in (self.header or ())

    def name(self, column: int) -> str:
        return self.header[column] if self.header else ""

    def label(self, column: int) -> str:
        return repr(name[:60]) if (name := self.name(column)) else f"column {column + 1}"

    def listing(self) -> str:
        if self.header:
            return f"the columns {reprlib.repr(self.header)}"
        return f"no header and rows like {reprlib.repr([c for s in self.samples for c in s[:1]])}"

    def place(self, row: int) -> str:
        return f"line {self.lines(np.array([row]))[0]}" if self.lines else f"row {row + 1}"

    def cell(self, row: int, column: int) -> str:
        return texts_of(self.columns[column].slice(row, 1))[0]

    @cached_property
    def samples(self) -> list[list[str]]:
        """The first rows that are not empty, as text, column by column."""
        columns = [texts_of(column.slice(0, SAMPLE_ROWS)) for column in self.columns]
        rows = [row for row in zip(*columns, strict=True) if any(row)]
        return [[row[at] for row in rows] for at in range(len(columns))]

    def distinct(self, column: int) -> list[str]:
        """Every different filled cell, as text."""
        cells = plain(self.columns[column])
        cells = cells[:1] if pa.types.is_nested(cells.type) else pc.unique(cells)
        return list(filter(None, texts_of(cells)))

    def is_numeric(self, column: int) -> bool:
        return mostly(is_number, self.samples[column])

    def is_empty(self, column: int) -> bool:
        cells = self.columns[column]
        return bool(blanks(cells.slice(0, SAMPLE_ROWS)).all() and blanks(cells).all())

    def is_unique(self, column: int) -> bool:
        """Whether no filled cell repeats."""
        cells, sample = plain(self.columns[column]), list(filter(None, self.samples[column]))
        if len(set(sample)) < len(sample) or pa.types.is_nested(cells.type):
            return False
        filled = cells.take(from_numpy(np.flatnonzero(~blanks(cells))))
        return len(pc.unique(filled)) == len(filled)

    def is_filler(self, rows: Rows) -> Mask:
        """Which of these rows of a text file are empty, or repeat the header."""
        if self.separator is None or not len(rows):
            return np.zeros(len(rows), bool)
        empty, repeats = np.ones(len(rows), bool), np.full(len(rows), self.header is not None)
        for at, column in enumerate(self.columns):
            cells = pc.utf8_trim(column.take(from_numpy(rows)), " \t\xa0\ufeff")
            none, heading = from_texts(["", self.name(at)])
            empty &= to_numpy(pc.equal(cells, none), bool)
            repeats &= to_numpy(pc.equal(cells, heading), bool)
            if not (empty.any() or repeats.any()):
                break
        empty |= repeats
        return empty

    def settle(self, faults: list[Fault], excused: Rows = NO_ROWS) -> Settled:
        """Raise for the earliest bad row, unless those are skipped. `excused` rows just go."""
        keep = np.ones(len(self), bool)
        for fault in faults:
            keep[fault.rows] = False
        keep[excused] = True
        bad = np.flatnonzero(~keep)
        keep[excused] = False
        bad = bad[~self.is_filler(bad)]
        count, bad = len(bad) + len(self.broken), bad[:_SHOWN]
        lines = self.lines(bad) if self.lines and len(bad) else bad + 1
        causes = [next(f.cause(row) for f in faults if row in f.rows) for row in bad.tolist()]
        found = [*zip(lines.tolist(), causes, strict=True), *self.broken[:_SHOWN]]
        unit = "line" if self.lines else "row"
        first = [BadRow(at, f"{unit} {at}: {why}") for at, why in heapq.nsmallest(_SHOWN, found)]
        if count and not self.options.skip_bad_rows:
            rest = "it" if count == 1 else f"all {count:,} bad rows"
            option = self.options.spell("skip_bad_rows")
            raise InvalidInput(f"{first[0].message} ({option} skips {rest})")
        return Settled(keep, count, tuple(first))


def blanks(column: Column) -> Mask:
    column = plain(column)
    blank = to_numpy(pc.is_null(column, nan_is_null=True), bool)
    if is_text(column):
        blank |= to_numpy(pc.is_in(pc.ascii_lower(pc.utf8_trim_whitespace(column)), _BLANKS), bool)
    return blank


def texts_of(column: Column) -> list[str]:
    """Trimmed text, empty for a null. Lists and other such cells show only their type."""
    column = plain(column)
    if not (is_text(column) or is_numeric(column) or is_temporal(column)):
        return [str(column.type)] * len(column)
    if pa.types.is_timestamp(column.type):
        column = column.cast(pa.timestamp(column.type.unit))  # naming a zone needs its database
    return [(cell or "").strip() for cell in column.cast(TEXT).to_pylist()]
