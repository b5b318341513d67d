"""The Triton back end."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import torch
import triton
from torch import Tensor

from gpucf.errors import InvalidInput
from gpucf.kernels import progress
from gpucf.kernels.backend import FEW_ROWS, Summing
from gpucf.kernels.gpu import merging
from gpucf.kernels.gpu.bulk import BulkRun
from gpucf.kernels.gpu.direct import add_rows, add_up_rows, bar_cells
from gpucf.kernels.gpu.largest import LARGE_BLOCK, SMALL_BLOCK, largest
from gpucf.kernels.gpu.picking import CELL_BYTES, Scaling, pick
from gpucf.kernels.gpu.ranker import Ranker
from gpucf.kernels.gpu.scatter import Tile, add_products, dense_tile, hashed_tile
from gpucf.kernels.operands import Addend, Product, Selection, Sparse, TopK
from gpucf.kernels.plain import TorchBackend, weighted_entries
from gpucf.kernels.ranking import empty_top_k
from gpucf.kernels.tiling import in_tiles, shrinking
from gpucf.kernels.transfer import counting

SMALL_BATCH = FEW_ROWS


class TritonBackend(TorchBackend, Summing):
    """Multiplies and ranks in Triton, and leaves sorting and the sums of many rows to torch.

    Small batches and neighbour sums add up in float64 and read the operands as they lie, so a
    write between two calls costs them nothing. A small batch never waits for the device.
    """

    name = "triton"

    def __init__(self, device: torch.device | str, memory_bytes: int | None = None) -> None:
        super().__init__(device, memory_bytes)
        if self.device.type != "cuda" and not triton.knobs.runtime.interpret:
            raise InvalidInput("it needs a GPU, or TRITON_INTERPRET=1")

    def top_k(self, product: Product, rows: Tensor, selection: Selection) -> TopK:
        if len(rows) <= SMALL_BATCH or not product.right.width or selection.factors is not None:
            return self._exact_top_k(product, rows, selection)
        result = empty_top_k(len(rows), selection.k, self.device)

        def attempt(budget: int) -> None:
            if product.right.values.nbytes <= budget // 2:  # a bulk run copies them
                BulkRun(product, rows, selection, budget, self._keeper).fill(result)
            else:
                self._exact_top_k(product, rows, selection, result)

        with torch.cuda.device_of(rows):  # Triton launches on the current device
            shrinking(self.memory_bytes, attempt)
        return result

    def top_k_of_sum(
        self, addends: Sequence[Addend], boosts: Tensor | None, selection: Selection
    ) -> TopK:
        def add(dots: Tensor, rows: Tensor) -> None:
            for addend in addends:
                add_rows(dots, rows, addend, None, is_rounded=True)

        rows = counting(addends[0].left.height, self.device)
        return self._picked(add, rows, Scaling(boosts=boosts), selection)

    def dots_at(self, addends: Sequence[Addend], columns: Tensor) -> Tensor:
        rows, width = counting(addends[0].left.height, self.device), addends[0].right.width
        parts = []

        def add(span: slice, _: int) -> None:
            dots = rows.new_zeros((len(addends), len(rows[span]), width), dtype=torch.float64)
            for own, addend in zip(dots, addends, strict=True):
                add_rows(own, rows[span], addend, None, is_rounded=False)
            parts.append(dots[:, :, columns])

        self._in_tiles(rows, len(addends) * width * 8, add)
        return parts[0] if len(parts) == 1 else torch.cat(parts, 1)

    def row_sums(self, matrix: Sparse, column_weights: Tensor | None) -> tuple[Tensor, Tensor]:
        if not 0 < matrix.height <= FEW_ROWS:
            return super().row_sums(matrix, column_weights)
        sums = matrix.values.new_empty((2, matrix.height), dtype=torch.float64)
        with torch.cuda.device_of(sums):
            add_up_rows(sums, matrix, column_weights)
        return sums[0], sums[1]

    def merge(self, matrix: Sparse, changes: Sparse, starts: Tensor) -> Tensor:
        if not 0 < matrix.height <= FEW_ROWS:
            return super().merge(matrix, changes, starts)
        with torch.cuda.device_of(starts):
            return merging.merge(matrix, changes, starts)

    def warm_up(self) -> None:
        width = SMALL_BLOCK
        right = self._one_entry(width)
        rows, ones = right.starts, torch.ones(width, dtype=torch.float64, device=self.device)
        product = Product(self._one_entry(1), right)
        selection = Selection(1, torch.arange(width, dtype=torch.int32, device=self.device))
        bulk_ranker = Ranker(product, selection, (ones[:1], ones))
        with torch.cuda.device_of(rows):
            self.top_k(product, rows, replace(selection, excluded=right))
            self.row_sums(right, None)
            self.merge(right, self._one_entry(width), rows)
            add_products(dense_tile(rows, width, torch.float64), rows, ones[:1], right)
            for tile in (dense_tile(rows, width, torch.float32), hashed_tile(rows, width)):
                add_products(tile, rows, ones[:1], right)
                bulk_ranker.best_keys(tile)
            bulk_ranker.best_keys(Tile(rows, right.values.new_zeros((width, 2)).T[:1]))
            for count in (SMALL_BLOCK, LARGE_BLOCK):
                largest(rows.new_zeros((1, count)), 1)

    def _exact_top_k(
        self, product: Product, rows: Tensor, selection: Selection, result: TopK | None = None
    ) -> TopK:
        scaling = Scaling(
            product.row_lengths, product.column_lengths, product.shrink, product.symmetric
        )
        return self._picked(partial(_add_product, product), rows, scaling, selection, result)

    def _picked(
        self,
        add: Callable[[Tensor, Tensor], None],
        rows: Tensor,
        scaling: Scaling,
        selection: Selection,
        result: TopK | None = None,
    ) -> TopK:
        """The best columns of the dots that add(dots, rows) leaves in a tile of zeros."""
        height, width = len(rows), len(selection.tie_order)
        best = result or empty_top_k(height, selection.k, self.device, selection.k > width)

        def rank(span: slice, _: int) -> None:
            tile = dense_tile(rows[span], width, torch.float64)
            add(tile.dots, tile.rows)
            if selection.excluded is not None:
                bar_cells(tile.dots, tile.rows, selection.excluded)
            pick(tile.dots, tile.rows, scaling, selection, TopK(*(part[span] for part in best)))
            progress.listener()(len(tile.rows))

        if width:
            self._in_tiles(rows, width * CELL_BYTES, rank)
        return best

    def _in_tiles(self, rows: Tensor, row_bytes: int, work: Callable[[slice, int], None]) -> None:
        with torch.cuda.device_of(rows):
            if len(rows) == 1:  # asking the driver for the free memory is slow
                work(slice(None), 0)
            else:
                in_tiles(torch.full((len(rows),), row_bytes), self.memory_bytes, work)

    def _dots(self, product: Product, rows: Tensor, budget: int) -> Tensor:
        tile = dense_tile(rows, product.right.width, torch.float64)
        with torch.cuda.device_of(rows):
            if len(rows) <= FEW_ROWS:
                _add_product(product, tile.dots, rows)
            else:
                slots, inner, values = weighted_entries(product, product.left.take(rows))
                add_products(tile, slots, values, product.right.take(inner))
        return tile.dots

    def _one_entry(self, width: int) -> Sparse:
        zero = torch.zeros(1, dtype=torch.int64, device=self.device)
        return Sparse(zero, zero + 1, zero.int(), zero.float() + 1, width)


def _add_product(product: Product, dots: Tensor, rows: Tensor) -> None:
    addend = Addend(product.left, product.right)
    add_rows(dots, rows, addend, product.inner_weights, is_rounded=False)
