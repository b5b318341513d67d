"""One row's dots with the columns of a product, in float64."""

from typing import Any

from gpucf.kernels.cpu.compiling import inlined, kernel, subroutine
from gpucf.kernels.cpu.intrinsics import lowest_bit, pointer, prefetch
from gpucf.kernels.cpu.lanes import LANES, above, broadcast, load, multiply_add, store
from gpucf.kernels.cpu.views import Array, Factors, Matrix, entry, row_offset, weight_of

LOOK_AHEAD = 4  # lists between asking for one and using it
PREFETCHED = 48  # entries at the start of a list: three cache lines
_FIRST_LISTS = 12


@inlined
def prefetch_list(matrix: Matrix, start: int) -> None:
    for line in range(0, PREFETCHED, 16):
        prefetch(matrix.columns, start + line)
        prefetch(matrix.values, start + line)


@inlined
def prefetch_rows(factors: Factors, next_row: int, later_row: int) -> None:
    """Ask for the next row's first lists, and for where a later row's first lists lie."""
    left, right = factors.left, factors.right
    inners = pointer(left.columns, 0)
    start = left.starts[next_row]
    for place in range(start, min(start + _FIRST_LISTS, left.ends[next_row])):
        prefetch_list(right, pointer(right.starts, 0)[inners[place]])
    start = left.starts[later_row]
    for place in range(start, min(start + _FIRST_LISTS, left.ends[later_row])):
        prefetch(right.starts, inners[place])
        prefetch(right.ends, inners[place])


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
def _run_of(factors: Factors, inner: int) -> Any:
    return pointer(factors.dense_runs, 0)[inner] if len(factors.dense_runs) else 0


@inlined
def _list_of(factors: Factors, row: int, place: int) -> tuple[Any, Any, Any, Any]:
    """For an entry of `left`: its weighted value, then the start, end and offset in `right`."""
    left, right = factors.left, factors.right
    inners, last = pointer(left.columns, 0), left.ends[row] - 1
    later, upcoming = (
        inners[min(place + 3 * LOOK_AHEAD, last)],
        inners[min(place + LOOK_AHEAD, last)],
    )
    prefetch(right.starts, later)
    prefetch(factors.dense_runs, later)
    start, run = pointer(right.starts, 0)[upcoming], _run_of(factors, upcoming)
    if run:
        for line in range(0, 2 * LANES, 16):
            prefetch(right.values, start + line)
    if start + run < pointer(right.ends, 0)[upcoming]:
        prefetch_list(right, start + run)
    inner = inners[place]
    weight = entry(left, place, row_offset(left, row)) * weight_of(factors.inner_weights, inner)
    return weight, right.starts[inner], right.ends[inner], row_offset(right, inner)


@subroutine
def add_dots(factors: Factors, row: int, dots: Array) -> None:
    """Add the dot with each column to dots[column]."""
    right = factors.right
    sums, columns, values = pointer(dots, 0), pointer(right.columns, 0), pointer(right.values, 0)
    for place in range(factors.left.starts[row], factors.left.ends[row]):
        weight, start, end, offset = _list_of(factors, row, place)
        if len(factors.dense_runs):
            run = _run_of(factors, pointer(factors.left.columns, 0)[place])
            for at in range(0, run, LANES):
                lanes = load(right.values, start + at)
                store(dots, at, multiply_add(broadcast(weight), lanes, load(dots, at)))
            for at in range(start + run, end):
                sums[columns[at]] += weight * values[at]
        elif right.binary or len(right.column_offsets):
            for at in range(start, end):
                sums[columns[at]] += weight * entry(right, at, offset)
        else:
            for at in range(start, end):
                sums[columns[at]] += weight * (values[at] - offset)


@subroutine
def list_products(factors: Factors, row: int, terms: Array, touched: Array) -> None:
    """Write out the row's products, and the column that each belongs to."""
    right, count = factors.right, 0
    for place in range(factors.left.starts[row], factors.left.ends[row]):
        weight, start, end, offset = _list_of(factors, row, place)
        columns, values = pointer(right.columns, start), pointer(right.values, start)
        new_columns, new_terms = pointer(touched, count), pointer(terms, count)
        for at in range(end - start):
            new_columns[at] = columns[at]
        if right.binary or len(right.column_offsets):
            for at in range(end - start):
                new_terms[at] = weight * entry(right, start + at, offset)
        else:
            for at in range(end - start):
                new_terms[at] = weight * (values[at] - offset)
        count += end - start


@subroutine
def merge_products(
    terms: Array, touched: Array, count: int, tickets: Array, first_ticket: int, earlier: Array
) -> None:
    """Add each column's terms into its last one, and leave zeros in the others.

    Term i draws ticket first_ticket + i, and `tickets` holds each column's latest. Lower ones are
    from earlier rows, so nothing as wide as the product needs clearing or scanning.
    """
    columns, latest, sums = pointer(touched, 0), pointer(tickets, 0), pointer(terms, 0)
    for at in range(count):
        prefetch(tickets, columns[at + LANES])
        column = columns[at]
        pointer(earlier, 0)[at] = latest[column] - first_ticket
        latest[column] = first_ticket + at
    store(earlier, count, -1)
    for start in range(0, count, LANES):
        repeats = above(load(earlier, start), -1)
        while repeats:
            at = start + lowest_bit(repeats)
            repeats &= repeats - 1
            before = pointer(earlier, 0)[at]
            sums[at] += sums[before]
            sums[before] = 0
