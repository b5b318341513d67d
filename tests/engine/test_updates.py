import numpy as np
import pyarrow
import pytest
from hypothesis import given, settings
from pytest import approx

from gpucf import InvalidInput, Recommender, UnknownId
from gpucf.engine import model as model_module
from tests.oracle import EXAMPLE, Oracle, assert_matches, random_ratings
from tests.strategies import writes

PLAIN = {
    "feedback": "explicit",
    "similar_items": {"centre": "mean"},
    "predict": {"method": "item", "k": 2},
    "recommend": {
        "method": "user",
        "weighting": "none",
        "weight": "rating",
        "centre": "none",
        "k": 3,
        "shrink": 0,
    },
}


@pytest.fixture
def no_refits(monkeypatch):
    """Small models refit at every write, which would hide a stale mean or length."""
    monkeypatch.setattr(model_module.Model, "_refit_due", lambda self: False)


def assert_current(model, oracle):
    assert sorted(model.ratings()) == oracle.rows()
    for side in ("user", "item") if oracle.ratings else ():
        expected = oracle.similar(side, "mean")
        lists = getattr(model, f"similar_{side}s_many")(expected)
        for found, whole in zip(lists, expected.values(), strict=True):
            assert_matches(found, whole, 10)


@pytest.mark.usefixtures("no_refits")
@settings(max_examples=12)
@given(writes)
def test_any_writes_give_the_answers_of_a_rebuild(build, sequence):
    model, oracle = build(EXAMPLE, **PLAIN), Oracle(EXAMPLE)
    for number, (call, *arguments) in enumerate(sequence, 1):
        assert getattr(model, call)(*arguments).version == number
        getattr(oracle, call)(*arguments)
        if number % 9 == 1:
            assert_current(model, oracle)
    assert_current(model, oracle)
    users = oracle.ids("user")
    rebuilt = build(oracle.rows(), **PLAIN)
    for found, expected in zip(
        model.recommend_many(users), rebuilt.recommend_many(users), strict=True
    ):
        assert_matches(
            [e for e in found if not e.popular], [e[:2] for e in expected if not e.popular], 10
        )


def test_many_writes_through_folds_and_refits_keep_memory_level():
    rows = random_ratings(2, users=150, items=40, density=0.9)
    model, oracle, rng = Recommender(rows, **PLAIN), Oracle(rows), np.random.default_rng(0)
    for step in range(500):
        batch = [(f"n{step}", f"i{i}", float(rng.integers(1, 6))) for i in rng.choice(40, 4, False)]
        model.rate_many(batch)
        model.delete_user(f"n{step - 3}")
        for row in batch:
            oracle.rate(*row)
        oracle.delete_user(f"n{step - 3}")
    assert_current(model, oracle)
    matrix = model._model.matrix
    assert matrix.ids["user"].capacity < 500
    assert len(matrix.rows("item").values) < 200_000


def test_fitted_statistics_lag_until_a_share_has_changed_or_a_recompute():
    rows = random_ratings(3, users=100, items=60, density=0.5)
    model, late = Recommender(rows), [("new", f"i{i}", 5.0) for i in range(10)]
    model.rate_many(late)
    refitted = Recommender(rows + late).predict("new", "i20")
    assert model.predict("new", "i20").value != approx(refitted.value)
    model.recompute()
    assert model.predict("new", "i20") == approx(refitted)

    many = [(f"other{u}", "i20", 0.5) for u in range(len(rows) // 15)]
    model.rate_many(many)
    assert model.predict("new", "i20") == approx(
        Recommender(rows + late + many).predict("new", "i20")
    )


def test_a_deleted_id_is_in_no_answer_until_it_is_rated_again(build):
    model = build(EXAMPLE, recommend={"method": "item"})
    model.delete_user("Bob")
    model.delete_item("Titanic")
    with pytest.raises(UnknownId, match="user 'Bob'"):
        model.similar_users("Bob")
    assert model.similar_users("Alice", least=True).ids == ["Carol"]
    assert "Titanic" not in model.recommend("Bob").ids
    assert "Titanic" not in model.all_similar_items(5).targets
    assert list(model.all_recommendations().ids) == ["Alice", "Carol"]
    model.rate_many([("Bob", "Batman", 5), ("Bob", "Titanic", 1)])
    assert model.similar_users("Alice").ids == ["Bob"]


def test_a_user_who_comes_back_keeps_their_own_ratings():
    model = Recommender([("a", "x", 1), ("b", "y", 2)])
    model.delete_user("a")
    model.rate("a", "z", 5)
    assert sorted(model.ratings()) == [("a", "z", 5), ("b", "y", 2)]


def test_increments_add_up_also_within_a_batch():
    model = Recommender([("a", "x", 2)])
    model.increment("a", "x")
    model.increment_many([("a", "x", 4), ("b", "x", 1), ("a", "x", 0.5)])
    assert sorted(model.ratings()) == [("a", "x", 7.5), ("b", "x", 1)]
    model.increment_many(pyarrow.table({"user": ["b", "b"], "item": ["x", "x"]}))
    assert model.user_ratings("b").scores == [3]


def test_settings_that_do_not_shape_the_item_table_keep_it():
    model = Recommender(random_ratings(3), recommend={"method": "item"})
    weights = model._model.table("item").values
    model.configure(cache={"size": 50})
    assert model._model.table("item").values is weights
    model.configure(recommend={"k": 2})
    assert len(model._model.table("item").values) < len(weights)


def test_replace_all_swaps_the_ratings_and_keeps_the_rest():
    model = Recommender(EXAMPLE)
    model.hide_item("y")
    model.replace_all([("a", "x"), ("a", "y"), ("b", "z")])
    assert model.recommend("nobody").ids == ["x", "z"]


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        (("Bob", "Up", float("nan")), "row 2: rating nan"),
        (("Bob", "Up", "good"), "'good' is not a number"),
        (("Bob", "Up", None), "None is not a number"),
        (("", "Up", 3), "user id is empty"),
        (("Bob", 7.5, 3), "item id must be text or an integer"),
        (("Bob", "x" * 513, 3), "longer than 512"),
        (("Bob", "a\0b", 3), "NUL"),
        (("Bob", "\ud800", 3), "not valid Unicode"),
        (("Bob", "Up"), "others have none"),
        (("Bob", "Up", 6), "outside the scale 1 to 5"),
    ],
)
def test_a_batch_with_a_bad_row_applies_none_of_it(row, cause):
    model = Recommender(EXAMPLE, scale=(1, 5))
    with pytest.raises(InvalidInput, match=cause):
        model.rate_many([("Dan", "Up", 3), row])
    assert sorted(model.ratings()) == sorted(EXAMPLE)
