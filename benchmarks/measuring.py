"""Timing, inputs and the record of a run."""

import gc
import os
import platform
import re
import statistics
import subprocess
import time
from collections.abc import Callable
from functools import lru_cache
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import torch
from scipy.sparse import csr_matrix

from benchmarks import shapes
from tests.services import server_program

T = TypeVar("T")
Row = dict[str, Any]

_REPEAT_UNDER_S = 3.0
_PACKAGES = (
    "gpucf torch numba triton numpy scipy pandas redis rq "
    "implicit similaripy sparse_dot_topn lenskit scikit-surprise"
)


def timed(call: Callable[[], T]) -> tuple[float, T]:
    gc.collect()
    started = time.perf_counter()
    result = call()
    return time.perf_counter() - started, result


def best_time(call: Callable[[], T]) -> tuple[float, T]:
    """The best of three runs, or of one where that takes seconds."""
    seconds, result = timed(call)
    for _ in range(2 if seconds < _REPEAT_UNDER_S else 0):
        del result
        again, result = timed(call)
        seconds = min(seconds, again)
    return seconds, result


def latencies(call: Callable[[int], object], count: int) -> list[float]:
    seconds = []
    for number in range(count):
        started = time.perf_counter()
        call(number)
        seconds.append(time.perf_counter() - started)
    return seconds


def median_s(call: Callable[[int], object], count: int) -> float:
    return statistics.median(latencies(call, count))


def peak_bytes(pid: int) -> float:
    found = re.search(r"VmHWM:\s*(\d+) kB", Path(f"/proc/{pid}/status").read_text())
    return int(found[1]) * 1024 if found else float("nan")


@lru_cache(maxsize=1)
def matrix(shape: str) -> csr_matrix:
    """A generated shape, or Gowalla's check-ins from GPUCF_TEST_DATA."""
    if shape != "gowalla":
        return shapes.ratings(shape)
    folder = Path(os.environ["GPUCF_TEST_DATA"]) / "gowalla"
    lines = (
        line.split() for file in folder.glob("*.txt") for line in file.read_text().splitlines()
    )
    pairs = np.unique([(int(user), int(item)) for user, *items in lines for item in items], axis=0)
    return csr_matrix((np.ones(len(pairs), np.float32), tuple(pairs.T.astype(np.int32))))


def environment() -> Row:
    processor = platform.processor()
    if (listing := Path("/proc/cpuinfo")).exists():
        names = [line for line in listing.read_text().splitlines() if line.startswith("model name")]
        processor = names[0].partition(": ")[2] if names else processor
    server = subprocess.run([server_program(), "--version"], capture_output=True, text=True).stdout
    return {
        "cpu": f"{processor}, {torch.get_num_threads()} cores",
        "gpu": torch.cuda.get_device_name() if torch.cuda.is_available() else None,
        "python": platform.python_version(),
        "server": server.partition(" sha=")[0],
        **{name: _version(name) for name in _PACKAGES.split()},
    }


def _version(package: str) -> str | None:
    try:
        return version(package)
    except PackageNotFoundError:
        return None
