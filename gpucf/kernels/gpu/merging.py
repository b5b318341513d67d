"""Merging changes into a few rows.

The rows are first copied aside, so that each entry can then go straight to its new place.
"""

import torch
import triton.language as tl
from torch import Tensor

from gpucf.kernels.gpu.launch import helper, kernel
from gpucf.kernels.operands import Sparse

BLOCK = 1024


def merge(matrix: Sparse, changes: Sparse, starts: Tensor) -> Tensor:
    """See `Backend.merge`."""
    counts = matrix.counts()
    copy_ends = counts.cumsum(0)
    size = int(copy_ends[-1])
    copy = (counts, copy_ends, matrix.columns.new_empty(size), matrix.values.new_empty(size))
    new = (changes.starts, changes.ends, changes.columns, changes.values)
    # Per change: how many old entries lie before it, and what the row has grown by, up to and
    # including it.
    found, grown = changes.columns.new_empty((2, len(changes.columns)))
    shared = (matrix.columns, matrix.values, *copy, *(each.contiguous() for each in new))
    ends, grid = torch.empty_like(counts), (matrix.height,)
    _find_changes[grid](*shared, found, grown, matrix.starts.contiguous(), BLOCK=BLOCK)
    _write_rows[grid](*shared, found, grown, starts.contiguous(), ends, BLOCK=BLOCK)
    return ends


@helper
def _search(ascending, count, wanted):
    """How many of the `count` lie below each wanted one, and whether the next is that one."""
    below, choices = wanted * 0, count + 1
    while choices > 1:
        half = choices >> 1
        below = tl.where(tl.load(ascending + below + (half - 1)) < wanted, below + half, below)
        choices -= half
    return below, tl.load(ascending + below, below < count, -1) == wanted


# fmt: off
@kernel
def _find_changes(
    columns, values, counts, copy_ends, copy_columns, copy_values,
    new_starts, new_ends, new_columns, new_values, found, grown, starts, BLOCK: tl.constexpr,
):
    row = tl.program_id(0)
    start, count = tl.load(starts + row), tl.load(counts + row).to(tl.int32)
    copy_start, done = tl.load(copy_ends + row) - count, tl.full([], 0, tl.int32)
    while done < count:
        at = done + tl.arange(0, BLOCK)
        live = at < count
        tl.store(copy_columns + copy_start + at, tl.load(columns + start + at, live), live)
        tl.store(copy_values + copy_start + at, tl.load(values + start + at, live), live)
        done += BLOCK

    first, end, growth = tl.load(new_starts + row), tl.load(new_ends + row), count * 0
    while first < end:
        change = first + tl.arange(0, BLOCK)
        listed = change < end
        value = tl.load(new_values + change, listed, 0.0)
        below, is_stored = _search(columns + start, count, tl.load(new_columns + change, listed, 0))
        step = tl.where(listed, (value == value).to(tl.int32) - is_stored.to(tl.int32), 0)
        tl.store(found + change, below, listed)
        tl.store(grown + change, growth + tl.cumsum(step, 0), listed)
        growth += tl.sum(step, 0)
        first += BLOCK


@kernel
def _write_rows(
    columns, values, counts, copy_ends, copy_columns, copy_values,
    new_starts, new_ends, new_columns, new_values, found, grown, starts, ends, BLOCK: tl.constexpr,
):
    row = tl.program_id(0)
    start, count = tl.load(starts + row), tl.load(counts + row).to(tl.int32)
    first, end = tl.load(new_starts + row), tl.load(new_ends + row)
    changes = (end - first).to(tl.int32)
    limit = start + count + changes  # so that a faulty kernel's places stay in bounds
    tl.store(ends + row, start + count + tl.load(grown + end - 1, changes > 0, 0))

    copy_start, done = tl.load(copy_ends + row) - count, tl.full([], 0, tl.int32)
    while done < count:
        at = done + tl.arange(0, BLOCK)
        column = tl.load(copy_columns + copy_start + at, at < count, 0)
        value = tl.load(copy_values + copy_start + at, at < count, 0.0)
        earlier, is_changed = _search(new_columns + first, changes, column)
        place = start + at + tl.load(grown + first + earlier - 1, earlier > 0, 0)
        kept = (at < count) & ~is_changed & (place >= start) & (place < limit)
        tl.store(columns + place, column, kept)
        tl.store(values + place, value, kept)
        done += BLOCK

    done = tl.full([], 0, tl.int32)
    while done < changes:
        at = done + tl.arange(0, BLOCK)
        listed = at < changes
        column = tl.load(new_columns + first + at, listed, 0)
        value = tl.load(new_values + first + at, listed, 0.0)
        place = start + tl.load(found + first + at, listed, 0)
        place += tl.load(grown + first + at - 1, listed & (at > 0), 0)
        kept = listed & (value == value) & (place >= start) & (place < limit)
        tl.store(columns + place, column, kept)
        tl.store(values + place, value, kept)
        done += BLOCK
# fmt: on
