"""Any source as columns of cells, and the account of its bad rows."""

import heapq
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from gpucf.errors import InvalidInput
from gpucf.files.arrays import (
    Column,
    from_numpy,
    from_texts,
    is_date,
    is_numeric,
    is_text,
    plain,
    to_mask,
)
from gpucf.files.names import BLANKS, is_number, mostly
from gpucf.files.report import BadRow

SAMPLE_ROWS = 200
_SHOWN = 5
_BLANKS = from_texts(BLANKS)

Rows = NDArray[np.intp]


@dataclass
class Sheet:
    format: str
    header: list[str] | None
    columns: list[Column]
    lines: Callable[[Rows], Rows] | None = None  # the line on which each of these rows starts
    separator: str | None = None  # set for delimited text, whose cells are trimmed
    broken: list[tuple[int, str]] = field(default_factory=list)  # lines that made no row, and why
    notes: list[str] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.columns[0]) if self.columns else 0

    def label(self, column: int) -> str:
        name = self.header[column] if self.header else ""
        return repr(name[:60]) if name else f"column {column + 1}"

    def place(self, row: int) -> str:
        return f"line {self.lines(np.array([row]))[0]}" if self.lines else f"row {row + 1}"

    @cached_property
    def samples(self) -> list[list[str]]:
        """The first rows that are not empty, as text, column by column."""
        columns = [_as_text(column.slice(0, SAMPLE_ROWS)) for column in self.columns]
        rows = [row for row in zip(*columns, strict=True) if any(row)]
        return [[row[at] for row in rows] for at in range(len(columns))]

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

    def is_filler(self, rows: Rows) -> NDArray[np.bool_]:
        """Which of these rows of a text file are empty, or repeat the header."""
        if self.separator is None or not len(rows):
            return np.zeros(len(rows), bool)
        empty, repeats = np.ones(len(rows), bool), np.full(len(rows), self.header is not None)
        for at, column in enumerate(self.columns):
            cells = pc.utf8_trim(column.take(from_numpy(rows)), " \t\xa0\ufeff")
            name = self.header[at] if self.header else ""
            none, heading = from_texts(["", name])
            empty &= to_mask(pc.equal(cells, none))
            repeats &= to_mask(pc.equal(cells, heading))
        empty |= repeats
        return empty


class Faults:
    """Collects what is wrong with a sheet's rows, so that the earliest line is reported first."""

    def __init__(self, sheet: Sheet) -> None:
        self._sheet = sheet
        self._found: list[tuple[Rows, Callable[[int], str]]] = []

    def add(self, rows: Rows, cause: Callable[[int], str]) -> None:
        """`rows` ascend, and `cause` tells what is wrong with one of them."""
        if len(rows):
            self._found.append((rows, cause))

    def settle(self, skip: bool) -> tuple[NDArray[np.bool_], int, tuple[BadRow, ...]]:
        """The rows to keep, the number of bad ones and the first few. Raises unless `skip`."""
        sheet = self._sheet
        keep = np.ones(len(sheet), bool)
        for rows, _ in self._found:
            keep[rows] = False
        bad = np.flatnonzero(~keep)
        bad = bad[~sheet.is_filler(bad)]
        count, bad = len(bad) + len(sheet.broken), bad[:_SHOWN]
        lines = sheet.lines(bad) if sheet.lines and len(bad) else bad + 1
        causes = zip(lines.tolist(), map(self._cause, bad.tolist()), strict=True)
        unit = "line" if sheet.lines else "row"
        first = tuple(
            BadRow(line, f"{unit} {line}: {cause}")
            for line, cause in heapq.nsmallest(_SHOWN, [*causes, *sheet.broken[:_SHOWN]])
        )
        if count and not skip:
            rest = "it" if count == 1 else f"all {count:,} bad rows"
            advice = f" (--skip-bad-rows skips {rest})" if sheet.lines else ""
            raise InvalidInput(first[0].message + advice)
        return keep, count, first

    def _cause(self, row: int) -> str:
        return next(cause(row) for rows, cause in self._found if row in rows)


def blanks(column: Column) -> NDArray[np.bool_]:
    column = plain(column)
    blank = to_mask(pc.is_null(column, nan_is_null=True))
    if is_text(column):
        blank |= to_mask(pc.is_in(pc.ascii_lower(pc.utf8_trim_whitespace(column)), _BLANKS))
    return blank


def _as_text(column: Column) -> Sequence[str]:
    column = plain(column)
    if not (is_text(column) or is_numeric(column) or is_date(column)):
        return [str(column.type)] * len(column)
    cells: list[Any] = column.cast(pa.large_string()).to_pylist()
    return [(cell or "").strip() for cell in cells]
