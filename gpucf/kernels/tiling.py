"""Cutting work into tiles that fit a memory budget."""

from collections.abc import Callable, Iterator

import numpy as np
import torch
from torch import Tensor

ENTRY_BYTES = 96  # scratch for an entry that has been read as row, column and float64 value
SMALLEST_BUDGET = 1 << 16


def spans(costs: Tensor, budget: int) -> Iterator[slice]:
    """Consecutive runs that each cost at most `budget`, or else hold a single element."""
    totals = costs.cumsum(0).cpu().numpy()
    start = 0
    while start < len(totals):
        spent = totals[start - 1] if start else 0
        stop = max(start + 1, int(np.searchsorted(totals, spent + budget, "right")))
        yield slice(start, stop)
        start = stop


def in_tiles(costs: Tensor, budget: int, work: Callable[[slice, int], None]) -> None:
    """Call work(span, budget) on spans that cover `costs`, which are in bytes.

    When the device runs out of memory, the budget is halved and the work goes on from the span
    that failed. So `work` must be safe to repeat.
    """
    done = 0
    while done < len(costs):
        first = done
        try:
            for span in spans(costs[first:], budget):
                work(slice(done, first + span.stop), budget)
                done = first + span.stop
        except torch.OutOfMemoryError:
            if budget <= SMALLEST_BUDGET:
                raise
            budget //= 2


def free_bytes(device: torch.device) -> int:
    """What a GPU can still hand out, counting the blocks that torch keeps for reuse."""
    unclaimed, _ = torch.cuda.mem_get_info(device)
    return unclaimed + torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
