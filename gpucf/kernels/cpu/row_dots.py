"""One row's dots with the columns of a product, in float64, from a survey of its lists."""

from typing import Any

import numpy as np

from gpucf.kernels.cpu.compiling import inlined, subroutine
from gpucf.kernels.cpu.intrinsics import lowest_bit, pointer, prefetch
from gpucf.kernels.cpu.simd import (
    HALF_LINE,
    LANES,
    LINE,
    above,
    broadcast,
    load,
    load_half_line,
    load_line,
    multiply,
    multiply_add,
    store,
    widened,
)
from gpucf.kernels.cpu.surveying import FAR_AHEAD, LOOK_AHEAD, Stretch, Survey, ask_for, note, noted
from gpucf.kernels.cpu.views import Array, Matrix, entry

RUNS_AT_ONCE = 16  # add up in float32 registers
MERGED_AT_ONCE = 256  # products; meanwhile the next lists arrive from memory
_TICKETS_AHEAD = 32


@subroutine
def add_runs(values: Array, room: Array, found: Survey, dots: Array) -> None:
    """Add the products of the dense runs to dots[column]."""
    for first in range(0, found.runs, RUNS_AT_ONCE):
        runs, count, column = pointer(room, 4 * first), min(RUNS_AT_ONCE, found.runs - first), 0
        while count:
            total, going_on = broadcast(np.float32(0)), 0
            for at in range(count):
                start, end, weight, _ = noted(runs, at)
                prefetch(values, start + 2 * LANES)
                total = multiply_add(load(values, start), weight, total)
                note(runs, going_on, start + LANES, end, weight, 0.0)
                going_on += start + LANES < end
            store(dots, column, multiply_add(load(dots, column), 1, total))
            count, column = going_on, column + LANES


@subroutine
def add_dots(right: Matrix, room: Array, found: Survey, dots: Array) -> None:
    """Add the products outside dense runs to dots[column]."""
    sums, columns, values = pointer(dots, 0), pointer(right.columns, 0), pointer(right.values, 0)
    lists = pointer(room, room.size // 2)
    for index in range(found.lists):
        upcoming = noted(lists, min(index + LOOK_AHEAD, found.lists - 1))
        ask_for(right, upcoming, 0)
        ask_for(right, upcoming, LINE)
        if found.products > LINE * found.lists:
            ask_for(right, upcoming, 2 * LINE)
            ask_for(right, upcoming, 3 * LINE)
        this = noted(lists, index)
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
    repeats: Array,
    first_ticket: int,
) -> None:
    """Write the products behind the head's dots, and the column that each term belongs to.

    Then a column's terms are added into its last one, which leaves zeros in the others. Term i
    draws ticket first_ticket + i, and `tickets` holds each column's latest. Lower ones are from
    earlier rows, so nothing as wide as the product needs clearing or scanning.

    Unless `repeats` is empty, the adding is put off, and done only for the terms that repeat.
    """
    lists, last = pointer(room, room.size // 2), found.lists - 1
    columns, latest, sums = pointer(touched, 0), pointer(tickets, 0), pointer(terms, 0)
    for at in range(found.head):
        columns[at], latest[at] = at, first_ticket + at
    count = merged = found.head
    blank = found.head + found.products + LINE  # for the earlier term of a column that has none
    for index in range(found.lists):
        far = noted(lists, min(index + FAR_AHEAD, last))
        ask_for(right, far, 0)
        ask_for(right, far, LINE)
        upcoming = noted(lists, min(index + LOOK_AHEAD, last))
        count += _write_terms(right, noted(lists, index), upcoming, count, terms, touched)
        if index == last or count - merged >= MERGED_AT_ONCE:
            end = count if index == last else count - _TICKETS_AHEAD
            for at in range(merged, end if len(repeats) else merged):
                prefetch(tickets, columns[at + _TICKETS_AHEAD])
                column = columns[at]
                pointer(repeats, 0)[at] = latest[column] - first_ticket
                latest[column] = first_ticket + at
            for at in range(merged, merged if len(repeats) else end):
                prefetch(tickets, columns[at + _TICKETS_AHEAD])
                column = columns[at]
                earlier = min(np.uint32(latest[column] - first_ticket), np.uint32(blank))
                latest[column] = first_ticket + at
                sums[at] += sums[earlier]
                sums[earlier] = 0
            merged = end
    store(terms, count, 0)
    if len(repeats):
        _add_repeats(repeats, found.head, count, terms)


@inlined
def _add_repeats(repeats: Array, first: int, count: int, terms: Array) -> None:
    """`repeats` holds each term's earlier one of the same column, or else a negative number."""
    sums = pointer(terms, 0)
    store(repeats, count, -1)
    for start in range(first, count, LANES):
        hits = above(load(repeats, start), -1)
        while hits:
            at = start + lowest_bit(hits)
            hits &= hits - 1
            earlier = pointer(repeats, 0)[at]
            sums[at] += sums[earlier]
            sums[earlier] = 0


@inlined
def _write_terms(
    right: Matrix, this: Stretch, upcoming: Stretch, count: int, terms: Array, touched: Array
) -> Any:
    start, length, weight, offset = this.start, this.end - this.start, this.weight, this.offset
    if len(right.column_offsets) or this.end + LINE > len(right.columns):
        for at in range(length):
            pointer(touched, count)[at] = pointer(right.columns, start)[at]
            pointer(terms, count)[at] = weight * entry(right, start + at, offset)
        return length
    at = 0
    while at + LINE < length:
        ask_for(right, upcoming, at + 2 * LINE)
        _write_line(right, this, at, count, terms, touched)
        at += LINE
    # The end goes in halves, so as not to fetch what lies behind it. One may be written twice.
    ask_for(right, upcoming, at + 2 * LINE)
    _write_half_line(right, this, at, count, terms, touched)
    _write_half_line(right, this, (length - 1) & -HALF_LINE, count, terms, touched)
    return length


def _writer(load_some: Any, lanes: int) -> Any:
    """Of that many of a list's terms. What is written past its end, the next list overwrites."""

    def write(
        right: Matrix, this: Stretch, at: int, count: int, terms: Array, touched: Array
    ) -> None:
        store(touched, count + at, load_some(right.columns, this.start + at))
        if right.binary:
            for lane in range(lanes):
                pointer(terms, count + at)[lane] = this.weight * (1 - this.offset)
        else:
            read = multiply_add(widened(load_some(right.values, this.start + at)), 1, -this.offset)
            store(terms, count + at, multiply(read, this.weight))

    return inlined(write)


_write_line, _write_half_line = _writer(load_line, LINE), _writer(load_half_line, HALF_LINE)
