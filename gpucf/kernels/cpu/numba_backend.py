"""The Backend protocol on the CPU: from tensors to the kernels' arrays and back."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from gpucf.kernels import keeping
from gpucf.kernels.cpu import merging_in_place, packing, voting
from gpucf.kernels.cpu.by_rows import rules_of
from gpucf.kernels.cpu.cost_model import Path, top_k
from gpucf.kernels.cpu.views import Matrix, array_of, factors_of, matrix_of
from gpucf.kernels.operands import NeighbourSums, Product, Selection, Sparse, TopK

DEFAULT_MEMORY_BYTES = 2**30


class NumbaBackend:
    """Holds no state, so any number of threads may call it at once."""

    name = "numba"

    def __init__(self, device: torch.device, memory_bytes: int | None = None) -> None:
        self.device = device
        self._memory_bytes = DEFAULT_MEMORY_BYTES if memory_bytes is None else memory_bytes

    @property
    def memory_bytes(self) -> int:
        return self._memory_bytes

    def top_k(self, product: Product, rows: Tensor, selection: Selection) -> TopK:
        budget, slot = self.memory_bytes, keeping.NO_SLOT
        if keeper := keeping.lent():
            slot = keeping.Slot.of(keeper, product.right, budget)
            budget -= keeper.trim(budget)
        best = top_k(factors_of(product), array_of(rows), rules_of(selection), budget, None, slot)
        return TopK(*map(torch.from_numpy, best))

    def neighbour_sums(
        self, product: Product, rows: Tensor, votes: Sparse, k: int, negatives: bool
    ) -> NeighbourSums:
        sums = voting.neighbour_sums(
            factors_of(product), array_of(rows), matrix_of(votes), k, negatives, self.memory_bytes
        )
        return NeighbourSums(*map(torch.from_numpy, sums))

    def row_sums(self, matrix: Sparse, column_weights: Tensor | None) -> tuple[Tensor, Tensor]:
        sums, squares = packing.row_sums(matrix_of(matrix), array_of(column_weights))
        return torch.from_numpy(sums), torch.from_numpy(squares)

    def from_entries(
        self, rows: Tensor, columns: Tensor, values: Tensor, height: int, width: int
    ) -> Sparse:
        entries = array_of(rows), array_of(columns), array_of(values)
        return _sparse_of(packing.from_entries(*entries, height, width))

    def transposed(self, matrix: Sparse, spare: int = 0) -> Sparse:
        return _sparse_of(packing.transposed(matrix_of(matrix), spare))

    def merge(self, matrix: Sparse, changes: Sparse, starts: Tensor) -> Tensor:
        ends = merging_in_place.merge(matrix_of(matrix), matrix_of(changes), array_of(starts))
        return torch.from_numpy(ends)

    def lay_out(self, matrix: Sparse, into: Sparse, shift: int, scales: Tensor | None) -> None:
        arrays = array_of(into.starts), into.columns.numpy(), into.values.numpy()
        packing.lay_out(matrix_of(matrix), *arrays, shift, array_of(scales))

    def reused(self, sources: Sequence[Sparse], make: Callable[[], Sparse]) -> Sparse:
        keeper = keeping.lent()
        return keeper.reused("made", sources, make) if keeper else make()

    def release(self) -> None:
        """Nothing is kept, except by a keeper that a caller has lent."""

    def warm_up(self) -> None:
        positions = torch.tensor([1, 0], dtype=torch.int32)
        matrix = self.from_entries(positions, positions, torch.ones(2), 2, 2)
        product = Product(matrix, self.transposed(matrix), symmetric=True)
        rows = torch.arange(2)
        self.row_sums(matrix, None)
        self.lay_out(matrix, matrix, 0, None)
        self.merge(matrix, matrix, matrix.starts)
        self.neighbour_sums(product, rows, matrix, 1, False)
        selection = Selection(1, positions)
        for path in Path:
            top_k(factors_of(product), array_of(rows), rules_of(selection), self.memory_bytes, path)


def _sparse_of(matrix: Matrix) -> Sparse:
    # The caller may move a row, so starts and ends must not share memory.
    arrays = np.array(matrix.starts), matrix.ends, matrix.columns, matrix.values
    starts, ends, columns, values = map(torch.from_numpy, arrays)
    return Sparse(starts, ends, columns, values, matrix.width)
