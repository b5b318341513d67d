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
from gpucf.files.arrays import Column, from_numpy, is_numeric, is_text, plain, to_mask
from gpucf.files.report import BadRow

SAMPLE_ROWS = 200
_SHOWN = 5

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

    def is_filler(self, rows: Rows) -> NDArray[np.bool_]:
        """Which of these rows of a text file are empty, or repeat the header."""
        if self.separator is None or not len(rows):
            return np.zeros(len(rows), bool)
        empty, repeats = np.ones(len(rows), bool), np.full(len(rows), self.header is not None)
        for at, column in enumerate(self.columns):
            cells = pc.utf8_trim(column.take(from_numpy(rows)), " \t\xa0\ufeff")
            name = self.header[at] if self.header else ""
            sizes = pc.binary_length(cells)
            empty &= ~to_mask(sizes.cast(pa.bool_()))
            repeats &= to_mask(pc.match_like(cells, _like_literal(name)))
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
            advice = f" (--skip-bad-rows leaves out {rest})" if sheet.lines else ""
            raise InvalidInput(first[0].message + advice)
        return keep, count, first

    def _cause(self, row: int) -> str:
        return next(cause(row) for rows, cause in self._found if row in rows)


def _like_literal(text: str) -> str:
    return text.replace("\\", "\\\\").replace("%", "\\%").replace("_", "\\_")


def _as_text(column: Column) -> Sequence[str]:
    column = plain(column)
    if not (is_text(column) or is_numeric(column) or pa.types.is_temporal(column.type)):
        return [str(column.type)] * len(column)
    cells: list[Any] = column.cast(pa.large_string()).to_pylist()
    return [(cell or "").strip() for cell in cells]
