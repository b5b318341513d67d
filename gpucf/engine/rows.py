"""One orientation of the matrix, changed by writing new versions of rows behind the old ones."""

from dataclasses import replace

import torch
from torch import Tensor

from gpucf.kernels.backend import Backend
from gpucf.kernels.operands import Sparse

BLANK = float("nan")  # the value of a change that removes a rating
_SPARE_SHARE = 0.25
_FEWEST_SPARE = 1 << 16


def padded(values: Tensor, size: int, fill: float = 0) -> Tensor:
    """Extend per-id values to ids that are newer than they are."""
    if len(values) == size:
        return values
    return torch.cat([values, values.new_full((size - len(values),), fill)])


def resized(matrix: Sparse, height: int, width: int) -> Sparse:
    starts, ends = padded(matrix.starts, height), padded(matrix.ends, height)
    return replace(matrix, starts=starts, ends=ends, width=width)


class Rows:
    """Stored entries are never overwritten, so a copy of the row bounds is a full snapshot."""

    def __init__(self, packed: Sparse) -> None:
        self.sparse = packed
        self.stored = self.live = len(packed.values)
        self.is_packed = True  # the rows lie in order, with no gaps

    def frozen(self) -> Sparse:
        matrix = self.sparse
        entries = (matrix.columns[: self.stored], matrix.values[: self.stored])
        return Sparse(matrix.starts.clone(), matrix.ends.clone(), *entries, matrix.width)

    def changed(
        self, backend: Backend, rows: Tensor, columns: Tensor, values: Tensor
    ) -> tuple[Tensor, Sparse]:
        """The rows that the changes touch and their new contents, with room made to `put` them.

        The changes are distinct, and ascend by column within each row.
        """
        if len(rows) > 1:  # in order, so that they need only be merged with the stored entries
            rows, order = rows.sort(stable=True)
            columns, values = columns[order], values[order]
        touched, local_rows = rows.unique_consecutive(return_inverse=True)
        old_rows, places = self.sparse.take(touched).locate()
        merged = backend.from_entries(
            torch.cat([old_rows.int(), local_rows.int()]),
            torch.cat([self.sparse.columns[places], columns.int()]),
            torch.cat([self.sparse.values[places], values]),
            len(touched),
            self.sparse.width,
        )
        if values.isnan().any():
            merged = _without_blanks(merged)
        self._reserve(len(merged.values))
        return touched, merged

    def put(self, rows: Tensor, contents: Sparse) -> None:
        matrix, start, end = self.sparse, self.stored, self.stored + len(contents.values)
        self.live += end - start - int(matrix.take(rows).counts().sum())
        matrix.columns[start:end] = contents.columns
        matrix.values[start:end] = contents.values
        matrix.starts[rows] = contents.starts + start
        matrix.ends[rows] = contents.ends + start
        self.stored, self.is_packed = end, False

    def _reserve(self, count: int) -> None:
        if self.stored + count > len(self.sparse.values):
            size = self.stored + count + max(int(self.live * _SPARE_SHARE), _FEWEST_SPARE)
            columns, values = padded(self.sparse.columns, size), padded(self.sparse.values, size)
            self.sparse = replace(self.sparse, columns=columns, values=values)


def _without_blanks(packed: Sparse) -> Sparse:
    kept = ~packed.values.isnan()
    kept_before = torch.nn.functional.pad(kept.cumsum(0), (1, 0))
    starts, ends = kept_before[packed.starts], kept_before[packed.ends]
    return Sparse(starts, ends, packed.columns[kept], packed.values[kept], packed.width)
