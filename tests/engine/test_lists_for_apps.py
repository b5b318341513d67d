import pytest
from pytest import approx

from gpucf import Item, Recommender
from tests.oracle import EXAMPLE, random_ratings

ROWS = random_ratings(5, users=25, items=30, density=0.25)
# "twin" is my one neighbour. The strangers share nothing with me.
SHOP = [
    *[("me", "a", 5), ("twin", "a", 5), ("twin", "liked", 5), ("twin", "disliked", 1)],
    *[(f"s{n}", "disliked", 5) for n in range(4)],
    *[(f"s{n}", "hit", 5) for n in range(3)],
    *[(f"s{n}", "flop", 1) for n in range(4)],
    ("s0", "niche", 4),
]


def test_short_lists_are_topped_up_with_eligible_well_liked_items(build):
    model = build(SHOP)
    found = model.recommend("me")
    assert [(e.id, e.popular) for e in found] == [("liked", False), ("hit", True), ("niche", True)]
    assert model.recommend("nobody", 2) == [("disliked", 0, True), ("hit", 0, True)]
    assert "flop" not in model.recommend("nobody").ids
    assert model.recommend_many(["nobody", "me"])[1] == found


@pytest.mark.parametrize("method", ["user", "item"])
def test_a_list_has_n_entries_whenever_n_items_are_eligible(build, method):
    clicks = [row[:2] for row in random_ratings(6, users=20, items=40, density=0.06)]
    model, items = build(clicks, recommend={"method": method}), {item for _, item in clicks}
    users = sorted({user for user, _ in clicks})
    for n in (5, 100):
        for user, found in zip(users, model.recommend_many(users, n), strict=True):
            unseen = items - {item for who, item in clicks if who == user}
            assert len(set(found.ids) & unseen) == len(found) == min(n, len(unseen))


@pytest.mark.parametrize("method", ["item", "ease"])
def test_an_item_that_everyone_disliked_is_not_recommended(method):
    others = [
        (user, item, value) for user in "abc" for item, value in (("Y", 1), ("Z", 1), ("G", 5))
    ]
    model = Recommender([*others, ("me", "Y", 5), ("me", "H", 5)], recommend={"method": method})
    assert "Z" not in model.recommend("me")
    model.rate("a", "Z", 5)
    model.rate("a", "Y", 5)
    assert "Z" in model.recommend("me")


def test_filters_apply_before_the_list_is_cut(build):
    model = build(ROWS)
    model.describe_items(
        [(f"i{i}", f"Title {i}", ["even"] if i % 2 == 0 else []) for i in range(30)]
    )
    whole = model.recommend("u1", 30).ids
    even = [item for item in whole if int(item[1:]) % 2 == 0]
    assert model.recommend("u1", 4, tags=["even", "other"]).ids == even[:4]
    assert model.recommend("u1", 3, exclude=whole[:2]).ids == whole[2:5]
    assert model.recommend("u1", 3, only=[*whole[-2:], "never rated"]).ids == whole[-2:]
    assert model.recommend("u1", only=[]) == []
    assert set(model.recommend("u1", 30, include_seen=True).ids) > set(whole)
    assert all(int(entry.id[1:]) % 2 == 0 for entry in model.similar_items("i1", tags="even"))
    assert model.items(["i2", "x"]) == [Item("i2", "Title 2", ("even",)), Item("x")]


@pytest.mark.parametrize("method", ["user", "item"])
def test_the_top_up_looks_past_any_number_of_disliked_hits(method):
    hits = [f"hit{n}" for n in range(200)]
    fans = [(f"fan{n}", item, 5) for n in range(3) for item in hits]
    twin = [("twin", "a", 5), *(("twin", item, 1) for item in hits)]
    mine = [("me", "a", 5)] if method == "user" else [("me", "hit0", 1)]
    plain = {"method": method, "centre": "binary"}
    model = Recommender([*fans, *twin, *mine, ("other", "niche", 4)], recommend=plain)
    assert model.recommend("me", 2) == [("niche", 0, True)]


def test_a_narrow_filter_still_leaves_out_what_neighbours_only_disliked():
    model, users = Recommender(ROWS), sorted({user for user, _, _ in ROWS})
    only = ["i1", "i2", "i3"]
    expected = [[i for i in whole.ids if i in only] for whole in model.recommend_many(users, 30)]
    assert [found.ids for found in model.recommend_many(users, only=only)] == expected


def test_tags_and_hiding_follow_items_that_are_rated_later():
    rows = random_ratings(8, users=60, items=40, density=0.6)
    model, late = Recommender(rows), [f"late{n}" for n in range(12)]
    model.describe_items([(item, None, ["new"]) for item in late])
    model.hide_item(late[0])
    for count, item in enumerate(late, 1):
        model.rate("u1", item, 5)
        found = model.recommend("nobody", 20, tags="new").ids
        assert (set(found[: count - 1]), set(found)) == (set(late[1:count]), set(late[1:]))
    model.describe_items([(late[1], None, ["old"])])
    model.show_item(late[0])
    found = model.recommend("nobody", 20, tags="new")
    assert (late[0] in found, late[1] in found) == (True, False)


def test_pages_join_up():
    model = Recommender(ROWS)
    pages = [model.recommend("u1", 4, offset=offset) for offset in range(0, 32, 4)]
    assert [entry for page in pages for entry in page] == list(model.recommend("u1", 32))


def test_a_hidden_item_is_in_no_list_until_it_is_shown():
    model = Recommender(ROWS)
    before = model.recommend("u1")
    best = before[0].id
    model.hide_item(best)
    assert model.recommend("u1", 9).ids == before.ids[1:]
    assert (
        best
        not in model.recommend("nobody", 30).ids + model.similar_items("i1", 30, least=True).ids
    )
    assert best not in {id_ for pair in model.similar_item_pairs(500) for id_ in pair[:2]}
    assert best not in model.all_recommendations(30).to_arrow()["target"].to_pylist()
    model.show_item(best)
    assert model.recommend("u1") == before


@pytest.mark.parametrize("method", ["user", "item"])
def test_a_history_is_answered_like_a_user_and_is_not_stored(build, method):
    model = build(ROWS, recommend={"method": method})
    history = {entry.id: entry.score for entry in model.user_ratings("u1", 30)}
    found, stored = model.recommend_for({**history, "unknown": 5}), model.recommend("u1")
    assert found.ids == stored.ids
    assert found.scores == approx(stored.scores, abs=1e-5)
    assert model.recommend_for(["i1", "i2"]) == model.recommend_for([("i1", 5), ("i2", 5)])
    assert model.recommend_for([]) == model.recommend("nobody")
    assert len(model.ratings()) == len(ROWS)


@pytest.mark.parametrize("method", ["user", "item"])
def test_contributions_add_up_to_the_score(build, method):
    model, ratings = build(ROWS, recommend={"method": method}), {row[:2]: row[2] for row in ROWS}
    for entry in model.recommend("u1", 3):
        why = model.explain("u1", entry.id)
        assert why.value == approx(entry.score, rel=1e-5)
        assert sum(term.contribution for term in why.contributions) == approx(why.value)
        for term in why.contributions:
            assert (
                term.rating == ratings[(term.id, entry.id) if method == "user" else ("u1", term.id)]
            )
    assert model.explain("nobody", "i1").fallback == "unknown user"


@pytest.mark.parametrize("method", ["average", "weighted", "user", "item", "baseline"])
def test_contributions_add_up_to_the_prediction(build, method):
    model = build(ROWS, scale=(-20, 20), predict={"method": method, "k": 3, "negatives": True})
    why, predicted = model.explain("u1", "i3", "prediction"), model.predict("u1", "i3")
    assert why.value == approx(predicted.value, abs=1e-12)  # a GPU adds up in any order
    assert len(why.contributions) == predicted.neighbours
    mine, its = model.user_ratings("u1", 99).scores, model.item_ratings("i3", 99).scores
    bases = {
        "average": 0,
        "weighted": 0,
        "user": sum(mine) / len(mine),
        "item": sum(its) / len(its),
    }
    if method in bases:
        assert why.base == approx(bases[method], abs=1e-6)
    assert why.base + sum(term.contribution for term in why.contributions) == approx(why.value)


def test_bob_is_explained_by_alice():
    why = Recommender(EXAMPLE, predict={"method": "user"}).explain("Bob", "Star Wars", "prediction")
    assert why.contributions == [
        ("Alice", approx(0.872738, abs=1e-6), 5, approx(1.5), "user", None)
    ]
