"""Spreading kernel calls over torch's number of threads."""

import ctypes
import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from typing import TypeVar

import numpy as np
import torch

from gpucf.kernels.cpu.views import Array

Task = TypeVar("Task")
Span = tuple[int, int]

# In products, which take about a nanosecond each.
SHORTEST_TASK = 1_000_000  # less would not repay starting a thread
LONGEST_TASK = 50_000_000  # Ctrl-C takes effect between tasks

# After an operation, torch's OpenMP threads spin for milliseconds on the cores that ours need.
_PAUSE_OPENMP = os.name == "posix" and getattr(ctypes.CDLL(None), "omp_pause_resource_all", None)
_SOFTLY = 1  # its settings stay, and its threads come back when they are needed


def spans_of(costs: Array) -> list[Span]:
    """Cut a run of jobs with these costs into tasks, several for each thread."""
    total = int(costs.sum())
    size = min(max(total // (8 * torch.get_num_threads()), SHORTEST_TASK), LONGEST_TASK)
    return spans_of_size(costs, size) if total > size else [(0, len(costs))]


def spans_of_size(costs: Array, size: float) -> list[Span]:
    totals = np.cumsum(costs)
    cuts = np.searchsorted(totals, np.arange(size, totals[-1], size)) + 1
    return list(pairwise(sorted({0, *cuts.tolist(), len(costs)})))


def share(
    tasks: Sequence[Task], work: Callable[[Iterator[Task]], None], most_threads: int | None = None
) -> None:
    """Call `work` once on each thread, this one included, with the tasks that fall to it.

    Threads last for one call, so concurrent callers and forked processes need no care.
    """
    threads = min(len(tasks), torch.get_num_threads())
    if most_threads is not None:
        threads = min(threads, most_threads)
    if threads <= 1:
        work(iter(tasks))
        return
    if _PAUSE_OPENMP:
        _PAUSE_OPENMP(_SOFTLY)
    waiting = deque(tasks)

    def claim() -> Iterator[Task]:
        while True:
            try:
                yield waiting.popleft()
            except IndexError:
                return

    def run() -> None:
        try:
            work(claim())
        finally:
            waiting.clear()  # after an error or Ctrl-C, the other threads stop too

    with ThreadPoolExecutor(threads - 1, "gpucf-kernel") as pool:
        others = [pool.submit(run) for _ in range(threads - 1)]
        run()
        for other in others:
            other.result()


def for_each(tasks: Sequence[Task], do: Callable[[Task], None]) -> None:
    """`share`, for tasks that need no scratch memory."""

    def work(claimed: Iterator[Task]) -> None:
        for task in claimed:
            do(task)

    share(tasks, work)
