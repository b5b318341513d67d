"""Work on long columns a block at a time, so that working copies stay small and in the cache."""

import ctypes
import os
import sys
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")
Piece = TypeVar("Piece")

ROWS_PER_BLOCK = 1 << 17
_MANY_ROWS = 1 << 22
_MOST_THREADS = 4  # more only wait for memory


def in_blocks(rows: int, work: Callable[[slice], T]) -> list[T]:
    if rows <= ROWS_PER_BLOCK:
        return [work(slice(0, rows))]
    starts = range(0, rows, ROWS_PER_BLOCK)
    return in_parallel(work, (slice(at, min(at + ROWS_PER_BLOCK, rows)) for at in starts))


def in_parallel(work: Callable[[Piece], T], pieces: Iterable[Piece]) -> list[T]:
    """Several at once, since numpy works without the GIL."""
    if len(pieces := list(pieces)) <= 1 or (threads := _threads()) == 1:
        return list(map(work, pieces))
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(work, pieces))


def _threads() -> int:
    """Where torch is loaded, its number of threads is the process's. A worker sets it."""
    allowed = getattr(sys.modules.get("torch"), "get_num_threads", os.cpu_count)
    return min(allowed() or 1, _MOST_THREADS)


def give_back_memory(rows: int) -> None:
    """After work on many rows, glibc keeps their freed blocks, which no long column can use."""
    if rows > _MANY_ROWS and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)
