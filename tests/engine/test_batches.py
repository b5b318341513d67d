"""However writes are batched, the model ends the same, and a batch costs one change."""

import random
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
import scipy.sparse
from pytest import approx

from gpucf import Recommender
from gpucf.data.interactions import Interactions
from gpucf.data.meaning import Meaning
from gpucf.data.times import SECOND
from gpucf.engine.listing import answer_all
from gpucf.engine.matrix import Matrix
from gpucf.engine.model import Model
from gpucf.engine.orientation import Rows
from gpucf.kernels.choose import choose_backend
from gpucf.loads import Writes
from gpucf.settings import Settings

START = 1_700_000_000
SETTINGS = Settings.of(feedback="implicit", events={"buy": 3})


class Collected(Writes, list):
    def _write(self, build):
        self.append(replace(build().write, time=(START + len(self)) * SECOND))


def stream(seed, pairs, count):
    rng, writes = random.Random(seed), Collected()

    def pair():
        return f"u{int(rng.random() ** 3 * 120)}", f"i{int(rng.random() ** 3 * 80)}"

    first = rng.sample([(f"u{u}", f"i{i}") for u in range(100) for i in range(70)], pairs)
    writes.rate_many([(*ids, 1, START - rng.randrange(9999)) for ids in first])
    logged = [(*pair(), 1, START - n, "view") for n in range(4)]
    calls = {
        lambda: writes.rate(*pair(), rng.randint(0, 5)): 10,
        lambda: writes.record(*pair(), rng.choice(["view", "buy", "dislike"])): 10,
        lambda: writes.increment_many([(*pair(), 1) for _ in range(rng.randrange(4))]): 5,
        lambda: writes.rate_many(rng.sample(logged, 2)): 2,
        lambda: writes.unrate(*pair()): 4,
        lambda: [writes.delete_user(pair()[0]) for _ in range(2)]: 0.3,
        lambda: [writes.delete_item(pair()[1]) for _ in range(2)]: 0.3,
        lambda: [writes.merge_users(f"u{rng.randrange(130)}", pair()[0]) for _ in range(2)]: 2,
        lambda: writes.hide_item(pair()[1]): 0.3,
    }
    for call in rng.choices(list(calls), list(calls.values()), k=count):
        call()
    return writes


def applied(writes, size):
    model = Model.of(choose_backend(), Interactions.empty(), SETTINGS, Meaning())
    for start in range(0, len(writes), size):
        model.apply(writes[start : start + size])
    return model


@pytest.mark.parametrize(("seed", "pairs"), [(0, 5), (1, 980), (2, 1100), (3, 5000)])
def test_any_batching_gives_the_same_data_refits_and_answers(seed, pairs):
    writes = stream(seed, pairs, 400)
    singly, *others = (applied(writes, size) for size in (1, 7, len(writes)))
    for model in others:
        assert (model.fit.rating_count, model._changes) == (
            singly.fit.rating_count,
            singly._changes,
        )
        found, expected = Recommender.of_model(model), Recommender.of_model(singly)
        assert sorted(found.interactions().rows(), key=str) == sorted(
            expected.interactions().rows(), key=str
        )
        for ask in (
            lambda model: model.trending(80),
            lambda model: model.recommend("u3", 80),
            lambda model: model.item_ratings(min(model.ratings().items), 200),
        ):
            lists = ask(found), ask(expected)
            scores = [dict(zip(each.ids, each.scores, strict=True)) for each in lists]
            assert scores[0] == approx(scores[1], abs=1e-6)


@pytest.mark.parametrize("pairs", [5, 7000])
def test_a_stream_is_one_change_and_leaves_the_items_alone_until_they_are_read(pairs, monkeypatch):
    writes = stream(0, pairs, 0)
    for n in range(50):
        writes.rate(f"u{n}", "i0", 2)
        writes.increment(f"u{n}", "i0")
        writes.hide_item("i9")
    model, calls = applied(writes[:1], 1), []
    for owner, name in ((Matrix, "set"), (Rows, "_merge")):
        whole = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *a, f=whole, n=name: calls.append(n) or f(*a))
    model.apply(writes[1:])
    assert calls.count("set") == 1
    assert ("_merge" in calls) == (pairs == 5)  # small data is refitted
    found = Recommender.of_model(model).item_ratings("i0", 50)
    assert dict(zip(found.ids, found.scores, strict=True)) == {f"u{n}": 3 for n in range(50)}


def test_logins_do_not_break_a_stream_up(monkeypatch):
    writes = stream(0, 7000, 0)
    for n in range(2):
        writes.record(f"u{n + 50}", "new", "view")
        writes.merge_users(f"u{n}", f"account{n}")
        writes.record(f"account{n}", "new", "view")
    model, calls, whole = applied(writes[:1], 1), [], Matrix.set
    monkeypatch.setattr(Matrix, "set", lambda *a: calls.append(a) or whole(*a))
    model.apply(writes[1:])
    assert len(calls) == 2
    assert len(Recommender.of_model(model).user_ratings("account1", 100)) == 71


@pytest.mark.parametrize("seed", range(3))
def test_no_later_write_changes_a_detached_view(seed):
    writes = stream(seed, 3000, 400)
    model, twin = applied(writes[:100], 7), applied(writes[:100], 7)
    model.refit(), twin.refit()
    view = model.detached()
    for write in writes[100:]:
        model.apply([write])
        model.matrix.rows("user"), model.matrix.rows("item")
    for kind in ("recommend", "similar_users", "similar_items"):
        found, expected = (answer_all(each, kind, 10, hide=False) for each in (view, twin))
        assert list(found.ids) == list(expected.ids)
        assert found.scores == approx(expected.scores, abs=1e-6)


def test_the_first_write_does_not_copy_the_matrix():
    ratings = scipy.sparse.random(1000, 1000, 0.5, "csr", np.float32, np.random.default_rng(0))
    Recommender(ratings[:9]).rate(1, 1, 1)  # loads what is loaded on first use
    model = Recommender(ratings)
    places = [model._model.matrix.rows(side).values.data_ptr() for side in ("user", "item")]
    tracemalloc.start()
    model.rate(3, 4, 5)
    model.unrate(4, ratings[4].indices[0])
    assert model.user_ratings(3, 1)[0][:2] == ("4", 5)
    assert model.item_ratings(4, 1)[0][:2] == ("3", 5)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 3 * ratings.nnz  # bytes
    assert places == [model._model.matrix.rows(s).values.data_ptr() for s in ("user", "item")]
    expected = ratings.todok()
    expected[3, 4], expected[4, ratings[4].indices[0]] = 5, 0
    assert {(int(u), int(i)): v for u, i, v in model.interactions()} == dict(expected.items())
