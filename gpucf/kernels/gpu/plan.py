"""The cost model: which way to compute many rows, from their degrees and the memory to hand."""

from dataclasses import dataclass

import torch
from torch import Tensor

from gpucf.kernels.gpu.head import ALIGNMENT, MOST_SLABS, SLAB, part_pairs
from gpucf.kernels.gpu.ranker import ranking_bytes
from gpucf.kernels.gpu.survey import Survey
from gpucf.kernels.operands import Product, Selection

# Estimates of picoseconds on an H100: these kernels have not been timed on a GPU. Only the ratios
# matter, and they never change a result.
ATOMIC_PS = 12.0  # one sparse product added to a dense tile
HASHED_PS = 60.0  # one sparse product added to a hash table, with its share of the ranking
CELL_PS = 3.5  # writing and ranking one cell of a dense tile
MULTIPLY_PS = 0.0022  # one multiply-add on tensor cores
SLAB_PS = 1.0  # revisiting one cell for a further slab of the head
MIRROR_SHARE = 0.65  # the cost of a mirrored run against a full one

LARGEST_TILE_BYTES = 8 << 30  # larger tiles gain nothing, and this keeps them under 2^31 cells
# Ratings repeat, so float32's rounding errors lean one way instead of cancelling. Rows with more
# entries than this add their sparse products in float64, which hash tables do not hold.
LONG_ROW = 512
SMALLEST_TABLE = 256
FEWEST_STRIPS = 8  # a mirrored run computes (strips + 1) / (2 * strips) of the cells
STRIP_ROWS_PER_K = 32  # merging thinner strips into the lists costs more than mirroring saves


@dataclass(frozen=True)
class Plan:
    head: Tensor  # int64: the inner dimensions that go through tensor cores
    table_cells: Tensor  # int64, per asked row: the size of its hash table, or 0 for a dense row
    mirrored: bool  # compute the upper triangle only, and rank it both ways
    tile_bytes: int


def dense_row_bytes(width: int, k: int, head_depth: int, mirrored: bool) -> int:
    """The scratch for one row of a dense tile, besides its entries."""
    return width * (8 if mirrored else 4) + ranking_bytes(width, k) + 2 * head_depth


def make_plan(
    product: Product, rows: Tensor, selection: Selection, survey: Survey, budget: int
) -> Plan:
    width, k = product.right.width, selection.k
    head, dense_ps = _best_head(survey, len(rows), width, budget // 2)
    depth = len(head) * len(part_pairs(survey))
    tile_bytes = min(budget - 2 * depth * width, LARGEST_TILE_BYTES)
    no_tables = torch.zeros_like(rows)

    cells, mixed_ps = _best_tables(product, rows, selection, survey)
    plans = [
        (mixed_ps, Plan(head[:0], cells, False, min(budget, LARGEST_TILE_BYTES))),
        (dense_ps, Plan(head, no_tables, False, tile_bytes)),
    ]
    if survey.whole:
        row_bytes = dense_row_bytes(width, k, depth, mirrored=True)
        lists_bytes = 2 * 8 * width * min(k, width)
        strip_bytes = min(tile_bytes - lists_bytes, row_bytes * width // FEWEST_STRIPS)
        if strip_bytes >= row_bytes * k * STRIP_ROWS_PER_K:
            plans.append((dense_ps * MIRROR_SHARE, Plan(head, no_tables, True, strip_bytes)))
    return min(plans, key=lambda priced: priced[0])[1]


def _best_head(survey: Survey, height: int, width: int, budget: int) -> tuple[Tensor, float]:
    """The head that makes dense tiles cheapest, and their cost with it."""
    parts = len(part_pairs(survey))
    room = budget // (2 * parts * width) // ALIGNMENT * ALIGNMENT if survey.range_fits_half else 0
    products, inner = survey.inner_products.topk(
        min(room, MOST_SLABS * SLAB, len(survey.inner_products))
    )
    saved = torch.cat((products.new_zeros(1), products.cumsum(0)))
    sizes = torch.arange(len(saved), dtype=torch.float64, device=saved.device)
    depths = (sizes / ALIGNMENT).ceil() * ALIGNMENT * parts
    cell_ps = CELL_PS + depths * MULTIPLY_PS + (sizes - 1).clamp(min=0) // SLAB * SLAB_PS
    costs = cell_ps * height * width + (survey.inner_products.sum() - saved) * ATOMIC_PS
    size = int(costs.argmin())
    return inner[:size], float(costs[size])


def _best_tables(
    product: Product, rows: Tensor, selection: Selection, survey: Survey
) -> tuple[Tensor, float]:
    """Without a head: a hash table for each row that is cheaper that way, and the total cost."""
    products = survey.row_products[rows]
    dense_ps = products.double() * ATOMIC_PS + product.right.width * CELL_PS
    if selection.least:  # untouched columns take part
        return torch.zeros_like(products), float(dense_ps.sum())
    if selection.excluded is not None:
        products = products + selection.excluded.take(rows).counts()
    products = products.clamp(min=SMALLEST_TABLE // 2).double()
    hashed_ps = (products * HASHED_PS).where(
        product.left.take(rows).counts() <= LONG_ROW, torch.inf
    )
    cells = 1 << (2 * products - 1).frexp().exponent.long()  # at most half full
    return cells.where(hashed_ps < dense_ps, 0), float(hashed_ps.minimum(dense_ps).sum())
