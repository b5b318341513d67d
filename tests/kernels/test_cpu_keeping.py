"""With a keeper, shards on a CPU prepare an operand once, and never use another product's."""

from contextlib import nullcontext
from dataclasses import replace

import numpy as np
import pytest
import torch

from gpucf.kernels import keeping
from gpucf.kernels.cpu import NumbaBackend, by_tiles, cost_model, preparing
from gpucf.kernels.cpu.cost_model import Path
from gpucf.kernels.cpu.simd import LANES
from gpucf.kernels.cpu.tiles import Layout
from gpucf.kernels.transfer import CPU
from tests.kernels import cases, oracle

HEIGHT, TILES = 5 * LANES, 5
PATHS = {Path.PREPARED_ROWS: 1, Path.TILES: TILES}  # with the passes that each takes


@pytest.fixture
def passes(monkeypatch):
    made = []
    for module, name in ((preparing, "_copy"), (by_tiles, "hold")):
        real = getattr(module, name)
        monkeypatch.setattr(module, name, lambda *given, real=real: made.append(1) or real(*given))
    monkeypatch.setattr(cost_model, "_SMALL_BATCH", 0)
    monkeypatch.setattr(cost_model, "LAYOUT", Layout(LANES, 16))
    return made


@pytest.fixture(params=PATHS)
def path(request, monkeypatch):
    monkeypatch.setattr(cost_model, "choose_path", lambda *_: request.param)
    return request.param


def shard(product, index, keeper=None, budget=1 << 30, **rules):
    rows, selection = torch.arange(index, HEIGHT, 8), cases.selection(HEIGHT, 7, **rules)
    with keeping.lending(keeper, budget) if keeper else nullcontext():
        found = NumbaBackend(CPU, budget).top_k(product, rows, selection)
    oracle.assert_top_k(found, product, rows, selection)


def cosines(seed):
    return cases.random_cosines(np.random.default_rng(seed), HEIGHT, 40, 0.4)


@pytest.mark.parametrize("seed", range(3))
def test_only_the_first_shard_prepares(passes, path, seed):
    product, keeper = cosines(seed), keeping.Keeper()
    for index in range(3):
        shard(product, index, keeper)
    assert len(passes) == PATHS[path]
    shard(product, 0)
    assert len(passes) == 2 * PATHS[path]
    del product
    assert not keeper.trim(1 << 30)


def test_other_entries_weights_lengths_or_masks_are_prepared_anew(passes, path):
    rng, keeper = np.random.default_rng(0), keeping.Keeper()
    product = replace(cosines(0), shrink=0.0)
    shard(product, 0, keeper)
    shard(replace(cosines(1), shrink=0.0), 0, keeper)
    shard(replace(product, inner_weights=cases.uniform(rng, 40, 1)), 0, keeper)
    shard(replace(product, column_lengths=product.column_lengths + 1), 0, keeper)
    shard(replace(product, shrink=2.0), 0, keeper)
    if path is Path.PREPARED_ROWS:
        shard(product, 0, keeper, allowed=torch.arange(HEIGHT) % 2 == 0)


def test_what_is_kept_stays_within_a_quarter_of_the_budget(passes, path):
    product, keeper = cosines(0), keeping.Keeper()
    shard(product, 0, keeper)
    budget, keeper = 3 * keeper.trim(1 << 30), keeping.Keeper()
    shard(product, 0, keeper, budget)
    assert keeper.trim(1 << 30) <= budget / 4
    assert bool(keeper.trim(1 << 30)) == (path is Path.TILES)  # some tiles are better than none
