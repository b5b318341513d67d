"""Building, transposing and summing sparse matrices, each in a few passes over the entries."""

import numpy as np
import torch

from gpucf.kernels.cpu.compiling import kernel, summing_kernel
from gpucf.kernels.cpu.intrinsics import pointer, prefetch
from gpucf.kernels.cpu.threads import for_each, spans_of, spans_of_size
from gpucf.kernels.cpu.views import (
    NO_INDICES,
    Array,
    Matrix,
    entry,
    row_offset,
    rows_of,
    weight_of,
)

_LOOK_AHEAD = 16  # entries between asking for a cache line and writing to it
_NARROW = 256  # columns, whose lines all stay in the first-level cache
_SMALLEST_PART = 250_000  # entries that repay starting a thread


def packed(bounds: Array, columns: Array, values: Array, width: int) -> Matrix:
    return Matrix(bounds[:-1], bounds[1:], columns, values, width)


def bounds_of(counts: Array) -> Array:
    bounds = np.zeros(len(counts) + 1, np.int64)
    np.cumsum(counts, out=bounds[1:])
    return bounds


def row_sums(matrix: Matrix, column_weights: Array) -> tuple[Array, Array]:
    sums, squares = np.empty(len(matrix.starts)), np.empty(len(matrix.starts))
    spans = spans_of((matrix.ends - matrix.starts) // 2)
    for_each(spans, lambda span: _sum_rows(matrix, column_weights, *span, sums, squares))
    return sums, squares


def from_entries(rows: Array, columns: Array, values: Array, height: int, width: int) -> Matrix:
    if _ascend(rows, columns):
        bounds = np.searchsorted(rows, np.arange(height + 1, dtype=np.int32))
        return packed(bounds, columns.copy(), values.copy(), width)
    # Two stable counting sorts, by column and then by row, leave repeats side by side in order.
    cuts = np.linspace(0, len(rows), _parts(len(rows), width) + 1).astype(np.int64)
    parts = [
        Matrix(cuts[i : i + 1], cuts[i + 1 : i + 2], columns, values, width)
        for i in range(len(cuts) - 1)
    ]
    by_row = transposed(_sort_by_column(parts, rows, height))
    bounds = np.zeros(height + 1, np.int64)
    _drop_repeats(by_row, bounds)
    return packed(bounds, by_row.columns[: bounds[-1]], by_row.values[: bounds[-1]], width)


def transposed(matrix: Matrix, spare: int = 0) -> Matrix:
    return _sort_by_column(split(matrix), NO_INDICES, len(matrix.starts), spare)


def lay_out(
    matrix: Matrix, starts: Array, columns: Array, values: Array, shift: int, scales: Array
) -> None:
    def write(span: tuple[int, int]) -> None:
        _lay_out_rows(matrix, *span, starts, columns, values, shift, scales)

    if len(values) < _SMALLEST_PART:
        write((0, len(starts)))
    else:
        for_each(spans_of(matrix.ends - matrix.starts), write)


def column_counts(matrix: Matrix) -> Array:
    return np.asarray(counts_by_part(split(matrix)).sum(0))


def most_first(counts: Array) -> Array:
    """A stable order. NumPy sorts 16-bit numbers by radix, which is many times quicker."""
    most = np.iinfo(np.uint16).max
    order = np.argsort((most - counts.clip(max=most)).astype(np.uint16), kind="stable")
    longest = order[: np.count_nonzero(counts >= most)]
    longest[:] = longest[np.argsort(-counts[longest], kind="stable")]
    return order


def split(matrix: Matrix) -> list[Matrix]:
    """Stretches of rows, one for each thread that is worth starting."""
    counts = matrix.ends - matrix.starts
    total = int(counts.sum())
    spans = (
        spans_of_size(counts, total / _parts(total, matrix.width)) if total else [(0, len(counts))]
    )
    return [rows_of(matrix, slice(*span)) for span in spans]


def counts_by_part(parts: list[Matrix]) -> Array:
    counts = np.zeros((len(parts), parts[0].width), np.int64)
    for_each(range(len(parts)), lambda i: count_columns(parts[i], counts[i]))
    return counts


def places_by_part(counts: Array) -> tuple[Array, Array]:
    """From counts by part and column: the columns' bounds, and where each part starts in them."""
    bounds = bounds_of(counts.sum(0))
    cursors = np.empty_like(counts)
    cursors[0] = bounds[:-1]
    for part in range(1, len(counts)):
        np.add(cursors[part - 1], counts[part - 1], out=cursors[part])
    return bounds, cursors


def _parts(entries: int, width: int) -> int:
    """Each part of a sort counts every column, so wide matrices get fewer."""
    return max(1, min(torch.get_num_threads(), entries // max(_SMALLEST_PART, width)))


def _sort_by_column(parts: list[Matrix], labels: Array, height: int, spare: int = 0) -> Matrix:
    """Transpose the stacked parts. `labels`, unless empty, overrides the row of each entry."""
    bounds, cursors = places_by_part(counts_by_part(parts))
    first_rows = bounds_of(np.array([len(part.starts) for part in parts]))
    size = bounds[-1] + spare
    result = packed(bounds, np.zeros(size, np.int32), np.zeros(size, np.float32), height)
    for_each(
        range(len(parts)),
        lambda i: place_entries(
            parts[i], first_rows[i], labels, cursors[i], result.columns, result.values
        ),
    )
    return result


@kernel
def count_columns(matrix: Matrix, counts: Array) -> None:
    for row in range(len(matrix.starts)):
        for place in range(matrix.starts[row], matrix.ends[row]):
            pointer(counts, 0)[pointer(matrix.columns, 0)[place]] += 1


@kernel
def place_entries(
    matrix: Matrix, first_row: int, labels: Array, cursors: Array, rows: Array, values: Array
) -> None:
    """Write each entry's row and value at its column's cursor, and move that cursor on."""
    columns, cursor = pointer(matrix.columns, 0), pointer(cursors, 0)
    last, is_wide = len(matrix.columns) - 1, matrix.width > _NARROW
    for row in range(len(matrix.starts)):
        for place in range(matrix.starts[row], matrix.ends[row]):
            # What lies in a gap between rows need not be a column at all.
            upcoming = columns[min(place + _LOOK_AHEAD, last)]
            if is_wide and 0 <= upcoming < matrix.width:
                prefetch(rows, cursor[upcoming])
                prefetch(values, cursor[upcoming])
            target = cursor[columns[place]]
            cursor[columns[place]] = target + 1
            pointer(rows, 0)[target] = labels[place] if len(labels) else first_row + row
            pointer(values, 0)[target] = pointer(matrix.values, 0)[place]


@kernel
def _ascend(rows: Array, columns: Array) -> bool:
    previous = -1
    for at in range(len(rows)):
        position = (np.int64(rows[at]) << 32) | columns[at]
        if position <= previous:
            return False
        previous = position
    return True


@kernel
def _drop_repeats(matrix: Matrix, bounds: Array) -> None:
    columns, values = pointer(matrix.columns, 0), pointer(matrix.values, 0)
    kept = 0
    for row in range(len(matrix.starts)):
        previous = -1
        for place in range(matrix.starts[row], matrix.ends[row]):
            column = columns[place]
            kept += column != previous
            columns[kept - 1], values[kept - 1], previous = column, values[place], column
        bounds[row + 1] = kept


@summing_kernel
def _sum_rows(
    matrix: Matrix, weights: Array, first: int, last: int, sums: Array, squares: Array
) -> None:
    for row in range(first, last):
        offset = row_offset(matrix, row)
        total = square = 0.0
        for place in range(matrix.starts[row], matrix.ends[row]):
            value = entry(matrix, place, offset)
            weighted = weight_of(weights, pointer(matrix.columns, 0)[place]) * value
            total += weighted
            square += weighted * value
        sums[row], squares[row] = total, square


@kernel
def _lay_out_rows(
    matrix: Matrix,
    first: int,
    last: int,
    starts: Array,
    columns: Array,
    values: Array,
    shift: int,
    scales: Array,
) -> None:
    for row in range(first, last):
        offset, scale = row_offset(matrix, row), weight_of(scales, row)
        moved = starts[row] - matrix.starts[row]
        for place in range(matrix.starts[row], matrix.ends[row]):
            pointer(columns, moved)[place] = pointer(matrix.columns, 0)[place] + shift
            pointer(values, moved)[place] = entry(matrix, place, offset) * scale
