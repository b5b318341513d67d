import random

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from pytest import approx

from gpucf import InvalidInput, Recommender, UnknownId
from tests.oracle import EXAMPLE, random_ratings


def test_ids_are_text_and_come_back_verbatim(build):
    model = build([(7, "x"), ("7", "y"), ("007", "x"), (" 7", "x"), ("日本/😀", "x")])
    assert model.similar_users(np.int64(7)).ids == [" 7", "007", "日本/😀"]
    assert model.user_ratings("7").ids == ["x", "y"]


def test_a_later_rating_replaces_an_earlier_one(build):
    model = build([("a", "x", 1), ("a", "y", 3), ("a", "x", 2)])
    assert model.user_ratings("a") == [("y", 3, False), ("x", 2, False)]
    model.rate("a", "x", 4)
    assert model.item_ratings("x") == [("a", 4, False)]


def test_zero_and_negative_ratings_are_ratings(build):
    rows = [("a", "x", 0), ("a", "y", -4), ("b", "x", 0), ("b", "y", -2), ("b", "z", 2)]
    model = build(rows, predict={"method": "average"})
    assert model.user_similarity("a", "b") == (approx(0.5), 2)
    assert model.predict("a", "y").value == -3
    assert "x" not in model.recommend("a").ids


def test_a_row_with_no_variance_is_like_nobody(build):
    model = build([*EXAMPLE, *(("Flat", f, 3.3) for f in ("Batman", "X-Men", "Titanic"))])
    assert model.similar_users("Flat") == []
    assert model.user_similarity("Flat", "Alice").cosine == 0
    assert [entry.score for entry in model.similar_users("Flat", least=True)] == [0, 0, 0]


def test_the_order_of_rows_changes_nothing(build):
    rows = [row[:2] for row in random_ratings(4, users=12, items=8)]
    first, second = build(rows), build(random.Random(0).sample(rows, len(rows)))
    for call in ("all_similar_users", "all_similar_items", "all_recommendations"):
        assert getattr(first, call)(3).to_arrow() == getattr(second, call)(3).to_arrow()


def test_equal_scores_are_ordered_by_id_also_for_new_ids(build):
    model = build([(user, "x") for user in ("m", "2", "z")])
    for user in ("n", "10", "a"):
        model.rate(user, "x", 1)
    assert model.similar_users("m", 4).ids == ["10", "2", "a", "n"]


def test_a_prediction_counts_every_neighbour_tied_with_the_kth(build):
    tastes = {"me": (5, 1, None), "a": (4, 2, 3), "b": (5, 3, 4), "c": (5, 2, 5)}
    rows = [(u, i, r) for u, rs in tastes.items() for i, r in zip("xyz", rs, strict=True) if r]
    found = build(rows, predict={"method": "weighted", "k": 1}).predict("me", "z")
    assert found == (approx(3.5), 2, None)


@pytest.mark.parametrize("method", ["average", "weighted", "user", "item", "baseline"])
def test_unknown_ids_get_flagged_fallback_predictions(build, method):
    model = build(EXAMPLE, predict={"method": method})
    found = model.predict_many([("Eve", "Batman"), ("Bob", "Up"), ("Eve", "Up")])
    assert [p.fallback for p in found] == ["unknown user", "unknown item", "unknown user and item"]
    assert found[2].value == approx(46 / 14)
    if method != "baseline":
        assert [p.value for p in found[:2]] == approx([11.5 / 3, 12.5 / 4])


def test_an_unknown_id_in_a_similarity_query_is_named():
    model = Recommender(EXAMPLE)
    with pytest.raises(UnknownId, match="item 'Up'"):
        model.similar_items("Up")
    assert model.similar_items_many(["Up", "Batman"]) == [[], model.similar_items("Batman")]
    assert model.similar_users_many(["Eve"], least=True) == [[]]
    with pytest.raises(UnknownId, match="user 'Eve'"):
        model.user_similarity("Bob", "Eve")


def test_an_empty_model_answers_and_takes_ratings(build):
    model = build([])
    assert model.recommend("a") == []
    assert model.predict("a", "x").fallback == "unknown user and item"
    assert model.similar_user_pairs() == model.recommend_many([]) == model.predict_many([]) == []
    assert model.all_recommendations(3).indices.shape == (0, 3)
    model.delete_user("a")
    model.unrate("a", "x")
    model.rate("a", "x", 4)
    assert model.recommend("b") == [("x", 0, True)]


@pytest.mark.parametrize("layout", ["csr", "coo", "csc"])
def test_a_scipy_matrix_has_numbered_ids_and_is_left_unchanged(layout):
    dense = np.array([[5, 1, 0], [0, 0, 0], [4, 2, 3]], np.float32)
    matrix = scipy.sparse.csr_array(dense).asformat(layout)
    model = Recommender(matrix)
    assert model.similar_users(0).ids == ["2"]
    table = model.all_similar_users(1)
    assert [list(table.ids), list(table.targets[table.indices[:, 0]])] == [["0", "2"], ["2", "0"]]
    model.rate(0, 0, 1)
    assert (matrix.toarray() == dense).all()
    matrix.data[0] = np.nan
    with pytest.raises(InvalidInput, match="finite"):
        Recommender(matrix)


def test_a_table_converts_to_a_data_frame():
    frame = Recommender(EXAMPLE).all_similar_users(2).to_frame()
    assert frame[["id", "rank", "target"]].to_numpy().tolist() == [
        ["Alice", 1, "Bob"],
        ["Bob", 1, "Alice"],
    ]


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda m: m.recommend("Bob", 0), "n: .*greater than or equal to 1"),
        (lambda m: m.recommend("Bob", 10_001), "n: .*less than or equal to 10000"),
        (lambda m: m.recommend("Bob", 10, offset=9_995), "offset"),
        (lambda m: m.recommend("Bob", colour="red"), "unknown key 'colour'"),
        (lambda m: m.similar_users("Bob", tags="a"), "unknown key 'tags'"),
        (lambda m: m.recommend_many(["Bob"], single=True), "unknown key 'single'"),
        (lambda m: m.recommend_many("Bob"), "expected a list"),
        (lambda m: m.recommend_many(np.array("Bob")), "expected a list"),
        (lambda m: m.recommend_many(pd.DataFrame({"user": ["Bob"]})), "not a table"),
        (lambda m: m.recommend_for(pd.Series({"Batman": 5})), "a dict of ratings"),
        (lambda m: m.replace_all([]), "no ratings to replace"),
        (lambda m: m.rate_many([{"Bob", "Up"}]), "expected .user, item."),
        (lambda m: Recommender(memory_bytes="1GB"), "memory budget"),
        (lambda m: m.recommend_many(["Bob"] * 2000, 10_000), "entries at most"),
        (lambda m: m.predict_many([("Bob",)]), "expected a pair"),
        (lambda m: m.all_similar_users(-1), "n: "),
        (lambda m: m.increment("Bob", "Up", 1, "soon"), "timestamp 'soon' is not"),
        (lambda m: m.configure(predict={"kk": 3}), "unknown key 'predict.kk'"),
    ],
)
def test_bad_arguments_are_named(call, cause):
    with pytest.raises(InvalidInput, match=cause):
        call(Recommender(EXAMPLE))


def test_an_empty_batch_under_a_blend_of_several_sources():
    timed = [(f"u{n % 4}", f"i{n % 5}", 1, 10**9 + n, "view") for n in range(12)]
    assert Recommender(timed).recommend_many([]) == []
