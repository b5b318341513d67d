"""Rewriting a product's right side so that bulk work by rows misses the cache less.

Offsets, weights, lengths and masks go into the values. Columns are renumbered, busiest first, and
a row that has many of the first columns stores all of those, blanks included, as a dense run.
A run is whole blocks of LANES, and may reach into the padding behind the last column.
"""

from typing import NamedTuple

import numpy as np

from gpucf.kernels.cpu.by_rows import Rules
from gpucf.kernels.cpu.compiling import kernel
from gpucf.kernels.cpu.intrinsics import pointer
from gpucf.kernels.cpu.packing import bounds_of, column_counts, most_first, packed
from gpucf.kernels.cpu.simd import LANES
from gpucf.kernels.cpu.threads import Span, for_each, spans_of
from gpucf.kernels.cpu.views import NO_FLOATS, Array, Factors, Matrix, entry, row_offset, weight_of
from gpucf.kernels.keeping import NO_SLOT, Slot

Scales = tuple[Array, Array]  # of the rows and of the columns

_ENTRIES_PER_BLOCK = 10  # scattering this many takes as long as adding LANES dense columns
_LONGEST_RUN = 64  # blocks


def prepared_bytes(entries: int, right: Matrix) -> int:
    return 8 * entries + 48 * right.width + 32 * len(right.starts)


class _Copy(NamedTuple):
    order: Array  # the columns, busiest first
    numbers: Array  # its inverse
    matrix: Matrix
    runs: Array

    @property
    def size_bytes(self) -> int:
        return prepared_bytes(len(self.matrix.values), self.matrix)


def prepared(
    factors: Factors, rules: Rules, memory_bytes: int, slot: Slot = NO_SLOT
) -> tuple[Factors, Rules]:
    lengths, allowed, folded = factors.column_lengths, rules.allowed, NO_FLOATS
    if not factors.shrink:
        folded = np.divide(1, lengths, out=np.zeros_like(lengths), where=lengths > 0)
        lengths = NO_FLOATS
    if len(allowed) and not rules.least:  # a score of 0 is never above the floor
        folded, allowed = allowed * (folded if len(folded) else 1.0), allowed[:0]
    scales = factors.inner_weights, folded
    copy = slot.reused(lambda: _copy(factors.right, scales, memory_bytes), "rows", *scales)
    if len(rules.factors):
        rules = rules._replace(factors=rules.factors[copy.order])
    lengths, allowed = (part[copy.order] if len(part) else part for part in (lengths, allowed))
    return (
        factors._replace(
            right=copy.matrix, inner_weights=NO_FLOATS, column_lengths=lengths, dense_runs=copy.runs
        ),
        rules._replace(
            tie_order=rules.tie_order[copy.order], allowed=allowed, numbers=copy.numbers
        ),
    )


def _copy(right: Matrix, scales: Scales, memory_bytes: int) -> _Copy:
    order = most_first(column_counts(right))
    numbers = np.empty(right.width, np.int32)
    numbers[order] = np.arange(right.width)
    counts = right.ends - right.starts
    spans = spans_of(counts)
    runs, sizes = np.zeros(len(counts), np.int32), counts.copy()

    def measure(span: Span) -> None:
        _choose_runs(right, numbers, *span, np.empty(_LONGEST_RUN + 1, np.int64), runs, sizes)

    for_each(spans, measure)
    if prepared_bytes(int(sizes.sum()), right) > memory_bytes:
        runs, sizes = np.zeros_like(runs), counts
    bounds = bounds_of(sizes)
    entries = np.empty(bounds[-1], np.int32), np.empty(bounds[-1], np.float32)
    copy = packed(bounds, *entries, right.width)
    for_each(spans, lambda span: _copy_rows(right, numbers, scales, runs, *span, copy))
    return _Copy(order, numbers, copy, runs)


@kernel
def _choose_runs(
    matrix: Matrix, numbers: Array, first: int, last: int, blocks: Array, runs: Array, sizes: Array
) -> None:
    """Give each row the run that saves most, and add the run's blanks to the row's size."""
    for row in range(first, last):
        if sizes[row] <= _ENTRIES_PER_BLOCK:
            continue
        for block in range(len(blocks)):
            blocks[block] = 0
        for place in range(matrix.starts[row], matrix.ends[row]):
            number = pointer(numbers, 0)[pointer(matrix.columns, 0)[place]]
            pointer(blocks, 0)[min(number // LANES, _LONGEST_RUN)] += 1
        covered = best_saving = blanks = 0
        for block in range(_LONGEST_RUN):
            covered += blocks[block]
            saving = covered - _ENTRIES_PER_BLOCK * (block + 1)
            if saving > best_saving:
                best_saving, runs[row] = saving, (block + 1) * LANES
                blanks = runs[row] - covered
        sizes[row] += blanks


@kernel
def _copy_rows(
    matrix: Matrix, numbers: Array, scales: Scales, runs: Array, first: int, last: int, copy: Matrix
) -> None:
    for row in range(first, last):
        columns, values = (
            pointer(copy.columns, copy.starts[row]),
            pointer(copy.values, copy.starts[row]),
        )
        offset, run, scale = row_offset(matrix, row), runs[row], weight_of(scales[0], row)
        for number in range(run):
            columns[number], values[number] = number, 0
        behind = run
        for place in range(matrix.starts[row], matrix.ends[row]):
            column = pointer(matrix.columns, 0)[place]
            number = pointer(numbers, 0)[column]
            at = number if number < run else behind
            columns[at] = number
            values[at] = entry(matrix, place, offset) * scale * weight_of(scales[1], column)
            behind += number >= run
