"""The kernels for a few rows, with blocks scaled down so that small operands straddle them."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal

from gpucf.engine.scores import over
from gpucf.kernels import progress
from gpucf.kernels.choose import choose_backend
from gpucf.kernels.gpu import direct, largest, merging, picking
from gpucf.kernels.operands import Addend, Product
from gpucf.kernels.plain import TorchBackend
from tests.kernels import cases, oracle
from tests.kernels.cases import moved, selection, sparse, top_k
from tests.kernels.oracle import array

_ = np.nan


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(direct, "ENTRIES", 2)
    monkeypatch.setattr(direct, "LANES", 4)
    monkeypatch.setattr(direct, "PROGRAMS", 8)
    monkeypatch.setattr(merging, "BLOCK", 4)
    monkeypatch.setattr(picking, "BLOCK", 16)


def top_k_of_sum(backend, addends, boosts, chosen):
    addends = [Addend(*(moved(part, backend.device) for part in each)) for each in addends]
    return backend.top_k_of_sum(addends, *(moved(x, backend.device) for x in (boosts, chosen)))


def test_programs_share_rows_that_are_longer_than_their_blocks(backend):
    rng = np.random.default_rng(0)
    product = cases.random_product(rng, 3, 9, 21, 0.8)
    chosen = selection(21, 21, rng, least=True, excluded=sparse(cases.stars(rng, 3, 21, 0.6), rng))
    arguments = product, torch.tensor([2, 0]), chosen
    oracle.assert_top_k(top_k(backend, *arguments), *arguments)


def test_a_wide_row_is_narrowed_in_rounds(backend, monkeypatch):
    monkeypatch.setattr(picking, "BLOCK", 512)
    monkeypatch.setattr(picking, "FEW_KEYS", 20)
    monkeypatch.setattr(largest, "SMALL_BLOCK", 32)
    monkeypatch.setattr(largest, "LARGE_BLOCK", 64)
    monkeypatch.setattr(direct, "LANES", 256)
    rng = np.random.default_rng(0)
    product = Product(sparse([[1]]), sparse(cases.stars(rng, 1, 200, 0.9)))
    arguments = product, torch.tensor([0]), selection(200, 9, rng)
    for found, expected in zip(top_k(backend, *arguments), oracle.top_k(*arguments), strict=True):
        assert_array_equal(array(found), expected)


def test_many_rows_that_are_read_where_they_lie_report_their_progress(device, monkeypatch):
    monkeypatch.setattr("gpucf.kernels.gpu.triton_backend.SMALL_BATCH", 0)
    product, done = cases.random_product(np.random.default_rng(0), 3, 4, 5, 0.8), []
    backend = choose_backend(device, "triton", 1)  # no room for a bulk run's copy
    with progress.listening(done.append):
        top_k(backend, product, torch.arange(3), selection(5, 2))
    assert done == [1, 1, 1]


def test_a_sum_ranks_as_its_addends_side_by_side(backend):
    rng = np.random.default_rng(0)
    lefts = [cases.stars(rng, 2, inner, 0.8) for inner in (3, 2)]
    rights = [cases.stars(rng, inner, 7, 0.7) for inner in (3, 2)]
    scales, boosts = torch.tensor([0.3, 7.0], dtype=torch.float64), cases.uniform(rng, 7, 2)
    addends = [
        Addend(sparse(lefts[0], rng), sparse(rights[0], rng, offset=2.2), scales),
        Addend(sparse(lefts[1], rng), sparse(rights[1], rng)),
    ]
    left = sparse(np.hstack([lefts[0] * array(scales)[:, None], lefts[1]]))
    right = sparse(np.vstack([rights[0] - 2.2, rights[1]]))
    whole = Product(left, right, None, torch.ones(2, dtype=torch.float64), over(1, boosts))
    chosen = selection(7, 4, rng, floor=0)
    found = top_k_of_sum(backend, addends, boosts, chosen)
    oracle.assert_top_k(found, whole, torch.arange(2), chosen)


def test_addends_that_cancel_on_paper_list_nothing(backend):
    scales = torch.tensor([0.1], dtype=torch.float64)
    addends = [Addend(sparse([[1]]), sparse([[v, -v]]), scales) for v in (1.5, -0.5, -1)]
    found = top_k_of_sum(backend, addends, None, selection(2, 2, floor=0))
    assert found.columns.tolist() == [[-1, -1]]


@pytest.mark.parametrize("memory_bytes", [1, 1000])
def test_dots_at_some_columns_by_values_or_by_signs(device, memory_bytes):
    left = moved(sparse([[-3, 0, 4], [_, 1, _]]), device)
    right = moved(sparse([[5, 1, 2], [9, 9, 9], [_, 7, 1]], offset=2.0), device)
    addends = [Addend(left, right), Addend(left, right, signs=((1, 10), (100, 1000)))]
    backend = choose_backend(device, "triton", memory_bytes)
    found = backend.dots_at(addends, torch.tensor([2, 1], device=device))
    assert found.tolist() == [[[-4, 23], [7, 7]], [[1000, 10100], [10000, 10000]]]


def test_row_sums_of_rows_that_are_longer_than_a_block(backend):
    rng = np.random.default_rng(0)
    matrix, weights = (
        sparse(cases.stars(rng, 3, 11, 0.9), rng, offset=0.1),
        cases.uniform(rng, 11, 3),
    )
    found = backend.row_sums(moved(matrix, backend.device), weights.to(backend.device))
    reads = oracle.dense(matrix)[0]
    for sums, terms in zip(found, (reads, reads**2), strict=True):
        assert_allclose(array(sums), terms @ array(weights), rtol=0, atol=1e-11)


def test_merging_rows_and_changes_that_are_longer_than_a_block(backend):
    rng = np.random.default_rng(0)
    table, changed = cases.stars(rng, 2, 20, 0.6), cases.stars(rng, 2, 20, 0.6) + 10
    changes = sparse(changed)
    changes.values[::3] = _
    results = []
    for each in (backend, TorchBackend("cpu")):
        roomy, packed = (moved(sparse(t), each.device) for t in (np.ones((2, 20)), table))
        each.lay_out(packed, roomy, 0, None)
        matrix = replace(roomy, ends=roomy.starts + packed.counts())
        ends = each.merge(matrix, moved(changes, each.device), matrix.starts)
        results.append([part.tolist() for part in replace(matrix, ends=ends).entries()])
    assert results[0] == results[1]
