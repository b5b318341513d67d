"""The operands as kernels see them: NumPy arrays on the tensors' memory, empty where absent."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from gpucf.kernels.cpu.compiling import inlined
from gpucf.kernels.cpu.intrinsics import pointer
from gpucf.kernels.operands import Product, Sparse

Array = NDArray[Any]

NO_FLOATS = np.empty(0)
NO_INDICES = np.empty(0, np.int32)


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
    dense_runs: Array = NO_INDICES  # optional, per row of `right`: it begins with columns 0 to this


def array_of(tensor: Tensor | None, absent: Array = NO_FLOATS) -> Array:
    return absent if tensor is None else np.ascontiguousarray(tensor.numpy())


def aligned_zeros(shape: tuple[int, ...], dtype: type[np.number]) -> Array:
    """Zeros that start on a cache line, so that no vector straddles two."""
    size = math.prod(shape)
    buffer = np.zeros(size + 16, dtype)
    start = -buffer.ctypes.data % 64 // buffer.itemsize
    return buffer[start : start + size].reshape(shape)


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


def rows_of(matrix: Matrix, rows: Array | slice) -> Matrix:
    offsets = matrix.row_offsets[rows] if len(matrix.row_offsets) else NO_FLOATS
    return matrix._replace(starts=matrix.starts[rows], ends=matrix.ends[rows], row_offsets=offsets)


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
