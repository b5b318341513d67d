"""The top k of any product, one row at a time.

A row's dots become float32 scores. The peaks among those give a bar that little more than k
scores pass, and only these are ranked.
"""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from gpucf.kernels import progress
from gpucf.kernels.cpu.bitonic import WORST_KEY
from gpucf.kernels.cpu.compiling import inlined, kernel, variable
from gpucf.kernels.cpu.intrinsics import lowest_bit, pointer, prefetch
from gpucf.kernels.cpu.row_dots import add_dots, add_runs, list_dots
from gpucf.kernels.cpu.selecting import (
    bar_for,
    just_below,
    keep_best,
    key_of,
    write_best,
)
from gpucf.kernels.cpu.simd import LANES, above, larger, load, multiply, store
from gpucf.kernels.cpu.surveying import prefetch_bounds, shape_for_lists, survey
from gpucf.kernels.cpu.threads import Span, share
from gpucf.kernels.cpu.views import (
    NO_FLOATS,
    NO_INDICES,
    Array,
    Factors,
    Matrix,
    aligned_zeros,
    array_of,
    matrix_of,
    score_of,
    weight_of,
)
from gpucf.kernels.operands import MIN_SIMILARITY, Selection

SCAN_RATIO = 5  # with more columns than this per product, listing the products is quicker
WIDE = 2**18  # columns, from which tickets outgrow the second-level cache and repeats are rare
_PEAKS_PER_K = 3
_LENGTHS_AHEAD = 32
_LAST_TICKET = 2**31 - 1

_ALL_ALLOWED = np.empty(0, np.bool_)
_NO_PLACES = np.empty(0, np.int64)
_NONE_EXCLUDED = Matrix(_NO_PLACES, _NO_PLACES, NO_INDICES, np.empty(0, np.float32), 0)


class Rules(NamedTuple):
    """See Selection."""

    k: int
    tie_order: Array
    floor: float
    least: bool
    allowed: Array
    excluded: Matrix
    factors: Array = NO_FLOATS
    column_of_tie: Array = NO_INDICES  # optional: the inverse of tie_order
    numbers: Array = NO_INDICES  # optional: each column's number in a prepared product


class _Scratch(NamedTuple):
    dots: Array  # per column or, for a row with few products, per product; zero between rows
    scores: Array  # likewise
    touched: Array  # these three: see list_dots
    tickets: Array
    repeats: Array
    lengths: Array  # of the touched columns
    lists: Array
    peaks: Array  # the best of every len(peaks)-th score
    shortlist: Array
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
        array_of(selection.factors),
    )


def top_k_by_rows(
    factors: Factors,
    rows: Array,
    rules: Rules,
    spans: list[Span],
    memory_bytes: int,
    columns: Array,
    scores: Array,
) -> None:
    width = factors.right.width
    k = min(rules.k, width)
    peaks, room = (_PEAKS_PER_K * k // LANES + 1) * LANES, 2 * k + 4 * LANES
    lists = shape_for_lists(factors.left, rows)
    head = int(factors.dense_runs.max()) if len(factors.dense_runs) else 0
    listed = width // SCAN_RATIO + head + LANES

    def work(claimed: Iterator[Span]) -> None:
        scratch = _Scratch(
            aligned_zeros((width + 2 * LANES,), np.float64),
            np.empty(width + LANES, np.float32),
            np.empty(listed, np.int32),
            np.zeros(width, np.int32),
            np.empty(listed if width >= WIDE else 0, np.int32),
            np.empty(listed if len(factors.column_lengths) else 0),
            np.empty(lists, np.int64),
            np.empty(peaks, np.float32),
            np.empty(room, np.int32),
            np.empty(room + LANES, np.int64),
            rules.column_of_tie if len(rules.column_of_tie) else np.empty(width, np.int32),
        )
        ticket = 1
        for first, last in claimed:
            ticket = _rank_rows(factors, rows, first, last, rules, scratch, ticket, columns, scores)
            note_done(last - first)

    note_done = progress.listener()
    share(spans, work, memory_bytes // (26 * width + 12 * room + 8 * math.prod(lists)))


@kernel
def _rank_rows(
    factors: Factors,
    rows: Array,
    first: int,
    last: int,
    rules: Rules,
    scratch: _Scratch,
    ticket: int,
    columns: Array,
    scores: Array,
) -> int:
    right, width, lists, dots = factors.right, factors.right.width, scratch.lists, scratch.dots
    touched, tickets = scratch.touched, scratch.tickets
    if first == last:
        return ticket
    found = survey(factors, rows[first], lists)
    for index in range(first, last):
        row = rows[index]
        if ticket > _LAST_TICKET - width:
            for column in range(width):
                scratch.tickets[column] = 0
            ticket = 1
        if found.runs:
            add_runs(right.values, lists, found, dots)
        if rules.least or found.head + found.products * SCAN_RATIO > width:
            add_dots(right, lists, found, dots)
            count, first_ticket = width, 0
        else:
            list_dots(right, lists, found, dots, touched, tickets, scratch.repeats, ticket)
            count, first_ticket = found.head + found.products, ticket
            ticket += count
        if index + 1 < last:
            found = survey(factors, rows[index + 1], lists)
            prefetch_bounds(factors, rows[min(index + 2, last - 1)])
        scale = _apply_rules(factors, row, rules, scratch, count, first_ticket)
        kept = _collect(rules, scratch, count, first_ticket, scale)
        write_best(scratch.keys, kept, scratch.column_of_tie, columns[index], scores[index])
        if rules.least:
            for rank in range(min(kept, rules.k)):
                scores[index, rank] = 0 - scores[index, rank]
    return ticket


@inlined
def _column_at(scratch: _Scratch, at: int, first_ticket: int) -> Any:
    """Whose dot this is. The first ticket is 0 if the dots are per column."""
    return pointer(scratch.touched, 0)[at] if first_ticket else at


@inlined
def _apply_rules(
    factors: Factors, row: int, rules: Rules, scratch: _Scratch, count: int, first_ticket: int
) -> float:
    """Make the dots, times the scale returned, scores where higher is better and barred is -inf."""
    dots, lengths = pointer(scratch.dots, 0), pointer(factors.column_lengths, 0)
    scale = score_of(1.0, weight_of(factors.row_lengths, row), 1.0, 0.0)
    if len(factors.column_lengths):
        row_length, scale = factors.row_lengths[row], 1.0
        if first_ticket:  # side by side, so that the divisions go in vector registers
            touched, gathered = pointer(scratch.touched, 0), pointer(scratch.lengths, 0)
            for at in range(count):
                prefetch(factors.column_lengths, touched[at + _LENGTHS_AHEAD])
                gathered[at] = lengths[touched[at]]
            lengths = gathered
        for at in range(count):
            dots[at] = score_of(dots[at], row_length, lengths[at], factors.shrink)
    if rules.least:
        for at in range(count):
            dots[at] = -dots[at] * scale if abs(dots[at] * scale) > MIN_SIMILARITY else 0.0
        scale = 1.0
    if len(rules.factors):
        for at in range(count):
            factor = rules.factors[_column_at(scratch, at, first_ticket)]
            dots[at] = dots[at] * factor if dots[at] * scale > rules.floor else 0.0
    if len(rules.allowed):
        for at in range(count):
            is_allowed = rules.allowed[_column_at(scratch, at, first_ticket)]
            dots[at] = dots[at] if is_allowed else -np.inf
    if factors.symmetric:
        _bar(rules, scratch, row, first_ticket)
    if len(rules.excluded.starts):
        for place in range(rules.excluded.starts[row], rules.excluded.ends[row]):
            _bar(rules, scratch, rules.excluded.columns[place], first_ticket)
    for at in range(count, count + LANES - 1 - (count - 1) % LANES):
        dots[at] = -np.inf
    return scale


@inlined
def _bar(rules: Rules, scratch: _Scratch, column: int, first_ticket: int) -> None:
    number = rules.numbers[column] if len(rules.numbers) else column
    at = scratch.tickets[number] - first_ticket if first_ticket else number
    if at >= 0:
        scratch.dots[at] = -np.inf


@inlined
def _collect(rules: Rules, scratch: _Scratch, count: int, first_ticket: int, scale: float) -> int:
    """Clear the dots, leave keys that include the k best, and return their number."""
    dots, scores, peaks = scratch.dots, scratch.scores, scratch.peaks
    bar = np.float32(-np.inf if rules.least else 0.0 if len(rules.factors) else rules.floor)
    span, peak = min(-(-count // LANES) * LANES, len(peaks)), 0
    for start in range(0, span, LANES):
        store(peaks, start, bar)
    for start in range(0, count, LANES):
        store(scores, start, multiply(load(dots, start), scale))
        store(dots, start, 0)
        store(peaks, peak, larger(load(scores, start), load(peaks, peak)))
        peak = peak + LANES if peak + LANES < span else 0
    if count > rules.k and not rules.least:
        bar = bar_for(peaks, span, rules.k, bar)
    shortlist, keys = pointer(scratch.shortlist, 0), pointer(scratch.keys, 0)
    kept, least_key, start = variable(0), variable(WORST_KEY), 0
    while start < count:
        listed = 0
        while start < count and kept + listed + LANES <= len(scratch.shortlist):
            hits = above(load(scores, start), bar)
            while hits:
                shortlist[listed] = start + lowest_bit(hits)
                prefetch(rules.tie_order, _column_at(scratch, shortlist[listed], first_ticket))
                hits &= hits - 1
                listed += 1
            start += LANES
        _make_keys(rules, scratch, listed, first_ticket, kept)
        if least_key == WORST_KEY:
            kept += listed
        else:
            for index in range(kept, kept + listed):
                keys[kept] = keys[index]
                kept += keys[kept] > least_key
        if start < count and kept > rules.k:
            kept, least_key = rules.k, keep_best(keys, kept, rules.k)
            bar = max(bar, just_below(least_key))
    return kept


@inlined
def _make_keys(rules: Rules, scratch: _Scratch, listed: int, first_ticket: int, kept: int) -> None:
    for index in range(listed):
        at = pointer(scratch.shortlist, 0)[index]
        column = _column_at(scratch, at, first_ticket)
        tie = pointer(rules.tie_order, 0)[column]
        if len(rules.column_of_tie):
            prefetch(rules.column_of_tie, tie)
        else:
            pointer(scratch.column_of_tie, 0)[tie] = column
        pointer(scratch.keys, kept)[index] = key_of(pointer(scratch.scores, 0)[at], tie)
