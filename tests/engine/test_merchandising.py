"""`boost`, `max_per_tag` and `rank_items`."""

import math
from collections import Counter

import numpy as np
import pytest
from pytest import approx

from gpucf import InvalidInput, Recommender
from gpucf.calls.queries import query_from_json, query_to_json
from gpucf.calls.rankings import Recommend
from tests.oracle import Oracle, assert_matches, random_ratings, ranked
from tests.timeline import random_log

ROWS = random_ratings(3, users=40, items=200, density=0.06)
ORACLE = Oracle(ROWS)
RANDOM = np.random.default_rng(0)
TAGS = {
    item: [f"t{n}" for n in range(6) if RANDOM.random() < 0.5 / (n + 1)] + ["shared"] * (at > 5)
    for at, item in enumerate(ORACLE.ids("item"))
}
BOOST = {"t0": 0.01, "t1": 3, "t4": 50, "unused": 2}
ALL = 300


def described(model):
    rated = set(model.ratings().items)
    model.describe_items([(item, None, tags) for item, tags in TAGS.items() if item in rated])
    return model


def boosted(entries):
    def lifted(item, score):
        factor = math.prod(BOOST.get(tag, 1) for tag in TAGS.get(item, ()))
        return score * factor if score > 0 else score / factor

    return ranked([(item, lifted(item, score)) for item, score, *_ in entries])


def walked(entries, most):
    counts, kept = Counter(), []
    for entry in entries:
        if all(counts[tag] < most for tag in TAGS[entry.id]):
            counts.update(TAGS[entry.id])
            kept.append(entry)
    return kept


def test_boosted_similarities_are_the_oracles(build):
    model = described(build(ROWS, similar_items={"shrink": 0}))
    expected = ORACLE.similar("item", "none")
    for item, found in zip(
        ("i1", "i2"), model.similar_items_many(["i1", "i2"], 8, boost=BOOST), strict=True
    ):
        assert_matches(found, boosted(expected[item]), 8)
    assert found.scores[0] > 1


def test_a_tiny_factor_drops_nothing(build):
    model = described(build(ROWS))
    found = model.similar_items("i1", ALL, boost={"shared": 1e-6, "t0": 1e-6})
    assert set(found.ids) == set(model.similar_items("i1", ALL).ids)


def test_boosted_recommendations_are_the_oracles_and_so_is_what_fills_them(build):
    plain = {"centre": "none", "shrink": 0, "weighting": "none", "norm_power": 1, "k": 3}
    model = described(build(ROWS, recommend={"method": "user", "power": 1, **plain}))
    neutral = model._model.fit.neutral
    expected = ORACLE.recommendations("user", power=1, neutral=neutral, **plain)["u1"]
    found, unboosted = (model.recommend("u1", ALL, boost=boost) for boost in (BOOST, {}))
    assert_matches(found[: found.personal], boosted(expected), ALL)
    totals = np.nansum(ORACLE.dense() - neutral, 0)
    popular = [item for item, _ in boosted(zip(ORACLE.ids("item"), totals, strict=True))]
    fill = unboosted.ids[unboosted.personal :]
    assert found.ids[found.personal :] == [item for item in popular if item in fill] != fill
    liked = model.recommend("nobody", ALL).ids
    assert model.recommend("nobody", 20, boost=BOOST).ids == [i for i in popular if i in liked][:20]


def test_every_list_is_boosted_before_it_is_cut():
    model = described(Recommender(random_log(0, users=300, items=60)))
    users = sorted(model.ratings().users)
    for ask in (
        model.trending,
        lambda *n, **options: model.recommend_again("u1", *n, **options),
        lambda *n, **options: model.recommend_for(["i1", "i2"], *n, **options),
        lambda *n, **options: model.recommend_many(users, *n, **options)[-1],
    ):
        whole = ask(ALL)
        assert_matches(ask(3, boost=BOOST), boosted(whole[: whole.personal]), 3)


def test_kept_masks_and_factors_follow_every_change():
    model = described(Recommender(ROWS))
    model.describe_items([("late", None, ["sale"])])
    options = {"boost": {"sale": 1e4}, "exclude_tags": "t0"}
    last = model.trending(ALL, exclude_tags="t0").ids[-1]
    assert model.trending(1, **options).ids != [last]
    model.describe_items([(last, None, ["sale"])])
    assert last in model.trending(2, **options).ids
    model.hide_item(last)
    model.rate("u1", "late", 5)
    best = model.trending(1, exclude_tags="t0", exclude=["late"]).ids
    assert model.trending(2, **options).ids == ["late", *best]


@pytest.mark.parametrize("most", [1, 4])
@pytest.mark.parametrize("options", [{}, {"boost": BOOST}, {"exclude_tags": "t1"}])
def test_a_cap_walks_down_the_whole_list(most, options):
    model = described(Recommender(ROWS))
    for ask, owners in (
        (model.recommend_many, ["u1", "nobody", "u2", "u1"]),
        (model.similar_items_many, ["i1", "nothing", "i2"]),
    ):
        expected = [walked(whole, most) for whole in ask(owners, ALL, **options)]
        for offset, n in ((0, 2), (2, 2), (4, 30)):
            found = ask(owners, n, offset=offset, max_per_tag=most, **options)
            assert [each.ids for each in found] == [
                [entry.id for entry in each[offset : offset + n]] for each in expected
            ]
            assert found[0] == expected[0][offset : offset + n]
    whole = model.trending(ALL, **options)
    assert model.trending(7, max_per_tag=most, **options) == walked(whole, most)[:7]


def test_ranking_puts_likes_before_unknowns_before_dislikes(build):
    twin = {"a": 5, "b": 5, "great": 5, "good": 4, "bad": 1, "hated": 5, "gone": 5}
    rows = [("twin", item, value) for item, value in twin.items()]
    rows += [("me", "a", 5), ("me", "b", 5), ("me", "hated", 2), ("me", "mine", 5)]
    rows += [(user, item, 5) for user in "xyz" for item in ("hit", "bad")] + [("x", "niche", 5)]
    model = build(rows, recommend={"method": "user"})
    model.hide_item("gone")
    model.describe_items([("good", "Good", ["sale"])])
    expected = ["great", "good", "mine", "hit", "niche", "zz", "aa", "bad", "hated", "gone"]
    given = ["gone", "hated", "bad", "zz", "niche", "aa", "hit", "mine", "good", "great", "zz"]
    found = model.rank_items("me", given, titles=True)
    assert (found.ids, found[1].title) == (expected, "Good")
    assert found.scores == approx([*model.recommend("me", 2).scores, *[0] * 8])
    assert model.rank_items("me", given, 2, offset=1).ids == expected[1:3]
    assert model.rank_items("me", given, boost={"sale": 9}).ids[:2] == ["good", "great"]
    stranger = model.rank_items(
        "nobody", ["gone", "zz", "niche", "good", "hit"], boost={"sale": 99}
    )
    assert stranger.ids == ["good", "hit", "niche", "zz", "gone"]
    assert model.rank_items("me", []) == []
    assert Recommender().rank_items("me", ["b", 7]).ids == ["b", "7"]


def test_ranking_agrees_with_recommending():
    model = described(Recommender(random_log(1, users=60, items=60)))
    expected = model.recommend("u1", ALL, boost=BOOST)
    found = model.rank_items("u1", sorted(expected.ids), boost=BOOST)
    assert found.ids == expected.ids
    assert found.scores == approx(expected.scores)


def test_a_boost_is_one_value_however_it_is_written():
    query = Recommend(user="u", boost={"a=b:c": 2, "d": 0.5})
    assert query == Recommend(user="u", boost=["d=0.5", "a=b:c=2"])
    assert {query_from_json(query_to_json(query)).boost} == {query.boost}


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        *(({"boost": {"a": bad}}, "factor") for bad in (0, -1, math.nan, 1e7, "x", None, 10**400)),
        ({"boost": "sale"}, "TAG=FACTOR"),
        ({"boost": ["a=2", "a=3"]}, "more than once"),
        ({"boost": dict.fromkeys(range(201), 2)}, "200 tags"),
        ({"boost": {"a": 2}, "least": True}, "least"),
        ({"max_per_tag": 0}, "max_per_tag"),
    ],
)
def test_bad_options_are_refused(options, cause):
    with pytest.raises(InvalidInput, match=cause):
        Recommender().similar_items("i1", **options)


def test_too_many_items_to_rank_are_refused():
    assert len(Recommender(ROWS).rank_items("u1", range(10_000))) == 10_000
    with pytest.raises(InvalidInput, match="10,000 items"):
        Recommender(ROWS).rank_items("u1", range(10_001))


def test_a_cap_is_exact_when_hundreds_of_tags_fill_at_once():
    model = Recommender(random_ratings(1, users=30, items=200, density=0.2))
    whole = model.recommend("u1", 200).ids
    groups = [whole[:60], whole[60:70], whole[70:]]
    model.describe_items(
        [(i, None, [f"{g}-{t}" for t in range(200)]) for g, ids in enumerate(groups) for i in ids]
    )
    assert model.recommend("u1", 9, max_per_tag=1).ids == [ids[0] for ids in groups]
