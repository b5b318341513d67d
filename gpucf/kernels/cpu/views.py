"""The operands as kernels see them: NumPy arrays on the tensors' memory, empty where absent."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from gpucf.kernels.cpu.compiling import inlined, kernel, subroutine
from gpucf.kernels.cpu.intrinsics import pointer, prefetch
from gpucf.kernels.operands import Product, Sparse

Array = NDArray[Any]

NO_FLOATS = np.empty(0)
LOOK_AHEAD = 4  # entries between asking for a row of `right` and using it


class Matrix(NamedTuple):
    """See Sparse."""

    starts: Array
    ends: Array
    columns: Array
    values: Array
    width: int
    binary: bool = False
    offset: float = 0.0
    row_offsets: Array = NO_FLOATS
    column_offsets: Array = NO_FLOATS


class Factors(NamedTuple):
    """See Product."""

    left: Matrix
    right: Matrix
    inner_weights: Array
    row_lengths: Array
    column_lengths: Array
    shrink: float
    symmetric: bool


def array_of(tensor: Tensor | None, absent: Array = NO_FLOATS) -> Array:
    return absent if tensor is None else np.ascontiguousarray(tensor.numpy())


def matrix_of(sparse: Sparse) -> Matrix:
    return Matrix(
        array_of(sparse.starts),
        array_of(sparse.ends),
        array_of(sparse.columns),
        array_of(sparse.values),
        int(sparse.width),
        bool(sparse.binary),
        float(sparse.offset),
        array_of(sparse.row_offsets),
        array_of(sparse.column_offsets),
    )


def factors_of(product: Product) -> Factors:
    return Factors(
        matrix_of(product.left),
        matrix_of(product.right),
        array_of(product.inner_weights),
        array_of(product.row_lengths),
        array_of(product.column_lengths),
        float(product.shrink),
        bool(product.symmetric),
    )


@inlined
def row_offset(matrix: Matrix, row: int) -> Any:
    return matrix.offset + (matrix.row_offsets[row] if len(matrix.row_offsets) else 0.0)


@inlined
def entry(matrix: Matrix, place: int, offset: float) -> Any:
    """How a stored entry reads, given its row's offset."""
    value = (1.0 if matrix.binary else np.float64(pointer(matrix.values, 0)[place])) - offset
    if len(matrix.column_offsets):
        value -= pointer(matrix.column_offsets, 0)[pointer(matrix.columns, 0)[place]]
    return value


@inlined
def weight_of(weights: Array, index: int) -> Any:
    return pointer(weights, 0)[index] if len(weights) else 1.0


@inlined
def score_of(dot: float, row_length: float, column_length: float, shrink: float) -> float:
    scale = row_length * column_length
    return dot / (scale + shrink) if scale > 0 else 0.0


@inlined
def products_in_row(factors: Factors, row: int) -> int:
    left, right = factors.left, factors.right
    total = 0
    for place in range(left.starts[row], left.ends[row]):
        inner = pointer(left.columns, 0)[place]
        total += pointer(right.ends, 0)[inner] - pointer(right.starts, 0)[inner]
    return total


@kernel
def count_products(factors: Factors, rows: Array, counts: Array) -> None:
    for index in range(len(rows)):
        counts[index] = products_in_row(factors, rows[index])


@subroutine
def add_dots(factors: Factors, row: int, dots: Array) -> None:
    """Add a row's dot with each column to `dots`, whose type sets the precision."""
    left, right = factors.left, factors.right
    offset, end = row_offset(left, row), left.ends[row]
    sums = pointer(dots, 0)
    for place in range(left.starts[row], end):
        upcoming = right.starts[left.columns[min(place + LOOK_AHEAD, end - 1)]]
        for line in (0, 16):
            prefetch(right.columns, upcoming + line)
            prefetch(right.values, upcoming + line)
        inner = left.columns[place]
        weight = entry(left, place, offset) * weight_of(factors.inner_weights, inner)
        start, shift = right.starts[inner], row_offset(right, inner)
        columns, values = pointer(right.columns, start), pointer(right.values, start)
        count = right.ends[inner] - start
        if len(right.column_offsets):
            for at in range(count):
                sums[columns[at]] += weight * entry(right, start + at, shift)
        elif right.binary:
            term = dots.dtype.type(weight * (1 - shift))
            for at in range(count):
                sums[columns[at]] += term
        elif shift:
            for at in range(count):
                sums[columns[at]] += weight * (values[at] - shift)
        else:
            factor = dots.dtype.type(weight)
            for at in range(count):
                sums[columns[at]] += factor * values[at]
