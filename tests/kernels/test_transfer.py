import numpy as np
import pytest
import torch
from numpy.testing import assert_array_equal

from gpucf.kernels.transfer import STAGE_BYTES, to_device, to_host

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


def test_the_cpu_copies_nothing():
    array = np.arange(4)
    assert np.shares_memory(to_host(to_device(array, torch.device("cpu"))), array)
