"""Finding what a row of a product adds up, and fetching it from memory ahead of time.

Each entry of the row in `left` names a list, which is a row of `right`.
"""

from typing import Any, NamedTuple

import numpy as np

from gpucf.kernels.cpu.compiling import inlined, kernel, subroutine
from gpucf.kernels.cpu.intrinsics import pointer, prefetch
from gpucf.kernels.cpu.simd import HALF_LINE, LANES, LINE
from gpucf.kernels.cpu.views import Array, Factors, Matrix, entry, row_offset, weight_of

LOOK_AHEAD = 4  # lists between asking for one and using it
FAR_AHEAD = 3 * LOOK_AHEAD  # for just the two ends of a list
_BOUNDS_AHEAD = 24
_FIRST_LINES = 7


class Stretch(NamedTuple):
    """Of a list. It is noted in four int64s."""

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
    return 2, int(longest) + 1, len(Stretch._fields)


@inlined
def note(notes: Any, at: int, start: int, end: int, weight: float, offset: float) -> None:
    notes[4 * at], notes[4 * at + 1] = start, end
    notes[4 * at + 2] = np.float64(weight).view(np.int64)
    notes[4 * at + 3] = np.float64(offset).view(np.int64)


@inlined
def noted(notes: Any, at: int) -> Stretch:
    weight, offset = np.int64(notes[4 * at + 2]), np.int64(notes[4 * at + 3])
    return Stretch(
        notes[4 * at], notes[4 * at + 1], weight.view(np.float64), offset.view(np.float64)
    )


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
def ask_for(right: Matrix, stretch: Stretch, skipped: int) -> None:
    """Prefetch one line of a list, or else the last that reading it in half lines touches."""
    place = stretch.start + min(skipped, (stretch.end - stretch.start - 1) | (HALF_LINE - 1))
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
            may_have_run = end - start >= LANES  # for short lists, this spares a cache miss
            length = pointer(factors.dense_runs, 0)[inner * may_have_run] * may_have_run
            note(runs, run_count, start, start + length, weight, 0.0)
            run_count, head, start = run_count + (length > 0), max(head, length), start + length
        note(lists, list_count, start, end, weight, row_offset(right, inner))
        list_count, products = list_count + (end > start), products + end - start
    for at in range(min(list_count, LOOK_AHEAD)):
        for line in range(_FIRST_LINES):
            ask_for(right, noted(lists, at), line * LINE)
    for at in range(LOOK_AHEAD, min(list_count, FAR_AHEAD)):
        ask_for(right, noted(lists, at), 0)
        ask_for(right, noted(lists, at), LINE)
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
    if len(factors.inner_weights):
        prefetch(factors.inner_weights, inner)
