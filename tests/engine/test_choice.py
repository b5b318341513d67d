"""What a recompute chooses by itself, and when it leaves the fixed values alone."""

import numpy as np
import pytest
from pytest import approx

from gpucf import Client, Recommender
from gpucf.engine.choosing import choice
from gpucf.engine.choosing.search import Search
from tests.oracle import EXAMPLE
from tests.services import work_off
from tests.timeline import fads


def noise(seed, timed):
    rng = np.random.default_rng(seed)
    pairs = zip(
        rng.integers(600, size=9000).tolist(), rng.integers(300, size=9000).tolist(), strict=True
    )
    return [(*pair, 1, 10**9 + at, "view") if timed else pair for at, pair in enumerate(pairs)]


def chosen(rows, **options):
    model = Recommender(rows, **options)
    model.recompute()
    return model.choice


def test_fads_get_a_short_half_life_whatever_the_memory():
    found = chosen(fads())
    assert found.values["half_life"] < 0.01
    assert found.ndcg > found.fixed_ndcg
    assert chosen(fads(), memory_bytes=1 << 20).values == found.values


def test_what_is_set_is_not_chosen_and_other_methods_choose_nothing():
    assert "half_life" not in chosen(fads(), recommend={"half_life": "1h"}).values
    assert chosen(fads(), recommend={"method": "user"}) is None


@pytest.mark.parametrize("timed", [False, True])
@pytest.mark.parametrize("seed", range(4))
def test_noise_keeps_the_fixed_values(seed, timed):
    found = chosen(noise(seed, timed))
    assert (found.values, found.timed) == ({}, timed)
    assert found.lists > 300


@pytest.mark.parametrize("rows", [[], EXAMPLE, fads(1000)])
def test_so_does_tiny_data(rows):
    assert (chosen(rows).values, chosen(rows).lists) == ({}, 0)


def test_large_data_is_chosen_on_a_sample_of_users(monkeypatch):
    whole = chosen(fads())
    monkeypatch.setattr(choice, "_MOST_PAIRS", 6000)
    assert 0.4 < chosen(fads()).lists / whole.lists < 0.6


def test_of_settings_within_noise_the_cheapest_is_taken():
    class Made:
        given = frozenset()
        marks_of = staticmethod(lambda v: noise + 0.2 * v["gain"] + v["costly"] * (luck + 0.001))

        def values(self, keys):
            return {"gain": 0, "costly": 1} | keys

        def serving_cost(self, keys):
            return self.values(keys)["costly"]

    noise, luck = np.random.default_rng(0).normal(0, 0.1, (2, 500))
    trials, luck = Made(), luck - luck.mean()
    search = Search(trials, trials.marks_of(trials.values({})))
    ladders = {"gain": (0, 1), "costly": (0, 1)}
    search.climb(search.finalists[0], ladders, lambda t, keys: t.marks_of(t.values(keys)))
    assert search.best().keys == {"gain": 1, "costly": 0}


def test_a_large_load_is_chosen_for_and_every_worker_follows(server, monkeypatch):
    monkeypatch.setattr(choice, "_LARGE_LOAD", 10_000)
    client, model = Client(server.url), Recommender(fads())
    client.rate_many(fads())
    assert client.status().choice is None
    work_off(server.url)
    model.recompute()
    assert client.status().choice.values == model.choice.values != {}

    for target in (client, model):
        for number in range(5):
            target.record(f"u{number}", "i470", "view", timestamp=2 * 10**9 + number)
    jobs = (
        client.submit.recommend("u9"),
        client.submit.trending(),
        client.submit.recommend_again("u1"),
    )
    work_off(server.url)  # a new worker, which starts from the snapshot
    expected = model.recommend("u9"), model.trending(), model.recommend_again("u1")
    for job, ranking in zip(jobs, expected, strict=True):
        assert (job.result(0).ids, job.result(0).scores) == (ranking.ids, approx(ranking.scores))
    client.replace_all(EXAMPLE)
    assert client.status().choice is None
