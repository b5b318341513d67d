"""From a tile of dots to each row's best columns.

A cell that may be listed becomes a positive int64 key: its float32 score above its place in the
tie order. Keys are distinct, so selection is exact, and a key alone gives back score and column.
"""

import math

import torch
import triton
import triton.language as tl
from torch import Tensor

from gpucf.kernels.gpu.largest import SHORT_ROW, largest
from gpucf.kernels.gpu.launch import helper, kernel
from gpucf.kernels.gpu.scatter import Tile
from gpucf.kernels.operands import MIN_SIMILARITY, Product, Selection, TopK

UNPACK_BLOCK = 1024


def group_size(cells: int, k: int) -> int:
    """Balances the first stage's key per group against the second's k scattered groups."""
    return 1 if cells <= SHORT_ROW else max(1, math.isqrt(cells // (2 * k)))


def ranking_bytes(cells: int, k: int) -> int:
    """The scratch for ranking one row of a tile."""
    size = group_size(cells, k)
    return 16 * (cells // size + min(k, cells) * (size + 4))


class Ranker:
    """Ranks tiles of one product, whose float32 dots were multiplied by a row's and a column's
    scale.
    """

    def __init__(
        self, product: Product, selection: Selection, scales: tuple[Tensor, Tensor]
    ) -> None:
        order = selection.tie_order
        row_scales, column_scales = scales
        if product.row_lengths is None or product.column_lengths is None:
            factors = (row_scales, column_scales, row_scales * 0, column_scales)
        else:
            lengths = (product.row_lengths * row_scales, product.column_lengths * column_scales)
            factors = (*lengths, row_scales * product.shrink, column_scales)
        self._factors = [factor.float().contiguous() for factor in factors]
        allowed = selection.allowed
        self._ranks = order.contiguous() if allowed is None else order.where(allowed, -1)
        self._columns_by_rank = torch.empty_like(self._ranks)
        self._columns_by_rank[order] = torch.arange(
            len(order), dtype=order.dtype, device=order.device
        )
        self._selection = selection
        self._symmetric = product.symmetric

    def best_keys(self, tile: Tile, bars: Tensor | int = 0) -> Tensor:
        """Each row's k best keys in any order, or fewer. Keys up to `bars` may be left out."""
        k, cells = self._selection.k, tile.dots.shape[1]
        size = group_size(cells, k)
        best, groups = largest(self._keys(tile, size), k)
        if size == 1:
            return best
        # The k best cells all lie in the k groups whose best cells are best.
        groups = groups.masked_fill(best <= bars, cells)
        return largest(self._keys(tile, size, groups), k)[0]

    def write(self, keys: Tensor, places: Tensor, result: TopK) -> None:
        """Put the keys in order, and unpack them into those rows of the result."""
        keys = keys.sort(descending=True).values
        unpack(keys, places, self._columns_by_rank, self._selection, result)

    def _keys(self, tile: Tile, size: int, chosen: Tensor | None = None) -> Tensor:
        """The best key of every group of `size` cells, or else every key of the chosen groups."""
        height, cells = tile.dots.shape
        groups = triton.cdiv(cells, size)
        count = groups if chosen is None else chosen.shape[1] * size
        keys = tile.rows.new_empty((height, count))
        transposed = tile.dots.stride(1) != 1
        if tile.table is not None:
            rows, outputs = 1, 256
        else:  # a program's rows share what it loads about the columns
            rows, outputs = (64, 16) if transposed and chosen is None else (4, 256)
        _make_keys[(triton.cdiv(height, rows) * triton.cdiv(count, outputs),)](
            keys,
            height,
            count,
            chosen,
            groups,
            size,
            tile.rows.contiguous(),
            tile.dots,
            tile.table,
            tile.dots.stride(int(transposed)),
            cells,
            tile.first_column,
            *self._factors,
            self._ranks,
            -math.inf if self._selection.least else float(self._selection.floor),
            int(self._selection.least),
            int(self._symmetric),
            RESIDUE=MIN_SIMILARITY,
            CHOSEN=chosen is not None,
            HASHED=tile.table is not None,
            TRANSPOSED=transposed,
            ROWS=rows,
            OUTPUTS=outputs,
        )
        return keys


def unpack(
    keys: Tensor, places: Tensor, columns_by_rank: Tensor, selection: Selection, result: TopK
) -> None:
    """Write descending keys, blanks included, to the start of those rows of the result."""
    _unpack[(triton.cdiv(keys.numel(), UNPACK_BLOCK),)](
        keys,
        keys.numel(),
        keys.shape[1],
        places,
        columns_by_rank,
        len(columns_by_rank),
        *result,
        selection.k,
        int(selection.least),
        BLOCK=UNPACK_BLOCK,
    )


@helper
def key_of(dot, length, divisor, rank, live, floor, least, RESIDUE: tl.constexpr):
    """0 for a cell that may not be listed."""
    score = tl.where(length > 0, dot / tl.where(length > 0, divisor, 1.0), 0.0).to(tl.float32)
    score = tl.where(least != 0, tl.where(tl.abs(score) > RESIDUE, -score, 0.0), score)
    bits = tl.abs(score).to(tl.int32, bitcast=True)
    level = tl.where(score < 0, -bits, bits).to(tl.int64) + 0x7FFFFFFF
    key = (level << 31) + (0x7FFFFFFF - rank.to(tl.int64))
    return tl.where(live & (dot == dot) & (score > floor), key, 0)


@kernel
def _make_keys(
    keys,
    height,
    count,
    chosen,
    groups,
    size,
    rows,
    dots,
    table,
    stride: tl.int64,
    cells,
    first_column,
    row_lengths,
    column_lengths,
    row_shrinks,
    column_shrinks,
    ranks,
    floor,
    least,
    symmetric,
    RESIDUE: tl.constexpr,
    CHOSEN: tl.constexpr,
    HASHED: tl.constexpr,
    TRANSPOSED: tl.constexpr,
    ROWS: tl.constexpr,
    OUTPUTS: tl.constexpr,
):
    across = (count + OUTPUTS - 1) // OUTPUTS
    slot = ((tl.program_id(0) // across) * ROWS + tl.arange(0, ROWS)).to(tl.int64)[:, None]
    output = ((tl.program_id(0) % across) * OUTPUTS + tl.arange(0, OUTPUTS))[None, :]
    wanted = (slot < height) & (output < count)
    row = tl.load(rows + slot, slot < height, 0)
    row_length = tl.load(row_lengths + row)
    row_shrink = tl.load(row_shrinks + row)
    itself = tl.where(symmetric != 0, row, -1).to(tl.int32)

    # Group g is the cells g, g + groups, g + 2 * groups..., so a thread needs no other's help.
    if CHOSEN:
        group = tl.load(chosen + slot * (count // size) + output // size, wanted, 0)
        cell = group.to(tl.int32) + (output % size) * groups
        steps = tl.full([], 1, tl.int32)
    else:
        cell = output
        steps = size
    best = tl.full([ROWS, OUTPUTS], 0, tl.int64)
    while steps > 0:
        live = wanted & (cell < cells)
        at = slot + cell * stride if TRANSPOSED else slot * stride + cell
        dot = tl.load(dots + at, live, 0.0)
        if HASHED:
            column = tl.load(table + at, live, -1)
            known = column >= 0
        else:
            column = cell + first_column
            known = cell < cells
        rank = tl.load(ranks + column, known, -1)
        length = row_length * tl.load(column_lengths + column, known, 0.0)
        divisor = length + row_shrink * tl.load(column_shrinks + column, known, 0.0)
        live = live & (rank >= 0) & (column != itself)
        best = tl.maximum(best, key_of(dot, length, divisor, rank, live, floor, least, RESIDUE))
        cell += groups
        steps -= 1
    tl.store(keys + slot * count + output, best, wanted)


@kernel
def _unpack(
    keys,
    total: tl.int64,
    count,
    places,
    columns_by_rank,
    width,
    columns,
    scores,
    k,
    least,
    BLOCK: tl.constexpr,
):
    at = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    key = tl.load(keys + at, at < total, 0)
    live = key > 0
    level = ((key >> 31) - 0x7FFFFFFF).to(tl.int32)
    level = tl.where(live, tl.where(least != 0, -level, level), 0)
    size = tl.abs(level).to(tl.float32, bitcast=True)
    target = tl.load(places + at // count, at < total, 0) * k + at % count
    rank = 0x7FFFFFFF - (key & 0x7FFFFFFF)
    # A faulty kernel's key must not lead out of bounds, which would take the GPU from torch too.
    column = tl.load(columns_by_rank + rank, live & (rank < width), -1)
    tl.store(columns + target, column, at < total)
    tl.store(scores + target, tl.where(level < 0, -size, size), at < total)
