"""What a recompute chooses by itself, and when it leaves the fixed values alone."""

from collections import Counter, defaultdict

import numpy as np
import pytest
import torch
from pytest import approx

from gpucf import Client, Recommender
from gpucf.engine.choosing import choice
from gpucf.engine.choosing.search import Search
from gpucf.engine.methods.auto import blend_of
from gpucf.store import upkeep
from gpucf.store.keys import Namespace
from gpucf.store.link import Link
from tests.oracle import EXAMPLE
from tests.services import wait_until, work_off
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
    for target in (client, model):
        target.configure(recommend={"method": "user"})
    assert client.status().choice is model.choice is None
    client.configure(recommend={"method": "auto"})
    client.replace_all(EXAMPLE)
    assert client.status().choice is None


def test_lists_that_were_cached_before_a_table_came_are_made_again(service, client):
    client.rate_many(fads()).job.result()
    assert [client.recommend("u9").cached for _ in range(2)] == [False, True]
    namespace = Namespace(client.namespace)
    learned = service.redis.hget(meta := f"{namespace.prefix}meta", "learned")
    wait_until(
        lambda: (
            Link(service.url).run(upkeep.request_compaction(namespace))
            or service.redis.hget(meta, "learned") != learned
        )
    )
    assert [client.recommend("u9").cached for _ in range(2)] == [False, True]


@pytest.fixture
def untimed():
    model = Recommender([row[:2] for row in fads(6000)])
    model.recompute()
    return model


@pytest.mark.parametrize("default", [{"k": 300}, {"method": "auto"}, {"centre": "liking"}])
def test_writing_out_a_default_changes_no_list(untimed, default):
    before = untimed.recommend("u9")
    untimed.configure(recommend=default)
    assert untimed.recommend("u9").scores == before.scores


def test_a_choice_stands_until_the_next_though_times_come(untimed):
    before = blend_of(untimed._model.fit)
    untimed.record_many([(f"late{n}", "i1", "view") for n in range(1000)])
    assert untimed._model.fit.is_timed
    assert blend_of(untimed._model.fit) == before


def test_a_model_loaded_under_other_settings_chooses_again(tmp_path):
    model = Recommender(fads())
    model.recompute()
    model.save(tmp_path / "model")
    loaded = Recommender.load(tmp_path / "model", recommend={"half_life": 0.3})
    loaded.recompute()
    assert "half_life" in model.choice.values.keys() - loaded.choice.values.keys()


def test_an_item_newer_than_the_tables_is_recommended_whatever_was_chosen():
    model = Recommender(fads())
    model.recompute()
    own = model.user_ratings("u9").ids
    model.record_many([(f"new{n}", item, "view") for n in range(20) for item in (*own, "new")])
    assert model.recommend("u9").ids[0] == "new"


@pytest.mark.parametrize("timed", [False, True])
def test_the_baselines_are_judged_on_the_same_lists(timed):
    rng = np.random.default_rng(1)
    pairs = zip(rng.integers(300, size=4000), rng.zipf(1.2, 4000) % 400, strict=True)
    rows = [(f"u{u}", f"i{i}", 1, 10**9 + n, "view") for n, (u, i) in enumerate(pairs)]
    model = Recommender(rows if timed else [row[:2] for row in rows])._model
    found, marks = choice.choose(model), defaultdict(list)
    for holdout in choice._holdouts(model):
        past, ids = list(holdout.model.ledger.interactions().rows()), holdout.model.matrix.ids
        counts = {"rated": Counter(item for _, item in {row[:2] for row in past})}
        for share in (0.05, 0.01, 0.002) if timed else ():
            latest = sorted(past, key=lambda row: row.timestamp)[-int(len(past) * share) :]
            counts[share] = Counter(row.item for row in latest)
        users, had = holdout.known.users, {row[:2] for row in past}
        for name, used in counts.items():
            order = sorted(used, key=lambda item, used=used: (-used[item], item))
            lists = torch.full((len(users), 10), -1)
            for at, user in enumerate(users):
                best = [item for item in order if (ids["user"].names[user], item) not in had][:10]
                lists[at, : len(best)] = torch.from_numpy(ids["item"].find(best))
            marks[name] += holdout.known.marks(users, lists, 10).ndcg.tolist()
    assert len(marks["rated"]) == found.lists > 100
    assert found.most_rated_ndcg == approx(np.mean(marks.pop("rated")))
    assert found.lately_ndcg == (approx(max(map(np.mean, marks.values()))) if timed else None)
    assert 0 < found.margin < found.ndcg


def test_too_few_lists_to_choose_by_are_still_scored(monkeypatch):
    monkeypatch.setattr(choice, "_FEWEST_LISTS", 10**6)
    monkeypatch.setattr(choice, "_MOST_LISTS", 10**7)
    model = Recommender(fads(6000))
    model.recompute()
    assert model.choice.values == {}
    assert model.choice.ndcg == model.choice.fixed_ndcg > model.choice.most_rated_ndcg
