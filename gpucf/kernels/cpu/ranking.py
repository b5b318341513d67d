"""Choosing and ordering the best of many candidates.

A candidate is one int64 key: its float32 score above its inverted place in the tie order. The
larger key is the better one, so ties need no code of their own. Nothing here branches on a single
key, because such branches cannot be predicted.
"""

from typing import Any

import numpy as np

from gpucf.kernels.cpu.compiling import inlined, subroutine, variable
from gpucf.kernels.cpu.intrinsics import pointer
from gpucf.kernels.cpu.lanes import LANES, count_above, load, store
from gpucf.kernels.cpu.views import Array

_LOW_BITS = 0x7FFFFFFF
WORST_KEY = -(2**63)
# Quick tests against the k-th score use a little less, so that rounding never drops a tie.
MARGIN = 1 - 1e-6


@inlined
def key_of(score: float, tie: int) -> Any:
    bits = np.int64(np.float32(score).view(np.int32))
    ordered = bits ^ ((bits >> 31) & _LOW_BITS)  # negative floats count downwards
    return (ordered << 32) | (_LOW_BITS - tie)


@inlined
def score_in(key: int) -> Any:
    ordered = key >> 32
    return np.int32(ordered ^ ((ordered >> 31) & _LOW_BITS)).view(np.float32)


@inlined
def _partition(keys: Any, start: int, end: int, pivot: int) -> int:
    split = start
    for at in range(start, end):
        key = keys[at]
        keys[at] = keys[split]
        keys[split] = key
        split += key > pivot
    return split


@subroutine
def keep_best(keys: Any, count: int, k: int) -> Any:
    """Move the k largest of `count` keys to the front, and return the least of those."""
    start, end = variable(0), count
    while True:
        step = (end - start) >> 2
        a, b, c = keys[start + step], keys[(start + end) >> 1], keys[end - 1 - step]
        pivot = max(min(a, b), min(max(a, b), c))
        split = _partition(keys, start, end, pivot)
        if split == start:
            split = _partition(keys, start, end, pivot - 1)
            if split >= k:
                return pivot
        if split >= k:
            end = split
        else:
            start = split


@subroutine
def write_best(
    keys: Array, count: int, column_of_tie: Array, columns: Array, scores: Array
) -> None:
    """Fill one row of a result from distinct keys, which need LANES spare places behind them."""
    k = len(columns)
    if count > k:
        keep_best(pointer(keys, 0), count, k)
        count = k
    # Halve the keys into runs of LANES, each wholly better than the next.
    run = LANES
    while run < count:
        run *= 2
    while run > LANES:
        for start in range(0, count - run // 2, run):
            keep_best(pointer(keys, start), min(run, count - start), run // 2)
        run //= 2
    store(keys, count, WORST_KEY)
    for start in range(0, count, LANES):
        rivals = load(keys, start)
        for at in range(start, min(start + LANES, count)):
            key = pointer(keys, 0)[at]
            rank = start + count_above(rivals, key)
            pointer(columns, 0)[rank] = pointer(column_of_tie, 0)[_LOW_BITS - (key & _LOW_BITS)]
            pointer(scores, 0)[rank] = score_in(key)
    for rank in range(count, k):
        columns[rank] = -1
        scores[rank] = 0
