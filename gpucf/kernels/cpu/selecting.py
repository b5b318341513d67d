"""Choosing and ordering the best of many candidates.

A candidate is one int64 key: its float32 score above its inverted place in the tie order. The
larger key is the better one, so ties need no code of their own. Nothing here branches on a single
key, because such branches cannot be predicted.
"""

from typing import Any

import numpy as np

from gpucf.kernels.cpu.bitonic import sort_keys
from gpucf.kernels.cpu.compiling import inlined, subroutine, variable
from gpucf.kernels.cpu.intrinsics import pointer
from gpucf.kernels.cpu.simd import LANES, broadcast, count_above, larger, largest, load
from gpucf.kernels.cpu.views import Array

_LOW_BITS = 0x7FFFFFFF
_BISECTIONS = 12


@inlined
def key_of(score: Any, tie: int) -> Any:
    bits = np.int64(np.float32(score).view(np.int32))
    ordered = bits ^ ((bits >> 31) & _LOW_BITS)  # negative floats count downwards
    return (ordered << 32) | (_LOW_BITS - tie)


@inlined
def score_in(key: int) -> Any:
    ordered = key >> 32
    return np.int32(ordered ^ ((ordered >> 31) & _LOW_BITS)).view(np.float32)


@inlined
def just_below(key: int) -> Any:
    """A float32 that the key's score exceeds, even if that is 0."""
    score = score_in(key)
    return np.float32(score - abs(score) * 1e-6 - 1e-30)


@inlined
def tie_in(key: int) -> int:
    return _LOW_BITS - (key & _LOW_BITS)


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
def bar_for(scores: Array, count: int, k: int, floor: Any) -> Any:
    """The floor, or a higher value that k scores exceed and, with luck, few more.

    `count` is a multiple of LANES.
    """
    peaks = broadcast(np.float32(floor))
    for start in range(0, count, LANES):
        peaks = larger(peaks, load(scores, start))
    low, high = np.float32(floor), np.float32(largest(peaks))
    for attempt in range(_BISECTIONS):
        trial = np.float32((low + high) / 2) if attempt else low
        passing = 0
        for start in range(0, count, LANES):
            passing += count_above(load(scores, start), trial)
        if passing >= k:
            low = trial
        else:
            high = trial
        if high == low or k <= passing <= k + k // 8:
            break
    return low


@subroutine
def write_best(
    keys: Array, count: int, column_of_tie: Array, columns: Array, scores: Array
) -> None:
    """Fill one row of a result from distinct keys, which need LANES spare places behind them."""
    sort_keys(keys, count)
    count = min(count, len(columns))
    for rank in range(count):
        pointer(scores, 0)[rank] = score_in(pointer(keys, 0)[rank])
    for rank in range(count):
        pointer(columns, 0)[rank] = pointer(column_of_tie, 0)[tie_in(pointer(keys, 0)[rank])]
    for rank in range(count, len(columns)):
        pointer(columns, 0)[rank], pointer(scores, 0)[rank] = -1, 0
