"""The Triton back end."""

import torch
import triton
from torch import Tensor

from gpucf.errors import InvalidInput
from gpucf.kernels.gpu.bulk import BulkRun
from gpucf.kernels.gpu.largest import LARGE_BLOCK, SMALL_BLOCK, largest
from gpucf.kernels.gpu.ranker import Ranker, ranking_bytes
from gpucf.kernels.gpu.scatter import Tile, add_products, dense_tile, exclude, hashed_tile
from gpucf.kernels.operands import Product, Selection, Sparse, TopK
from gpucf.kernels.plain import TorchBackend, weighted_entries
from gpucf.kernels.ranking import empty_top_k
from gpucf.kernels.tiling import ENTRY_BYTES, in_tiles, shrinking

SMALL_BATCH = 256


class TritonBackend(TorchBackend):
    """Multiplies and ranks in Triton, and leaves sorting and row sums to torch.

    Small batches and neighbour sums add up in float64 and read the operands as they lie, so a
    write between two calls costs them nothing.
    """

    name = "triton"

    def __init__(self, device: torch.device | str, memory_bytes: int | None = None) -> None:
        super().__init__(device, memory_bytes)
        if self.device.type != "cuda" and not triton.knobs.runtime.interpret:
            raise InvalidInput("it needs a GPU, or TRITON_INTERPRET=1")

    def top_k(self, product: Product, rows: Tensor, selection: Selection) -> TopK:
        result = empty_top_k(len(rows), selection.k, self.device)

        def attempt(budget: int) -> None:
            # A bulk run copies the right operand's values.
            if len(rows) > SMALL_BATCH and product.right.values.nbytes <= budget // 2:
                BulkRun(product, rows, selection, budget, self._keeper).fill(result)
            else:
                self._fill_exactly(product, rows, selection, budget, result)

        if len(rows) and product.right.width:
            with torch.cuda.device_of(rows):  # Triton launches on the current device
                shrinking(self.memory_bytes, attempt)
        return result

    def warm_up(self) -> None:
        width = SMALL_BLOCK
        right = self._one_entry(width)
        rows, ones = right.starts, torch.ones(width, dtype=torch.float64, device=self.device)
        product = Product(self._one_entry(1), right)
        selection = Selection(1, torch.arange(width, dtype=torch.int32, device=self.device))
        bulk_ranker = Ranker(product, selection, (ones[:1], ones))
        with torch.cuda.device_of(rows):
            self.top_k(product, rows, selection)
            for tile in (dense_tile(rows, width, torch.float32), hashed_tile(rows, width)):
                add_products(tile, rows, ones[:1], right)
                bulk_ranker.best_keys(tile)
            bulk_ranker.best_keys(Tile(rows, right.values.new_zeros((width, 2)).T[:1]))
            for count in (SMALL_BLOCK, LARGE_BLOCK):
                largest(rows.new_zeros((1, count)), 1)

    def _fill_exactly(
        self, product: Product, rows: Tensor, selection: Selection, budget: int, result: TopK
    ) -> None:
        ranker, width = Ranker(product, selection), product.right.width

        def rank(span: slice, budget: int) -> None:
            tile = Tile(rows[span], self._dots(product, rows[span], budget))
            exclude(tile, selection.excluded)
            places = torch.arange(span.start, span.stop, device=self.device)
            ranker.write(ranker.best_keys(tile), places, result)

        row_bytes = 8 * width + ranking_bytes(width, selection.k)
        in_tiles(product.left.take(rows).counts() * ENTRY_BYTES + row_bytes, budget, rank)

    def _dots(self, product: Product, rows: Tensor, budget: int) -> Tensor:
        slots, inner, values = weighted_entries(product, product.left.take(rows))
        tile = dense_tile(rows, product.right.width, torch.float64)
        with torch.cuda.device_of(rows):
            add_products(tile, slots, values, product.right.take(inner))
        return tile.dots

    def _one_entry(self, width: int) -> Sparse:
        zero = torch.zeros(1, dtype=torch.int64, device=self.device)
        return Sparse(zero, zero + 1, zero.int(), zero.float() + 1, width)
