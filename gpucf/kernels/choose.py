"""Picking a device and a back end. Numba and Triton are imported only when chosen."""

import logging
import math

import torch

from gpucf.errors import InvalidInput
from gpucf.kernels.backend import Backend
from gpucf.kernels.plain import TorchBackend

logger = logging.getLogger(__name__)


def choose_backend(
    device: str | torch.device = "auto", backend: str = "auto", memory_bytes: int | None = None
) -> Backend:
    """By default Triton on a GPU if there is one, and otherwise Numba on the CPU."""
    if backend not in ("auto", "torch", "numba", "triton"):
        raise InvalidInput(f"backend must be auto, torch, numba or triton, not {backend!r}")
    if memory_bytes is not None:
        if not (isinstance(memory_bytes, int | float) and 1 <= memory_bytes < math.inf):
            raise InvalidInput(f"the memory budget must be positive bytes, not {memory_bytes!r}")
        memory_bytes = int(memory_bytes)
    chosen = choose_device(device, backend)
    if backend == "torch":
        return TorchBackend(chosen, memory_bytes)
    if backend == "triton":
        return _triton(chosen, memory_bytes)
    if chosen.type == "cpu":
        from gpucf.kernels.cpu import NumbaBackend

        return NumbaBackend(chosen, memory_bytes)
    if backend == "numba":
        raise InvalidInput(f"the numba back end runs on the CPU, not on {chosen}")
    try:
        return _triton(chosen, memory_bytes)
    except InvalidInput as error:
        logger.warning("%s; using the slower torch back end", error)
        return TorchBackend(chosen, memory_bytes)


def choose_device(name: str | torch.device, backend: str) -> torch.device:
    if name == "auto":
        name = "cuda" if backend != "numba" and torch.cuda.is_available() else "cpu"
    unknown = InvalidInput(f"device must be auto, cpu, cuda or cuda:N, not {str(name)!r}")
    try:
        device = torch.device(name)
    except (RuntimeError, TypeError):
        raise unknown from None
    if device.type == "cpu":
        return torch.device("cpu")
    if device.type != "cuda":
        raise unknown
    count = torch.cuda.device_count() if torch.cuda.is_available() else 0
    if not 0 <= (device.index or 0) < count:
        raise InvalidInput(f"device {name} is not available: torch sees {count} GPUs")
    return device if device.index is not None else torch.device("cuda", torch.cuda.current_device())


def _triton(device: torch.device, memory_bytes: int | None) -> Backend:
    try:
        from gpucf.kernels.gpu import TritonBackend

        return TritonBackend(device, memory_bytes)
    except Exception as error:  # a missing compiler, header or driver each raise their own kind
        cause = str(error).strip().partition("\n")[0] or type(error).__name__
        raise InvalidInput(f"Triton cannot run on {device}: {cause}") from error
