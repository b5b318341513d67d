"""The paths of a bulk run, each forced on operands that are just large enough to take it."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import torch
from torch import Tensor

from gpucf.kernels.backend import Backend
from gpucf.kernels.checking import BUDGET, Path, ranks_rightly
from gpucf.kernels.gpu.bulk import BulkRun
from gpucf.kernels.gpu.head import MOST_SLABS, SLAB
from gpucf.kernels.gpu.largest import SHORT_ROW, SMALL_BLOCK
from gpucf.kernels.gpu.plan import LONG_ROW, Plan, dense_row_bytes
from gpucf.kernels.keeping import Keeper
from gpucf.kernels.operands import Product, Selection, TopK
from gpucf.kernels.ranking import empty_top_k
from gpucf.kernels.samples import best, sample_cosines
from gpucf.kernels.tiling import ENTRY_BYTES
from gpucf.kernels.transfer import moved


def bulk_paths(backend: Backend) -> Iterator[Path]:
    def forced(product: Product, rows: Tensor, selection: Selection, plan: Plan) -> bool:
        top_k = partial(_top_k, moved(plan, backend.device))
        return ranks_rightly(top_k, backend.device, product, rows, selection)

    # Row 0 is long, and the columns fill more than a small block.
    wide = sample_cosines([2 * LONG_ROW] + [12] * (SMALL_BLOCK + 40), SLAB + 200)
    rows, few = torch.tensor([SMALL_BLOCK, 3]), best(20, wide)
    dense = Plan(rows[:0], torch.zeros_like(rows), False, BUDGET)
    yield "dense", partial(forced, wide, torch.tensor([0, 5]), best(300, wide), dense)
    hashed = replace(dense, table_cells=torch.full_like(rows, 2 * SMALL_BLOCK))
    unseen = replace(few, excluded=wide.right)
    yield "hashed", partial(forced, wide, rows, unseen, hashed)
    two_slabs = torch.arange(min(SLAB + 100, MOST_SLABS * SLAB))
    yield "head", partial(forced, wide, rows, few, replace(dense, head=two_slabs))

    # The first strip is long enough for its mirror image to be ranked in two stages.
    small, k = sample_cosines([3] * (SHORT_ROW + 8), 100), 30
    rows, head = torch.arange(small.left.height), torch.arange(20)
    row_bytes = dense_row_bytes(len(rows), k, 3 * len(head), True) + 3 * 2 * ENTRY_BYTES
    mirrored = Plan(head, torch.zeros_like(rows), True, (SHORT_ROW + 2) * row_bytes)
    yield "mirrored", partial(forced, small, rows, best(k, small), mirrored)


def _top_k(plan: Plan, product: Product, rows: Tensor, selection: Selection) -> TopK:
    result = empty_top_k(len(rows), selection.k, rows.device)
    with torch.cuda.device_of(rows):
        BulkRun(product, rows, selection, BUDGET, Keeper(), plan).fill(result)
    return result
