"""The code that only CUDA reaches: on a GPU where there is one, and else on a pretend one."""

import pytest
import torch

from gpucf.kernels import choose
from tests.pretend_cuda import pretend_cuda


@pytest.fixture
def pretend():
    """For tests that count, or that plant a fault. They are skipped on a real GPU."""
    with pretend_cuda():
        yield


@pytest.fixture
def cuda(request):
    """The last device, so that work which strays to the current one shows."""
    if not torch.cuda.is_available():
        request.getfixturevalue("pretend")
    return f"cuda:{torch.cuda.device_count() - 1}"


@pytest.fixture
def unchecked(monkeypatch):
    """As in a new process, where no back end has passed the self-check yet."""
    monkeypatch.setattr(choose, "_passed", choose._passed.__wrapped__)
