"""The cost model, on the degrees of full-size data."""

import pytest
import torch

from gpucf.kernels.gpu.plan import make_plan
from gpucf.kernels.gpu.survey import Survey, survey
from gpucf.kernels.keeping import Keeper
from gpucf.kernels.operands import Product, Sparse
from tests.kernels.cases import cosines, selection

GB = 1 << 30


def plan_for(height, degrees, budget):
    inner_products = degrees.long() ** 2
    row_products = (inner_products.sum() // height).expand(height)
    found = Survey(row_products, inner_products, None, None, False, False, True, True)
    starts = torch.zeros_like(row_products)
    shape = Sparse(starts, starts + degrees.sum().long() // height, None, None, height)
    return make_plan(
        Product(shape, shape), torch.arange(height), selection(height, 100), found, budget
    )


POPULAR = 80_000 / (1 + torch.arange(60_000) / 80)


def test_popular_dimensions_go_to_a_mirrored_head():
    plan = plan_for(160_000, POPULAR, 40 * GB)
    assert plan.mirrored
    assert 512 <= len(plan.head) <= 4096
    assert plan.head.tolist() == list(range(len(plan.head)))


@pytest.mark.parametrize("budget", [GB // 2, 4 * GB])
def test_head_and_tile_share_the_budget(budget):
    plan = plan_for(160_000, POPULAR, budget)
    assert plan.tile_bytes >= budget // 2
    assert 0 < len(plan.head) * 160_000 * 3 * 2 <= budget - plan.tile_bytes


def test_wide_sparse_rows_get_hash_tables():
    plan = plan_for(1_000_000, torch.full((400_000,), 100), 40 * GB)
    assert not len(plan.head)
    assert (plan.table_cells == 8192).all()  # for 4,000 products each


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, (True, True)),
        ({"weights": torch.tensor([0.1, 0.3], dtype=torch.float64)}, (False, True)),
        ({"offset": 0.1}, (False, False)),
    ],
)
def test_plain_stars_need_no_low_part(options, expected):
    found = survey(cosines([[4.5, 1], [0.5, 3]], **options), torch.arange(2), True, GB, Keeper())
    assert (found.left_is_half, found.right_is_half) == expected
