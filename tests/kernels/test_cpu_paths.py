"""Each path of the Numba top k, forced, around its block edges."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from gpucf.kernels import progress
from gpucf.kernels.cpu import NumbaBackend, by_rows, cost_model, threads
from gpucf.kernels.cpu.by_rows import rules_of
from gpucf.kernels.cpu.cost_model import Path
from gpucf.kernels.cpu.preparing import prepared
from gpucf.kernels.cpu.simd import LANES
from gpucf.kernels.cpu.tiles import FLOAT32_TERMS, Layout, tile_bytes
from gpucf.kernels.cpu.views import factors_of, matrix_of
from gpucf.kernels.operands import Product, Sparse, TopK
from tests.kernels import cases, oracle

ROW_PATHS = [Path.ROWS, Path.PREPARED_ROWS]
TILE_PATHS = [Path.TILES, Path.MIRRORED_TILES]
TILE = 2 * LANES
LAYOUTS = {
    "mixed": Layout(TILE, 7, 0.2, 5 * TILE),
    "all head": Layout(TILE, 16, 0, 1_000 * TILE),
    "all tail": Layout(TILE, 16, 1, 0),
}
PLENTY = 2**30


@pytest.fixture(autouse=True)
def three_busy_threads(monkeypatch):
    monkeypatch.setattr(torch, "get_num_threads", lambda: 3)
    monkeypatch.setattr(threads, "SHORTEST_TASK", 1)


@pytest.fixture(params=LAYOUTS)
def layout(request, monkeypatch):
    monkeypatch.setattr(cost_model, "LAYOUT", LAYOUTS[request.param])
    return cost_model.LAYOUT


def top_k(path, product, rows, selection, memory_bytes=PLENTY):
    operands = factors_of(product), rows.numpy(), rules_of(selection)
    return TopK(*map(torch.from_numpy, cost_model.top_k(*operands, memory_bytes, path)))


def check(path, product, rows, selection, memory_bytes=PLENTY):
    found = top_k(path, product, rows, selection, memory_bytes)
    oracle.assert_top_k(found, product, rows, selection)


@pytest.mark.parametrize("path", ROW_PATHS)
@pytest.mark.parametrize("density", [0.02, 0.4], ids=["touched columns", "all columns"])
@pytest.mark.parametrize("width", [1, LANES - 1, LANES, LANES + 1, 1_500])
def test_rows_match_float64(path, density, width):
    rng = np.random.default_rng(width)
    for k in (1, 5, LANES, LANES + 1, 2 * LANES + 1, 300, width + 1):
        product = cases.random_product(rng, 12, 150, width, density)
        check(path, product, torch.arange(12), cases.random_selection(rng, product, k))


@pytest.mark.parametrize("path", ROW_PATHS)
@pytest.mark.parametrize("density", [0.02, 0.4])
def test_factors_multiply_the_scores_above_the_floor(path, density):
    rng, rows = np.random.default_rng(0), torch.arange(0, 300, 7)
    product, factors = cases.random_cosines(rng, 300, 100, density), 10 ** rng.uniform(-6, 6, 300)
    plain = replace(cases.random_selection(rng, product, 300), least=False, floor=1e-3)
    found = top_k(path, product, rows, replace(plain, k=5, factors=torch.from_numpy(factors)))
    columns, scores = oracle.top_k(product, rows, plain)
    expected = -np.sort(-scores * factors[columns])[:, :5]
    assert found.scores.numpy() == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize("path", ROW_PATHS)
@pytest.mark.parametrize("density", [0.02, 0.4])
def test_rows_of_symmetric_products_match_float64(path, density):
    rng = np.random.default_rng(0)
    for k in (1, 3, 10, 40, 100, 400):
        product = cases.random_cosines(rng, 300, 100, density)
        check(path, product, torch.arange(0, 300, 7), cases.random_selection(rng, product, k))


@pytest.mark.parametrize("path", TILE_PATHS)
@pytest.mark.parametrize("height", [1, LANES + 1, TILE - 1, TILE, TILE + 1, 3 * TILE + 5])
def test_tiles_match_float64(path, layout, height):
    rng = np.random.default_rng(height)
    for k, floor in [(1, 0.0), (10, 1e-6), (LANES + 1, 1e-6), (height + 1, 0.3)]:
        product = cases.random_cosines(rng, height, 40, rng.random(40) ** 4)
        if k == 10:
            product = replace(product, row_lengths=None, column_lengths=None)
        rows = torch.from_numpy(rng.integers(height, size=40))
        check(path, product, rows, cases.selection(height, k, rng, floor=floor))


@pytest.mark.parametrize("path", TILE_PATHS)
@pytest.mark.parametrize("terms", [FLOAT32_TERMS - 1, FLOAT32_TERMS, FLOAT32_TERMS + 1, 700])
def test_tiles_carry_long_sums(path, layout, terms):
    rng = np.random.default_rng(terms)
    product = cases.random_cosines(rng, 70, terms, 1)
    check(path, product, torch.arange(70), cases.selection(70, 5, rng))


def test_tiles_take_rows_in_batches_when_memory_is_short(layout):
    rng = np.random.default_rng(0)
    product = cases.random_cosines(rng, 150, 30, 0.3)
    memory_bytes = tile_bytes(matrix_of(product.left), layout) + 20_000
    check(Path.TILES, product, torch.arange(150), cases.selection(150, 5, rng), memory_bytes)


@pytest.mark.parametrize("path", Path)
@pytest.mark.parametrize("k", [1, 30, 200])
@pytest.mark.parametrize("kinds", [1, 5], ids=["all columns", "touched columns"])
def test_ties_go_by_tie_order(path, layout, k, kinds):
    height = 600 * kinds
    table = np.where(np.arange(height)[:, None] % kinds == np.arange(kinds), 2.0, np.nan)
    product, rows = cases.cosines(table), torch.arange(0, height, 97)
    selection = cases.selection(height, k, np.random.default_rng(k))
    found = top_k(path, product, rows, selection)
    by_tie = selection.tie_order.argsort()
    for row, columns in zip(rows, found.columns, strict=True):
        twins = by_tie[(by_tie % kinds == row % kinds) & (by_tie != row)]
        assert columns.tolist() == twins[:k].tolist()


def full(height, width, value):
    starts = torch.arange(height) * width
    columns = torch.arange(width, dtype=torch.int32).repeat(height)
    return Sparse(starts, starts + width, columns, torch.full((height * width,), value), width)


def twins(height, width, value):
    """Rows that are all alike."""
    lengths = torch.full((height,), value * width**0.5, dtype=torch.float64)
    left, right = full(height, width, value), full(width, height, value)
    return Product(left, right, None, lengths, lengths, symmetric=True)


@pytest.mark.parametrize("path", Path)
@pytest.mark.parametrize("value", [0.1, 0.7, 1.3])
def test_long_sums_of_equal_terms_stay_accurate(path, value):
    found = top_k(path, twins(3, 250_000, value), torch.arange(3), cases.selection(3, 2))
    assert (found.scores - 1).abs().max() < oracle.TOLERANCE


def test_more_products_than_int32_holds():
    product = twins(2_000, 1_200, 1.0)
    backend = NumbaBackend(torch.device("cpu"))
    found = backend.top_k(product, torch.arange(2_000), cases.selection(2_000, 2))
    assert (found.columns[2:] == torch.tensor([0, 1])).all()
    assert (found.scores - 1).abs().max() < oracle.TOLERANCE


def test_tickets_start_again_before_they_overflow(monkeypatch):
    rank_rows, given = by_rows._rank_rows, []

    def nearly_spent(*arguments):
        *before, ticket, columns, scores = arguments
        given.append(rank_rows(*before, max(ticket, 2**31 - 3_000), columns, scores))
        return given[-1]

    monkeypatch.setattr(by_rows, "_rank_rows", nearly_spent)
    monkeypatch.setattr(threads, "SHORTEST_TASK", 10**9)
    product = cases.random_product(np.random.default_rng(0), 200, 100, 2_000, 0.03)
    check(Path.ROWS, product, torch.arange(200), cases.selection(2_000, 10))
    assert given[-1] < 10**6


@pytest.mark.parametrize(("memory_bytes", "has_runs"), [(PLENTY, True), (10_000, False)])
def test_dense_runs_are_stored_if_they_fit(memory_bytes, has_runs):
    rng = np.random.default_rng(0)
    right = cases.sparse(cases.stars(rng, 30, 400, np.linspace(0.01, 0.9, 400) ** 3), rng)
    product = Product(cases.sparse(cases.stars(rng, 9, 30, 0.5)), right)
    selection = cases.selection(400, 20, rng)
    runs = prepared(factors_of(product), rules_of(selection), memory_bytes)[0].dense_runs
    assert runs.all() == runs.any() == has_runs
    check(Path.PREPARED_ROWS, product, torch.arange(9), selection, memory_bytes)


@pytest.mark.parametrize("memory_bytes", [1, PLENTY])
@pytest.mark.parametrize(("inner", "width"), [(0, 0), (0, 9), (9, 0), (9, 9)])
def test_bulk_work_survives_empty_operands(inner, width, memory_bytes):
    rng, rows = np.random.default_rng(0), torch.arange(300)
    product = cases.random_product(rng, 300, inner, width, 0)
    check(None, product, rows, cases.selection(width, 3), memory_bytes)
    check(
        None, cases.random_cosines(rng, 300, inner, 0), rows, cases.selection(300, 3), memory_bytes
    )


def planned(product, rows, memory_bytes=PLENTY, **options):
    factors, rows = factors_of(product), rows.numpy()
    rules = rules_of(cases.selection(product.right.width, 10, **options))
    products = cost_model.products_by_row(factors, rows)
    return cost_model.choose_path(factors, rows, rules, products, memory_bytes)


def test_dense_data_goes_by_tiles_and_is_mirrored_if_most_rows_are_wanted():
    product = twins(10_000, 50, 1.0)
    assert planned(product, torch.arange(9_000)) is Path.MIRRORED_TILES
    assert planned(product, torch.arange(500)) is Path.TILES


def test_sparse_data_goes_by_rows():
    height, backend = 100_000, NumbaBackend(torch.device("cpu"))
    rows = torch.arange(height, dtype=torch.int32)
    left = backend.from_entries(rows, rows % 1_000, torch.ones(height), height, 1_000)
    product = Product(left, backend.transposed(left), symmetric=True)
    assert planned(product, torch.arange(height)) is Path.PREPARED_ROWS
    assert planned(product, torch.arange(300)) is Path.ROWS


def test_less_memory_means_leaner_paths():
    product, rows = twins(10_000, 50, 1.0), torch.arange(10_000)
    beside_board = tile_bytes(matrix_of(product.left), cost_model.LAYOUT)
    assert planned(product, rows, beside_board + 3_000_000) is Path.TILES
    assert planned(product, rows, beside_board) in ROW_PATHS
    assert planned(product, rows, 1_000_000) is Path.ROWS


def test_tiles_leave_filters_and_tiny_values_to_rows():
    rows = torch.arange(3_000)
    assert planned(twins(3_000, 50, 1.0), rows) in TILE_PATHS
    assert planned(twins(3_000, 50, 1.0), rows, least=True) in ROW_PATHS
    assert planned(twins(3_000, 50, 1.0), rows, allowed=rows > 5) in ROW_PATHS
    assert planned(twins(3_000, 50, 1.0), rows, excluded=full(3_000, 1, 1.0)) in ROW_PATHS
    assert planned(twins(3_000, 50, 1e-25), rows) in ROW_PATHS


@pytest.mark.parametrize("path", Path)
def test_progress_adds_up_to_the_rows_and_can_end_the_work(path, monkeypatch):
    monkeypatch.setattr(cost_model, "LAYOUT", LAYOUTS["mixed"])
    product = cases.random_cosines(np.random.default_rng(0), 3 * TILE, 20, 0.5)
    rows, selection, done = torch.arange(3 * TILE), cases.selection(3 * TILE, 5), []
    with progress.listening(done.append):
        top_k(path, product, rows, selection)
    assert len(done) > 2
    assert sum(done) == pytest.approx(len(rows))
    with progress.listening(lambda _: 1 / 0), pytest.raises(ZeroDivisionError):
        top_k(path, product, rows, selection)
