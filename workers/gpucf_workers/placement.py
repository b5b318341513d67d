"""Which workers `gpucf up` runs: their queues, devices and threads."""

import math
import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

_FEW_CORES = 4  # up to here, a core kept idle for queries would slow a recompute too much
_COUNT_GPUS = "import torch; print(torch.cuda.device_count() if torch.cuda.is_available() else 0)"
_CPU_QUOTA = Path("/sys/fs/cgroup/cpu.max")


class Place(NamedTuple):
    queue: str
    device: str
    threads: int


def places(device: str, backend: str, workers: int | None, threads: int | None) -> Iterator[Place]:
    """One worker for queries and one per device, or exactly `workers` that serve both queues."""
    cores = usable_cores()
    if workers is None:
        yield Place("interactive", device, threads or 1)  # it starts while the GPUs are counted
        cores -= cores > _FEW_CORES
    devices = [device]
    if device in ("auto", "cuda") and backend != "numba":
        devices = [f"{device}:{index}" for index in range(count_gpus())] or devices
    count = workers or len(devices)
    for at in range(count):
        share = cores // count + (at < cores % count)
        yield Place("all", devices[at % len(devices)], threads or max(share, 1))


def usable_cores() -> int:
    """Those that this process may run on, or fewer under a container's quota."""
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    try:
        quota, period = map(int, _CPU_QUOTA.read_text().split())
    except (OSError, ValueError):  # no quota reads "max"
        return cores
    return min(cores, math.ceil(quota / period))


def count_gpus() -> int:
    """As a worker's torch will see them. Another process asks, so CUDA stays out of this one."""
    if not (Path("/dev/nvidiactl").exists() or shutil.which("nvidia-smi")):
        return 0
    probe = subprocess.run([sys.executable, "-P", "-c", _COUNT_GPUS], capture_output=True)
    return int(probe.stdout.split()[-1]) if probe.returncode == 0 else 0
