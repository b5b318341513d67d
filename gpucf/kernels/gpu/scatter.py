"""Adding sparse products into a tile of dots, with atomics."""

from dataclasses import dataclass, replace

import torch
import triton
import triton.language as tl
from torch import Tensor

from gpucf.kernels.gpu.launch import kernel
from gpucf.kernels.operands import Sparse

BLOCK = 512  # products per program
LAUNCH = 1 << 28  # products per launch, which bounds the index of their blocks


@dataclass(frozen=True)
class Tile:
    """The dots of some rows. NaN marks a cell that may not be listed.

    Cell c of a dense tile is column first_column + c. In a hashed tile each row is a hash table,
    and `table` names each cell's column, or is -1. That keeps a row that touches few of many
    columns within a few cache lines.
    """

    rows: Tensor  # int64 [height]: rows of the product
    dots: Tensor  # float64 or float32 [height, cells]
    table: Tensor | None = None  # int32 [height, cells]
    first_column: int = 0


def dense_tile(rows: Tensor, width: int, dtype: torch.dtype, first_column: int = 0) -> Tile:
    dots = rows.new_zeros((len(rows), width - first_column), dtype=dtype)
    return Tile(rows, dots, first_column=first_column)


def hashed_tile(rows: Tensor, cells: int) -> Tile:
    """`cells` is a power of two, and more than the columns that any row touches."""
    tile = dense_tile(rows, cells, torch.float32)
    return replace(tile, table=torch.full_like(tile.dots, -1, dtype=torch.int32))


def add_products(tile: Tile, slots: Tensor, weights: Tensor, right: Sparse) -> None:
    """Add weights[e] * right[e] to row slots[e] of the tile, for every row e of `right`.

    A float64 tile reads `right` through its offsets. A float32 tile takes the stored values.
    """
    ends = right.counts().cumsum(0)
    total = int(ends[-1]) if len(ends) else 0
    offsets = torch.full_like(ends, right.offset, dtype=torch.float64)
    if right.row_offsets is not None:
        offsets += right.row_offsets
    shifts, weights = right.ends - ends, weights.to(tile.dots.dtype)
    for start in range(0, total, LAUNCH):
        stop = min(start + LAUNCH, total)
        block_starts = torch.arange(start, stop + BLOCK, BLOCK, device=ends.device)
        _add_products[(triton.cdiv(stop - start, BLOCK),)](
            tile.dots,
            tile.table,
            tile.dots.stride(0),
            tile.first_column,
            tile.dots.shape[1] / right.width,
            start,
            stop,
            torch.searchsorted(ends, block_starts.clamp_(max=stop - 1), right=True),
            ends,
            shifts,
            slots,
            weights,
            offsets,
            right.columns.contiguous(),
            right.values.contiguous(),
            offsets if right.column_offsets is None else right.column_offsets.contiguous(),
            int(right.column_offsets is not None),
            int(right.binary),
            EXACT=tile.dots.dtype == torch.float64,
            HASHED=tile.table is not None,
            BLOCK=BLOCK,
        )


def exclude(tile: Tile, excluded: Sparse | None) -> None:
    if excluded is not None:
        slots = torch.arange(len(tile.rows), device=tile.rows.device)
        marks = torch.full_like(slots, torch.nan, dtype=tile.dots.dtype)
        add_products(tile, slots, marks, excluded.take(tile.rows))


@kernel
def _add_products(
    dots,
    table,
    stride: tl.int64,
    first_column,
    cells_per_column,
    start: tl.int64,
    stop: tl.int64,
    block_entries,
    ends,
    shifts,
    slots,
    weights,
    offsets,
    columns,
    values,
    column_offsets,
    has_column_offsets,
    binary,
    EXACT: tl.constexpr,
    HASHED: tl.constexpr,
    BLOCK: tl.constexpr,
):
    # Products are numbered end to end, so programs get equal work however skewed the rows are.
    block = tl.program_id(0).to(tl.int64)
    product = start + block * BLOCK + tl.arange(0, BLOCK)
    live = product < stop
    product = tl.minimum(product, stop - 1)

    first = tl.load(block_entries + block)
    choices = tl.load(block_entries + block + 1) - first + 1
    entry = first + tl.full([BLOCK], 0, tl.int64)
    while choices > 1:
        half = choices >> 1
        entry = tl.where(tl.load(ends + entry + (half - 1)) <= product, entry + half, entry)
        choices -= half

    place = product + tl.load(shifts + entry)
    column = tl.load(columns + place)
    value = tl.load(values + place)
    if EXACT:
        value = tl.where(binary != 0, 1.0, value).to(tl.float64) - tl.load(offsets + entry)
        if has_column_offsets != 0:
            value -= tl.load(column_offsets + column)
    row_start = tl.load(slots + entry) * stride

    if HASHED:
        # The first try keeps the columns in order, so that neighbouring lanes share cache lines.
        # Later tries take an odd step, which reaches every cell and breaks up clusters.
        last = (stride - 1).to(tl.int32)
        cell = (column.to(tl.float32) * cells_per_column).to(tl.int32) & last
        step = (((column.to(tl.int64) * 1640531527) >> 16) & last).to(tl.int32) | 1
        idle_cell = (product & last).to(tl.int32)
        seeking = live
        while tl.max(seeking.to(tl.int32), 0) > 0:
            # atomic_cas takes no mask, so idle lanes ask for -2, which no cell holds.
            at = table + row_start + tl.where(seeking, cell, idle_cell)
            holder = tl.atomic_cas(at, tl.where(seeking, -1, -2), column, sem="relaxed")
            seeking = seeking & (holder != -1) & (holder != column)
            cell = tl.where(seeking, (cell + step) & last, cell)
    else:
        cell = column - first_column
    tl.atomic_add(dots + row_start + cell, tl.load(weights + entry) * value, live, sem="relaxed")
