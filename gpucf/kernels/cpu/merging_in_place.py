"""Merging changes into rows where they lie, at the speed of moving memory."""

import numpy as np

from gpucf.kernels.cpu.compiling import inlined, kernel
from gpucf.kernels.cpu.intrinsics import move
from gpucf.kernels.cpu.views import Array, Matrix


def merge(matrix: Matrix, changes: Matrix, starts: Array) -> Array:
    ends = np.empty(len(starts), np.int64)
    _merge_rows(matrix, changes, starts, np.empty(len(changes.columns), np.int64), ends)
    return ends


@inlined
def _shift(matrix: Matrix, start: int, end: int, target: int) -> None:
    if target != start:
        move(matrix.columns, start, target, end - start)
        move(matrix.values, start, target, end - start)


@inlined
def _first_from(columns: Array, start: int, end: int, column: int) -> int:
    while start < end:
        middle = (start + end) >> 1
        if columns[middle] < column:
            start = middle + 1
        else:
            end = middle
    return start


@kernel
def _merge_rows(matrix: Matrix, changes: Matrix, starts: Array, places: Array, ends: Array) -> None:
    """Forwards, overwrite entries and close gaps. Then backwards, open gaps for the new ones."""
    blanks = changes.values.view(np.int32)  # as bits, since fast math assumes that there is no NaN
    for row in range(len(starts)):
        read, end, written, added = matrix.starts[row], matrix.ends[row], starts[row], 0
        for change in range(changes.starts[row], changes.ends[row]):
            column, is_blank = changes.columns[change], blanks[change] & 0x7FFFFFFF > 0x7F800000
            found = _first_from(matrix.columns, read, end, column)
            is_stored = found < end and matrix.columns[found] == column
            _shift(matrix, read, found, written)
            written, read, places[change] = written + found - read, found + is_stored, -1
            if is_stored and not is_blank:
                matrix.columns[written], matrix.values[written] = column, changes.values[change]
                written += 1
            elif not is_blank:
                places[change], added = written, added + 1
        _shift(matrix, read, end, written)
        end = written + end - read
        ends[row] = end + added
        for change in range(changes.ends[row] - 1, changes.starts[row] - 1, -1):
            place = places[change]
            if place >= 0:
                _shift(matrix, place, end, place + added)
                end, added = place, added - 1
                matrix.columns[place + added] = changes.columns[change]
                matrix.values[place + added] = changes.values[change]
