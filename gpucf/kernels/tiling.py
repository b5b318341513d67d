"""Cutting work into tiles that fit a memory budget."""

from collections.abc import Callable, Iterator
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor

from gpucf.kernels.backend import Backend
from gpucf.kernels.operands import Sparse

T = TypeVar("T")

ENTRY_BYTES = 96  # scratch for an entry that has been read as row, column and float64 value
SMALLEST_BUDGET = 1 << 16
MOST_SPARE_BYTES = 128 << 20  # up to here, asking the driver for it again would only slow queries


def fits(backend: Backend, scratch_bytes: int) -> bool:
    """Very little always does, which saves asking a GPU what is free."""
    return scratch_bytes <= SMALLEST_BUDGET or scratch_bytes <= backend.memory_bytes


def spans(costs: Tensor, budget: int) -> Iterator[slice]:
    """Consecutive runs that each cost at most `budget`, or else hold a single element."""
    totals = costs.cumsum(0).cpu().numpy()
    start = 0
    while start < len(totals):
        spent = totals[start - 1] if start else 0
        stop = max(start + 1, int(np.searchsorted(totals, spent + budget, "right")))
        yield slice(start, stop)
        start = stop


def shrinking(budget: int, attempt: Callable[[int], T]) -> T:
    """Call attempt(budget), and again with half the budget whenever device memory runs out."""
    while True:
        try:
            return attempt(budget)
        except torch.OutOfMemoryError:
            if budget <= SMALLEST_BUDGET:
                raise
            budget //= 2


def in_tiles(costs: Tensor, budget: int, work: Callable[[slice, int], None]) -> None:
    """Call work(span, budget) on spans that cover `costs`, which are in bytes.

    A span that runs out of memory is done again in smaller ones, so it must be safe to repeat.
    """
    done = 0

    def carry_on(budget: int) -> None:
        nonlocal done
        first = done
        for span in spans(costs[first:], budget):
            work(slice(done, first + span.stop), budget)
            done = first + span.stop

    shrinking(budget, carry_on)


def row_blocks(matrix: Sparse, rows: Tensor, budget: int) -> Iterator[tuple[slice, Sparse]]:
    """Those rows, in blocks whose entries can be read within the budget."""
    for span in spans(matrix.take(rows).counts() * ENTRY_BYTES, budget):
        yield span, matrix.take(rows[span])


def free_bytes(device: torch.device) -> int:
    """What a GPU can still hand out, counting the blocks that torch keeps for reuse."""
    unclaimed, _ = torch.cuda.mem_get_info(device)
    return unclaimed + _spare_bytes(device)


def release_spare(device: torch.device) -> None:
    """The blocks that torch keeps for reuse are lost to every other process on the GPU."""
    if device.type == "cuda" and _spare_bytes(device) > MOST_SPARE_BYTES:
        torch.cuda.empty_cache()


def _spare_bytes(device: torch.device) -> int:
    stats = torch.cuda.memory_stats_as_nested_dict(device)
    reserved, allocated = (stats[f"{x}_bytes"]["all"]["current"] for x in ("reserved", "allocated"))
    return int(reserved - allocated)
