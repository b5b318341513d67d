"""The Numba back end on several threads."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

from gpucf.kernels.cpu import NumbaBackend, packing, threads
from tests.kernels import cases, oracle

BACKEND = NumbaBackend(torch.device("cpu"))


@pytest.fixture(autouse=True)
def three_busy_threads(monkeypatch):
    monkeypatch.setattr(torch, "get_num_threads", lambda: 3)
    monkeypatch.setattr(threads, "SHORTEST_TASK", 1)
    monkeypatch.setattr(packing, "_SMALLEST_PART", 1)


@pytest.mark.parametrize(
    ("tasks", "most", "expected"), [(1, 9, 1), (50, 9, 3), (50, 2, 2), (50, 0, 1)]
)
def test_each_task_runs_once_on_no_more_threads_than_allowed(tasks, most, expected):
    done, workers = [], []

    def work(claimed):
        workers.append(threading.current_thread())
        done.extend(claimed)

    threads.share(range(tasks), work, most)
    assert sorted(done) == list(range(tasks))
    assert len(workers) == expected
    assert threading.current_thread() in workers


def test_an_interrupt_stops_the_other_threads():
    caller, interrupted, done = threading.current_thread(), threading.Event(), []

    def do(task):
        if threading.current_thread() is caller:
            interrupted.set()
            raise KeyboardInterrupt
        interrupted.wait()
        threading.Event().wait(0.001)
        done.append(task)

    with pytest.raises(KeyboardInterrupt):
        threads.for_each(range(5_000), do)
    assert len(done) < 4_000


def test_an_error_on_another_thread_reaches_the_caller():
    caller = threading.current_thread()

    def work(claimed):
        if threading.current_thread() is not caller:
            raise MemoryError

    with pytest.raises(MemoryError):
        threads.share(range(5), work)


def test_parts_of_a_sort_keep_the_last_repeat():
    rng = np.random.default_rng(0)
    rows, columns = rng.integers([[40], [30]], size=(2, 2_000), dtype=np.int32)
    values = rng.random(2_000, np.float32) + 1
    expected = np.zeros((40, 30))
    for row, column, value in zip(rows, columns, values, strict=True):
        expected[row, column] = value
    matrix = BACKEND.from_entries(*map(torch.from_numpy, (rows, columns, values)), 40, 30)
    assert (oracle.dense(matrix)[0] == expected).all()
    transposed = BACKEND.transposed(matrix)
    assert (oracle.dense(transposed)[0] == expected.T).all()
    assert transposed.columns.tolist() == expected.T.nonzero()[1].tolist()


@pytest.mark.parametrize("density", [0.02, 0.9], ids=["few voters", "whole rows"])
@pytest.mark.parametrize("negatives", [False, True])
def test_neighbour_sums_match_float64(density, negatives):
    rng = np.random.default_rng(0)
    product = cases.random_cosines(rng, 200, 60, 0.2)
    rows = torch.from_numpy(rng.integers(200, size=300))
    votes = cases.sparse(cases.stars(rng, 300, 200, density), rng, offset=2.5)
    found = BACKEND.neighbour_sums(product, rows, votes, 3, negatives)
    expected = oracle.neighbour_sums(product, rows, votes, 3, negatives)
    np.testing.assert_allclose(np.stack([each.numpy() for each in found]), expected, atol=1e-9)


def test_callers_at_the_same_time_get_the_same_answer():
    rng = np.random.default_rng(0)
    product, rows = cases.random_cosines(rng, 1_000, 60, 0.5), torch.arange(1_000)
    selection = cases.selection(1_000, 10, rng)
    with ThreadPoolExecutor(4) as pool:
        first, *others = pool.map(lambda _: BACKEND.top_k(product, rows, selection), range(8))
    oracle.assert_top_k(first, product, rows, selection)
    for other in others:
        assert torch.equal(other.columns, first.columns)
        assert torch.equal(other.scores, first.scores)
