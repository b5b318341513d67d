"""What the primitives take and return. Everything here is positions, never ids."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

MIN_SIMILARITY = 1e-6  # anything nearer to zero is rounding residue
TIE_TOLERANCE = 1e-6  # similarities this close to the k-th count as tied with it


@dataclass(frozen=True)
class Sparse:
    """A [height, width] matrix. Row r is stored at starts[r]:ends[r] of `columns` and `values`.

    Rows may lie in any order with gaps between them, so that a changed row can be written behind
    the others. Normalisation is a view: a stored entry reads, in float64, as

        (1 if binary else value) - offset - row_offsets[r] - column_offsets[c]

    and a blank reads as 0. A write therefore changes a mean without touching the row's entries.
    """

    starts: Tensor  # int64 [height]
    ends: Tensor  # int64 [height]
    columns: (
        Tensor  # int32, distinct in a row; ascending, except in a product that is not symmetric
    )
    values: Tensor  # float32
    width: int
    binary: bool = False
    offset: float = 0.0
    row_offsets: Tensor | None = None  # float64 [height]
    column_offsets: Tensor | None = None  # float64 [width]

    @property
    def height(self) -> int:
        return self.starts.shape[0]

    @property
    def device(self) -> torch.device:
        return self.starts.device

    @property
    def size_bytes(self) -> int:
        return self.columns.nbytes + self.values.nbytes

    def counts(self) -> Tensor:
        return self.ends - self.starts

    def take(self, rows: Tensor) -> "Sparse":
        """Those rows, sharing this matrix's entries."""
        offsets = None if self.row_offsets is None else self.row_offsets[rows]
        return replace(self, starts=self.starts[rows], ends=self.ends[rows], row_offsets=offsets)

    def locate(self) -> tuple[Tensor, Tensor]:
        """For every entry, in row order: its row, and its place in `columns` and `values`."""
        counts = self.counts()
        totals = counts.cumsum(0)
        size = int(totals[-1]) if len(totals) else 0  # or else a GPU is waited for twice
        rows = torch.repeat_interleave(counts, output_size=size)
        return rows, torch.arange(size, device=self.device) + (self.ends - totals)[rows]

    def entries(self) -> tuple[Tensor, Tensor, Tensor]:
        """For every entry, in row order: its row and column (int64) and how it reads (float64)."""
        rows, places = self.locate()
        columns = self.columns[places].long()
        values = self.values[places].double()
        if self.binary:
            values.fill_(1)
        if self.offset:
            values -= self.offset
        if self.row_offsets is not None:
            values -= self.row_offsets[rows]
        if self.column_offsets is not None:
            values -= self.column_offsets[columns]
        return rows, columns, values


@dataclass(frozen=True)
class Product:
    """Scores that are never held whole:

        dot[r, c]   = sum over d of left[r, d] * inner_weights[d] * right[d, c]
        score[r, c] = dot[r, c] / (row_lengths[r] * column_lengths[c] + shrink)

    The two lengths come together. Without them the score is the dot; where one is 0, it is 0.
    """

    left: Sparse  # [rows, inner]
    right: Sparse  # [inner, columns]
    inner_weights: Tensor | None = None  # float64 [inner], not negative
    row_lengths: Tensor | None = None  # float64 [rows]: the weighted length of each left row
    column_lengths: Tensor | None = None  # float64 [columns]: any values that are not negative
    shrink: float = 0.0
    # `right` stores the same entries as `left`, transposed, and the columns of both ascend.
    # A row is never its own neighbour.
    symmetric: bool = False


Signs = tuple[float, float]  # what an entry below 0 counts as, and one above


class Addend(NamedTuple):
    """[rows, inner] times [inner, columns], and then each row times its scale."""

    left: Sparse
    right: Sparse
    scales: Tensor | None = None  # float64 [rows]
    signs: tuple[Signs, Signs] | None = None  # if only the signs count, of left and of right


@dataclass(frozen=True)
class Selection:
    """Which columns of each row to keep: the k highest scores above `floor`.

    Scores are compared as float32, and equal ones go by ascending `tie_order`. With `least`, the
    k lowest are kept instead: `floor` does not apply, columns that share nothing with the row take
    part with score 0, and scores within MIN_SIMILARITY of 0 count as 0. Otherwise the
    scores above `floor` may be multiplied by `factors`, before they are compared.
    """

    k: int  # at least 1; may exceed the number of columns
    tie_order: Tensor  # int32 [columns], a permutation
    floor: float = MIN_SIMILARITY  # not negative
    least: bool = False
    allowed: Tensor | None = None  # bool [columns]
    excluded: Sparse | None = None  # [rows, columns]: per row of `left`, the columns to leave out
    factors: Tensor | None = None  # float64 [columns], positive


class TopK(NamedTuple):
    """[rows, k], best first. A short row ends in column -1 and score 0."""

    columns: Tensor  # int32
    scores: Tensor  # float32

    def counts(self) -> Tensor:
        """Int32: how many columns each row lists."""
        if self.columns.is_cuda:
            return (self.columns >= 0).sum(1, dtype=torch.int32)
        columns = self.columns.numpy()  # the first -1 is found in place, many times quicker
        counts = np.where(columns[:, -1] < 0, columns.argmin(1), columns.shape[1])
        return torch.from_numpy(counts.astype(np.int32))

    def as_matrix(self, width: int) -> Sparse:
        """A row of scores per list, in the list's order. It shares their memory."""
        count, k = self.columns.shape
        starts = torch.arange(0, count * k, k, device=self.columns.device)
        entries = self.columns.flatten(), self.scores.flatten()
        return Sparse(starts, starts + self.counts(), *entries, width)


class NeighbourSums(NamedTuple):
    """Per pair, over the neighbours that count."""

    weighted: Tensor  # float64: sum of similarity * vote
    weights: Tensor  # float64: sum of |similarity|
    counts: Tensor  # int64
