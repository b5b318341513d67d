"""Moving arrays between numpy and a device."""

from dataclasses import fields, is_dataclass, replace
from typing import Any, TypeVar, cast

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

T = TypeVar("T")

# Copies from pageable memory are several times slower, but pinned memory is slow to allocate and
# torch never hands it back. So large copies pass through small pinned buffers, which torch reuses.
STAGE_BYTES = 16 << 20


def to_device(array: NDArray[Any], device: torch.device) -> Tensor:
    """The array as a contiguous tensor. On the CPU it shares a writable array's memory."""
    # numpy calls a single element contiguous even when its stride is one that torch refuses.
    shareable = array.flags.c_contiguous and array.flags.writeable and array.size > 1
    host = torch.from_numpy(array if shareable else array.copy())
    if device.type != "cuda" or host.nbytes < STAGE_BYTES:
        return host.to(device)
    return copy_into(torch.empty_like(host, device=device), host)


def copy_into(target: Tensor, source: Tensor) -> Tensor:
    """Returns the target, which is contiguous. The source is on its device or on the host."""
    if source.device == target.device or source.nbytes < STAGE_BYTES:
        return target.copy_(source)
    for piece, room in zip(_pieces(source.contiguous()), _pieces(target), strict=True):
        room.copy_(piece.pin_memory(), non_blocking=True)  # overlaps with the next pinning
    return target


def moved(operand: T, device: torch.device) -> T:
    """A copy of a tensor, or of a record of them, on that device."""
    if isinstance(operand, Tensor):
        return cast(T, operand.to(device, copy=True))
    if is_dataclass(operand) and not isinstance(operand, type):
        parts = {part.name: moved(getattr(operand, part.name), device) for part in fields(operand)}
        return replace(operand, **parts)
    return operand


def to_host(tensor: Tensor) -> NDArray[Any]:
    """The tensor as an array. On the CPU it shares the tensor's memory."""
    if not tensor.is_cuda or tensor.nbytes < STAGE_BYTES:
        return tensor.cpu().numpy()
    stage = torch.empty(STAGE_BYTES // tensor.itemsize, dtype=tensor.dtype, pin_memory=True)
    array = np.empty(tensor.shape, stage.numpy().dtype)  # numpy asks for huge pages; torch does not
    host = torch.from_numpy(array)
    for source, target in zip(_pieces(tensor.contiguous()), _pieces(host), strict=True):
        target.copy_(stage[: len(source)].copy_(source))  # every core shares the page faults
    return array


def zeros(size: int, dtype: torch.dtype, device: torch.device) -> Tensor:
    """On a CPU, numpy's take no memory until they are written to. torch's would."""
    if device.type == "cuda":
        return torch.zeros(size, dtype=dtype, device=device)
    return torch.from_numpy(np.zeros(size * dtype.itemsize, np.uint8)).view(dtype)


def _pieces(tensor: Tensor) -> tuple[Tensor, ...]:
    return torch.split(tensor.view(-1), STAGE_BYTES // tensor.itemsize)
