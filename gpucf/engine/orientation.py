"""One orientation of the matrix. Changes wait on the host, and go in together when it is read."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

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
from gpucf.kernels.transfer import all_to_device, all_to_host, copy_into, to_device, to_host, zeros

Offsets = NDArray[np.int64]  # into the entries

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
    _limits: Offsets | None  # where each row's room ends; None while the rows are packed

    def __init__(self, backend: Backend, packed: Sparse, entries: int) -> None:
        """That many of the matrix's entries are in use, and the rest are spare."""
        self._backend = backend
        self._waiting: list[Records] = []
        self._waiting_count = 0
        self._entries = entries
        self._bounds: tuple[Offsets, Offsets] | None = None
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

    def bounds(self) -> tuple[Offsets, Offsets]:
        """The rows' starts and ends in host memory, where no GPU need be waited for."""
        self.current()
        return self._on_host()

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
            new = (0, height - self._sparse.height)
            limits = None if self._limits is None else np.pad(self._limits, new)
            self._sparse, self._limits = resized(self._sparse, height, width), limits
            self._bounds = None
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
        if self._sparse.device.type == "cpu":
            yield cells
            return
        cells, (starts, ends) = cells.by_pair(), self._on_host()
        touched, edges = _runs(halves(cells.pairs)[0])
        costs = (ends[touched] - starts[touched] + np.diff(edges)) * _MERGE_BYTES
        if fits(self._backend, int(costs.sum())):
            yield cells
            return
        for span in spans(torch.from_numpy(costs), self._backend.memory_bytes):
            yield cells.take(slice(edges[span.start], edges[span.stop]))

    def _merge(self, cells: Records) -> None:
        """The host decides where each row goes, and the device moves the entries."""
        touched, edges, *entries = _by_row(cells)
        all_starts, all_ends = self._on_host()
        old_starts, old_ends = all_starts[touched], all_ends[touched]
        needed = old_ends - old_starts + (edges[1:] - edges[:-1])
        limits = np.zeros(len(all_starts), np.int64) if self._limits is None else self._limits
        moves = old_starts + needed > limits[touched]
        taken = (needed + (needed >> 3)) * moves
        new_limits = taken.cumsum() + len(self._sparse.values)
        starts, stored = np.where(moves, new_limits - taken, old_starts), int(new_limits[-1])
        columns, values = self._buffers
        if stored > len(values):
            sizes = all_ends - all_starts
            sizes[touched] = needed
            self._move_all(to_device(sizes + (sizes >> 4), values.device))
            return self._merge(cells)

        whole = replace(self._sparse, columns=columns, values=values)
        arrays = (touched, starts, old_starts, old_ends, edges, *entries)
        rows, targets, sources, source_ends, bounds, *new = all_to_device(arrays, values.device)
        old = Sparse(sources, source_ends, columns, values, whole.width)
        changes = Sparse(bounds[:-1], bounds[1:], new[0], new[1], whole.width)
        merged = self._backend.merge(old, changes, targets)
        ends = to_host(merged)
        whole.starts[rows], whole.ends[rows] = targets, merged
        all_starts[touched], all_ends[touched] = starts, ends
        if moves.any():
            limits[touched[moves]] = new_limits[moves]
            self._adopt(whole, stored, limits)
        self._entries += int((ends - starts - (old_ends - old_starts)).sum())
        return None

    def _on_host(self) -> tuple[Offsets, Offsets]:
        if self._bounds is None:
            starts, ends = all_to_host([self._sparse.starts, self._sparse.ends])
            self._bounds = starts, ends
        return self._bounds

    def _move_all(self, sizes: Tensor) -> None:
        """Lay the rows out anew, each with room for that many entries."""
        limits, stored = sizes.cumsum(0), int(sizes.sum())
        starts = limits - sizes
        moved = _blank(starts, starts + self._sparse.counts(), self._sparse.width, stored)
        self._backend.lay_out(self._sparse, moved, 0, None)
        self._adopt(moved, stored, to_host(limits))
        self._bounds = None

    def _adopt(self, whole: Sparse, stored: int, limits: Offsets | None) -> None:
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


def _by_row(cells: Records) -> tuple[NDArray[Any], ...]:
    """The rows that the cells are in, the bounds of each one's, and their columns and values.

    Of repeats, the last one stays.
    """
    cells = cells.by_pair()
    if not (first := firsts(cells.pairs)).all():
        cells = cells.take(np.append(first[1:], True))
    rows, columns = halves(cells.pairs)
    return *_runs(rows), columns, cells.values
