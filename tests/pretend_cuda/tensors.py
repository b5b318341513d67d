"""Tensors that claim to be on cuda:N, and CUDA's rules for operations on them."""

import threading

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from tests.pretend_cuda.counts import note
from tests.pretend_cuda.memory import allocator

COPIES = {"_to_copy", "copy_"}
INDEXING = {"index", "index_put_", "index_put", "_index_put_impl_"}
PRODUCTS = {"mm", "addmm", "addmm_", "mv", "dot", "bmm"}
UNIQUE = {"_unique2", "unique_consecutive", "unique_dim"}
SYNCS = {"_local_scalar_dense", "nonzero", "masked_select", "equal", "bincount", *UNIQUE}
EMPTY = {"empty", "new_empty", "empty_like", "empty_strided"}

shuffler = torch.Generator().manual_seed(0)  # its own, so that torch's seed means what it did


class Current(threading.local):
    index = 0


current = Current()


class Pretend(torch.Tensor):
    """Reports a CUDA device, and holds a CPU tensor."""

    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, held, device):
        layout = {"strides": held.stride(), "storage_offset": held.storage_offset()}
        self = cls._make_wrapper_subclass(
            cls, held.shape, dtype=held.dtype, device=device, **({} if held.is_sparse else layout)
        )
        self.held = held
        if not held.is_sparse:
            allocator.track(held)
        return self

    @classmethod
    def __torch_dispatch__(cls, op, types, args=(), kwargs=None):
        return dispatch(op, args, kwargs or {})

    def new_tensor(self, data, **options):  # torch's own relies on the device guard
        return torch.tensor(data, **{"dtype": self.dtype, "device": self.device, **options})

    def tolist(self):
        return self.cpu().tolist()

    def numpy(self, **_):
        raise TypeError(f"can't convert {self.device} device type tensor to numpy")

    def __repr__(self):
        return f"{self.held} on {self.device}"


class Factories(TorchDispatchMode):
    """Catches the operations that name a device and take no Pretend tensor."""

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        return dispatch(op, args, kwargs or {})


def unwrapped(value):
    if isinstance(value, list | tuple):
        return type(value)(map(unwrapped, value))
    return value.held if isinstance(value, Pretend) else value


def dispatch(op, args, kwargs):
    name, target = op.overloadpacket.__name__, kwargs.get("device")
    tensors = list(_tensors((*args, *kwargs.values())))
    given = {id(tensor.held): tensor for tensor in tensors if isinstance(tensor, Pretend)}
    options = {key: unwrapped(value) for key, value in kwargs.items() if key != "pin_memory"}
    if target is not None and target.type in ("cuda", "meta"):  # the lent guard says meta
        target = torch.device("cuda", current.index if target.index is None else target.index)
        options["device"] = torch.device("cpu")
    elif not given:
        return op(*args, **options)
    target = tensors[0].device if name == "copy_" else target or next(iter(given.values())).device
    if name in COPIES:
        _count_copy(name, tensors, target, kwargs.get("non_blocking") or args[2:] == (True,))
    else:
        indices = [index for index in args[1] if index is not None] if name in INDEXING else []
        _check(op, name, tensors, indices, kwargs)
        _count(op, name, args, indices, kwargs)
    result = _run(op, name, unwrapped(args), options)
    return result if target.type == "cpu" else _wrapped(result, target, given)


def _wrapped(value, device, given):
    if isinstance(value, list | tuple):
        return type(value)(_wrapped(each, device, given) for each in value)
    if not isinstance(value, torch.Tensor):
        return value
    return given[id(value)] if id(value) in given else Pretend(value, device)


def _tensors(values):
    for value in values:
        if isinstance(value, torch.Tensor):
            yield value
        elif isinstance(value, list | tuple):
            yield from _tensors(value)


def _check(op, name, tensors, indices, kwargs):
    """Host tensors may serve as scalars, as indices, and as the model of a `*_like`."""
    devices = {tensor.device for tensor in tensors if tensor.is_cuda}
    strays = "device" not in kwargs and any(
        not tensor.is_cuda and tensor.dim() and not any(tensor is index for index in indices)
        for tensor in tensors
    )
    if len(devices) > 1 or strays or (op._schema.is_mutable and not tensors[0].is_cuda):
        raise RuntimeError(f"Expected all tensors to be on the same device, in {op}")
    if name in PRODUCTS and not tensors[0].is_floating_point():
        raise RuntimeError(f"{op} is not implemented for integers on CUDA")


def _count_copy(name, tensors, target, non_blocking):
    if not tensors[-1].numel():
        return
    if target.type == "cuda" and all(tensor.is_cuda for tensor in tensors):
        note("op", name)
    else:
        note("op" if non_blocking else "sync", "to host" if target.type == "cpu" else "to device")


def _count(op, name, args, indices, kwargs):
    masked = any(index.dtype == torch.bool for index in indices)
    host_value = name != "index" and bool(indices) and not args[2].is_cuda
    waits = name in SYNCS or (name == "repeat_interleave" and "output_size" not in kwargs)
    # A mask is first turned into positions and a host value is first copied, but a host value
    # under a mask is just a fill.
    if waits or masked != host_value:
        note("sync", name)
    if waits and name in ("repeat_interleave", "bincount"):  # these also check for negatives
        note("sync", name)
    if not op.is_view and name not in EMPTY and name != "_local_scalar_dense":
        note("op", name)


def _run(op, name, args, options):
    """Run it on the CPU, taking the liberties that CUDA may take."""
    if name in ("mm", "addmm") and op._overloadname.startswith("dtype"):  # only CUDA has these
        return getattr(torch, name)(*(tensor.to(args[-1]) for tensor in args[:-1]), **options)
    if name == "index_add_" and args[1] == 0:
        order = torch.randperm(len(args[2]), generator=shuffler)
        args = (*args[:2], args[2][order], args[3][order])
    result = op(*args, **options)
    if name == "topk" and args[4:] == (False,):  # sorted=False
        return tuple(part.flip(-1) for part in result)
    if name in EMPTY:
        result.fill_(torch.nan if result.is_floating_point() else 113)
    return result
