"""The top k of any product, one row at a time: add up the row's dots, then collect the best.

Collecting has two steps. A quick test against the k-th score so far shortlists columns; when
enough have gathered they are scored exactly and the k-th score rises.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from gpucf.kernels.cpu.compiling import inlined, kernel, subroutine, variable
from gpucf.kernels.cpu.intrinsics import lowest_bit, pointer
from gpucf.kernels.cpu.lanes import LANES, above, load, multiply_add, store
from gpucf.kernels.cpu.ranking import MARGIN, WORST_KEY, keep_best, key_of, score_in, write_best
from gpucf.kernels.cpu.threads import Span, share
from gpucf.kernels.cpu.views import (
    Array,
    Factors,
    Matrix,
    add_dots,
    array_of,
    matrix_of,
    products_in_row,
    score_of,
    weight_of,
)
from gpucf.kernels.operands import MIN_SIMILARITY, Selection

SCAN_RATIO = 8  # columns that a scan tests in the time it takes to revisit one product
_STRETCH = 256  # products revisited between looks at the shortlist

_ALL_ALLOWED = np.empty(0, np.bool_)
_NO_PLACES = np.empty(0, np.int64)
_NONE_EXCLUDED = Matrix(_NO_PLACES, _NO_PLACES, np.empty(0, np.int32), np.empty(0, np.float32), 0)


class Rules(NamedTuple):
    """See Selection."""

    k: int
    tie_order: Array
    floor: float
    least: bool
    allowed: Array
    excluded: Matrix
    column_of_tie: Array = np.empty(0, np.int32)  # optional: the inverse of tie_order


class _Scratch(NamedTuple):
    dots: Array  # per column; zero between rows
    listed_columns: Array
    listed_dots: Array
    keys: Array
    column_of_tie: Array


def rules_of(selection: Selection) -> Rules:
    return Rules(
        int(selection.k),
        array_of(selection.tie_order),
        float(selection.floor),
        bool(selection.least),
        array_of(selection.allowed, _ALL_ALLOWED),
        _NONE_EXCLUDED if selection.excluded is None else matrix_of(selection.excluded),
    )


def top_k_by_rows(
    factors: Factors,
    rows: Array,
    rules: Rules,
    spans: list[Span],
    memory_bytes: int,
    columns: Array,
    scores: Array,
    dtype: type = np.float64,
) -> None:
    width = factors.right.width
    room = _batch(min(rules.k, width)) + _STRETCH + LANES

    def work(claimed: Iterator[Span]) -> None:
        scratch = _Scratch(
            np.zeros(width + LANES, dtype),
            np.empty(room, np.int32),
            np.empty(room, dtype),
            np.empty(room, np.int64),
            rules.column_of_tie if len(rules.column_of_tie) else np.empty(width, np.int32),
        )
        for first, last in claimed:
            _rank_rows(factors, rows, first, last, rules, scratch, columns, scores)

    share(spans, work, memory_bytes // (12 * width + 20 * room))


def _batch(k: int) -> int:
    return 2 * k + LANES


@kernel
def _rank_rows(
    factors: Factors,
    rows: Array,
    first: int,
    last: int,
    rules: Rules,
    scratch: _Scratch,
    columns: Array,
    scores: Array,
) -> None:
    dots, excluded = scratch.dots, rules.excluded
    for index in range(first, last):
        row = rows[index]
        scanning = products_in_row(factors, row) * SCAN_RATIO > factors.right.width
        add_dots(factors, row, dots)
        barred = np.nan if rules.least else 0.0
        if factors.symmetric:
            dots[row] = barred
        if len(excluded.starts):
            for place in range(excluded.starts[row], excluded.ends[row]):
                dots[excluded.columns[place]] = barred
        if rules.least:
            kept = _collect_least(factors, row, rules, scratch)
        elif scanning:
            kept = _collect_by_scan(factors, row, rules, scratch)
        else:
            kept = _collect_by_revisit(factors, row, rules, scratch)
        write_best(scratch.keys, kept, scratch.column_of_tie, columns[index], scores[index])
        if rules.least:
            for rank in range(min(kept, rules.k)):
                scores[index, rank] = 0 - scores[index, rank]


@inlined
def _is_full(scratch: _Scratch, count: int) -> bool:
    return count + _STRETCH + LANES >= len(scratch.keys)


@inlined
def _line_of(factors: Factors, row: int, bar: int) -> tuple[Any, Any]:
    """To beat the key `bar`, a dot must exceed slope * the column's length + base."""
    score = score_in(bar) * MARGIN
    if len(factors.row_lengths):
        return score * factors.row_lengths[row], score * factors.shrink
    return 0.0, score


@subroutine
def _collect_by_scan(factors: Factors, row: int, rules: Rules, scratch: _Scratch) -> int:
    """Test every column, LANES at a time."""
    dots, lengths, width = scratch.dots, factors.column_lengths, factors.right.width
    listed_columns, listed_dots = (
        pointer(scratch.listed_columns, 0),
        pointer(scratch.listed_dots, 0),
    )
    kept, listed, bar = variable(0), variable(0), key_of(rules.floor, 0)
    slope, base = _line_of(factors, row, bar)
    for start in range(0, width, LANES):
        if start + LANES <= len(lengths):
            hits = above(load(dots, start), multiply_add(load(lengths, start), slope, base))
        else:
            hits = above(load(dots, start), base)
        while hits:
            column = start + lowest_bit(hits)
            hits &= hits - 1
            listed_columns[listed], listed_dots[listed] = column, pointer(dots, 0)[column]
            listed += 1
        store(dots, start, 0)
        if _is_full(scratch, kept + listed):
            kept, bar = _admit(factors, row, rules, scratch, kept, listed, bar)
            listed = 0
            slope, base = _line_of(factors, row, bar)
    return _admit(factors, row, rules, scratch, kept, listed, bar)[0]


@subroutine
def _collect_by_revisit(factors: Factors, row: int, rules: Rules, scratch: _Scratch) -> int:
    """Test only the columns that the row touched. A second visit finds the dot cleared."""
    left, right = factors.left, factors.right
    dots, lengths = pointer(scratch.dots, 0), pointer(factors.column_lengths, 0)
    listed_columns, listed_dots = (
        pointer(scratch.listed_columns, 0),
        pointer(scratch.listed_dots, 0),
    )
    kept, listed, bar = variable(0), variable(0), key_of(rules.floor, 0)
    slope, base = _line_of(factors, row, bar)
    for place in range(left.starts[row], left.ends[row]):
        start, end = right.starts[left.columns[place]], right.ends[left.columns[place]]
        while start < end:
            stop = min(start + _STRETCH, end)
            for at in range(start, stop):
                column = pointer(right.columns, 0)[at]
                dot = dots[column]
                dots[column] = 0
                listed_columns[listed], listed_dots[listed] = column, dot
                listed += dot > (
                    slope * lengths[column] + base if len(factors.column_lengths) else base
                )
            start = stop
            if _is_full(scratch, kept + listed):
                kept, bar = _admit(factors, row, rules, scratch, kept, listed, bar)
                listed = 0
                slope, base = _line_of(factors, row, bar)
    return _admit(factors, row, rules, scratch, kept, listed, bar)[0]


@subroutine
def _collect_least(factors: Factors, row: int, rules: Rules, scratch: _Scratch) -> int:
    """Every column takes part, with its score negated."""
    kept, listed, bar = variable(0), variable(0), variable(WORST_KEY)
    for column in range(factors.right.width):
        dot = scratch.dots[column]
        scratch.dots[column] = 0
        scratch.listed_columns[listed], scratch.listed_dots[listed] = column, dot
        listed += not np.isnan(dot)
        if _is_full(scratch, kept + listed):
            kept, bar = _admit(factors, row, rules, scratch, kept, listed, bar)
            listed = 0
    return _admit(factors, row, rules, scratch, kept, listed, bar)[0]


@subroutine
def _admit(
    factors: Factors, row: int, rules: Rules, scratch: _Scratch, kept: int, listed: int, bar: int
) -> tuple[int, int]:
    """Move the shortlist into the keys. Returns their number and the key to beat."""
    keys, lengths = pointer(scratch.keys, 0), pointer(factors.column_lengths, 0)
    row_length = weight_of(factors.row_lengths, row)
    for at in range(listed):
        column, score = scratch.listed_columns[at], 1.0 * scratch.listed_dots[at]
        if len(factors.column_lengths):
            score = score_of(score, row_length, lengths[column], factors.shrink)
        if rules.least:
            score = -score if abs(score) > MIN_SIMILARITY else 0.0
        tie = pointer(rules.tie_order, 0)[column]
        if not len(rules.column_of_tie):
            pointer(scratch.column_of_tie, 0)[tie] = column
        key = key_of(score, tie)
        keys[kept] = key
        kept += (key > bar) & (not len(rules.allowed) or rules.allowed[column])
    if kept > rules.k:
        return rules.k, keep_best(keys, kept, rules.k)
    return kept, bar
