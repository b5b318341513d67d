import pytest
import torch

from gpucf.errors import InvalidInput
from gpucf.kernels.choose import choose_backend


@pytest.fixture
def gpus(monkeypatch):
    def pretend(count):
        monkeypatch.setattr(torch.cuda, "is_available", lambda: count > 0)
        monkeypatch.setattr(torch.cuda, "device_count", lambda: count)
        monkeypatch.setattr(torch.cuda, "current_device", lambda: count - 1)

    return pretend


def test_numba_serves_a_machine_without_a_gpu(gpus):
    gpus(0)
    backend = choose_backend(memory_bytes=1234)
    assert (backend.name, backend.device.type, backend.memory_bytes) == ("numba", "cpu", 1234)


def test_asking_for_numba_picks_the_cpu(gpus):
    gpus(1)
    assert choose_backend(backend="numba").device.type == "cpu"


def test_triton_on_the_cpu_needs_the_interpreter(monkeypatch):
    pytest.importorskip("gpucf.kernels.gpu")
    monkeypatch.setenv("TRITON_INTERPRET", "0")
    with pytest.raises(InvalidInput, match="TRITON_INTERPRET=1"):
        choose_backend("cpu", "triton")


@pytest.mark.parametrize(
    ("count", "options", "cause"),
    [
        (0, {"device": "gpu"}, "not 'gpu'"),
        (0, {"device": "meta"}, "not 'meta'"),
        (0, {"device": "cuda"}, "cuda is not available"),
        (1, {"device": "cuda:1"}, "cuda:1 is not available"),
        (1, {"device": "auto:1"}, "auto:1 is not available"),
        (1, {"device": "auto:x"}, "not 'auto:x'"),
        (1, {"device": "cuda", "backend": "numba"}, "runs on the CPU"),
        (0, {"backend": "jax"}, "not 'jax'"),
        (0, {"memory_bytes": 0}, "must be positive"),
    ],
)
def test_bad_choices_name_their_cause(gpus, count, options, cause):
    gpus(count)
    with pytest.raises(InvalidInput, match=cause):
        choose_backend(**options)
