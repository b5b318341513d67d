from collections import defaultdict
from unittest.mock import Mock

import pytest
import torch
import triton

from gpucf.kernels.gpu import scatter
from gpucf.kernels.gpu.scatter import BLOCK, add_products, dense_tile
from gpucf.kernels.operands import Sparse


def ones(counts, width, device):
    """Row r holds a 1 in each of its first counts[r] columns."""
    ends = torch.as_tensor(counts, device=device)
    columns = torch.arange(width, dtype=torch.int32, device=device)
    return Sparse(torch.zeros_like(ends), ends, columns, torch.ones(width, device=device), width)


@pytest.mark.parametrize(
    "counts", [[BLOCK - 1], [BLOCK], [BLOCK + 1], [0, BLOCK, 0, 0, 1, 0], [1, 0] * BLOCK + [900]]
)
def test_each_product_is_added_once(device, counts, monkeypatch):
    monkeypatch.setattr(scatter, "LAUNCH", 2 * BLOCK)
    right = ones(counts, 900, device)
    weights = torch.arange(1, len(counts) + 1, dtype=torch.float64, device=device)
    tile = dense_tile(right.starts[:1], 900, torch.float64)
    add_products(tile, right.starts, weights, right)
    assert torch.equal(tile.dots[0], weights @ (right.columns < right.ends[:, None]).double())


def test_products_are_numbered_past_int32(device, monkeypatch):
    width, entries = 1 << 14, (1 << 17) + 1
    right = ones([width] * entries, width, device)
    weights = (torch.arange(entries, device=device) == entries - 1).double()
    if triton.knobs.runtime.interpret:  # that would take hours, so it makes the last launch only
        last_grid = (width // BLOCK,)
        launches = defaultdict(Mock, {last_grid: scatter._add_products[last_grid]})
        monkeypatch.setattr(scatter, "_add_products", launches)
    tile = dense_tile(right.starts[:1], width, torch.float64)
    add_products(tile, right.starts, weights, right)
    assert (tile.dots == 1).all()
