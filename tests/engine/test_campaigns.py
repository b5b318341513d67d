import numpy as np
import pytest
from pytest import approx

from gpucf import Recommender, UnknownId
from tests.oracle import Oracle, random_ratings


@pytest.mark.parametrize("seed", range(2))
def test_users_are_scored_by_their_liking_of_the_most_similar_items(build, seed):
    rows = random_ratings(seed, users=30, items=120, density=0.15)
    model = build(rows, scale=(0, 5), recommend={"neutral": 0.5}, similar_items={"shrink": 2})
    for change in (lambda: None, lambda: model.rate("newcomer", "i7", 5)):
        change()
        oracle = Oracle(model.ratings())
        users, items = oracle.ids("user"), oracle.ids("item")
        cosines = oracle.cosines("item", "none", shrink=2)[items.index("i3")]
        cosines[items.index("i3")] = 0
        weights = np.where(cosines >= np.sort(cosines)[-100], cosines, 0) ** 2
        scores = dict.fromkeys(users, 0.0)
        for user, item, rating in oracle.rows():
            scores[user] += (rating - 2.5) * weights[items.index(item)]
        had = {user for user, item, _ in oracle.rows() if item == "i3"}
        expected = {user: s for user, s in scores.items() if s > 0 and user not in had}
        found = model.recommend_users("i3", 100)
        assert len(expected) > 3
        assert dict(zip(found.ids, found.scores, strict=True)) == approx(expected, abs=1e-5)
        assert list(found.scores) == sorted(found.scores, reverse=True)


def test_filters_apply_before_the_cut_and_an_unknown_item_is_named():
    model = Recommender(random_ratings(0))
    whole = model.recommend_users("i3", 100).ids
    assert model.recommend_users("i3", 2, exclude=whole[:1], offset=1).ids == whole[2:4]
    assert model.recommend_users("i3", only=whole[-1:]).ids == whole[-1:]
    with pytest.raises(UnknownId, match="item 'nothing'"):
        model.recommend_users("nothing")
