"""The contract that the torch, Numba and Triton back ends all meet."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Protocol

import torch
from torch import Tensor

from gpucf.kernels.operands import Addend, NeighbourSums, Product, Selection, Sparse, TopK

FEW_ROWS = 256  # up to here, a GPU's time goes into launches and waits


class Backend(Protocol):
    """Takes and returns tensors on `device`, changes none unless it says so, and tiles its work.

    Any dimension may be 0. Scores are within 1e-5 of float64 (relative, where they exceed 1).
    """

    name: str
    device: torch.device

    @property
    def memory_bytes(self) -> int:
        """The scratch memory that one call may use now, beyond its arguments and result."""

    def top_k(self, product: Product, rows: Tensor, selection: Selection) -> TopK:
        """The best columns of each of `rows` (int64, any order, repeats allowed).

        Small batches add up in float64 and round once, so that scores which are equal on paper
        come out equal. Bulk work may add up in float32.
        """

    def neighbour_sums(
        self, product: Product, rows: Tensor, votes: Sparse, k: int, negatives: bool
    ) -> NeighbourSums:
        """Per pair p, weigh the votes of the k columns in votes[p] most similar to rows[p].

        `product` is symmetric and `votes` is [pairs, columns]. Only similarities above
        MIN_SIMILARITY count, or with `negatives` those whose size is. They rank by size, and all
        within TIE_TOLERANCE of the k-th count too, which takes float64 throughout.
        """

    def row_sums(self, matrix: Sparse, column_weights: Tensor | None) -> tuple[Tensor, Tensor]:
        """Per row, in float64: the sum of weight * entry, and of weight * entry²."""

    def from_entries(
        self, rows: Tensor, columns: Tensor, values: Tensor, height: int, width: int
    ) -> Sparse:
        """Pack int32, int32 and float32 entries without gaps. Of repeats, the last one stays."""

    def transposed(self, matrix: Sparse, spare: int = 0) -> Sparse:
        """The stored values, transposed, without gaps and followed by `spare` zeros.

        How they read is not carried over.
        """

    def merge(self, matrix: Sparse, changes: Sparse, starts: Tensor) -> Tensor:
        """Rewrite each row's stored entries with its changes, of which a NaN removes an entry.

        The rows go to `starts` in the matrix's own entries: where they were, or where no row is.
        Returns their ends. If memory runs out, nothing has been written.
        """

    def lay_out(self, matrix: Sparse, into: Sparse, shift: int, scales: Tensor | None) -> None:
        """Write each row, as it reads, into the entries of `into` from the start of its row there.

        Columns move up by `shift`, and values are multiplied by their row's float64 scale.
        """

    def reused(self, sources: Sequence[Sparse], make: Callable[[], Sparse]) -> Sparse:
        """What `make` builds from the sources alone. It may be kept while they are unchanged."""

    def release(self) -> None:
        """After bulk work: drop what was kept for it, and hand a GPU's spare memory back."""

    def warm_up(self) -> None:
        """Compile every kernel, or load it from the disk cache."""


class Summing(ABC):
    """A back end that reads up to FEW_ROWS of several products without laying them out as one."""

    @abstractmethod
    def top_k_of_sum(
        self, addends: Sequence[Addend], boosts: Tensor | None, selection: Selection
    ) -> TopK:
        """For every row, as `top_k` of the addends laid out side by side, with their scales.

        So both factors round to float32, and terms that cancel on paper leave no residue. Each
        column of the sum is multiplied by its float64 boost.
        """

    @abstractmethod
    def dots_at(self, addends: Sequence[Addend], columns: Tensor) -> Tensor:
        """Float64 [addends, rows, columns]: each addend by itself, at those columns."""
