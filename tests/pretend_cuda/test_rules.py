"""The pretend devices refuse what CUDA refuses, count what it would do, and leave no trace."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from tests.pretend_cuda import counting, pretend_cuda


@pytest.fixture
def ones():
    with pretend_cuda():
        yield torch.ones(3, device="cuda:1")


@pytest.mark.parametrize("other", ["cpu", "cuda:0"])
def test_devices_do_not_mix(ones, other):
    with pytest.raises(RuntimeError, match="same device"):
        ones + torch.ones(3, device=other)


def test_a_kernel_runs_on_the_current_device_only(ones):
    from gpucf.kernels.gpu.largest import largest

    keys = torch.arange(300, device=ones.device)[None]
    with pytest.raises(ValueError, match="launch on cuda:0 was given a tensor on cuda:1"):
        largest(keys, 1)
    with torch.cuda.device_of(keys), counting() as counts:
        assert largest(keys, 1)[0].tolist() == [[299]]
    assert counts.of("triton") == 1


def test_operations_and_syncs_are_counted_and_views_are_not(ones):
    with counting() as counts:
        assert float((ones[1:] * 2).sum()) == 4
    assert (counts.operations, counts.syncs) == (2, 1)


def test_new_threads_see_the_devices(ones):
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(torch.tensor, [1], device="cuda:1").result().device == ones.device


def test_nothing_is_left_behind():
    def state():
        return torch.cuda.device_count(), torch._C._len_torch_dispatch_stack()

    before = state()
    with pretend_cuda():
        assert state() == (2, 1)
    assert state() == before
