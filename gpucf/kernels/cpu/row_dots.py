"""One row's dots with the columns of a product, in float64.

Each entry of the row in `left` names a list, which is a row of `right`.
"""

from typing import Any, NamedTuple

import numpy as np

from gpucf.kernels.cpu.compiling import inlined, kernel, subroutine
from gpucf.kernels.cpu.intrinsics import pointer, prefetch
from gpucf.kernels.cpu.lanes import (
    LANES,
    LINE,
    broadcast,
    load,
    load_line,
    multiply,
    multiply_add,
    store,
    widened,
)
from gpucf.kernels.cpu.views import Array, Factors, Matrix, entry, row_offset, weight_of

LOOK_AHEAD = 4  # lists between asking for one and using it
RUNS_AT_ONCE = 16  # add up in float32 registers
MERGED_AT_ONCE = 256  # products; meanwhile the next lists arrive from memory
_FAR_AHEAD = 3 * LOOK_AHEAD  # for just the two ends of a list
_BOUNDS_AHEAD = 24
_FIRST_LINES = 7
_TICKETS_AHEAD = 32


class _List(NamedTuple):
    start: int
    end: int
    weight: float  # from `left`
    offset: float  # of its entries


class Survey(NamedTuple):
    """Of a row's lists. `survey` leaves their dense runs apart from the rest of them."""

    runs: int
    head: int  # the columns that the longest run covers
    lists: int
    products: int  # outside the runs


def shape_for_lists(left: Matrix, rows: Array) -> tuple[int, int, int]:
    """Of the int64 scratch memory for `survey`, for any of those rows."""
    if len(rows) == 1:  # the usual query, for which a reduction takes too long
        longest = left.ends[rows[0]] - left.starts[rows[0]]
    else:
        longest = (left.ends[rows] - left.starts[rows]).max(initial=0)
    return 2, int(longest) + 1, len(_List._fields)


@inlined
def _note(notes: Any, at: int, start: int, end: int, weight: float, offset: float) -> None:
    notes[4 * at], notes[4 * at + 1] = start, end
    notes[4 * at + 2] = np.float64(weight).view(np.int64)
    notes[4 * at + 3] = np.float64(offset).view(np.int64)


@inlined
def _noted(notes: Any, at: int) -> _List:
    weight, offset = np.int64(notes[4 * at + 2]), np.int64(notes[4 * at + 3])
    return _List(notes[4 * at], notes[4 * at + 1], weight.view(np.float64), offset.view(np.float64))


@inlined
def products_in_row(factors: Factors, row: int) -> int:
    left, right = factors.left, factors.right
    total = 0
    for place in range(left.starts[row], left.ends[row]):
        inner = pointer(left.columns, 0)[place]
        total += pointer(right.ends, 0)[inner] - pointer(right.starts, 0)[inner]
    return total


@kernel
def count_products(factors: Factors, rows: Array, counts: Array) -> None:
    for index in range(len(rows)):
        counts[index] = products_in_row(factors, rows[index])


@inlined
def _ask_for(right: Matrix, stretch: _List, skipped: int) -> None:
    """Prefetch one line of a list, or else the last that reading it in whole lines touches."""
    place = stretch.start + min(skipped, (stretch.end - stretch.start - 1) | (LINE - 1))
    prefetch(right.columns, place)
    prefetch(right.values, place)


@subroutine
def survey(factors: Factors, row: int, room: Array) -> Survey:
    """Note where the row's lists lie and how they read, and ask for the first ones."""
    left, right = factors.left, factors.right
    runs, lists = pointer(room, 0), pointer(room, room.size // 2)
    own_offset = row_offset(left, row)
    run_count = head = list_count = products = 0
    last = left.ends[row] - 1
    for place in range(left.starts[row], last + 1):
        _ask_for_bounds(factors, min(place + _BOUNDS_AHEAD, last))
        inner = pointer(left.columns, 0)[place]
        start, end = pointer(right.starts, 0)[inner], pointer(right.ends, 0)[inner]
        weight = entry(left, place, own_offset) * weight_of(factors.inner_weights, inner)
        if len(factors.dense_runs):
            length = pointer(factors.dense_runs, 0)[inner]
            _note(runs, run_count, start, start + length, weight, 0.0)
            run_count, head, start = run_count + (length > 0), max(head, length), start + length
        _note(lists, list_count, start, end, weight, row_offset(right, inner))
        list_count, products = list_count + (end > start), products + end - start
    for at in range(min(list_count, LOOK_AHEAD)):
        for line in range(_FIRST_LINES):
            _ask_for(right, _noted(lists, at), line * LINE)
    for at in range(LOOK_AHEAD, min(list_count, _FAR_AHEAD)):
        _ask_for(right, _noted(lists, at), 0)
        _ask_for(right, _noted(lists, at), LINE)
    return Survey(run_count, head, list_count, products)


@inlined
def prefetch_bounds(factors: Factors, row: int) -> None:
    """Ask for where the row's first lists lie."""
    start = factors.left.starts[row]
    for place in range(start, min(start + _BOUNDS_AHEAD, factors.left.ends[row])):
        _ask_for_bounds(factors, place)


@inlined
def _ask_for_bounds(factors: Factors, place: int) -> None:
    inner = pointer(factors.left.columns, 0)[place]
    prefetch(factors.right.starts, inner)
    prefetch(factors.right.ends, inner)
    if len(factors.dense_runs):
        prefetch(factors.dense_runs, inner)
    if len(factors.inner_weights):
        prefetch(factors.inner_weights, inner)


@subroutine
def add_runs(values: Array, room: Array, found: Survey, dots: Array) -> None:
    """Add the products of the dense runs to dots[column]."""
    for first in range(0, found.runs, RUNS_AT_ONCE):
        runs, count, column = pointer(room, 4 * first), min(RUNS_AT_ONCE, found.runs - first), 0
        while count:
            total, going_on = broadcast(np.float32(0)), 0
            for at in range(count):
                start, end, weight, _ = _noted(runs, at)
                prefetch(values, start + 2 * LANES)
                total = multiply_add(load(values, start), weight, total)
                _note(runs, going_on, start + LANES, end, weight, 0.0)
                going_on += start + LANES < end
            store(dots, column, multiply_add(load(dots, column), 1, total))
            count, column = going_on, column + LANES


@subroutine
def add_dots(right: Matrix, room: Array, found: Survey, dots: Array) -> None:
    """Add the products outside dense runs to dots[column]."""
    sums, columns, values = pointer(dots, 0), pointer(right.columns, 0), pointer(right.values, 0)
    lists = pointer(room, room.size // 2)
    for index in range(found.lists):
        upcoming = _noted(lists, min(index + LOOK_AHEAD, found.lists - 1))
        _ask_for(right, upcoming, 0)
        _ask_for(right, upcoming, LINE)
        if found.products > LINE * found.lists:
            _ask_for(right, upcoming, 2 * LINE)
            _ask_for(right, upcoming, 3 * LINE)
        this = _noted(lists, index)
        weight, offset = this.weight, this.offset
        if right.binary or len(right.column_offsets) or offset:
            for at in range(this.start, this.end):
                sums[columns[at]] += weight * entry(right, at, offset)
        else:
            for at in range(this.start, this.end):
                sums[columns[at]] += weight * values[at]


@subroutine
def list_dots(
    right: Matrix,
    room: Array,
    found: Survey,
    terms: Array,
    touched: Array,
    tickets: Array,
    first_ticket: int,
) -> None:
    """Write the products behind the head's dots, and the column that each term belongs to.

    Then a column's terms are added into its last one, which leaves zeros in the others. Term i
    draws ticket first_ticket + i, and `tickets` holds each column's latest. Lower ones are from
    earlier rows, so nothing as wide as the product needs clearing or scanning.
    """
    lists, last = pointer(room, room.size // 2), found.lists - 1
    columns, latest, sums = pointer(touched, 0), pointer(tickets, 0), pointer(terms, 0)
    for at in range(found.head):
        columns[at], latest[at] = at, first_ticket + at
    count = merged = found.head
    blank = found.head + found.products + LINE  # for the earlier term of a column that has none
    for index in range(found.lists):
        far = _noted(lists, min(index + _FAR_AHEAD, last))
        _ask_for(right, far, 0)
        _ask_for(right, far, LINE)
        count += _write_terms(
            right,
            _noted(lists, index),
            _noted(lists, min(index + LOOK_AHEAD, last)),
            count,
            terms,
            touched,
        )
        if index == last or count - merged >= MERGED_AT_ONCE:
            end = count if index == last else count - _TICKETS_AHEAD
            for at in range(merged, end):
                prefetch(tickets, columns[at + _TICKETS_AHEAD])
                column = columns[at]
                earlier = min(np.uint32(latest[column] - first_ticket), np.uint32(blank))
                latest[column] = first_ticket + at
                sums[at] += sums[earlier]
                sums[earlier] = 0
            merged = end
    store(terms, count, 0)


@inlined
def _write_terms(
    right: Matrix, this: _List, upcoming: _List, count: int, terms: Array, touched: Array
) -> Any:
    start, length, weight, offset = this.start, this.end - this.start, this.weight, this.offset
    if len(right.column_offsets) or this.end + LINE > len(right.columns):
        for at in range(length):
            pointer(touched, count)[at] = pointer(right.columns, start)[at]
            pointer(terms, count)[at] = weight * entry(right, start + at, offset)
        return length
    at = 0
    while at < length:  # in whole lines, whose excess the next list overwrites
        _ask_for(right, upcoming, at + 2 * LINE)
        store(touched, count + at, load_line(right.columns, start + at))
        if right.binary:
            for lane in range(LINE):
                pointer(terms, count + at)[lane] = weight * (1 - offset)
        else:
            read = multiply_add(widened(load_line(right.values, start + at)), 1, -offset)
            store(terms, count + at, multiply(read, weight))
        at += LINE
    return length
