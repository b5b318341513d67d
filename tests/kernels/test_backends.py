"""One behavioural suite, run on every back end."""

from dataclasses import replace
from importlib.util import find_spec

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal

from gpucf.kernels.choose import choose_backend
from gpucf.kernels.operands import Product
from tests.kernels import cases, oracle
from tests.kernels.cases import cosines, moved, selection, sparse, top_k
from tests.kernels.oracle import array

_ = np.nan
FILMS = np.array([[5, 4.5, 5, 2, 1], [4.5, 4, _, 2, 2], [2, 3, 1, 5, 5]])
FILM_COSINES = cosines(FILMS, row_offsets=torch.from_numpy(np.nanmean(FILMS, 1)))

GPU = torch.cuda.is_available()
CHOICES = [("cpu", "torch"), ("cpu", "numba")]
CHOICES += [("cuda", "torch")] if GPU else []
CHOICES += [("cuda" if GPU else "cpu", "triton")] if find_spec("triton") else []


@pytest.fixture(params=CHOICES, ids="-".join)
def choice(request):
    return request.param


@pytest.fixture
def backend(choice):
    return choose_backend(*choice)


def varied(choice, seed):
    """Every fourth case gets a budget that holds a row or two at most."""
    return choose_backend(*choice, None if seed % 4 else 2000), np.random.default_rng(seed)


def test_lists_positive_similarities_only(backend):
    backend.warm_up()
    found = top_k(backend, FILM_COSINES, torch.arange(3), selection(3, 2))
    assert found.columns.tolist() == [[1, -1], [0, -1], [-1, -1]]
    assert_allclose(array(found.scores), [[0.872738, 0], [0.872738, 0], [0, 0]], atol=1e-6)
    assert found.columns.device == found.scores.device == backend.device


def test_least_ranks_from_the_most_opposite(backend):
    found = top_k(backend, FILM_COSINES, torch.tensor([2, 0]), selection(3, 4, least=True))
    assert found.columns.tolist() == [[0, 1, -1, -1], [2, 1, -1, -1]]
    assert_allclose(array(found.scores)[0], [-0.933772, -0.720981, 0, 0], atol=1e-6)


def test_least_counts_strangers_and_residue_as_zero(backend):
    product = Product(sparse([[1]]), sparse([[2, 5e-7, _, -5e-7, -1]]))
    found = top_k(backend, product, torch.tensor([0]), selection(5, 5, least=True))
    assert found.columns.tolist() == [[4, 1, 2, 3, 0]]
    assert found.scores.tolist() == [[-1, 0, 0, 0, 2]]


def test_a_score_at_the_floor_is_left_out(backend):
    product = Product(sparse([[1]]), sparse([[0.5, 0.75, 0, 1e-20]]))
    for floor, columns in ((0.5, [1, -1, -1, -1]), (0, [1, 0, 3, -1])):
        found = top_k(backend, product, torch.tensor([0]), selection(4, 4, floor=floor))
        assert found.columns.tolist() == [columns]


def test_scores_that_are_equal_on_paper_go_by_tie_order(backend):
    table = np.outer(np.arange(1, 41), [1, 3, 7])
    chosen = selection(40, 9, np.random.default_rng(0))
    found = top_k(backend, cosines(table), torch.tensor([5]), chosen)
    assert (
        found.columns[0].tolist() == [c for c in chosen.tie_order.argsort().tolist() if c != 5][:9]
    )
    assert (found.scores == 1).all()


@pytest.mark.parametrize(("height", "width"), [(3, 255), (3, 257), (2, 5000), (260, 90)])
@pytest.mark.parametrize("least", [False, True])
def test_many_ties_are_cut_exactly(backend, height, width, least):
    rng = np.random.default_rng(width)
    left, right = cases.stars(rng, height, 4, 0.7), cases.stars(rng, 4, width, 0.4)
    product = Product(sparse(left, binary=True), sparse(right, binary=True))
    arguments = product, torch.arange(height), selection(width, 20, rng, least=least)
    for found, expected in zip(top_k(backend, *arguments), oracle.top_k(*arguments), strict=True):
        assert_array_equal(array(found), expected)


@pytest.mark.parametrize("seed", range(24))
def test_top_k_matches_float64(choice, seed):
    backend, rng = varied(choice, seed)
    height, inner, width = rng.integers(1, 40, 3)
    if seed % 3:
        product = cases.random_product(rng, height, inner, width, rng.uniform(0.05, 0.9))
    else:
        product = cases.random_cosines(rng, height, inner, rng.uniform(0.05, 0.9))
    rows = torch.from_numpy(rng.integers(height, size=rng.integers(1, 7)))
    arguments = product, rows, cases.random_selection(rng, product, int(rng.choice([1, 5, 50])))
    oracle.assert_top_k(top_k(backend, *arguments), *arguments)


@pytest.mark.parametrize("seed", range(2))
def test_top_k_of_all_rows_matches_float64(choice, seed):
    rng = np.random.default_rng(seed)
    product = cases.random_cosines(rng, 270, 30, 0.3 / np.arange(1, 31))
    arguments = (
        product,
        torch.from_numpy(rng.permutation(270)),
        cases.random_selection(rng, product, 7),
    )
    oracle.assert_top_k(top_k(choose_backend(*choice, 1 << 20), *arguments), *arguments)


@pytest.mark.parametrize("shape", [(0, 3, 4), (2, 0, 4), (2, 3, 0), (0, 0, 0), (300, 0, 4)])
@pytest.mark.parametrize("least", [False, True])
def test_top_k_with_an_empty_dimension(backend, shape, least):
    height, inner, width = shape
    product = Product(sparse(np.ones((height, inner))), sparse(np.ones((inner, width))))
    arguments = product, torch.arange(height), selection(width, 2, least=least)
    oracle.assert_top_k(top_k(backend, *arguments), *arguments)


def test_arguments_stay_unchanged(backend):
    rng = np.random.default_rng(0)
    product = cases.random_cosines(rng, 9, 6, 0.6)
    arguments = [product, torch.tensor([4, 1]), cases.random_selection(rng, product, 3)]
    arguments = [moved(each, backend.device) for each in arguments]
    before = repr(arguments)
    backend.top_k(*arguments)
    product, rows = arguments[:2]
    backend.neighbour_sums(product, rows, product.right.take(rows), 2, True)
    backend.row_sums(product.left, product.inner_weights)
    backend.transposed(product.left)
    assert repr(arguments) == before


def neighbour_sums(backend, product, rows, votes, k, negatives):
    operands = (moved(each, backend.device) for each in (product, rows, votes))
    found = backend.neighbour_sums(*operands, k, negatives)
    assert [part.dtype for part in found] == [torch.float64, torch.float64, torch.int64]
    return np.array([array(part) for part in found])


@pytest.mark.parametrize(("negatives", "value", "count"), [(False, 4.625, 1), (True, 4.941672, 2)])
def test_neighbour_sums_predict_the_worked_example(backend, negatives, value, count):
    votes = FILM_COSINES.right.take(torch.tensor([2]))
    sums = neighbour_sums(backend, FILM_COSINES, torch.tensor([1]), votes, 30, negatives)
    assert 3.125 + sums[0, 0] / sums[1, 0] == pytest.approx(value, abs=1e-6)
    assert sums[2, 0] == count


def test_neighbour_sums_count_all_ties_but_not_the_row_itself(backend):
    product = cosines([[1, 3], [3, 9], [7, 21], [11, 33], [1, 3.1]])
    sums = neighbour_sums(backend, product, torch.tensor([0]), sparse([[9, 1, 2, 3, 9]]), 1, False)
    assert_allclose(sums[:, 0], [6, 3, 3])


@pytest.mark.parametrize("seed", range(16))
def test_neighbour_sums_match_float64(choice, seed):
    backend, rng = varied(choice, seed)
    height, inner, pairs = rng.integers(1, 30, 3)
    product = cases.random_cosines(rng, height, inner, rng.uniform(0.1, 0.9))
    table = cases.stars(rng, pairs, height, rng.uniform(0.1, 1))
    votes = sparse(table, rng, **cases.random_view(rng, pairs, height))
    rows = torch.from_numpy(rng.integers(height, size=pairs))
    arguments = product, rows, votes, int(rng.choice([1, 3, 40])), bool(rng.integers(2))
    assert_allclose(
        neighbour_sums(backend, *arguments), oracle.neighbour_sums(*arguments), atol=1e-11
    )


@pytest.mark.parametrize(("height", "inner", "pairs"), [(0, 0, 0), (3, 2, 0), (3, 0, 2), (3, 2, 2)])
def test_neighbour_sums_without_votes(backend, height, inner, pairs):
    votes = sparse(np.full((pairs, height), _))
    product = cosines(np.ones((height, inner)))
    sums = neighbour_sums(backend, product, torch.arange(pairs), votes, 2, True)
    assert_array_equal(sums, np.zeros((3, pairs)))


SHAPES = [(0, 0), (0, 3), (3, 0), (1, 1), (17, 9), (5, 40), (40, 5), (30, 30), (25, 12)]


@pytest.mark.parametrize(("seed", "shape"), list(enumerate(SHAPES)))
def test_row_sums_match_float64(choice, seed, shape):
    backend, rng = varied(choice, seed)
    matrix = sparse(cases.stars(rng, *shape, 0.4), rng, **cases.random_view(rng, *shape))
    reads = oracle.dense(matrix)[0]
    for weights in (None, cases.uniform(rng, shape[1], 3)):
        sums, squares = backend.row_sums(
            moved(matrix, backend.device), moved(weights, backend.device)
        )
        factors = np.ones(shape[1]) if weights is None else array(weights)
        assert_allclose(array(sums), reads @ factors, rtol=0, atol=1e-11)
        assert_allclose(array(squares), reads**2 @ factors, rtol=0, atol=1e-11)


def assert_packs(found, table):
    expected = sparse(table)
    assert found.width == expected.width
    for part in ("starts", "ends", "columns", "values"):
        assert_array_equal(array(getattr(found, part)), array(getattr(expected, part)), strict=True)


@pytest.mark.parametrize(("seed", "shape"), list(enumerate(SHAPES)))
def test_from_entries_keeps_the_last_of_repeats(choice, seed, shape):
    backend, rng = varied(choice, seed)
    count = shape[0] * shape[1]
    rows, columns = (rng.integers(max(size, 1), size=count, dtype=np.int32) for size in shape)
    values = rng.integers(-2, 3, len(rows)).astype(np.float32)
    table = np.full(shape, _)
    for row, column, value in zip(rows, columns, values, strict=True):
        table[row, column] = value
    entries = (torch.from_numpy(each).to(backend.device) for each in (rows, columns, values))
    assert_packs(backend.from_entries(*entries, *shape), table)


def test_from_entries_with_more_cells_than_int32_counts(backend):
    rows, columns = torch.tensor([[65536, 0], [5, 5]], dtype=torch.int32, device=backend.device)
    found = backend.from_entries(rows, columns, rows.float() + 1, 70000, 65536)
    assert found.values.tolist() == [1, 65537]
    assert found.counts().nonzero().flatten().tolist() == [0, 65536]


@pytest.mark.parametrize(("seed", "shape"), list(enumerate(SHAPES)))
def test_transposed_packs_the_stored_values(choice, seed, shape):
    backend, rng = varied(choice, seed)
    table = cases.stars(rng, *shape, 0.4) - 1
    matrix = replace(sparse(table, rng), offset=1.5, row_offsets=cases.uniform(rng, shape[0], 2))
    found = backend.transposed(moved(matrix, backend.device))
    assert_packs(found, table.T)
    assert (found.offset, found.row_offsets, found.column_offsets) == (0, None, None)


@pytest.mark.parametrize(("seed", "shape"), list(enumerate(SHAPES)))
def test_lay_out_writes_rows_as_they_read(choice, seed, shape):
    backend, rng = varied(choice, seed)
    table, scales = cases.stars(rng, *shape, 0.4), cases.uniform(rng, shape[0], 2)
    matrix = replace(sparse(table, rng), offset=1.5)
    into = moved(sparse(table * 0), backend.device)
    backend.lay_out(moved(matrix, backend.device), into, 7, scales.to(backend.device))
    expected = sparse((table - 1.5) * array(scales)[:, None])
    assert_array_equal(array(into.columns), array(expected.columns) + 7)
    assert_array_equal(array(into.values), array(expected.values))


@pytest.mark.parametrize(("seed", "shape"), list(enumerate(SHAPES)))
@pytest.mark.parametrize("in_place", [False, True])
def test_merge_sets_adds_and_removes_entries(choice, seed, shape, in_place):
    backend, rng = varied(choice, seed)
    table, changed = cases.stars(rng, *shape, 0.5), cases.stars(rng, *shape, 0.5) + 10
    is_removed = ~np.isnan(changed) & (rng.random(shape) < 0.4)
    expected = np.where(is_removed, _, np.where(np.isnan(changed), table, changed))
    changes = moved(sparse(np.where(is_removed, -1, changed)), backend.device)
    changes.values[changes.values == -1] = float("nan")

    # Each row has room for twice its width, and a row that moves takes the second half.
    roomy = moved(sparse(np.ones((shape[0], 2 * shape[1]))), backend.device)
    packed = moved(sparse(table), backend.device)
    backend.lay_out(packed, roomy, 0, None)
    matrix = replace(roomy, ends=roomy.starts + packed.counts(), width=shape[1])
    starts = matrix.starts + (0 if in_place else shape[1])
    merged = replace(matrix, starts=starts, ends=backend.merge(matrix, changes, starts))
    assert_packs(backend.transposed(merged), expected.T)
    assert_array_equal(array(merged.entries()[1]), np.nonzero(~np.isnan(expected))[1])
