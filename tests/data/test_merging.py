"""`merge_users` in the library. test_any_mix.py and test_batches.py mix it with other writes."""

import random

import pytest
from pytest import approx

from gpucf import InvalidInput, Recommender, UnknownId
from gpucf.data.ledger import Ledger

START = 1_700_000_000


def stored(model):
    return sorted(model.interactions().rows(), key=str)


def scores(ranking):
    return dict(zip(ranking.ids, ranking.scores, strict=True))


def crowd(rng):
    rows = [(f"u{u}", f"i{i}") for u in range(200) for i in rng.sample(range(60), 30)]
    return [(*pair, 1, START - rng.randrange(9999), "view") for pair in rows]


@pytest.mark.parametrize("seed", range(4))
def test_it_equals_the_same_history_under_the_account(seed):
    rng = random.Random(seed)
    others = crowd(rng)
    merged, direct = (Recommender(others, events={"buy": 3}) for _ in range(2))
    merged.trending()  # so that the trend follows the writes, and is not worked out anew
    for second in range(60):
        user, item = rng.choice(["phone", "laptop", "ann"]), f"i{rng.randrange(12)}"
        call, what = rng.choice([("rate", rng.randint(0, 5)), *[("record", "buy")] * 3])
        getattr(merged, call)(user, item, what, timestamp=START + second)
        getattr(direct, call)("ann", item, what, timestamp=START + second)
    merged.merge_users("phone", "laptop")
    merged.merge_users("laptop", "ann")
    assert stored(merged) == stored(direct)
    for ask in (
        lambda model: model.trending(60),
        lambda model: model.recommend("ann", 60),
        lambda model: model.recommend_again("ann", 60),
        lambda model: model.similar_items("i3", 60),
    ):
        assert scores(ask(merged)) == approx(scores(ask(direct)), abs=1e-6)
    with pytest.raises(UnknownId):
        merged.user_ratings("phone")


@pytest.mark.parametrize(
    ("visitors_time", "accounts_time", "kept"),
    [(START, START, 1), (None, None, 1), (START, None, 1), (None, START, 5), (START, START + 1, 5)],
)
def test_no_time_is_the_earliest_and_the_source_wins_a_tie(visitors_time, accounts_time, kept):
    model = Recommender([("visitor", "x", 1, visitors_time), ("ann", "x", 5, accounts_time)])
    model.merge_users("visitor", "ann")
    assert list(model.ratings()) == [("ann", "x", kept)]


def test_equal_events_all_count_and_a_busy_counter_stays_small():
    model = Recommender()
    for user in ("visitor", "ann"):
        model.record(user, "x", "view", timestamp=START)
        model.increment_many([(user, "y", 1)] * 16)
    model.merge_users("visitor", "ann")
    assert scores(model.user_ratings("ann")) == {"x": 2, "y": 32}
    hours = {row.timestamp.hour for row in stored(model) if row.item == "y"}
    assert len(stored(model)) == 2 + 16 * len(hours)


def test_renames_repeats_and_merges_that_do_nothing():
    model = Recommender()
    model.merge_users("nobody", "ann")
    model.rate_many([(7, "x", 4), ("bob", "x", 2)])
    for source, into in [(7, "7"), ("nobody", "bob"), ("nobody", "new"), (7, "ann"), (7, "bob")]:
        model.merge_users(source, into=into)
    assert sorted(model.ratings()) == [("ann", "x", 4), ("bob", "x", 2)]
    with pytest.raises(InvalidInput, match="into"):
        model.merge_users("ann", "")


def test_logins_neither_refit_nor_read_the_whole_ledger(monkeypatch):
    model = Recommender(crowd(random.Random(0)))
    fit = model._model.fit
    monkeypatch.delattr(Ledger, "records")
    for n in range(20):
        model.record(f"visitor{n}", "new", "view")
        model.merge_users(f"visitor{n}", f"u{n}")
    assert model._model.fit is fit
    assert set(model.item_ratings("new", 50).ids) == {f"u{n}" for n in range(20)}
