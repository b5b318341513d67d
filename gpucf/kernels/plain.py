"""The plain torch back end. It runs on any device, and defines what the others must return."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import torch
from torch import Tensor

from gpucf.kernels import progress, sorting
from gpucf.kernels.keeping import Keeper
from gpucf.kernels.operands import NeighbourSums, Product, Selection, Sparse, TopK
from gpucf.kernels.ranking import best_columns, empty_top_k, weigh_votes
from gpucf.kernels.tiling import (
    ENTRY_BYTES,
    free_bytes,
    in_tiles,
    release_spare,
    row_blocks,
    shrinking,
    spans,
)
from gpucf.kernels.transfer import CPU, all_to, counting

CPU_MEMORY_BYTES = 512 << 20
DOT_BYTES = 16  # a float64 dot, and its copy while it is added to
CELL_BYTES = 48  # scratch for one score while it is scaled and ranked
FEW_VOTES = 2048  # the host sorts these sooner than a GPU can be told to


class TorchBackend:
    """Adds up in float64, one dense tile of scores at a time. See `Backend` for the contract."""

    name = "torch"

    def __init__(self, device: torch.device | str, memory_bytes: int | None = None) -> None:
        self.device = torch.device(device)
        self._memory_bytes = memory_bytes
        self._keeper = Keeper()

    @property
    def memory_bytes(self) -> int:
        if self._memory_bytes is not None:
            return self._memory_bytes
        return free_bytes(self.device) // 2 if self.device.type == "cuda" else CPU_MEMORY_BYTES

    def top_k(self, product: Product, rows: Tensor, selection: Selection) -> TopK:
        result = empty_top_k(len(rows), selection.k, self.device)
        width = product.right.width

        def rank(span: slice, budget: int) -> None:
            tile = rows[span]
            scores = _scaled(product, self._dots(product, tile, budget), tile[:, None], slice(None))
            columns, best = best_columns(scores, _barred(product, tile, selection), selection)
            result.columns[span, :width], result.scores[span, :width] = columns, best
            progress.listener()(len(tile))

        costs = product.left.take(rows).counts() * ENTRY_BYTES + width * CELL_BYTES
        in_tiles(costs, self.memory_bytes // 2, rank)
        return result

    def neighbour_sums(
        self, product: Product, rows: Tensor, votes: Sparse, k: int, negatives: bool
    ) -> NeighbourSums:
        if len(rows) == 1:  # nothing to tile, which would take most of the launches
            dots = shrinking(self.memory_bytes // 2, partial(self._dots, product, rows))
            return _weighed(product, dots, rows, counting(1, self.device), votes, k, negatives)
        dtypes = (torch.float64, torch.float64, torch.int64)
        result = NeighbourSums(*(rows.new_zeros(len(rows), dtype=dtype) for dtype in dtypes))
        distinct, slots = torch.unique(rows, return_inverse=True)

        def weigh(span: slice, budget: int) -> None:
            dots = self._dots(product, distinct[span], budget)
            inside = ((slots >= span.start) & (slots < span.stop)).nonzero().flatten()
            for part, block in row_blocks(votes, inside, budget // 2):
                pairs = inside[part]
                tile_rows = slots[pairs] - span.start
                sums = _weighed(product, dots, rows[pairs], tile_rows, block, k, negatives)
                for whole, piece in zip(result, sums, strict=True):
                    whole[pairs] = piece

        costs = product.left.take(distinct).counts() * ENTRY_BYTES + votes.width * DOT_BYTES
        in_tiles(costs, self.memory_bytes // 2, weigh)
        return result

    def row_sums(self, matrix: Sparse, column_weights: Tensor | None) -> tuple[Tensor, Tensor]:
        sums = torch.zeros((2, matrix.height), dtype=torch.float64, device=self.device)

        def add_up(span: slice, budget: int) -> None:
            tile = torch.arange(span.start, span.stop, device=self.device)
            rows, columns, values = matrix.take(tile).entries()
            terms = values if column_weights is None else values * column_weights[columns]
            sums[0, span].zero_().index_add_(0, rows, terms)
            sums[1, span].zero_().index_add_(0, rows, terms * values)

        in_tiles(matrix.counts() * ENTRY_BYTES, self.memory_bytes, add_up)
        return sums[0], sums[1]

    def from_entries(
        self, rows: Tensor, columns: Tensor, values: Tensor, height: int, width: int
    ) -> Sparse:
        return sorting.from_entries(self, rows, columns, values, height, width)

    def transposed(self, matrix: Sparse, spare: int = 0) -> Sparse:
        return sorting.transposed(self, matrix, spare)

    def merge(self, matrix: Sparse, changes: Sparse, starts: Tensor) -> Tensor:
        (old_rows, old), (new_rows, new) = matrix.locate(), changes.locate()
        merged = self.from_entries(
            torch.cat([old_rows, new_rows]).int(),
            torch.cat([matrix.columns[old], changes.columns[new]]),
            torch.cat([matrix.values[old], changes.values[new]]),
            matrix.height,
            matrix.width,
        )
        kept = ~merged.values.isnan()
        kept_before = torch.nn.functional.pad(kept.cumsum(0), (1, 0))
        ends = starts + kept_before[merged.ends] - kept_before[merged.starts]
        places = replace(merged, starts=starts, ends=ends).locate()[1]
        matrix.columns[places], matrix.values[places] = merged.columns[kept], merged.values[kept]
        return ends

    def lay_out(self, matrix: Sparse, into: Sparse, shift: int, scales: Tensor | None) -> None:
        def write(span: slice, budget: int) -> None:
            tile = matrix.take(torch.arange(span.start, span.stop, device=self.device))
            rows, columns, values = tile.entries()
            starts = into.starts[span]
            places = replace(tile, starts=starts, ends=starts + tile.counts()).locate()[1]
            into.columns[places] = (columns + shift).int()
            into.values[places] = (
                values if scales is None else values * scales[span][rows]
            ).float()

        in_tiles(matrix.counts() * ENTRY_BYTES, self.memory_bytes, write)

    def reused(self, sources: Sequence[Sparse], make: Callable[[], Sparse]) -> Sparse:
        if self.device.type != "cuda":
            return make()
        self._keeper.trim(self.memory_bytes)
        return self._keeper.reused("made", sources, make)

    def release(self) -> None:
        self._keeper.clear()
        release_spare(self.device)

    def warm_up(self) -> None:
        """Nothing here is compiled."""

    def _dots(self, product: Product, rows: Tensor, budget: int) -> Tensor:
        """Float64 [rows, columns]: those left rows, made dense, times the right rows they use."""
        slots, inner, values = weighted_entries(product, product.left.take(rows))
        used, inner = torch.unique(inner, return_inverse=True)
        width = product.right.width
        dots = values.new_zeros((width, len(rows)))
        for span in spans(product.right.take(used).counts() * ENTRY_BYTES + len(rows) * 8, budget):
            inside = (inner >= span.start) & (inner < span.stop)
            left = values.new_zeros((span.stop - span.start, len(rows)))
            left[inner[inside] - span.start, slots[inside]] = values[inside]
            depths, columns, entries = product.right.take(used[span]).entries()
            right = torch.sparse_coo_tensor(
                torch.stack((columns, depths)), entries, (width, len(left)), check_invariants=False
            )
            dots = torch.addmm(dots, right, left)
        return dots.T.contiguous()


def weighted_entries(product: Product, left: Sparse) -> tuple[Tensor, Tensor, Tensor]:
    """The entries of some of the product's left rows, times the inner weights."""
    rows, inner, values = left.entries()
    if product.inner_weights is not None:
        values *= product.inner_weights[inner]
    return rows, inner, values


def _weighed(
    product: Product,
    dots: Tensor,
    rows: Tensor,
    tile_rows: Tensor,
    votes: Sparse,
    k: int,
    negatives: bool,
) -> NeighbourSums:
    """For pairs whose dots are in those rows of the tile."""
    owners, voters, values = votes.entries()
    askers = rows[owners]
    similarities = _scaled(product, dots[tile_rows[owners], voters], askers, voters)
    similarities.masked_fill_(askers == voters, 0)
    home = CPU if len(owners) <= FEW_VOTES else rows.device
    owners, similarities, values = all_to([owners, similarities, values], home)
    sums = weigh_votes(owners, similarities, values, len(rows), k, negatives)
    return NeighbourSums(*all_to(sums, rows.device))


def _scaled(product: Product, dots: Tensor, rows: Tensor, columns: Tensor | slice) -> Tensor:
    """Turn the dots of those rows and columns into scores, in place."""
    if product.row_lengths is None or product.column_lengths is None:
        return dots
    lengths = product.row_lengths[rows] * product.column_lengths[columns]
    blank = lengths == 0
    return dots.div_(lengths.add_(product.shrink)).masked_fill_(blank, 0)


def _barred(product: Product, rows: Tensor, selection: Selection) -> Tensor:
    """Bool [rows, columns]: the cells that may not be listed, whatever their score."""
    barred = rows.new_zeros((len(rows), product.right.width), dtype=torch.bool)
    if selection.allowed is not None:
        barred |= ~selection.allowed
    if selection.excluded is not None:
        slots, places = selection.excluded.take(rows).locate()
        barred[slots, selection.excluded.columns[places].long()] = True
    if product.symmetric:
        barred.scatter_(1, rows[:, None], True)
    return barred
