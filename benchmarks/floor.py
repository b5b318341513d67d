"""The time below which this CPU cannot do a product: its bare arithmetic, input and output."""

from functools import cache
from typing import NamedTuple

import numba
import numpy as np
import torch
from scipy.sparse import csr_matrix

from benchmarks.measuring import best_time

_BYTES_PER_ENTRY = 8  # a column and a value


class Costs(NamedTuple):
    """Seconds each, with every core at work."""

    scatter: float  # sums[column] += weight * value, all in the first-level cache
    multiply_add: float  # in a dense float32 matrix product
    byte: float  # read or written, in a copy that no cache holds


@numba.njit(fastmath=True)
def _scatter(columns, values, sums, rounds):
    for turn in range(rounds):
        weight = np.float32(turn)
        for at in range(len(columns)):
            sums[columns[at]] += weight * values[at]


@cache
def costs() -> Costs:
    """Scatters are timed on one core, and taken to scale perfectly."""
    columns = np.random.default_rng(0).permutation(2_048).astype(np.uint16)
    values, sums = np.ones((2, len(columns)), np.float32)
    _scatter(columns, values, sums, 1)
    scatters = 50_000 * len(columns) * torch.get_num_threads()
    scatter_s = best_time(lambda: _scatter(columns, values, sums, 50_000))[0] / scatters
    square = torch.ones(2_048, 2_048)
    dense_s = min(best_time(lambda m=m: m @ m)[0] for m in (square, square.numpy()))
    source, target = torch.ones(2, 1 << 26)
    copy_s = best_time(lambda: target.copy_(source))[0]
    return Costs(scatter_s, dense_s / len(square) ** 3, copy_s / (2 * source.nbytes))


def floor_s(left: csr_matrix, right: csr_matrix, k: int, symmetric: bool) -> float:
    """Each row of `right` is scattered or added as a dense one, whichever is cheaper.

    A symmetric product scores each pair once. Normalising and ranking count for nothing.
    """
    cost, (height, width) = costs(), (left.shape[0], right.shape[1])
    per_use = np.minimum(np.diff(right.indptr) * cost.scatter, width * cost.multiply_add)
    arithmetic_s = np.bincount(left.indices, minlength=len(per_use)) @ per_use
    entries = left.nnz + height * min(k, width)
    return float(arithmetic_s / (1 + symmetric) + entries * _BYTES_PER_ENTRY * cost.byte)
