"""Standing in for `torch.cuda` and for Triton's launcher."""

import ctypes
import threading
from contextlib import ExitStack, contextmanager
from types import SimpleNamespace
from unittest.mock import patch

import pytest
import torch
from torch.utils._python_dispatch import _disable_current_modes

from tests.pretend_cuda.counts import note
from tests.pretend_cuda.memory import allocator
from tests.pretend_cuda.tensors import Factories, current, shuffler, unwrapped

FREE_BYTES = 1 << 30
LARGEST_GRID = (2**31 - 1, 65535, 65535)
CUDA, META = 1, 14  # in c10's DeviceType


@contextmanager
def pretend_cuda():
    """Inside, this thread and those that it starts see cuda:0 and cuda:1."""
    triton = pytest.importorskip("triton")
    if not triton.knobs.runtime.interpret:
        pytest.skip("the pretend devices need TRITON_INTERPRET=1")
    if torch.cuda.synchronize is _synchronize:  # already inside
        yield
        return
    with ExitStack() as stack:
        stack.enter_context(patch.multiple(torch.cuda, **_cuda_functions()))
        stack.enter_context(patch.object(torch.Tensor, "pin_memory", torch.Tensor.clone))
        stack.enter_context(_interpreted_launches())
        stack.enter_context(_lent_device_guard())
        stack.enter_context(_dispatching())
        run_thread = _dispatching()(threading.Thread._bootstrap_inner)
        stack.enter_context(patch.object(threading.Thread, "_bootstrap_inner", run_thread))
        yield


def _cuda_functions():
    card = SimpleNamespace(name="Pretend GPU", major=9, minor=0, total_memory=FREE_BYTES)
    return {
        "_lazy_init": lambda: None,
        "is_available": lambda: True,
        "device_count": lambda: 2,
        "current_device": lambda: current.index,
        "device_of": _device_of,
        "get_device_properties": lambda *_: card,
        "memory_stats_as_nested_dict": allocator.stats,
        "mem_get_info": lambda *_: note("driver", "mem_get_info") or (FREE_BYTES, FREE_BYTES),
        "empty_cache": allocator.empty_cache,
        "synchronize": _synchronize,
    }


def _synchronize(device=None):
    note("sync", f"synchronize {device or torch.device('cuda', current.index)}")


@contextmanager
def _device_of(tensor):
    before = current.index
    current.index = tensor.device.index if tensor.is_cuda else before
    try:
        yield
    finally:
        current.index = before


@contextmanager
def _interpreted_launches():
    from triton.runtime.interpreter import InterpretedFunction, interpreter_builder

    interpret, set_index = InterpretedFunction.run, interpreter_builder.set_grid_idx

    def launch(kernel, *args, grid, **options):
        device = torch.device("cuda", current.index)
        for tensor in (each for each in args if isinstance(each, torch.Tensor)):
            if tensor.device != device:
                raise ValueError(f"a launch on {device} was given a tensor on {tensor.device}")
        if not all(0 <= n <= most for n, most in zip(grid, LARGEST_GRID, strict=False)):
            raise ValueError(f"CUDA cannot launch a grid of {grid}")
        note("triton", kernel.fn.__name__)
        order = torch.randperm(grid[0], generator=shuffler).tolist()
        shuffled = patch.object(
            interpreter_builder, "set_grid_idx", lambda x, y, z: set_index(order[x], y, z)
        )
        with shuffled, _disable_current_modes():
            return interpret(kernel, *unwrapped(args), grid=grid, **options)

    with patch.object(InterpretedFunction, "run", launch):
        yield


@contextmanager
def _lent_device_guard():
    """Indexing wants a device guard, which a CPU build of torch lacks. The meta device has one."""
    c10 = ctypes.CDLL(f"{torch.__path__[0]}/lib/libc10.so")
    guards = (ctypes.c_void_p * 15).in_dll(c10, "_ZN3c104impl26device_guard_impl_registryE")
    own, guards[CUDA] = guards[CUDA], guards[META]
    try:
        yield
    finally:
        guards[CUDA] = own


@contextmanager
def _dispatching():
    """On this thread."""
    lifted = torch._C._only_lift_cpu_tensors()
    torch._C._set_only_lift_cpu_tensors(True)  # so that torch.tensor(device=...) is dispatched
    torch._C._push_on_torch_dispatch_stack(Factories())
    try:
        yield
    finally:
        torch._C._pop_torch_dispatch_stack(None)
        torch._C._set_only_lift_cpu_tensors(lifted)
