import pytest
from pytest import approx

from tests.oracle import EXAMPLE


@pytest.mark.parametrize(
    ("a", "b", "cosine", "degrees", "overlap"),
    [
        ("Alice", "Bob", 0.872738, 29.22, 4),
        ("Bob", "Carol", -0.720981, 136.14, 4),
        ("Alice", "Carol", -0.933772, 159.03, 5),
    ],
)
def test_user_similarity(build, a, b, cosine, degrees, overlap):
    found = build(EXAMPLE).user_similarity(a, b)
    assert found.cosine == approx(cosine, abs=1e-6)
    assert (round(found.degrees, 2), found.overlap) == (degrees, overlap)


def test_most_and_least_similar(build):
    model = build(EXAMPLE)
    assert model.similar_users("Alice") == [("Bob", approx(0.872738, abs=1e-6), False)]
    assert model.similar_users("Alice", least=True).ids == ["Carol", "Bob"]
    assert model.similar_user_pairs() == [("Alice", "Bob", approx(0.872738, abs=1e-6))]
    least = model.similar_user_pairs(1, least=True)
    assert least == [("Alice", "Carol", approx(-0.933772, abs=1e-6))]


@pytest.mark.parametrize(
    ("settings", "value", "neighbours"),
    [
        ({"method": "average"}, 3.0, 2),
        ({"method": "weighted"}, 5.0, 1),
        ({"method": "user"}, 4.625, 1),
        ({"method": "user", "negatives": True}, 4.941672, 2),
    ],
)
def test_bob_on_star_wars(build, settings, value, neighbours):
    found = build(EXAMPLE, predict=settings).predict("Bob", "Star Wars")
    assert found == (approx(value, abs=1e-6), neighbours, None)


def test_items_centred_on_their_own_means(build):
    model = build(EXAMPLE, similar_items={"centre": "mean"})
    assert model.item_similarity("Batman", "X-Men").cosine == approx(0.984324, abs=1e-6)
    assert model.item_similarity("Batman", "Titanic").cosine == approx(-0.996271, abs=1e-6)


def test_one_neighbour_scores_similarity_times_rating(build):
    plain = {"k": 1, "power": 1, "weight": "rating", "weighting": "none", "norm_power": 1}
    model = build(EXAMPLE, recommend={**plain, "centre": "mean"})
    assert model.recommend("Bob") == [("Star Wars", approx(0.872738 * 5, abs=1e-5), False)]


def test_two_users_who_like_the_same_titles_are_alike(build):
    model = build([(user, film, 5) for user in "ab" for film in "xyz"])
    assert model.user_similarity("a", "b").cosine == approx(1)
    assert model.similar_users("a") == [("b", approx(1), False)]
