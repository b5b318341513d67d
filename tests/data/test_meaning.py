"""What values are taken for: declared, guessed, stored, and refused where they would be misread."""

import numpy as np
import pyarrow as pa
import pytest

from gpucf import InvalidInput, Recommender
from gpucf.data.meaning import guess
from gpucf.data.scale import cautious_neutral_point, scales_of
from tests.oracle import EXAMPLE

RNG = np.random.default_rng(0)
STARS = RNG.choice([1, 2, 3, 4, 5], 500, p=[0.06, 0.1, 0.27, 0.35, 0.22])


def ascending(values):
    return np.sort(np.array(values, np.float32))


def rows_of(values, user="u"):
    return [(f"{user}{at % 50}", f"i{at // 50}", float(value)) for at, value in enumerate(values)]


def table(column, values, user="u"):
    users, items, values = zip(*rows_of(values, user), strict=True)
    return pa.table({"user": users, "item": items, column: values})


@pytest.fixture(params=["library", "service"])
def data_set(request):
    """Something to write to, and a function that says what it takes the values for."""
    if request.param == "library":
        model = Recommender()
        return model, lambda: model.feedback
    client = request.getfixturevalue("lone")
    return client, lambda: client.status().feedback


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
        ([1, 1, 5, 5], (1, 5)),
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
    assert (guess(ascending(values)), scales_of(ascending(values)).whole) == ("explicit", scale)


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
        [*RNG.geometric(0.6, 1000), *[-2] * 30],
    ],
)
def test_equal_values_and_long_tailed_counts_are_implicit(values):
    assert guess(ascending(values)) == "implicit"


@pytest.mark.parametrize("stray", [0, 10, 12, -50])
@pytest.mark.parametrize("values", [STARS, [4, 4, 1, 4, 4, 2, 4, 5, 3]])
def test_one_stray_does_not_move_what_counts_as_a_like(values, stray):
    assert (
        scales_of(ascending([*values, stray])).usual == scales_of(ascending(values)).usual == (1, 5)
    )


def test_one_stray_does_not_stretch_a_short_scale():
    assert scales_of(ascending([*(STARS - 1), 5])).usual == (0, 4)


def test_a_set_scale_means_ratings():
    rows = [(f"u{at}", "x", value) for at, value in enumerate([1, 1, 1, 1, 2])]
    assert (Recommender(rows).feedback, Recommender(rows, scale=(1, 5)).feedback) == (
        "implicit",
        "explicit",
    )


@pytest.mark.parametrize("seed", range(40))
def test_under_a_guess_at_most_a_third_of_the_positive_values_are_dislikes(seed):
    rng = np.random.default_rng(seed)
    values = ascending(rng.choice(np.arange(-1, 7), 300, p=rng.dirichlet(np.ones(8))))
    neutral = cautious_neutral_point(values)
    assert neutral >= 0
    assert np.mean(values[values > 0] <= neutral) <= 1 / 3


def test_declared_ratings_may_be_mostly_dislikes():
    stars = [(f"u{u}", item, v) for u in range(20) for item, v in (("a", 5), ("b", 2), ("c", 2))]
    assert Recommender(stars).recommend("new").ids == ["a", "b", "c"]
    declared = [dict(zip(("user", "item", "rating"), row, strict=True)) for row in stars]
    assert Recommender(declared).recommend("new").ids == ["a"]


def test_a_guess_follows_the_values_until_there_are_enough_and_then_stays(data_set):
    target, feedback = data_set
    target.rate_many([("a", "x", 5), ("b", "x", 5)])
    assert feedback() == "implicit"
    target.rate("b", "y", 2)
    assert feedback() == "explicit"
    for _ in range(2):
        target.rate_many(rows_of(RNG.geometric(0.7, 500)))
    assert feedback() == "implicit"
    target.rate_many(rows_of([*STARS] * 4))
    assert feedback() == "implicit"
    target.replace_all(rows_of(STARS))
    assert feedback() == "explicit"


def test_the_workers_read_the_first_values_as_status_says(client):
    client.rate_many(rows_of([1] * 150))
    client.rate_many(rows_of(STARS[:100]))
    assert (client.status().feedback, client.status().feedback_source) == (
        "implicit",
        "first values",
    )
    assert client.similar_users("u1")[0].score == pytest.approx(1)  # by likings, which are all 1


def test_equal_values_settle_nothing(data_set):
    target, feedback = data_set
    target.rate_many(rows_of([5] * 3000))
    assert feedback() == "implicit"
    target.rate_many(rows_of([2] * 100, "v"))
    assert feedback() == "explicit"


def test_status_warns_while_later_values_contradict_the_guess(lone):
    def doubts():
        return [warning for warning in lone.status().warnings if "guessed" in warning]

    lone.rate_many(rows_of(RNG.geometric(0.7, 1000)))
    assert (lone.status().feedback_source, doubts()) == ("guess", [])
    lone.rate_many(rows_of(STARS))
    lone.rate_many(rows_of(STARS))
    assert "guessed to be implicit" in doubts()[0]
    lone.configure(feedback="implicit")
    assert (lone.status().feedback_source, doubts()) == ("setting", [])


def test_the_setting_comes_before_the_call_and_the_call_before_the_column(data_set):
    target, feedback = data_set
    target.increment_many(table("rating", STARS))
    assert feedback() == "implicit"
    target.configure(feedback="explicit")
    assert feedback() == "explicit"
    target.configure(feedback=None)
    target.rate_many(rows_of([*STARS] * 4))
    assert feedback() == "implicit"


@pytest.mark.parametrize("counts", [RNG.geometric(0.9, 1000), RNG.lognormal(3, 2, 1000).round()])
def test_counts_in_a_column_named_rating_are_counts_and_stay_so_as_they_grow(data_set, counts):
    target, feedback = data_set
    target.rate_many(table("rating", counts))
    target.rate_many(table("rating", [*STARS] * 2))
    assert feedback() == "implicit"


def test_a_declaration_outlives_saving(tmp_path):
    model = Recommender()
    model.increment_many([("a", "x", 5), ("a", "y", 4), ("b", "x", 5), ("b", "z", 1)])
    model.save(tmp_path / "model")
    copy = Recommender.load(tmp_path / "model")
    copy.rate_many(rows_of([*STARS] * 4))
    assert (copy.feedback, copy.recommend("a").ids[0]) == ("implicit", "z")


@pytest.mark.parametrize("ratings", [[("a", "x", 4)], EXAMPLE, rows_of([*STARS] * 4)])
@pytest.mark.parametrize("rows", [[("a", "x")], [("a", "x", None, 1_700_000_000)]])
def test_a_row_with_no_value_is_refused_among_ratings(data_set, ratings, rows):
    target, _ = data_set
    version = target.rate_many(ratings).version
    with pytest.raises(InvalidInput, match="no value, but the data set holds ratings"):
        target.rate_many(rows)
    assert target.replace_all(rows).version == version + 1


def test_a_stray_event_does_not_turn_stars_into_counts(data_set):
    target, feedback = data_set
    target.rate_many(rows_of(STARS))
    with pytest.raises(InvalidInput, match="'view' are no ratings"):
        target.record("u1", "i1", "view")
    target.increment("u1", "i1")
    assert feedback() == "explicit"


@pytest.mark.parametrize(("first", "then"), [("stars", "plays"), ("plays", "stars")])
def test_a_table_of_the_other_kind_is_refused_until_the_setting_decides(data_set, first, then):
    target, feedback = data_set
    target.rate_many(table(first, STARS))
    with pytest.raises(InvalidInput, match=r"but the data set's are .* set feedback"):
        target.rate_many(table(then, STARS, "v"))
    target.rate_many(table(then, STARS, "v"), settings={"feedback": "implicit"})
    assert feedback() == "implicit"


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
