"""Picking a device and a back end. Numba and Triton are imported only when chosen."""

import logging
import math
from functools import cache
from typing import NamedTuple

import torch

from gpucf.errors import InvalidInput
from gpucf.kernels.backend import Backend
from gpucf.kernels.plain import TorchBackend
from gpucf.kernels.transfer import CPU

logger = logging.getLogger(__name__)

# The compute capabilities of P100, V100, A100, H100 and B200. NVIDIA rates the others' float64 at
# 1/32 of their float32 or less, and the torch back end does all its work in float64.
_FAST_FLOAT64 = {(6, 0), (7, 0), (8, 0), (9, 0), (10, 0)}


class Placement(NamedTuple):
    device: torch.device
    backend: str
    fallback: str | None = None  # why this is not the first choice

    def build(self, memory_bytes: int | None) -> Backend:
        if self.backend == "torch":
            return TorchBackend(self.device, memory_bytes)
        if self.backend == "triton":
            from gpucf.kernels.gpu import TritonBackend

            return TritonBackend(self.device, memory_bytes)
        from gpucf.kernels.cpu import NumbaBackend

        return NumbaBackend(self.device, memory_bytes)


def choose_backend(
    device: str | torch.device = "auto", backend: str = "auto", memory_bytes: int | None = None
) -> Backend:
    """By default Triton on a GPU if there is one, and otherwise Numba on the CPU."""
    if memory_bytes is not None:
        if not (isinstance(memory_bytes, int | float) and 1 <= memory_bytes < math.inf):
            raise InvalidInput(f"the memory budget must be positive bytes, not {memory_bytes!r}")
        memory_bytes = int(memory_bytes)
    return place(device, backend).build(memory_bytes)


def place(device: str | torch.device, backend: str) -> Placement:
    """A GPU must pass the self-check. What is `auto` may give way; the rest is an error."""
    if backend not in ("auto", "torch", "numba", "triton"):
        raise InvalidInput(f"backend must be auto, torch, numba or triton, not {backend!r}")
    wanted = find_device(device, backend)
    on_cpu = Placement(CPU, "numba" if backend == "auto" else backend)
    if wanted == CPU:
        return checked(CPU, backend) if backend == "triton" else on_cpu
    if backend == "numba":
        raise InvalidInput(f"the numba back end runs on the CPU, not on {wanted}")
    may_leave = str(device).startswith("auto") and backend != "triton"
    try:
        placed = _best_on(wanted, may_leave) if backend == "auto" else checked(wanted, backend)
    except InvalidInput as error:
        if not may_leave:
            raise
        placed = on_cpu._replace(fallback=str(error))
    if placed.fallback:
        logger.warning("using %s on %s: %s", placed.backend, placed.device, placed.fallback)
    return placed


def find_device(name: str | torch.device, backend: str) -> torch.device:
    """`auto:N` is `auto` with only that GPU to choose from."""
    asked, count = str(name), torch.cuda.device_count() if _may_be_gpu(name, backend) else 0
    unknown = InvalidInput(f"device must be auto, cpu, cuda, cuda:N or auto:N, not {asked!r}")
    is_auto = asked.partition(":")[0] == "auto"
    try:
        device = torch.device(asked.replace("auto", "cuda") if is_auto else name)
    except (RuntimeError, TypeError):
        raise unknown from None
    if device.type == "cpu" or (is_auto and not count):
        return CPU
    if device.type != "cuda":
        raise unknown
    if not 0 <= (device.index or 0) < count:
        raise InvalidInput(f"device {name} is not available: torch sees {count} GPUs")
    return device


def checked(device: torch.device, backend: str) -> Placement:
    """Raises InvalidInput unless that back end gives right answers there."""
    from gpucf.kernels.checking import cause_of

    try:
        if device.type == "cuda" and device.index is None:  # this starts CUDA, which can fail
            device = torch.device("cuda", torch.cuda.current_device())
        placement = Placement(device, backend)
        placement.build(None)  # what it needs may be missing now, even if it passed before
        return _passed(placement)
    except Exception as error:
        name = backend if backend == "torch" else backend.capitalize()
        raise InvalidInput(f"{name} cannot run on {device}: {cause_of(error)}") from error


@cache
def _passed(placement: Placement) -> Placement:
    """Once per process. A failure is not remembered, since it may be a lack of memory."""
    from gpucf.kernels.checking import BUDGET, check

    check(placement.build(BUDGET))
    return placement


def _best_on(gpu: torch.device, may_leave: bool) -> Placement:
    try:
        return checked(gpu, "triton")
    except InvalidInput as error:
        reason = str(error)
    try:
        placed = checked(gpu, "torch")
    except InvalidInput as error:
        raise InvalidInput(f"{reason}; {error}") from error
    card = torch.cuda.get_device_properties(placed.device)
    if (card.major, card.minor) not in _FAST_FLOAT64:
        reason += f"; the torch back end works in float64, which is slow on the {card.name}"
        if may_leave:
            raise InvalidInput(reason)
    return placed._replace(fallback=reason)


def _may_be_gpu(name: str | torch.device, backend: str) -> bool:
    is_cpu = str(name) == "cpu" or (str(name).startswith("auto") and backend == "numba")
    return not is_cpu and torch.cuda.is_available()
