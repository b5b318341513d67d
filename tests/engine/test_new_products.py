"""Items that are described, and have few ratings or none."""

import numpy as np
import pytest
from pytest import approx

from gpucf import Recommender, UnknownId
from gpucf.engine.likeness import likeness as likeness_of
from tests.oracle import Oracle, assert_matches, random_ratings, ranked

ALL = 300
RANDOM = np.random.default_rng(0)
# The first items have enough ratings to stand alone, and the last have few.
ROWS = [
    row
    for row in random_ratings(2, users=80, items=90, density=0.6)
    if RANDOM.random() < 1 - int(row[1][1:]) / 95
]
ORACLE = Oracle(ROWS)
RATED, NEW = ORACLE.ids("item"), [f"new{n}" for n in range(6)]
WORDS = {id_: {f"w{n}" for n in RANDOM.integers(0, 25, 3)} for id_ in [*RATED[3:], *NEW]}
TAGS = {id_: {"all", "w1"} if RANDOM.random() < 0.3 else {"all"} for id_ in WORDS}
TAGS |= {id_: TAGS[id_] | {"fresh"} for id_ in NEW[:4]}
ITEMS = [(id_, ", ".join(WORDS[id_]).upper(), sorted(TAGS[id_])) for id_ in WORDS]
COUNTS = dict(zip(RATED, (~np.isnan(ORACLE.dense("item"))).sum(1).tolist(), strict=True))
FEW, MANY = min(RATED[3:], key=COUNTS.get), max(RATED[3:], key=COUNTS.get)


def shop(build=Recommender, **settings):
    model = build(ROWS, **settings)
    model.describe_items(ITEMS)
    return model


def features(item):
    return WORDS.get(item, set()) | {f"#{tag}" for tag in TAGS.get(item, ())}


def holders(feature):
    return sorted((i for i in RATED if feature in features(i)), key=lambda i: (-COUNTS[i], i))


def likeness(a, b, most=None):
    def weight(some):
        return sum(np.log1p(len(RATED) / max(len(holders(f)), 1)) for f in some)

    shared = {f for f in features(a) & features(b) if not most or b in holders(f)[:most]}
    return weight(shared) / np.sqrt(weight(features(a)) * weight(features(b))) if shared else 0


def stand_ins(item):
    near = [(i, likeness(item, i, 50) * COUNTS[i] ** 0.5) for i in RATED if i != item]
    return ranked(near)[:5]


def neighbours(item, shrink):
    table = np.nan_to_num(ORACLE.dense("item"))
    vector = table[RATED.index(item)].copy() if item in RATED else np.zeros(table.shape[1])
    for other, nearness in (near := stand_ins(item)):
        row = table[RATED.index(other)]
        keenest = np.argsort(-row, kind="stable")[:20]
        share = 0.5 * (1 - COUNTS.get(item, 0) / 30)
        vector[keenest] += share * nearness / near[0][1] * row[keenest]
    scores = table @ vector / (np.linalg.norm(table, axis=1) * np.linalg.norm(vector) + shrink)
    return ranked([(i, s) for i, s in zip(RATED, scores, strict=True) if i != item and s > 1e-6])


def test_an_item_with_few_ratings_or_none_borrows_raters(build):
    model = shop(build, similar_items={"shrink": 40})
    lists = model.similar_items_many(["new0", MANY, "nothing", FEW], 12)
    assert_matches(lists[0], neighbours("new0", 40), 12)
    assert_matches(lists[1], ORACLE.similar("item", "none", shrink=40)[MANY], 12)
    assert lists[2] == []
    assert_matches(lists[3], neighbours(FEW, 40), 12)


@pytest.mark.parametrize("settings", [{}, {"centre": "mean", "weighting": "idf", "shrink": 3}])
def test_every_way_of_asking_agrees(settings):
    model = shop(similar_items=settings)
    table = model.all_similar_items(5)
    assert sorted(table.ids) == sorted([*RATED, *NEW])
    for item in ("new1", FEW, MANY):
        found, row = model.similar_items(item, 5), table.ids.tolist().index(item)
        assert table.targets[table.indices[row]].tolist() == found.ids
        assert [model.item_similarity(item, i).cosine for i in found.ids] == approx(found.scores)
    lifted = model.similar_items(MANY, 1, boost={"fresh": 1000})[0]
    assert lifted.score == approx(1000 * model.item_similarity(MANY, lifted.id).cosine)
    assert lifted.score == approx(500 * (likeness(MANY, lifted.id) + 0.01))


@pytest.mark.parametrize("method", ["auto", "item", "nearby", "ease"])
def test_plain_lists_stay_as_they_were(method):
    model, bare = (
        shop(recommend={"method": method}),
        Recommender(ROWS, recommend={"method": method}),
    )
    for ask in (
        lambda r: r.recommend_many(["u1", "nobody"], ALL, exclude_tags="none"),
        lambda r: r.recommend_for([FEW, "new0"], ALL),
        lambda r: r.trending(ALL),
        lambda r: r.similar_items_many([MANY, RATED[0]], ALL, least=True),
        lambda r: r.similar_item_pairs(20),
        lambda r: r.predict("u1", "new0"),
    ):
        assert ask(model) == ask(bare)
    for each in (model, bare):
        each.configure(similar_items={"shrink": 0})
    assert model.similar_items(FEW, ALL) == bare.similar_items(FEW, ALL)
    assert_matches(model.similar_items("new0"), neighbours("new0", 0), 10)


def borrowed(plain):
    return ranked(
        [(new, np.mean([e.score * (likeness(e.id, new) + 0.01) for e in plain])) for new in NEW]
    )


def test_a_filter_that_names_new_items_ends_with_them(build):
    model = shop(build)
    whole, new = model.recommend("u1", ALL), [i for i, _ in borrowed(model.recommend("u1"))]
    found = model.recommend("u1", ALL, tags="all")
    assert found == [*(e for e in whole if e.id in TAGS), *((item, 0, True) for item in new)]
    assert (
        model.recommend("u1", 2, offset=1, all_tags=["all", "fresh"]).ids
        == [item for item in new if item in NEW[:4]][1:3]
    )
    assert model.trending(only=["new5", MANY]).ids == [MANY, "new5"]
    assert sorted(model.similar_items("new0", tags="fresh").ids) == NEW[1:4]
    assert len(model.recommend("nobody", tags="fresh", max_per_tag=2)) == 2
    assert model.recommend_again("u1", tags="fresh") == model.item_ratings("new0") == []


def test_a_boost_lifts_new_items_by_the_scores_that_they_borrow():
    model = shop()
    for ask in (model.trending, lambda *n, **options: model.recommend("u1", *n, **options)):
        whole = ask(ALL)
        new = [(item, 8 * score) for item, score in borrowed(whole[:10]) if item in NEW[:4]]
        expected = ranked([*(entry[:2] for entry in whole[: whole.personal]), *new])
        assert_matches(ask(15, boost={"fresh": 8}), expected, 15)
        assert not set(ask(ALL, boost={"fresh": 0.5}).ids) & set(NEW)
    found = model.recommend_many(["u1", "nobody"], 15, boost={"fresh": 8})[1]
    assert found == [(item, 0, True) for item in model.trending(15, boost={"fresh": 8}).ids]
    assert set(found.ids) & set(NEW)


def test_pages_and_caps_hold_with_new_items_among_the_others():
    model, options = shop(), {"boost": {"w1": 6}, "tags": ["w1", "fresh"]}
    for ask, owner in (
        (model.recommend, "u1"),
        (model.recommend, "x"),
        (model.similar_items, "new0"),
    ):
        whole = ask(owner, ALL, **options)
        assert set(NEW[1:4]) < set(whole.ids)
        assert [e for at in range(0, 40, 4) for e in ask(owner, 4, offset=at, **options)] == whole[
            :40
        ]
        assert ask(owner, ALL, max_per_tag=3, **options) == whole[:3]


def test_new_items_are_ranked():
    model = shop()
    assert_matches(model.rank_items("u1", NEW), borrowed(model.recommend("u1")), 6)
    expected = [item for item, _ in borrowed(model.trending())]
    assert model.rank_items("nobody", ["nothing", *NEW]).ids == [*expected, "nothing"]


def test_a_cart_of_new_items_is_answered_by_their_stand_ins():
    model = shop()
    near = [item for item, _ in reversed(stand_ins("new0"))]
    assert model.recommend_for(["new0", "nothing"]) == model.recommend_for(near, include_seen=True)
    assert sorted(model.recommend_for(["new0"], tags="fresh").ids) == NEW[1:4]


def test_a_deleted_item_stays_out_until_it_is_rated(tmp_path):
    model = shop()
    model.delete_item("new0")
    model.delete_item(MANY)
    model.hide_item("new1")
    model.describe_items(ITEMS)
    model.save(tmp_path / "model")
    for each in (model, Recommender.load(tmp_path / "model")):
        listed = each.trending(ALL, tags="all", boost={"fresh": 9}).ids
        assert {"new0", "new1", "new2", MANY}.intersection(listed) == {"new2"}
        with pytest.raises(UnknownId):
            each.similar_items(MANY)
        each.rate("u1", "new0", 5)
        assert "new0" in each.trending(tags="fresh")


def test_neighbours_follow_descriptions_and_ratings_in_any_order():
    model = Recommender()
    model.describe_items(ITEMS[:-1])
    assert model.similar_items("new0") == []
    assert sorted(model.recommend("u1", tags="fresh").ids) == NEW[:4]
    model.replace_all(ROWS)
    for _ in range(3):
        model.describe_items([(id_, "other words", []) for id_, *_ in ITEMS])
        assert model.similar_items("new5")
        model.describe_items([*ITEMS, *((f"later{n}", None, []) for n in range(200))])
        assert model.similar_items("new5") == shop().similar_items("new5")
    model.rate("u1", "new5", 5)
    assert model.item_ratings("new5").ids == ["u1"]
    assert "new5" in model.trending(ALL)


def test_describing_items_as_they_are_keeps_what_was_worked_out():
    model = shop()
    before = likeness_of(model._model)
    model.describe_items([*ITEMS[1:], ITEMS[0][:2]])
    assert likeness_of(model._model) is before
    model.describe_items([(ITEMS[0][0], "")])
    assert likeness_of(model._model) is not before


def test_what_was_asked_earlier_does_not_decide_which_items_are_new():
    found = []
    for asks in (False, True):
        model = shop()
        model.delete_item("new0")
        if asks:
            model.trending(tags="fresh")
        model.rate("u1", "new0", 5)
        model.unrate("u1", "new0")
        found.append(model.trending(tags="fresh").ids)
    assert found[0] == found[1]
    assert sorted(found[0]) == NEW[:4]


def test_a_new_item_has_an_explanation_that_says_so():
    model = shop()
    assert model.explain("u1", NEW[0]) == (0, 0, "items", [], "new item")
    with pytest.raises(UnknownId):
        model.explain("u1", "never described")
