"""One orientation of the matrix. Changes wait on the host, and go in together when it is read."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from gpucf.data.interactions import Codes
from gpucf.data.meaning import Values
from gpucf.data.records import Pairs, Records, firsts, halves, joined
from gpucf.kernels.backend import Backend
from gpucf.kernels.operands import Sparse
from gpucf.kernels.tiling import ENTRY_BYTES, fits, spans
from gpucf.kernels.transfer import copy_into, to_device, zeros

BLANK = float("nan")  # the value of a change that removes a rating
_MOST_WAITING = 1024  # sets of changes
_WAITING_SHARE = 1 / 32  # of the stored entries, so that a change moves at most 32 of them
_MERGE_BYTES = 2 * ENTRY_BYTES  # on a GPU, per entry of the rows that change


def padded(values: Tensor, size: int, fill: float = 0) -> Tensor:
    """Extend per-id values to ids that are newer than they are."""
    if len(values) == size:
        return values
    return torch.cat([values, values.new_full((size - len(values),), fill)])


def resized(matrix: Sparse, height: int, width: int) -> Sparse:
    starts, ends = padded(matrix.starts, height), padded(matrix.ends, height)
    return replace(matrix, starts=starts, ends=ends, width=width)


def spare_for(entries: int) -> int:
    """The room behind the last row. On a CPU it takes no memory until it is used."""
    return entries // 4 + 64


class Rows:
    """A row changes where it lies if it has room, and otherwise moves behind the others.

    Packed rows have no room, so a copy of their bounds is a snapshot that no write disturbs.
    """

    _sparse: Sparse
    _limits: Tensor | None  # where each row's room ends; None while the rows are packed

    def __init__(self, backend: Backend, packed: Sparse, entries: int) -> None:
        """That many of the matrix's entries are in use, and the rest are spare."""
        self._backend = backend
        self._waiting: list[Records] = []
        self._waiting_count = 0
        self._entries = entries
        self._adopt(packed, entries, None)

    @classmethod
    def copy_of(cls, backend: Backend, packed: Sparse) -> "Rows":
        """It may be on the host."""
        entries = len(packed.values)
        starts, ends = (part.to(backend.device, copy=True) for part in (packed.starts, packed.ends))
        roomy = _blank(starts, ends, packed.width, entries)
        copy_into(roomy.columns[:entries], packed.columns)
        copy_into(roomy.values[:entries], packed.values)
        return cls(backend, roomy, entries)

    def __len__(self) -> int:
        self.current()
        return self._entries

    @property
    def size_bytes(self) -> int:
        """As if the spare room were used."""
        return sum(part.nbytes for part in self._buffers) + 24 * self._sparse.height

    def current(self) -> Sparse:
        if self._waiting:
            for cells in self._within_budget(joined(self._waiting)):
                self._merge(cells)  # if a later part fails, this one does no harm a second time
            self._waiting, self._waiting_count = [], 0
        return self._sparse

    def frozen(self) -> Sparse:
        """Without gaps. Later writes leave it unchanged."""
        matrix = self.current()
        if self._limits is not None:
            self._move_all(matrix.counts())
            matrix, self._limits = self._sparse, None
        return replace(matrix, starts=matrix.starts.clone(), ends=matrix.ends.clone())

    def prepare(self, height: int, width: int) -> None:
        """All that may run out of device memory before a `set`."""
        if (height, width) != (self._sparse.height, self._sparse.width):
            limits = None if self._limits is None else padded(self._limits, height)
            self._sparse, self._limits = resized(self._sparse, height, width), limits
        if self._waiting_count > max(self._entries * _WAITING_SHARE, _MOST_WAITING):
            self.current()
        elif len(self._waiting) > _MOST_WAITING:
            self._waiting = [joined(self._waiting)]

    def set(self, cells: Pairs, values: Values) -> None:
        """Each cell has its row in the high half. A BLANK value removes the cell."""
        if len(cells):
            self._waiting.append(Records(cells, values))
            self._waiting_count += len(cells)

    def _within_budget(self, cells: Records) -> Iterator[Records]:
        """The changes of some rows at a time. A GPU merges by sorting, which takes scratch."""
        matrix = self._sparse
        most = min(self._entries, cells.size * matrix.width) + cells.size
        if matrix.device.type == "cpu" or fits(self._backend, most * _MERGE_BYTES):
            yield cells
            return
        cells = cells.by_pair()
        touched, bounds = _runs(halves(cells.pairs)[0])
        rows, changes = (to_device(part, matrix.device) for part in (touched, np.diff(bounds)))
        sizes = matrix.take(rows).counts() + changes
        for span in spans(sizes * _MERGE_BYTES, self._backend.memory_bytes):
            yield cells.take(slice(bounds[span.start], bounds[span.stop]))

    def _merge(self, cells: Records) -> None:
        touched, changes = _by_row(cells, self._sparse)
        old = self._sparse.take(touched)
        counts = old.counts()
        needed = counts + changes.counts()
        taken = needed + (needed >> 3)  # by each row that moves
        limits = torch.zeros_like(self._sparse.starts) if self._limits is None else self._limits
        moves = old.starts + needed > limits[touched]
        starts, stored = old.starts, len(old.values)
        if added := int((taken * moves).sum()):
            if stored + added > len(self._buffers[0]):
                sizes = self._sparse.counts().index_copy_(0, touched, needed)
                self._move_all(sizes + (sizes >> 4))
                return self._merge(cells)
            ends = (taken * moves).cumsum(0) + stored
            starts = (ends - taken).where(moves, starts)
            new_limits = ends.where(moves, limits[touched])
        columns, values = self._buffers
        whole = replace(self._sparse, columns=columns, values=values)
        ends = self._backend.merge(replace(old, columns=columns, values=values), changes, starts)
        whole.ends[touched] = ends
        if added:
            whole.starts[touched], limits[touched] = starts, new_limits
            self._adopt(whole, stored + added, limits)
        self._entries += int((ends - starts - counts).sum())
        return None

    def _move_all(self, sizes: Tensor) -> None:
        """Lay the rows out anew, each with room for that many entries."""
        limits, stored = sizes.cumsum(0), int(sizes.sum())
        starts = limits - sizes
        moved = _blank(starts, starts + self._sparse.counts(), self._sparse.width, stored)
        self._backend.lay_out(self._sparse, moved, 0, None)
        self._adopt(moved, stored, limits)

    def _adopt(self, whole: Sparse, stored: int, limits: Tensor | None) -> None:
        self._buffers, self._limits = (whole.columns, whole.values), limits
        self._sparse = replace(whole, columns=whole.columns[:stored], values=whole.values[:stored])


def _blank(starts: Tensor, ends: Tensor, width: int, entries: int) -> Sparse:
    size = entries + spare_for(entries)
    columns, values = (zeros(size, kind, starts.device) for kind in (torch.int32, torch.float32))
    return Sparse(starts, ends, columns, values, width)


def _runs(rows: Codes) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """The distinct ones of ascending rows, and the bounds of their runs."""
    starts = firsts(rows).nonzero()[0]
    return rows[starts].astype(np.int64), np.append(starts, len(rows))


def _by_row(cells: Records, matrix: Sparse) -> tuple[Tensor, Sparse]:
    """The rows that the cells are in, and each one's changes. Of repeats, the last one stays."""
    cells = cells.by_pair()
    if not (first := firsts(cells.pairs)).all():
        cells = cells.take(np.append(first[1:], True))
    rows, columns = halves(cells.pairs)
    arrays = *_runs(rows), columns, cells.values
    touched, bounds, *entries = (to_device(array, matrix.device) for array in arrays)
    return touched, Sparse(bounds[:-1], bounds[1:], entries[0], entries[1], matrix.width)
