"""Every path of a bulk run, forced by rigging the cost model."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from numpy.testing import assert_array_equal

from gpucf.kernels.gpu import bulk, head, plan, ranker
from gpucf.kernels.gpu import triton_backend as entry
from gpucf.kernels.operands import Product
from tests.kernels import cases, oracle
from tests.kernels.cases import cosines, selection, sparse, top_k

COSTS = {
    "dense": {"HASHED_PS": 1e9, "MULTIPLY_PS": 1e9, "MIRROR_SHARE": 9},
    "hashed": {"HASHED_PS": 0, "MULTIPLY_PS": 1e9, "MIRROR_SHARE": 9},
    "head": {"HASHED_PS": 1e9, "MULTIPLY_PS": 0, "SLAB_PS": 0, "MIRROR_SHARE": 9},
    "mirrored": {"HASHED_PS": 1e9, "MULTIPLY_PS": 1e9, "MIRROR_SHARE": 0},
    "mirrored head": {"HASHED_PS": 1e9, "MULTIPLY_PS": 0, "SLAB_PS": 0, "MIRROR_SHARE": 0},
}
ONE_WAY = ["dense", "hashed", "head"]


@pytest.fixture
def plans(monkeypatch):
    """The plans made, with sizes scaled down so that small operands reach every branch."""
    made = []

    def recording(*arguments):
        made.append(plan.make_plan(*arguments))
        return made[-1]

    monkeypatch.setattr(bulk, "make_plan", recording)
    monkeypatch.setattr(entry, "SMALL_BATCH", 0)
    monkeypatch.setattr(ranker, "SHORT_ROW", 4)
    monkeypatch.setattr(plan, "STRIP_ROWS_PER_K", 0)
    monkeypatch.setattr(plan, "FEWEST_STRIPS", 2)
    monkeypatch.setattr(plan, "SMALLEST_TABLE", 32)
    monkeypatch.setattr(plan, "SLAB", 5)
    monkeypatch.setattr(head, "SLAB", 5)
    monkeypatch.setattr(plan, "MOST_SLABS", min(2, head.MOST_SLABS))
    return made


@pytest.fixture
def run(backend, plans, monkeypatch):
    def run(path, *arguments, expected=None):
        for name, cost in COSTS[path].items():
            monkeypatch.setattr(plan, name, cost)
        found = top_k(backend, *arguments)
        made, expected = plans[-1], expected or path
        assert made.mirrored == ("mirrored" in expected)
        assert bool(len(made.head)) == ("head" in expected)
        assert (made.table_cells > 0).tolist() == [expected == "hashed"] * len(arguments[1])
        oracle.assert_top_k(found, *arguments)
        return found

    return run


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("path", ONE_WAY)
def test_any_product_matches_float64(run, path, seed):
    rng = np.random.default_rng(seed)
    product = cases.random_product(rng, 9, 14, 70, 0.3)
    chosen = cases.random_selection(rng, product, int(rng.choice([1, 4, 99])))
    chosen = replace(chosen, least=seed == 0 and path != "hashed")
    run(path, product, torch.from_numpy(rng.integers(9, size=7)), chosen)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("path", COSTS)
def test_neighbours_match_float64(run, path, seed):
    rng = np.random.default_rng(seed)
    product = cases.random_cosines(rng, 24, 14, 0.25)
    chosen = cases.random_selection(rng, product, (1, 2, 30)[seed])
    chosen = replace(chosen, excluded=None, least=seed == 1 and path != "hashed")
    run(path, product, torch.from_numpy(rng.integers(24, size=20)), chosen)


@pytest.mark.parametrize("path", COSTS)
def test_ties_go_by_tie_order(run, path):
    rng = np.random.default_rng(0)
    product = cosines(cases.stars(rng, 30, 12, 0.2), binary=True)
    product = replace(product, row_lengths=None, column_lengths=None)
    arguments = product, torch.arange(30), selection(30, 2, rng)
    assert_array_equal(oracle.array(run(path, *arguments).columns), oracle.top_k(*arguments)[0])


def test_exclusions_rule_out_mirroring(run):
    table = cases.stars(np.random.default_rng(0), 12, 12, 0.5)
    chosen = selection(12, 3, excluded=sparse(table))
    run("mirrored", cosines(table), torch.arange(12), chosen, expected="dense")


def test_least_rules_out_hash_tables(run):
    product = cosines(cases.stars(np.random.default_rng(0), 12, 12, 0.1))
    run("hashed", product, torch.arange(12), selection(12, 3, least=True), expected="dense")


@pytest.mark.parametrize("path", COSTS)
def test_long_sums_of_like_terms_do_not_drift(run, path):
    table = np.full((4, 2500), 4.0)
    table[1, 20:] = np.nan
    product, rows = cosines(table, offset=3.3), torch.tensor([3, 0, 2])
    run(path, product, rows, selection(4, 3), expected="dense" if path == "hashed" else path)


def test_hash_tables_take_a_cluster_of_columns(run):
    right = np.full((2, 20000), np.nan)
    right[0, :40], right[1, -24:] = np.arange(40) + 1, np.arange(24) + 1.5
    run("hashed", Product(sparse([[1, 1]]), sparse(right)), torch.arange(1), selection(20000, 70))


@pytest.mark.parametrize("path", ["head", "mirrored head"])
def test_cosines_of_values_outside_half_precision(run, path):
    rng = np.random.default_rng(0)
    table = cases.stars(rng, 12, 8, 0.7) * np.logspace(-25, 11, 12)[:, None]
    run(path, cosines(table), torch.arange(12), selection(12, 4))


@pytest.mark.parametrize("path", ONE_WAY)
def test_rows_of_tiny_weights_keep_their_ranking(run, path):
    rng = np.random.default_rng(0)
    weights = rng.random((4, 8)) * np.logspace(-24, 0, 4)[:, None]
    product = Product(sparse(weights), sparse(cases.stars(rng, 8, 30, 0.5), offset=2.2))
    arguments = product, torch.arange(4), selection(30, 5, floor=0)
    assert_array_equal(oracle.array(run(path, *arguments).columns), oracle.top_k(*arguments)[0])


def test_an_outlier_rules_out_the_head(run):
    product = Product(sparse([[1e12, 1.1]]), sparse([[1, np.nan], [np.nan, 1.3]]))
    run("head", product, torch.arange(1), selection(2, 2), expected="dense")


@pytest.mark.parametrize("path", COSTS)
def test_goes_on_after_running_out_of_memory(run, path, monkeypatch):
    calls = []

    def failing(real, turn):
        def call(*arguments):
            calls.append(real)
            if calls.count(real) == turn:
                raise torch.OutOfMemoryError
            return real(*arguments)

        return call

    # Once while preparing, and once in a tile: if mirrored, between the strip's two rankings.
    monkeypatch.setattr(bulk, "scaled_right", failing(bulk.scaled_right, 1))
    best_keys, turn = ranker.Ranker.best_keys, 2 if "mirrored" in path else 1
    monkeypatch.setattr(ranker.Ranker, "best_keys", failing(best_keys, turn))
    monkeypatch.setattr("gpucf.kernels.tiling.SMALLEST_BUDGET", 0)
    product = cosines(cases.stars(np.random.default_rng(0), 12, 14, 0.4))
    run(path, product, torch.arange(12), selection(12, 3))
    assert calls.count(best_keys) > turn
