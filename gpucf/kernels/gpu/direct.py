"""Reading a few rows where they lie, in float64.

Only the device knows how long a row is, so programs loop over it, and the host never waits.
"""

import struct

import triton
import triton.language as tl
from torch import Tensor

from gpucf.kernels.gpu.launch import helper, kernel
from gpucf.kernels.operands import Addend, Sparse

ENTRIES, LANES = 16, 128  # rows that a program reads at once, and entries of each
MOST_GROUPS, MOST_PARTS = 64, 32  # programs that share a left row, and each right row
# Spare programs cost a card next to nothing, but the interpreter runs each in turn.
PROGRAMS = 1 if triton.knobs.runtime.interpret else 1 << 16


def add_rows(
    dots: Tensor, rows: Tensor, addend: Addend, inner_weights: Tensor | None, is_rounded: bool
) -> None:
    """Add those rows of the addend to `dots`. `is_rounded` reads both factors as float32."""
    left, right, scales, signs = addend
    per_row = max(PROGRAMS // len(rows), 1)
    parts = max(min(triton.cdiv(right.width, LANES), MOST_PARTS, int(per_row**0.5)), 1)
    groups = max(min(triton.cdiv(left.width, ENTRIES), MOST_GROUPS, per_row // parts), 1)
    left_signs, right_signs = signs or ((0, 0), (0, 0))
    _add_rows[(len(rows), groups, parts)](
        dots,
        right.width,
        rows.contiguous(),
        *optional(inner_weights, dots),
        *optional(scales, dots),
        int(is_rounded),
        int(signs is not None),
        *map(float, (*left_signs, *right_signs)),
        *_flat(left, dots),
        *_flat(right, dots),
        ENTRIES=ENTRIES,
        LANES=LANES,
    )


def bar_cells(dots: Tensor, rows: Tensor, excluded: Sparse) -> None:
    """Put NaN wherever those rows of `excluded` have an entry."""
    operands = (rows, excluded.starts, excluded.ends, excluded.columns)
    _bar_cells[(len(rows),)](
        dots, dots.shape[1], *(each.contiguous() for each in operands), BLOCK=ENTRIES * LANES
    )


def add_up_rows(sums: Tensor, matrix: Sparse, column_weights: Tensor | None) -> None:
    """Fill [2, rows] as `Backend.row_sums` does."""
    _add_up_rows[(triton.cdiv(matrix.height, ENTRIES),)](
        sums,
        matrix.height,
        *optional(column_weights, sums),
        *_flat(matrix, sums),
        ROWS=ENTRIES,
        LANES=LANES,
    )


def optional(tensor: Tensor | None, stand_in: Tensor) -> tuple[Tensor, int]:
    """A pointer and whether to read it. None would take another compilation."""
    return (stand_in, 0) if tensor is None else (tensor.contiguous(), 1)


def bits_of(number: float) -> int:
    """Triton would pass a float as float32."""
    return int(struct.unpack("q", struct.pack("d", number))[0])


def _flat(matrix: Sparse, stand_in: Tensor) -> tuple[Tensor | int, ...]:
    stored = (matrix.starts, matrix.ends, matrix.columns, matrix.values)
    return (
        *(each.contiguous() for each in stored),
        int(matrix.binary),
        bits_of(matrix.offset),
        *optional(matrix.row_offsets, stand_in),
        *optional(matrix.column_offsets, stand_in),
    )


@helper
def _read(matrix, row, place, live):
    """The columns at those places, and how their values read. See `Sparse`."""
    columns, values, binary, offset, row_offsets, by_row, column_offsets, by_column = matrix
    column = tl.load(columns + place, live, 0)
    value = tl.where(binary != 0, 1.0, tl.load(values + place, live, 0.0)).to(tl.float64)
    value -= offset.to(tl.int64).to(tl.float64, bitcast=True)
    if by_row != 0:
        value -= tl.load(row_offsets + row)
    if by_column != 0:
        value -= tl.load(column_offsets + column, live, 0.0)
    return column, value


# fmt: off
@kernel
def _add_rows(
    dots, width: tl.int64, rows, inner_weights, is_weighted, scales, is_scaled, is_rounded,
    by_signs, l_below, l_above, r_below, r_above,
    l_starts, l_ends, l_columns, l_values, l_binary, l_offset: tl.int64,
    l_row_offsets, l_by_row, l_column_offsets, l_by_column,
    r_starts, r_ends, r_columns, r_values, r_binary, r_offset: tl.int64,
    r_row_offsets, r_by_row, r_column_offsets, r_by_column,
    ENTRIES: tl.constexpr, LANES: tl.constexpr,
):
    left = (l_columns, l_values, l_binary, l_offset,
            l_row_offsets, l_by_row, l_column_offsets, l_by_column)
    right = (r_columns, r_values, r_binary, r_offset,
             r_row_offsets, r_by_row, r_column_offsets, r_by_column)
    slot = tl.program_id(0).to(tl.int64)
    row = tl.load(rows + slot)
    first, end = tl.load(l_starts + row) + tl.program_id(1) * ENTRIES, tl.load(l_ends + row)
    while first < end:
        entry = first + tl.arange(0, ENTRIES)[:, None]
        inner, weight = _read(left, row, entry, entry < end)
        if by_signs != 0:
            weight = (weight < 0).to(tl.float64) * l_below + (weight > 0).to(tl.float64) * l_above
        if is_weighted != 0:
            weight *= tl.load(inner_weights + inner)
        if is_scaled != 0:
            weight *= tl.load(scales + row)
        if is_rounded != 0:
            weight = weight.to(tl.float32).to(tl.float64)
        start = tl.load(r_starts + inner)
        count = tl.where(entry < end, tl.load(r_ends + inner) - start, 0).to(tl.int32)
        done, longest = tl.program_id(2) * LANES, tl.max(count)
        while done < longest:
            lane = done + tl.arange(0, LANES)[None, :]
            column, value = _read(right, inner, start + lane, lane < count)
            if by_signs != 0:
                value = (value < 0).to(tl.float64) * r_below + (value > 0).to(tl.float64) * r_above
            if is_rounded != 0:
                value = value.to(tl.float32).to(tl.float64)
            tl.atomic_add(dots + slot * width + column, weight * value, lane < count, sem="relaxed")
            done += tl.num_programs(2) * LANES
        first += tl.num_programs(1) * ENTRIES


@kernel
def _add_up_rows(
    sums, height, weights, is_weighted,
    starts, ends, columns, values, binary, offset: tl.int64,
    row_offsets, by_row, column_offsets, by_column,
    ROWS: tl.constexpr, LANES: tl.constexpr,
):
    matrix = (columns, values, binary, offset, row_offsets, by_row, column_offsets, by_column)
    wanted = tl.program_id(0) * ROWS + tl.arange(0, ROWS)
    row = tl.minimum(wanted, height - 1)[:, None]
    start = tl.load(starts + row)
    count = tl.where(wanted[:, None] < height, tl.load(ends + row) - start, 0).to(tl.int32)
    total, squares = tl.full([ROWS, LANES], 0, tl.float64), tl.full([ROWS, LANES], 0, tl.float64)
    done, longest = tl.full([], 0, tl.int32), tl.max(count)
    while done < longest:
        lane = done + tl.arange(0, LANES)[None, :]
        column, value = _read(matrix, row, start + lane, lane < count)
        term = tl.where(lane < count, value, 0.0)
        if is_weighted != 0:
            term *= tl.load(weights + column)
        total += term
        squares += term * value
        done += LANES
    tl.store(sums + wanted, tl.sum(total, 1), wanted < height)
    tl.store(sums + height + wanted, tl.sum(squares, 1), wanted < height)
# fmt: on


@kernel
def _bar_cells(dots, width: tl.int64, rows, starts, ends, columns, BLOCK: tl.constexpr):
    slot = tl.program_id(0).to(tl.int64)
    row = tl.load(rows + slot)
    first, end = tl.load(starts + row), tl.load(ends + row)
    while first < end:
        place = first + tl.arange(0, BLOCK)
        column = tl.load(columns + place, place < end, 0)
        tl.store(dots + slot * width + column, float("nan"), place < end)
        first += BLOCK
