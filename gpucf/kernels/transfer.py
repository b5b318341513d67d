"""Moving arrays between numpy and a device."""

import math
from collections.abc import Callable, Sequence
from dataclasses import fields, is_dataclass, replace
from functools import cache
from typing import Any, TypeVar, cast

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

T = TypeVar("T")

# Copies from pageable memory are several times slower, but pinned memory is slow to allocate and
# torch never hands it back. So large copies pass through small pinned buffers, which torch reuses.
STAGE_BYTES = 16 << 20
CPU = torch.device("cpu")

_JOINED_BYTES = 1 << 20
_COUNTED = 1024
_HUGE_PAGES_FROM = 1 << 20  # elements


def to_device(array: NDArray[Any], device: torch.device) -> Tensor:
    """The array as a contiguous tensor. On the CPU it shares a writable array's memory."""
    # numpy calls a single element contiguous even when its stride is one that torch refuses.
    shareable = array.flags.c_contiguous and array.flags.writeable and array.size > 1
    host = torch.from_numpy(array if shareable else array.copy())
    if device.type != "cuda":
        return host
    if host.nbytes < STAGE_BYTES:  # a copy from pageable memory would wait for all queued work
        return host.pin_memory().to(device, non_blocking=True)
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


def all_to_device(arrays: Sequence[NDArray[Any]], device: torch.device) -> list[Tensor]:
    """As `to_device`. Small ones travel in one copy."""
    if device.type != "cuda" or not _worth_joining(arrays):
        return [to_device(array, device) for array in arrays]
    parts = [to_device(array, CPU) for array in arrays]
    return _through(parts, lambda joined: to_device(joined.numpy(), device))


def all_to(tensors: Sequence[Tensor], device: torch.device) -> list[Tensor]:
    """Between the host and a GPU, or the same tensors if they are already there."""
    if tensors[0].device.type == device.type:
        return list(tensors)
    if device.type == "cuda":
        return all_to_device([tensor.numpy() for tensor in tensors], device)
    if not _worth_joining(tensors):
        return [torch.from_numpy(to_host(tensor)) for tensor in tensors]
    return _through(tensors, Tensor.cpu)


def all_to_host(tensors: Sequence[Tensor]) -> list[NDArray[Any]]:
    """As `to_host`. Small ones travel in one copy, so the GPU is waited for once."""
    return [tensor.numpy() for tensor in all_to(tensors, CPU)]


def counting(size: int, device: torch.device) -> Tensor:
    """0, 1, 2... as int64. Not for writing to, since short ones are kept to save a launch."""
    return _counted(device)[:size] if size <= _COUNTED else torch.arange(size, device=device)


def empty(like: Tensor, *shape: int, dtype: torch.dtype | None = None) -> Tensor:
    """As `new_empty`. On a CPU numpy asks for huge pages, which are quicker to fill and to read."""
    if like.is_cuda or math.prod(shape) < _HUGE_PAGES_FROM:
        return like.new_empty(shape, dtype=dtype)
    return zeros(math.prod(shape), dtype or like.dtype, like.device).view(shape)


def zeros(size: int, dtype: torch.dtype, device: torch.device) -> Tensor:
    """On a CPU, numpy's take no memory until they are written to. torch's would."""
    if device.type == "cuda":
        return torch.zeros(size, dtype=dtype, device=device)
    return torch.from_numpy(np.zeros(size * dtype.itemsize, np.uint8)).view(dtype)


@cache
def _counted(device: torch.device) -> Tensor:
    return torch.arange(_COUNTED, device=device)


def _worth_joining(parts: Sequence[Tensor | NDArray[Any]]) -> bool:
    return len(parts) > 1 and 0 < sum(part.nbytes for part in parts) <= _JOINED_BYTES


def _through(tensors: Sequence[Tensor], copy: Callable[[Tensor], Tensor]) -> list[Tensor]:
    """Their bytes are joined with the widest elements first, which keeps each one aligned."""
    order = sorted(range(len(tensors)), key=lambda at: -tensors[at].itemsize)
    raw = [_bytes_of(tensors[at]) for at in order]
    parts = dict(zip(order, copy(torch.cat(raw)).split([len(r) for r in raw]), strict=True))
    return [parts[at].view(each.dtype).view(each.shape) for at, each in enumerate(tensors)]


def _bytes_of(tensor: Tensor) -> Tensor:
    flat = tensor.contiguous().view(-1)
    return flat.as_strided(flat.shape, (1,)).view(torch.uint8)  # one element may have any stride


def _pieces(tensor: Tensor) -> tuple[Tensor, ...]:
    return torch.split(tensor.view(-1), STAGE_BYTES // tensor.itemsize)
