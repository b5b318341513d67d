"""The edges inside the Numba paths: lines, runs, merges, sorts, slabs and trays."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from gpucf.kernels.cpu import by_rows, cost_model, tiles
from gpucf.kernels.cpu.by_rows import SCAN_RATIO, rules_of
from gpucf.kernels.cpu.cost_model import Path
from gpucf.kernels.cpu.packing import most_first
from gpucf.kernels.cpu.preparing import prepared
from gpucf.kernels.cpu.row_dots import MERGED_AT_ONCE, RUNS_AT_ONCE
from gpucf.kernels.cpu.simd import HALF_LINE, LANES, LINE
from gpucf.kernels.cpu.views import factors_of
from gpucf.kernels.operands import Product
from tests.kernels import cases
from tests.kernels.test_cpu_paths import PLENTY, ROW_PATHS, TILE_PATHS, check


@pytest.fixture(params=[0, by_rows.WIDE], ids=["repeats put off", "merged at once"])
def merging(request, monkeypatch):
    monkeypatch.setattr(by_rows, "WIDE", request.param)


def lists_of(rng, lengths, width, among):
    """A row for each length, whose columns are some of the first `among`."""
    table = np.full((len(lengths), width), np.nan)
    for row, length in enumerate(lengths):
        table[row, rng.choice(among, length, replace=False)] = rng.integers(1, 11, length) / 2
    return table


@pytest.mark.parametrize("path", ROW_PATHS)
@pytest.mark.parametrize("binary", [False, True])
@pytest.mark.parametrize("edge", [HALF_LINE, LINE, LINE + HALF_LINE, 2 * LINE, MERGED_AT_ONCE])
def test_listed_products_straddle_lines_and_merges(merging, path, binary, edge):
    rng, lengths = np.random.default_rng(edge), [edge - 1, 0, edge, 1, edge + 1, 3]
    width = SCAN_RATIO * sum(lengths) + 10 * LANES
    right = cases.sparse(lists_of(rng, lengths, width, 2 * edge), rng, binary=binary, offset=0.25)
    subsets = np.arange(2 ** len(lengths))[:, None] >> np.arange(len(lengths)) & 1
    product = Product(cases.sparse(np.where(subsets, 1.5, np.nan)), right)
    check(path, product, torch.arange(len(subsets)), cases.selection(width, 3 * edge, rng))


@pytest.mark.parametrize("width", [3 * LANES, 9_000], ids=["all columns", "touched columns"])
@pytest.mark.parametrize("runs", [RUNS_AT_ONCE - 1, RUNS_AT_ONCE, RUNS_AT_ONCE + 1, 50])
def test_dense_runs_of_several_lengths_meet_scattered_entries(merging, width, runs):
    rng = np.random.default_rng(runs)
    table = cases.stars(rng, runs + 9, width, 3 / width)
    for row in range(runs):
        table[row, : LANES * (1 + row % 3)] = rng.integers(1, 11, LANES * (1 + row % 3))
    table[runs:, 5] = 4  # under the runs, in lists that have none
    left = cases.sparse(cases.stars(rng, 6, len(table), np.array([[1], [1], [0.5]] * 2)) - 2)
    product = Product(left, cases.sparse(table, rng), cases.uniform(rng, len(table), 0.2))
    selection = cases.selection(width, 300, rng)
    assert prepared(factors_of(product), rules_of(selection), PLENTY)[0].dense_runs[:runs].all()
    excluded = cases.sparse(lists_of(rng, [20] * 6, width, 3 * LANES))
    for rules in (selection, replace(selection, excluded=excluded)):
        check(Path.PREPARED_ROWS, product, torch.arange(6), rules)


@pytest.mark.parametrize("blocks", [1, 2, 3, 4, 5, 7, 8, 9])
@pytest.mark.parametrize("beyond", [-1, 0, 1])
def test_any_number_of_keys_is_sorted(blocks, beyond):
    rng, width = np.random.default_rng(blocks), blocks * LANES + beyond
    product = Product(cases.sparse([[1.0]]), cases.sparse(cases.stars(rng, 1, width, 1) - 2.5))
    for least in (False, True):
        check(Path.ROWS, product, torch.arange(1), cases.selection(width, width, rng, least=least))


@pytest.mark.parametrize("path", ROW_PATHS)
@pytest.mark.parametrize("least", [False, True])
@pytest.mark.parametrize("barred", [[], [0, 1], [0, 2]], ids=["none", "empty ones", "a used one"])
def test_masks_hold_whether_or_not_they_bar_entries(path, least, barred):
    rng = np.random.default_rng(0)
    right = cases.sparse(cases.stars(rng, 5, 9, np.arange(9) > 1))
    product, allowed = Product(cases.sparse(cases.stars(rng, 4, 5, 1)), right), np.ones(9, bool)
    allowed[barred] = False
    selection = cases.selection(9, 9, least=least, allowed=torch.from_numpy(allowed))
    check(path, product, torch.arange(4), selection)


@pytest.mark.parametrize("path", TILE_PATHS)
@pytest.mark.parametrize("width", [2 * LANES - 1, 2 * LANES, 5 * LANES + 1, 900])
def test_tiles_are_filled_in_slabs(monkeypatch, path, width):
    monkeypatch.setattr(tiles, "SLAB", LANES)
    monkeypatch.setattr(cost_model, "LAYOUT", tiles.Layout(LANES, 9, 0.7))
    rng = np.random.default_rng(width)
    product = cases.random_cosines(rng, 100, width, rng.uniform(0.4, 1, width))
    check(path, product, torch.arange(100), cases.selection(100, 7, rng))


@pytest.mark.parametrize("path", TILE_PATHS)
def test_every_key_leaves_its_tray(path):
    for height in range(2, 20):
        product = cases.cosines(cases.stars(np.random.default_rng(height), height, 9, 1))
        check(path, product, torch.arange(height), cases.selection(height, height))


def test_counts_beyond_sixteen_bits_are_ordered_too():
    counts = np.random.default_rng(0).choice([0, 1, 9, 2**16 - 2, 2**16 - 1, 2**16, 2**20], 200)
    assert (most_first(counts) == np.argsort(-counts, kind="stable")).all()
