"""Top k for many rows, added up in float32."""

from dataclasses import replace
from functools import partial

import torch
from torch import Tensor

from gpucf.kernels import progress
from gpucf.kernels.gpu.head import Head, part_pairs
from gpucf.kernels.gpu.largest import largest
from gpucf.kernels.gpu.plan import LONG_ROW, Plan, dense_row_bytes, make_plan
from gpucf.kernels.gpu.ranker import Ranker, ranking_bytes
from gpucf.kernels.gpu.scatter import Tile, add_products, dense_tile, exclude, hashed_tile
from gpucf.kernels.gpu.survey import scaled_right, survey
from gpucf.kernels.keeping import Keeper
from gpucf.kernels.operands import Product, Selection, Sparse, TopK
from gpucf.kernels.plain import weighted_entries
from gpucf.kernels.tiling import ENTRY_BYTES, in_tiles

WHOLE_SHARE = 0.75  # from this share of the rows on, it can pay to compute them all by symmetry


class BulkRun:
    """Surveys the operands, picks a plan and prepares the right operand for it."""

    def __init__(
        self,
        product: Product,
        rows: Tensor,
        selection: Selection,
        budget: int,
        keeper: Keeper,
        plan: Plan | None = None,
    ) -> None:
        """Without a `plan`, the cost model makes one."""
        self._product, self._rows, self._selection = product, rows, selection
        most_rows = len(rows) >= WHOLE_SHARE * product.left.height
        whole = product.symmetric and selection.excluded is None and most_rows
        budget -= product.right.values.nbytes + keeper.trim(budget)
        if whole:  # its scales depend on the left too, and no shard follows it
            keeper = Keeper()
        found = survey(product, rows, whole, budget, keeper)
        self._plan = plan = plan or make_plan(product, rows, selection, found, budget)
        self._row_scales = found.row_scales
        self._ranker = Ranker(product, selection, (found.row_scales, found.column_scales))

        sources, head, parts = [product.right], plan.head, part_pairs(found)
        scale = partial(scaled_right, product.right, found.column_scales, budget)
        right = keeper.reused("scaled", sources, scale)
        self._head = None
        if len(head):  # one that another shard chose will do, if it is of about this size
            name = ("head", len(head).bit_length(), *parts)
            lay_out = partial(Head, right, head, found, budget // 2)
            self._head = keeper.reused(name, sources, lay_out)
            head = self._head.inner
        in_head = torch.zeros_like(right.starts, dtype=torch.bool).index_fill_(0, head, True)
        self._tail = _blanked(right, in_head)
        depth = len(head) * len(parts)
        self._dense_row_bytes = dense_row_bytes(right.width, selection.k, depth, plan.mirrored)

    def fill(self, result: TopK) -> None:
        if self._plan.mirrored:
            self._fill_mirrored(result)
            return
        for cells in self._plan.table_cells.unique().tolist():
            places = (self._plan.table_cells == cells).nonzero().flatten()
            table_bytes = 8 * cells + ranking_bytes(cells, self._selection.k)
            costs = self._costs(self._rows[places], table_bytes if cells else self._dense_row_bytes)
            in_tiles(costs, self._plan.tile_bytes, partial(self._fill_tile, result, places, cells))

    def _fill_tile(self, result: TopK, places: Tensor, cells: int, span: slice, _: int) -> None:
        tile = self._tile(self._rows[places[span]], self._tail, table_cells=cells)
        exclude(tile, self._selection.excluded)
        self._ranker.write(self._ranker.best_keys(tile), places[span], result)
        progress.listener()(len(tile.rows))

    def _fill_mirrored(self, result: TopK) -> None:
        """Compute strips of the upper triangle. Transposed, each also serves the later rows."""
        left, tail, ranker = self._product.left, self._tail, self._ranker
        everyone = torch.arange(left.height, device=left.device)
        k = min(self._selection.k, left.height)
        lists = everyone.new_zeros((left.height, k))

        def merged(tile: Tile, so_far: Tensor) -> Tensor:
            keys = ranker.best_keys(tile, so_far.amin(1, keepdim=True))
            return largest(torch.cat((so_far, keys), 1), k)[0]

        def add_strip(span: slice, _: int) -> None:
            nonlocal tail
            later = slice(span.stop, None)
            tile = self._tile(everyone[span], tail, first_column=span.start)
            updates = [(span, merged(tile, lists[span]))]
            if span.stop < left.height:
                dots = tile.dots[:, span.stop - span.start :].T
                mirror = Tile(everyone[later], dots, first_column=span.start)
                updates.append((later, merged(mirror, lists[later])))
            # The strip's entries are the first of each right row; later strips start past them.
            inner = left.columns[left.take(tile.rows).locate()[1]]
            starts = tail.ends.minimum(tail.starts + inner.bincount(minlength=tail.height))
            # Nothing has changed until here, so a strip that ran out of memory can be repeated.
            tail = replace(tail, starts=starts)
            for rows, keys in updates:
                lists[rows] = keys
            progress.listener()(len(tile.rows) * len(self._rows) / left.height)

        def write(span: slice, _: int) -> None:
            places = torch.arange(span.start, span.stop, device=left.device)
            ranker.write(lists[self._rows[span]], places, result)

        in_tiles(self._costs(everyone, self._dense_row_bytes), self._plan.tile_bytes, add_strip)
        in_tiles(torch.full_like(self._rows, ranking_bytes(k, k)), self._plan.tile_bytes, write)

    def _tile(
        self, rows: Tensor, tail: Sparse, table_cells: int = 0, first_column: int = 0
    ) -> Tile:
        left = self._product.left.take(rows)
        slots, inner, values = weighted_entries(self._product, left)
        values = (values * self._row_scales[rows][slots]).float()
        if table_cells:
            tile = hashed_tile(rows, table_cells)
        elif self._head is None:
            tile = dense_tile(rows, tail.width, torch.float32, first_column)
        else:
            dots = self._head.dots(len(rows), slots, inner, values, first_column)
            tile = Tile(rows, dots, first_column=first_column)

        is_long = left.counts() > LONG_ROW
        long_slots = is_long.nonzero().flatten()
        right = tail.take(inner)
        if len(long_slots):
            exact = dense_tile(rows[long_slots], tail.width, torch.float64, first_column)
            exact_slots = (is_long.cumsum(0) - 1)[slots]
            add_products(exact, exact_slots, values, _blanked(right, ~is_long[slots]))
            tile.dots[long_slots] += exact.dots.float()
            right = _blanked(right, is_long[slots])
        add_products(tile, slots, values, right)
        return tile

    def _costs(self, rows: Tensor, row_bytes: int) -> Tensor:
        counts = self._product.left.take(rows).counts()
        return counts * 2 * ENTRY_BYTES + (counts > LONG_ROW) * 16 * self._tail.width + row_bytes


def _blanked(matrix: Sparse, rows: Tensor) -> Sparse:
    """The matrix with the rows of that mask left empty."""
    return replace(matrix, ends=matrix.starts.where(rows, matrix.ends))
