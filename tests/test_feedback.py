import numpy as np
import pytest

from gpucf import Recommender, Settings
from gpucf.feedback import infer

RNG = np.random.default_rng(0)
STARS = RNG.choice([1, 2, 3, 4, 5], 500, p=[0.06, 0.1, 0.27, 0.35, 0.22])


def inferred(values):
    return infer(np.sort(np.array(values, np.float32)), Settings())


@pytest.mark.parametrize(
    ("values", "scale"),
    [
        (STARS, (1, 5)),
        ([*STARS, 50], (1, 5)),
        ([*STARS, 10], (1, 5)),
        ([0] * 992 + [1] * 8, (0, 1)),
        ([-1] * 8 + [1] * 992, (-1, 1)),
        (np.repeat([1, 2, 3, 4, 5], [25, 35, 26, 10, 4]), (1, 5)),
        (np.repeat([0, 50, 100], [55, 25, 20]), (0, 100)),
        ([1, 1, 1, 5], (1, 5)),
        ([*STARS, -999, 1e6], (1, 5)),
        ([1, 2, 3, 4, 5, 3, 4, 500], (1, 5)),
        ([5, 5, 5, 1], (1, 5)),
        ([4] * 18 + [5] * 2, (4, 5)),
        ([0] * 90 + [1] * 10, (0, 1)),
        ([0] * 620 + [*RNG.integers(1, 11, 380)], (0, 10)),
        (np.linspace(-10, 10, 400), (-10, 10)),
        (range(101), (0, 100)),
    ],
)
def test_ratings_are_explicit_and_strays_leave_the_scale_alone(values, scale):
    assert inferred(values)[:2] == ("explicit", scale)


@pytest.mark.parametrize(
    "values",
    [
        [1] * 3,
        [1] * 500 + [5],
        [1, 1, 1, 2],
        np.repeat([1, 2, 3, 4], [60, 20, 12, 8]),
        RNG.geometric(0.6, 1000),
        RNG.lognormal(5, 1.5, 1000),
        [1, 2, 3, 5, 40, 250, 1200],
    ],
)
def test_equal_values_and_long_tailed_counts_are_implicit(values):
    assert inferred(values).feedback == "implicit"


@pytest.mark.parametrize("stray", [0, 10, 12, -50])
@pytest.mark.parametrize("values", [STARS, [4, 4, 1, 4, 4, 2, 4, 5, 3]])
def test_one_stray_does_not_move_what_counts_as_a_like(values, stray):
    assert inferred([*values, stray]).usual_scale == inferred(values).usual_scale == (1, 5)


def test_one_stray_does_not_stretch_a_short_scale():
    assert inferred([*(STARS - 1), 5]).usual_scale == (0, 4)


def test_a_set_scale_means_ratings():
    rows = [(f"u{at}", "x", value) for at, value in enumerate([1, 1, 1, 1, 2])]
    assert (Recommender(rows).feedback, Recommender(rows, scale=(1, 5)).feedback) == (
        "implicit",
        "explicit",
    )


def test_counts_stay_counts_as_increments_make_them_look_like_stars(tmp_path):
    model = Recommender([("a", "x"), ("a", "y"), ("b", "x"), ("b", "z")])
    model.increment_many([("a", "x", 4), ("a", "y", 3), ("b", "x", 4)])
    model.save(tmp_path / "model")
    for copy in (model, Recommender.load(tmp_path / "model")):
        assert (copy.feedback, copy.recommend("a").ids) == ("implicit", ["z"])
    model.rate_many([(f"u{at}", "x", value) for at, value in enumerate(STARS)])
    assert model.feedback == "explicit"
    model.replace_all([("a", "x", 5), ("a", "y", 2)])
    model.increment("a", "y")
    assert model.feedback == "explicit"


def test_the_rule_is_applied_again_as_the_data_grows():
    model = Recommender([("a", "x", 5), ("b", "x", 5)])
    assert model.feedback == "implicit"
    model.rate("b", "y", 2)
    assert (model.feedback, model.scale) == ("explicit", (2, 5))


@pytest.mark.parametrize(
    ("file", "feedback", "scale"),
    [
        ("ml-latest-small-2016/ratings.csv", "explicit", (0.5, 5)),
        ("movietweetings-100K/ratings.dat", "explicit", (0, 10)),
        ("lastfm-2k/user_artists.dat", "implicit", None),
    ],
)
def test_real_data(real_data, file, feedback, scale):
    model = Recommender(real_data / file)
    assert model.feedback == feedback
    assert scale is None or model.scale == scale
