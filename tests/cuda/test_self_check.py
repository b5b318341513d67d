"""A card that would give wrong answers is not used, and the user is told why."""

import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from gpucf import InvalidInput
from gpucf.kernels import checking, timing
from gpucf.kernels.choose import choose_backend, place
from gpucf_workers.worker import Worker
from gpucf_workers.worker_options import WorkerOptions
from tests.commands import Commands
from tests.cuda.faults import KERNELS, break_card, break_kernel, do_nothing, fail, make_it_a_t4
from tests.pretend_cuda import counting, tensors
from tests.services import ready_workers, wait_until

pytestmark = pytest.mark.usefixtures("pretend")


def where(placed):
    return f"{placed.backend} on {placed.device}"


def test_a_sound_card_is_checked_once(caplog):
    assert place("auto:1", "auto") == (torch.device("cuda:1"), "triton", None)
    with counting() as counts:
        assert choose_backend("cuda:1").name == "triton"
    assert (counts.operations, caplog.messages) == (0, [])


@pytest.mark.parametrize("name", KERNELS)
@pytest.mark.parametrize(
    ("fault", "cause"),
    [(do_nothing, "path gave a wrong answer"), (fail, "path failed: PTX assembly aborted")],
)
def test_any_broken_kernel_is_found(unchecked, monkeypatch, caplog, name, fault, cause):
    break_kernel(monkeypatch, name, fault)
    placed = place("auto", "auto")
    assert where(placed) == "torch on cuda:0"
    assert placed.fallback.startswith("Triton cannot run on cuda:0: the ")
    assert placed.fallback.endswith(cause)
    assert caplog.messages == [f"using torch on cuda:0: {placed.fallback}"]


@pytest.mark.parametrize(
    ("path", "name", "when"),
    [
        ("prediction", "_add_rows", lambda _: True),
        ("blend", "_add_rows", lambda _: True),
        ("many predictions", "_add_products", lambda constants: constants["EXACT"]),
        ("dense", "_add_products", lambda constants: constants["EXACT"]),  # its long row
        ("dense", "_add_products", lambda constants: not constants["EXACT"]),
        ("hashed", "_add_products", lambda constants: constants["HASHED"]),
        ("mirrored", "_make_keys", lambda c: c["TRANSPOSED"] and c["CHOSEN"]),
    ],
)
def test_a_fault_on_one_path_alone_is_found(monkeypatch, path, name, when):
    is_right = dict(checking.paths(choose_backend("cuda:1", "triton")))[path]
    break_kernel(monkeypatch, name, do_nothing, when)
    assert not is_right()


def test_a_lost_second_slab_is_found(monkeypatch):
    is_right = dict(checking.paths(choose_backend("cuda:1", "triton")))["head"]
    run = tensors._run
    monkeypatch.setattr(
        tensors,
        "_run",
        lambda op, name, args, options: (
            args[0] if op._overloadname == "dtype_out" else run(op, name, args, options)
        ),
    )
    assert not is_right()


def test_asking_for_triton_fails_where_it_is_wrong(unchecked, monkeypatch):
    break_kernel(monkeypatch, "_unpack", do_nothing)
    with pytest.raises(InvalidInput, match=r"^Triton cannot run on cuda:0: .* a wrong answer$"):
        choose_backend(backend="triton")


def test_torch_serves_a_card_with_no_triton(monkeypatch):
    monkeypatch.setitem(sys.modules, "gpucf.kernels.gpu", None)
    assert where(place("auto:1", "auto")) == "torch on cuda:1"


def test_a_card_that_torch_cannot_use_gives_way_to_the_cpu(unchecked, monkeypatch):
    break_card(monkeypatch)
    for device, backend, expected in (("auto", "auto", "numba"), ("auto:1", "torch", "torch")):
        placed = place(device, backend)
        assert where(placed) == f"{expected} on cpu"
        assert "no kernel image" in placed.fallback
    with pytest.raises(InvalidInput, match=r"torch cannot run on cuda:1: .* no kernel image"):
        place("cuda:1", "auto")


def test_cuda_that_cannot_start_gives_way_to_the_cpu(monkeypatch):
    monkeypatch.setattr(torch.cuda, "current_device", fail)
    assert where(place("auto", "auto")) == "numba on cpu"


def test_slow_float64_matters_only_without_triton(monkeypatch):
    make_it_a_t4(monkeypatch)
    assert where(place("auto:1", "auto")) == "triton on cuda:1"
    monkeypatch.setitem(sys.modules, "gpucf.kernels.gpu", None)
    for device, expected in (("auto:1", "numba on cpu"), ("cuda:1", "torch on cuda:1")):
        placed = place(device, "auto")
        assert where(placed) == expected
        assert placed.fallback.endswith("float64, which is slow on the Tesla T4")


def test_status_and_doctor_say_why_a_worker_fell_back(unchecked, monkeypatch, server, lone):
    break_kernel(monkeypatch, "_unpack", do_nothing)
    monkeypatch.setattr(timing, "USERS", 300)
    worker, gpucf = Worker(server.url, WorkerOptions(name="w")), Commands(GPUCF_URL=server.url)
    with ThreadPoolExecutor(1) as thread:
        running = thread.submit(worker.work)
        try:
            wait_until(lambda: running.done() or ready_workers(lone))
            status, doctor = gpucf("status"), gpucf.run("doctor", "--device", "cuda:0")
        finally:
            worker.stop()
    running.result()
    reason = "Triton cannot run on cuda:0: the exact path gave a wrong answer"
    assert f"warning: the worker w uses torch on cuda:0: {reason}\n" in status
    assert doctor.exit_code == 1
    for line in (
        "cuda:0: Pretend GPU, sm_90, 1 GB",
        f"triton on cuda:0: FAILS: {reason}",
        "a worker here would use torch on cuda:0",
        f"worker: idle, torch on cuda:0: {reason}",
    ):
        assert line in doctor.stdout.splitlines()
    assert "times the CPU's speed" in doctor.stdout
