"""From a few rows of float64 dots to their best columns, in few launches. Keys are `ranker`'s."""

import math
from typing import NamedTuple

import torch
import triton
import triton.language as tl
from torch import Tensor

from gpucf.kernels.gpu.direct import bits_of, optional
from gpucf.kernels.gpu.largest import LARGE_BLOCK, largest_by_block
from gpucf.kernels.gpu.launch import kernel
from gpucf.kernels.gpu.ranker import key_of, unpack
from gpucf.kernels.operands import MIN_SIMILARITY, Selection, TopK
from gpucf.kernels.transfer import counting

BLOCK = 2048
FEW_KEYS = 2 * LARGE_BLOCK  # in a row, which torch then ranks within one block of threads
CELL_BYTES = 32  # a dot, its key, and what ranking the keys takes


class Scaling(NamedTuple):
    """As in `Product`, with a factor per column."""

    row_lengths: Tensor | None = None
    column_lengths: Tensor | None = None
    shrink: float = 0.0
    symmetric: bool = False
    boosts: Tensor | None = None


def pick(dots: Tensor, rows: Tensor, scaling: Scaling, selection: Selection, result: TopK) -> None:
    """Overwrite as many columns of the result as `dots` has, or all. NaN bars a cell."""
    height, width = dots.shape
    order = selection.tie_order.contiguous()
    keys, columns_by_rank = torch.empty_like(dots, dtype=torch.int64), torch.empty_like(order)
    _key_cells[(triton.cdiv(height * width, BLOCK),)](
        keys,
        columns_by_rank,
        dots,
        height * width,
        width,
        rows.contiguous(),
        optional(scaling.row_lengths, dots)[0],
        *optional(scaling.column_lengths, dots),
        *optional(scaling.boosts, dots),
        *optional(selection.factors, dots),
        bits_of(scaling.shrink),
        order,
        *optional(selection.allowed, order.view(torch.bool)),
        -math.inf if selection.least else float(selection.floor),
        int(selection.least),
        int(scaling.symmetric),
        RESIDUE=MIN_SIMILARITY,
        BLOCK=BLOCK,
        num_warps=8,
    )
    k = min(selection.k, width)
    while keys.shape[1] > FEW_KEYS and k <= LARGE_BLOCK // 4:
        keys = largest_by_block(keys, k)[0]
    unpack(keys.topk(k).values, counting(height, dots.device), columns_by_rank, selection, result)


@kernel
def _key_cells(
    keys,
    columns_by_rank,
    dots,
    cells: tl.int64,
    width,
    rows,
    row_lengths,
    column_lengths,
    has_lengths,
    boosts,
    is_boosted,
    factors,
    has_factors,
    shrink: tl.int64,
    ranks,
    allowed,
    is_filtered,
    floor,
    least,
    symmetric,
    RESIDUE: tl.constexpr,
    BLOCK: tl.constexpr,
):
    cell = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    known, slot = cell < cells, cell // width
    row, column = tl.load(rows + slot, known, 0), cell - slot * width
    dot, rank = tl.load(dots + cell, known, 0.0), tl.load(ranks + column)
    length, divisor = tl.full([BLOCK], 1, tl.float64), tl.full([BLOCK], 1, tl.float64)
    if has_lengths != 0:
        length = tl.load(row_lengths + row) * tl.load(column_lengths + column)
        divisor = length + shrink.to(tl.int64).to(tl.float64, bitcast=True)
    if is_boosted != 0:
        dot *= tl.load(boosts + column)
    live = known & ((column != row) | (symmetric == 0))
    if is_filtered != 0:
        live = live & (tl.load(allowed + column) != 0)
    if has_factors != 0:
        live = live & (dot > floor * divisor)
        dot *= tl.load(factors + column)
    floor = tl.where(has_factors != 0, 0.0, floor)
    key = key_of(dot, length, divisor, rank, live, floor, least, RESIDUE)
    tl.store(keys + cell, key, known)
    tl.store(columns_by_rank + rank, column.to(tl.int32), key > 0)  # all rows agree on these
