import numpy as np
import pytest
import torch
from numpy.testing import assert_array_equal

from gpucf.kernels.transfer import STAGE_BYTES, all_to_device, all_to_host, to_device, to_host
from tests.pretend_cuda import counting, pretend_cuda

DEVICES = [torch.device("cpu")] + [torch.device("cuda")] * torch.cuda.is_available()
ARRAYS = {
    "read-only": lambda: np.frombuffer(bytes(range(16)), np.int32),
    "reversed": lambda: np.arange(5.0)[::-1],
    "one reversed": lambda: np.arange(1)[::-1],
    "transposed": lambda: np.eye(2, 3, dtype=bool).T,
    "empty": lambda: np.zeros((0, 3), np.float32),
    "several stages": lambda: np.arange(STAGE_BYTES // 2 + 2, dtype=np.int32).reshape(-1, 2),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("device", DEVICES, ids=str)
@pytest.mark.parametrize("kind", ARRAYS)
def test_round_trip(device, kind):
    array = ARRAYS[kind]()
    tensor = to_device(array, device)
    assert tensor.device.type == device.type
    assert tensor.is_contiguous()
    assert_array_equal(to_host(tensor), array, strict=True)


@pytest.mark.parametrize(
    ("kinds", "syncs"),
    [
        (["transposed", "read-only", "empty", "one reversed", "reversed"], 1),
        (["empty", "empty"], 0),
    ],
)
def test_small_arrays_travel_together(kinds, syncs):
    arrays = [ARRAYS[kind]() for kind in kinds]
    with pretend_cuda(), counting() as counts:
        returned = all_to_host(all_to_device(arrays, torch.device("cuda", 1)))
    assert (counts.of("op", "to device"), counts.syncs) == (syncs, syncs)
    for found, array in zip(returned, arrays, strict=True):
        assert_array_equal(found, array, strict=True)


def test_the_cpu_copies_nothing():
    array = np.arange(4)
    assert np.shares_memory(to_host(to_device(array, torch.device("cpu"))), array)
