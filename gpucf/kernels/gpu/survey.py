"""One pass over a product's operands: what the cost model needs, and how to scale the values."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from gpucf.kernels.keeping import Keeper
from gpucf.kernels.operands import Product, Sparse
from gpucf.kernels.plain import weighted_entries
from gpucf.kernels.tiling import row_blocks

HALF_EXPONENT = 15  # vectors are scaled to just under this power of two, the last that half holds
LARGEST_EXPONENT = 120  # a scale must itself fit in float32
# Half precision loses what is under 2^-39 of a vector's norm. That shows in a score once the two
# norms, over the lengths that divide them, multiply to more than this.
WIDEST_RANGE = 2.0**18


@dataclass(frozen=True)
class Survey:
    row_products: Tensor  # int64 [left rows]; 0 for those that were not surveyed
    inner_products: Tensor  # int64 [inner]
    # Powers of two, which change no digit: star ratings stay exact in half precision.
    row_scales: Tensor  # float64 [left rows]
    column_scales: Tensor  # float64 [columns]
    left_is_half: bool  # every value has few enough digits for half precision
    right_is_half: bool
    range_fits_half: bool
    whole: bool  # all of a symmetric product, with the same scale for a row as for its column


@dataclass(frozen=True)
class _Columns:
    squares: Tensor  # float64 [columns]: the sum of each one's
    is_half: bool

    @property
    def size_bytes(self) -> int:
        return self.squares.nbytes


def survey(product: Product, rows: Tensor, whole: bool, budget: int, keeper: Keeper) -> Survey:
    left, right = product.left, product.right
    rows = _all_rows(left) if whole else rows.unique()
    counts = right.counts()
    row_products, uses = torch.zeros_like(left.starts), torch.zeros_like(counts)
    row_squares = rows.new_zeros(left.height, dtype=torch.float64)
    left_is_half = True
    for span, block in row_blocks(left, rows, budget):
        slots, inner, values = weighted_entries(product, block)
        owners = rows[span][slots]
        row_products.index_add_(0, owners, counts[inner])
        row_squares.index_add_(0, owners, values.square())
        uses += inner.bincount(minlength=len(uses))
        left_is_half = left_is_half and _is_half(values)
    columns = keeper.reused("columns", [right], lambda: _survey_columns(right, budget))
    column_squares = columns.squares
    if whole:
        row_squares = column_squares = row_squares.maximum(column_squares)
    row_norms, column_norms = row_squares.sqrt(), column_squares.sqrt()
    reach = _reach(row_norms, product.row_lengths) * _reach(column_norms, product.column_lengths)
    return Survey(
        row_products,
        uses * counts,
        _scales(row_norms),
        _scales(column_norms),
        left_is_half,
        columns.is_half,
        bool(reach <= WIDEST_RANGE),
        whole,
    )


def scaled_right(right: Sparse, column_scales: Tensor, budget: int) -> Sparse:
    """The matrix with its offsets and scales worked into the stored values."""
    scaled = torch.empty_like(right.values)
    for _, block in row_blocks(right, _all_rows(right), budget):
        _, columns, values = block.entries()
        scaled[block.locate()[1]] = (values * column_scales[columns]).float()
    return replace(
        right, values=scaled, binary=False, offset=0.0, row_offsets=None, column_offsets=None
    )


def _survey_columns(right: Sparse, budget: int) -> _Columns:
    squares, is_half = right.starts.new_zeros(right.width, dtype=torch.float64), True
    for _, block in row_blocks(right, _all_rows(right), budget):
        _, columns, values = block.entries()
        squares.index_add_(0, columns, values.square())
        is_half = is_half and _is_half(values)
    return _Columns(squares, is_half)


def _all_rows(matrix: Sparse) -> Tensor:
    return torch.arange(matrix.height, device=matrix.device)


def _is_half(values: Tensor) -> bool:
    """Whether the 42 bits that float64 has beyond half's 10 are all zero."""
    return not (values.view(torch.int64) & ((1 << 42) - 1)).any()


def _scales(norms: Tensor) -> Tensor:
    exponents = (HALF_EXPONENT - norms.frexp().exponent.long()).clamp_(max=LARGEST_EXPONENT)
    return ((exponents + 1023) << 52).view(torch.float64)  # exact, which pow does not promise


def _reach(norms: Tensor, lengths: Tensor | None) -> Tensor:
    return norms.max() if lengths is None else (norms / lengths).where(lengths > 0, 0).max()
