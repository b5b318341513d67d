"""Moving arrays between numpy and a device."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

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
    tensor = torch.empty_like(host, device=device)
    for source, target in zip(_pieces(host), _pieces(tensor), strict=True):
        target.copy_(source.pin_memory(), non_blocking=True)  # overlaps with the next pinning
    return tensor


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
