"""What holds with no setting but the method."""

from collections import Counter

import numpy as np
import pytest
from pytest import approx

from gpucf import Recommender, Settings
from gpucf.files import as_ratings
from tests.oracle import Oracle, assert_matches, random_ratings

# The lowest rating, a plain dislike, a plain like and the highest.
SCALES = [(1, 2, 4, 5), (0, 3, 7, 10), (-10, -1, 4, 10)]
methods = pytest.mark.parametrize("method", ["user", "item", "ease"])
scales = pytest.mark.parametrize(("worst", "bad", "good", "best"), SCALES)


def scores(rows, method, worst, best):
    """My personal scores. A stranger uses both ends of the scale."""
    rows = [*rows, ("stranger", "low", worst), ("stranger", "high", best)]
    found = Recommender(rows, recommend={"method": method}).recommend("me", 99)
    return {entry.id: entry.score for entry in found}


def group(name, size, **ratings):
    return [(f"{name}{n}", item, value) for n in range(size) for item, value in ratings.items()]


@methods
@scales
def test_an_item_that_neighbours_only_disliked_is_not_recommended(method, worst, bad, good, best):
    rows = [("me", "a", best), *group("twin", 5, a=best, liked=good, flop=bad)]
    found = scores(rows, method, worst, best)
    assert found["liked"] > 0
    assert "flop" not in found


@methods
@scales
def test_neighbours_dislikes_count_against_an_item(method, worst, bad, good, best):
    rows = [("me", "a", best), *group("fan", 6, a=best, calm=good, divisive=good)]
    found = scores([*rows, *group("critic", 2, a=best, divisive=bad)], method, worst, best)
    assert found["calm"] > found["divisive"]


@methods
@scales
def test_my_dislike_counts_against_what_goes_with_it(method, worst, bad, good, best):
    rows = [*group("x", 4, a=best, hated=best, sequel=best), *group("y", 4, a=best, b=best, c=best)]
    before = scores([*rows, ("me", "a", best)], method, worst, best)
    after = scores([*rows, ("me", "a", best), ("me", "hated", bad)], method, worst, best)
    assert before["sequel"] == approx(before["c"], rel=1e-4)
    assert after.get("sequel", 0) < 0.99 * after["c"]


@methods
@pytest.mark.parametrize(("good", "best"), [(4, 5), (8, 10)])
def test_a_good_rating_is_a_like_even_among_better_ones(method, good, best):
    rows = [("me", "a", good), *group("twin", 3, a=best, b=good), *group("other", 9, c=best)]
    [first, *_] = Recommender(rows, recommend={"method": method}).recommend("me")
    assert (first.id, first.popular) == ("b", False)


@pytest.mark.parametrize("stray", [10, -5])
def test_a_stray_rating_changes_no_likes(stray):
    rows = random_ratings(3)
    clean, upset = Recommender(rows), Recommender([*rows, ("typo", "elsewhere", stray)])
    assert upset.recommend("u1", 5).ids == clean.recommend("u1", 5).ids


@methods
def test_lists_do_not_depend_on_the_unit_of_the_scale(method):
    rows = [(user, item, value - 0.5) for user, item, value in random_ratings(4, 60, 60)]
    lists = [
        Recommender([(u, i, value * unit) for u, i, value in rows], recommend={"method": method})
        .recommend("u1")
        .ids
        for unit in (1, 20)
    ]
    assert lists[0] == lists[1]


def test_the_default_lists_follow_the_documented_formulas():
    rows = random_ratings(5, users=70, items=60)
    neutral = 0.5 + 0.42 * 4.5
    likings = Oracle((user, item, value - neutral) for user, item, value in rows)
    vectors = {"centre": "none", "weighting": "idf", "norm_power": 0.9}
    expected = likings.recommendations("user", 300, 3, shrink=10 * (5 - neutral) ** 1.9, **vectors)
    model = Recommender(rows, feedback="explicit")
    assert model.recommend("u1", 5).scores == approx([s for _, s in expected["u1"][:5]], rel=1e-4)
    similar = Oracle(rows).similar("item", "none", shrink=25 * 5**2)
    assert_matches(model.similar_items("i1"), similar["i1"], 10)


def test_defaults_follow_the_method_until_they_are_set():
    item = Settings().updated({"recommend.method": "item"})
    assert item.recommend.power == 1
    assert item.updated({"recommend.method": "user"}).recommend.power == 3
    assert item.updated({"recommend": {"power": 2, "method": "user"}}).recommend.power == 2


@pytest.mark.parametrize("method", ["auto", "user", "item", "nearby", "ease"])
def test_writing_out_a_default_changes_nothing(method):
    rows = [(*row, at) for at, row in enumerate(random_ratings(5, users=70, items=60))]
    model = Recommender(rows, recommend={"method": method})
    before = model.recommend("u1"), model.similar_items("i1")
    model.configure(model.settings.model_dump(), similar_items={"centre": "none"})
    model.configure(recommend={"centre": "liking"})
    assert (model.recommend("u1"), model.similar_items("i1")) == before


def test_a_predicted_count_stays_within_the_users_own_counts():
    rng = np.random.default_rng(0)
    pairs = [row[:2] for row in random_ratings(6)]
    rows = [(user, item, float(np.ceil(rng.lognormal(2, 2)))) for user, item in pairs]
    model = Recommender(rows)
    assert model.feedback == "implicit"
    for user in ("u1", "u2", "u3"):
        own = model.user_ratings(user, 99).scores
        values = [found.value for found in model.predict_many((user, f"i{i}") for i in range(20))]
        assert min(own) < min(values) < max(values) < max(own)


@pytest.mark.parametrize(
    "file",
    [
        "ml-latest-small-2016/ratings.csv",
        "movietweetings-100K/ratings.dat",
        "lastfm-2k/user_artists.dat",
    ],
)
def test_rare_items_do_not_top_popular_items_lists(real_data, file):
    ratings = as_ratings(real_data / file)
    counts = Counter(dict(zip(ratings.items, np.bincount(ratings.item_codes), strict=True)))
    lists = Recommender(ratings).similar_items_many([id_ for id_, _ in counts.most_common(300)], 1)
    assert min(counts[found[0].id] for found in lists) > 2


def test_star_wars_leads_to_its_sequels(real_data):
    model = Recommender(real_data / "ml-latest-small-2016/ratings.csv")
    assert model.similar_items(260, 2).ids == ["1196", "1210"]
