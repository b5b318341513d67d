"""`auto`, `nearby`, `trending` and `recommend_again`."""

import numpy as np
import pytest
from pytest import approx

from gpucf import InvalidInput, Recommender
from gpucf.data import blocks
from gpucf.data.times import NO_TIME
from gpucf.engine import trend
from gpucf.engine.methods import auto, nearby
from gpucf.engine.model import Model
from tests.oracle import assert_matches
from tests.timeline import Timeline, random_log

LOG = random_log(0)
ORACLE = Timeline(LOG)
BLEND = {"nearby_share": 2, "recency": 1, "power": 2, "trend": 1.5, "popularity": 0.2}
NOW = LOG[-1][3] + 1


def personal(ranking):
    return [entry for entry in ranking if not entry.popular]


@pytest.mark.parametrize("memory_bytes", [None, 20_000])
def test_the_blend_follows_its_formula(build, memory_bytes, monkeypatch):
    monkeypatch.setattr(blocks, "ROWS_PER_BLOCK", 100)
    if memory_bytes:
        monkeypatch.setattr(nearby, "_LARGEST_TILE", 100)
    model = build(LOG, memory_bytes=memory_bytes, recommend={**BLEND, "shrink": 0})
    users = ORACLE.users[:3] if model.backend == "triton" else ORACLE.users
    for user, found in zip(users, model.recommend_many(users), strict=True):
        history = ORACLE.histories[user]
        expected = ORACLE.ranked(ORACLE.blend(history, user, **BLEND, half_life=50), history)
        assert_matches(personal(found), expected, 10)
    cart = [7, 3, 11]
    expected = ORACLE.ranked(ORACLE.blend(cart, None, **BLEND, half_life=50), cart)
    assert_matches(model.recommend_for([ORACLE.items[at] for at in cart]), expected, 10)


def test_a_cart_halves_a_trend_that_was_not_set():
    cart, halved = ORACLE.items[:2], {"trend": auto.TIMED.trend / 2}
    found = Recommender(LOG).recommend_for(cart)
    assert found == Recommender(LOG, recommend=halved).recommend_for(cart)
    assert found != Recommender(LOG, recommend={"trend": auto.TIMED.trend}).recommend_for(cart)


def test_nearby_and_trending_follow_theirs(build):
    model = build(LOG, recommend={"method": "nearby", "half_life": 0.2})
    history = ORACLE.histories["u1"]
    assert_matches(model.recommend("u1"), ORACLE.ranked(ORACLE.nearby(history, 1), history), 10)
    assert_matches(model.trending(), ORACLE.ranked(ORACLE.lately(0.2 * len(LOG)) / len(LOG)), 10)


def test_bulk_lists_equal_single_ones():
    model = Recommender(
        random_log(1, users=400, items=120, density=0.1), recommend={"ease_share": 1}
    )
    table = model.all_recommendations(5)
    for row in range(0, len(table), 37):
        assert table.scores[row] == approx(model.recommend(table.ids[row], 5).scores, rel=1e-4)


@pytest.mark.parametrize("settings", [{}, {"ease_share": 1}, {"method": "nearby"}])
def test_explanations_add_up_and_name_the_item(settings):
    model = Recommender([(*row[:4], "Purchase") for row in LOG], recommend=settings)
    model.describe_items([(item, item.upper()) for item in ORACLE.items])
    for entry in model.recommend("u1", 3):
        why = model.explain("u1", entry.id)
        assert why.base + sum(term.contribution for term in why.contributions) == approx(why.value)
        assert why.value == approx(entry.score, rel=1e-5)
        assert why.source == ("items" if "method" in settings else "both")
        items = [term for term in why.contributions if term.source == "item"]
        assert len({term.id for term in items}) == len(items) > 0
        assert all(term.reason == f"because you bought {term.id.upper()}" for term in items)


def shoppers(*orders):
    """Ten customers for each run of baskets."""
    return [
        (f"{number}-{customer}", item, 1, 10**9 + 100 * customer + day, "purchase")
        for number, baskets in enumerate(orders)
        for customer in range(10)
        for day, basket in enumerate(baskets)
        for item in basket.split()
    ]


@pytest.mark.parametrize("method", ["auto", "nearby"])
def test_the_latest_item_leads_for_a_user_and_in_a_cart(method):
    model = Recommender(
        shoppers(["tent", "mat"], ["beans", "grinder"]), recommend={"method": method}
    )
    for item, follower in [("tent", "mat"), ("beans", "grinder")]:
        model.record("me", item, "purchase")
        assert model.recommend("me")[0].id == follower
    assert model.recommend_for(["beans", "tent"])[0].id == "mat"
    assert model.recommend_for(["beans", "tent", "beans"])[0].id == "grinder"


def test_what_is_bought_together_counts_both_ways_and_what_came_before_counts_less():
    model = Recommender(shoppers(["before", "a b c", "after"]), recommend={"method": "nearby"})
    for item, others in [("a", "bc"), ("c", "ab")]:
        scores = {entry.id: entry.score for entry in model.recommend_for([item])}
        assert scores["after"] > scores[others[0]] == approx(scores[others[1]])
        assert scores[others[0]] > scores["before"]


@pytest.fixture
def no_refits(monkeypatch):
    monkeypatch.setattr(Model, "_refit_due", lambda self: False)


@pytest.mark.usefixtures("no_refits")
@pytest.mark.parametrize("half_life", [None, "2d"])
def test_the_trend_follows_each_write_and_takes_back_what_is_removed(half_life):
    model = Recommender(LOG, recommend={"half_life": half_life})
    before = model.trending(99)
    for number in range(9):
        model.record(f"fan{number}", "hit", "view", timestamp=NOW + number)
        model.record("fan0", "spam", "view", timestamp=NOW + number)
    assert model.trending()[0].id == model.recommend("nobody")[0].id == "hit"
    assert "spam" not in model.trending(5).ids
    assert model.recommend("nobody")[0].popular
    for number in range(9):
        model.delete_user(f"fan{number}")
    assert_matches(model.trending(99), [entry[:2] for entry in before], 99)


@pytest.mark.usefixtures("no_refits")
def test_between_refits_the_trend_is_near_that_of_a_rebuild():
    model = Recommender(LOG[:-20])
    for user, item, _, time, event in LOG[-20:]:
        model.record(user, item, event, timestamp=time)
    rebuilt = Recommender(LOG).trending(99)
    assert dict(e[:2] for e in model.trending(99)) == approx(dict(e[:2] for e in rebuilt), rel=0.01)


def test_a_half_life_goes_by_the_calendar():
    rows = [("a", "old", 1, "2024-01-01", "view"), ("b", "new", 1, "2024-01-29", "view")]
    assert Recommender(rows, recommend={"half_life": "14d"}).trending().scores == approx(
        [0.8, 0.2], abs=1e-5
    )
    with pytest.raises(InvalidInput, match="such as 14d, or a share"):
        Recommender(recommend={"half_life": 14})


def test_with_no_times_trending_is_most_used_and_filters_apply():
    model = Recommender([("a", "x"), ("b", "x"), ("a", "y"), ("c", "z"), ("b", "z"), ("a", "z")])
    model.describe_items([("y", None, ["sale"])])
    assert model.trending().ids == ["z", "x", "y"]
    model.hide_item("z")
    assert (model.trending(offset=1).ids, model.trending(tags="sale").ids) == (["y"], ["y"])
    assert Recommender().trending() == Recommender().recommend_again("a") == []


def test_a_return_is_no_reason_to_buy_again():
    model = Recommender([("me", item, 5, 10**9, "purchase") for item in ("kept", "partly")])
    model.record_many([("me", "partly", 1, 10**9 + 1, "return")])
    kept, partly = model.recommend_again("me").scores
    assert kept >= partly * 0.95


def test_again_lists_own_likes_by_habit(build):
    done = ["once", "often", "often", "often", "returned", "latest"]
    model = build([("me", item, 1, 10**9 + day, "purchase") for day, item in enumerate(done)])
    model.record_many([("me", "returned", "return"), ("other", "theirs", "purchase")])
    assert model.recommend_again("me").ids == ["often", "latest", "once"]
    assert model.recommend_again("me", exclude=["often"], n=1).ids == ["latest"]
    assert model.recommend_again("nobody") == []


def test_on_large_data_a_table_waits_for_a_recompute_and_then_outlives_refits(
    monkeypatch, tmp_path
):
    monkeypatch.setattr(auto, "_MOST_PAIRS_TO_LEARN_WHEN_ASKED", 0)

    def sources(model):
        return model.explain("u1", model.recommend("u1")[0].id).source

    model = Recommender(LOG)
    assert sources(model) == "users"
    model.recompute()
    model.record_many([(f"passing{number}", "i1", "view") for number in range(400)])
    for number in range(400):
        model.delete_user(f"passing{number}")
    assert sources(model) == "both"
    model.save(tmp_path / "model")
    assert Recommender.load(tmp_path / "model").recommend("u1") == model.recommend("u1")


@pytest.mark.parametrize("timestamp", [None, "2999-01-01"])
def test_one_new_rating_on_an_old_file_leaves_other_lists_almost_as_they_were(real_data, timestamp):
    model = Recommender(real_data / "ml-latest-small-2016/ratings.csv")
    users = [str(user) for user in range(2, 672)]
    model.recompute()
    before = model.recommend_many(users)
    model.rate("1", "260", 5, timestamp)
    for _ in range(2):
        kept = [
            len({*a.ids} & {*b.ids})
            for a, b in zip(before, model.recommend_many(users), strict=True)
        ]
        assert np.mean(kept) > 9.7
        model.recompute()


def test_a_partial_return_is_no_recent_use():
    model = Recommender([(f"u{n}", "toaster", 2, 10**8 + n, "purchase") for n in range(60)])
    model.record_many(LOG)
    before = model.trending(100)
    model.record_many([(f"u{n}", "toaster", 1, NOW, "return") for n in range(60)])
    model.recompute()
    assert model.trending(100).ids[-1] == before.ids[-1] == "toaster"


def test_by_the_calendar_a_date_in_the_future_leaves_the_trend_alone():
    model = Recommender(LOG, recommend={"half_life": "14d"})
    before = model.trending()
    model.rate("stray", "late", 1, timestamp="2290-01-01")
    for _ in range(2):
        assert model.trending().scores == approx(before.scores, rel=0.01)
        model.recompute()


def test_a_sample_of_the_times_dates_all_uses_closely(monkeypatch):
    exact = Recommender(LOG, recommend={"half_life": 0.3}).trending(100)
    monkeypatch.setattr(trend, "_MOST_MARKS", 200)
    sampled = Recommender(LOG, recommend={"half_life": 0.3}).trending(100)
    assert sampled.scores != exact.scores
    assert sampled.scores == approx(exact.scores, rel=0.02)


@pytest.mark.parametrize("count", [1, 40, 700, 2999, 3000, 5000])
@pytest.mark.parametrize("misleading", [False, True])
def test_the_latest_times_are_exact_whatever_the_sample_says(count, misleading):
    times = np.random.default_rng(count).integers(0, 900, 3000)
    times[:: trend._SAMPLE_STEP] += 1000 * misleading
    since, found = trend._latest([times[:2540], times[2540:]], count)
    ascending = np.sort(times)
    assert since == (ascending[-count] if count < len(times) else NO_TIME)
    assert found.tolist() == ascending[ascending >= since].tolist()
