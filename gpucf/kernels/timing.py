"""Timing work on a device, and a short run by which to compare the back ends of one machine."""

import time
from typing import NamedTuple

import torch

from gpucf.kernels.backend import Backend
from gpucf.kernels.samples import best, sample_cosines
from gpucf.kernels.transfer import moved

USERS, ITEMS, RATINGS_EACH, K = 20_000, 5000, 50, 100
_RUNS = 3
_REPEAT_UNDER_S = 1.0


class Timing(NamedTuple):
    one_s: float  # for one user's neighbours
    all_s: float


def clock_s(device: torch.device) -> float:
    """The time once the device has done all that it was asked to."""
    if device.type == "cuda":
        torch.cuda.synchronize(device)
    return time.perf_counter()


def time_neighbours(backend: Backend) -> Timing:
    device, on_host = backend.device, sample_cosines([RATINGS_EACH] * USERS, ITEMS)
    product, selection = moved(on_host, device), moved(best(K, on_host), device)
    backend.warm_up()

    def best_s(count: int) -> float:
        rows, times = torch.arange(count, device=device), list[float]()
        while len(times) < _RUNS and sum(times) < _REPEAT_UNDER_S:
            started = clock_s(device)
            backend.top_k(product, rows, selection)
            times.append(clock_s(device) - started)
        return min(times)

    return Timing(best_s(1), best_s(USERS))
