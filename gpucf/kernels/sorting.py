"""Putting entries in order with torch, some rows at a time where all would pass the budget."""

from collections.abc import Iterator
from dataclasses import replace

import torch
from torch import Tensor

from gpucf.kernels.backend import Backend
from gpucf.kernels.operands import Sparse
from gpucf.kernels.tiling import ENTRY_BYTES, fits, row_blocks, spans


def from_entries(
    backend: Backend, rows: Tensor, columns: Tensor, values: Tensor, height: int, width: int
) -> Sparse:
    """See `Backend.from_entries`."""
    if fits(backend, len(rows) * ENTRY_BYTES):
        return _from_entries(rows, columns, values, height, width)
    budget, counts, stored = backend.memory_bytes, rows.bincount(minlength=height), 0
    all_columns, all_values = torch.empty_like(columns), torch.empty_like(values)
    for span in spans(counts * ENTRY_BYTES, budget):
        at = torch.cat(list(_places_within(rows, span, max(budget // 8, 1))))
        part = _from_entries(
            rows[at] - span.start, columns[at], values[at], span.stop - span.start, width
        )
        room = slice(stored, stored := stored + len(part.values))
        counts[span], all_columns[room], all_values[room] = part.counts(), part.columns, part.values
    ends = counts.cumsum(0)
    return Sparse(ends - counts, ends, all_columns[:stored], all_values[:stored], width)


def transposed(backend: Backend, matrix: Sparse, spare: int) -> Sparse:
    """See `Backend.transposed`."""
    if fits(backend, len(matrix.values) * ENTRY_BYTES):
        return _transposed(matrix, spare)
    budget, rows = backend.memory_bytes, torch.arange(matrix.height, device=matrix.device)
    counts = rows.new_zeros(matrix.width)
    for _, block in row_blocks(matrix, rows, budget):
        counts += block.columns[block.locate()[1]].bincount(minlength=matrix.width)
    starts, size = counts.cumsum(0) - counts, int(counts.sum()) + spare
    columns, values, ends = matrix.columns.new_zeros(size), matrix.values.new_zeros(size), starts
    for span, block in row_blocks(matrix, rows, budget):
        part = _transposed(block, 0)
        room = replace(part, starts=ends, ends=ends + part.counts())
        places, ends = room.locate()[1], room.ends
        columns[places], values[places] = part.columns + span.start, part.values
    return Sparse(starts, ends, columns, values, matrix.height)


def _places_within(rows: Tensor, span: slice, step: int) -> Iterator[Tensor]:
    for start in range(0, len(rows), step):
        some = rows[start : start + step]
        yield ((some >= span.start) & (some < span.stop)).nonzero().flatten() + start


def _from_entries(rows: Tensor, columns: Tensor, values: Tensor, height: int, width: int) -> Sparse:
    cells, order = (rows.long() * width + columns).sort(stable=True)
    last = torch.ones_like(cells, dtype=torch.bool)
    last[:-1] = cells[:-1] != cells[1:]
    order = order[last]
    return _packed(rows[order], columns[order], values[order], height, width)


def _transposed(matrix: Sparse, spare: int) -> Sparse:
    rows, places = matrix.locate()
    columns, order = matrix.columns[places].sort(stable=True)
    entries = (rows.int()[order], matrix.values[places[order]])
    rows, values = (torch.nn.functional.pad(part, (0, spare)) for part in entries)
    return _packed(columns, rows, values, matrix.width, matrix.height)


def _packed(rows: Tensor, columns: Tensor, values: Tensor, height: int, width: int) -> Sparse:
    """A matrix of entries that are already in order."""
    bounds = torch.searchsorted(
        rows, torch.arange(height + 1, dtype=rows.dtype, device=rows.device)
    )
    return Sparse(bounds[:-1].clone(), bounds[1:].clone(), columns, values, width)
