from importlib.util import find_spec

import pytest
import torch

from gpucf.kernels.choose import choose_backend

collect_ignore_glob = [] if find_spec("triton") else ["*.py"]


@pytest.fixture
def device():
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


@pytest.fixture
def backend(device):
    return choose_backend(device, "triton", 64 << 20)
