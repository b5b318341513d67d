"""What one call asks of a GPU. Each launch takes the host microseconds, and each wait more."""

from functools import cache

import numpy as np
import pytest
from pytest import approx

from gpucf import Recommender
from gpucf.engine.labelled import adopt_table, labelled_table
from tests.pretend_cuda import counting, pretend_cuda

BLEND = {"nearby_share": 0.5, "ease_share": 1, "trend": 1, "recency": 0.5}
SETTINGS = {"user": {"method": "user"}, "auto": BLEND}


@cache
def ratings():
    rng = np.random.default_rng(0)
    rows = [
        (f"u{user}", f"i{item}", float(rng.integers(1, 6)), int(rng.integers(1e9, 1.5e9)))
        for user in range(40)
        for item in rng.choice(90, 30, replace=False)
    ]
    return [
        *rows,
        ("loner", "odd", 5, 10**9),
        ("other", "odd", 5, 10**9),
        ("other", "i0", 1, 10**9),
    ]


@pytest.fixture(scope="module", params=SETTINGS)
def pair(request):
    """The same data on a pretend GPU and on the CPU, after a write and its queries."""
    settings = {"recommend": SETTINGS[request.param] | {"k": 16}}
    on_cpu = Recommender(ratings(), "cpu", **settings)
    with pretend_cuda():
        on_gpu = Recommender(ratings(), "cuda:1", **settings)
        source, model = on_cpu._model, on_gpu._model
        for name in source.method.tables(source.fit):  # the interpreter is slow to learn them
            table = labelled_table(source.matrix.ids["item"], source.table(name))
            model.learned.by_name[name] = adopt_table(
                model.backend, model.matrix.ids["item"], table
            )
        for each in (on_gpu, on_cpu):
            each.hide_item("i1")
            each.rate("u0", "i2", 4)
            each.recommend_many(["u0", "nobody"])
            each.similar_users("u0")
            each.predict("u0", "i3")
        yield on_gpu, on_cpu


def counted(pair, call):
    """The GPU's answer and its counts. The answer must be the CPU's."""
    with counting() as counts:
        found = call(pair[0])
    expected = call(pair[1])
    if hasattr(found, "ids"):
        assert found.ids
        assert found.ids == expected.ids
        assert found.scores == approx(expected.scores, abs=1e-6)
    else:
        assert found == approx(expected)
    return found, counts


def assert_within(counts, operations, syncs):
    assert counts.operations <= operations, counts
    assert counts.syncs <= syncs, counts


def test_recommend(pair, monkeypatch):
    monkeypatch.setattr("gpucf.kernels.gpu.picking.FEW_KEYS", 20)  # as if the rows were wide
    found, counts = counted(pair, lambda r: r.recommend("u1", exclude=["i5"]))
    assert not found[-1].popular
    assert_within(counts, 60, 4)
    assert counts.of("driver") == 0


def test_recommend_with_popular_items_to_fill_the_list(pair):
    found, counts = counted(pair, lambda r: r.recommend("loner", 90))
    assert found[-1].popular
    assert_within(counts, 60, 4)


def test_an_unknown_user_takes_nothing(pair):
    assert_within(counted(pair, lambda r: r.recommend("nobody", exclude=["i5"]))[1], 0, 0)
    assert_within(counted(pair, lambda r: r.trending())[1], 0, 0)


def test_similar_users(pair):
    assert_within(counted(pair, lambda r: r.similar_users("u1"))[1], 12, 1)


def test_predict(pair):
    found, counts = counted(pair, lambda r: r.predict("u1", "i3"))
    assert found.neighbours
    assert_within(counts, 45, 4)


def test_a_write_takes_nothing_until_the_next_read(pair):
    before = counted(pair, lambda r: r.recommend("u2"))[1]
    with counting() as counts:
        for each in pair:
            each.rate("u2", "i7", 5)
    assert_within(counts, 0, 0)
    after = counted(pair, lambda r: r.recommend("u2"))[1]
    assert_within(after, before.operations + 54, before.syncs + 12)
