import csv
from itertools import combinations

import numpy as np
import pytest
from pytest import approx

from gpucf import Recommender
from tests.oracle import Oracle, assert_matches, random_ratings, ranked

ROWS = random_ratings(0, users=14, items=11, density=0.45)
ORACLE = Oracle(ROWS)
VECTORS = [
    {"centre": "mean"},
    {"centre": "none", "shrink": 3.0, "weighting": "idf"},
    {"centre": "binary", "weighting": "bm25"},
]


def table_rows(table):
    return {
        id_: [
            (table.targets[at], score) for at, score in zip(indices, scores, strict=True) if at >= 0
        ]
        for id_, indices, scores in zip(table.ids, table.indices, table.scores, strict=True)
    }


@pytest.mark.parametrize("vectors", VECTORS)
@pytest.mark.parametrize("side", ["user", "item"])
def test_similarity_in_every_form(build, side, vectors):
    model = build(ROWS, **{f"similar_{side}s": vectors})
    ids, cosines = ORACLE.ids(side), ORACLE.cosines(side, **vectors)
    for least in (False, True):
        expected = ORACLE.similar(side, least=least, **vectors)
        lists = getattr(model, f"similar_{side}s_many")(ids, 4, least=least)
        for id_, found in zip(ids, lists, strict=True):
            assert_matches(found, expected[id_], 4)
        pairs = [((ids[a], ids[b]), cosines[a, b]) for a, b in combinations(range(len(ids)), 2)]
        found = getattr(model, f"similar_{side}_pairs")(6, least=least)
        assert_matches([((a, b), score) for a, b, score in found], ranked(pairs, least), 6)

    table = getattr(model, f"all_similar_{side}s")(20)
    assert table.indices.shape == table.scores.shape == (len(ids), 20)
    for id_, whole in ORACLE.similar(side, **vectors).items():
        assert_matches(table_rows(table)[id_], whole, 20)
    found = [getattr(model, f"{side}_similarity")(ids[0], other).cosine for other in ids]
    assert found == approx(cosines[0], abs=1e-6)


@pytest.mark.parametrize("negatives", [False, True])
@pytest.mark.parametrize("method", ["weighted", "user", "item", "baseline"])
def test_predictions(build, method, negatives):
    model = build(ROWS, predict={"method": method, "k": 3, "negatives": negatives})
    expected = ORACLE.predictions(method, 3, negatives)
    pairs = [(user, item) for user in ORACLE.ids("user")[:6] for item in ORACLE.ids("item")]
    for pair, found in zip(pairs, model.predict_many(pairs), strict=True):
        if pair in expected:
            value, count = expected[pair]
            assert found == (approx(np.clip(value, 0.5, 5), abs=1e-6), count, None)
        else:
            assert (found.neighbours, found.fallback) == (0, "no neighbours")


@pytest.mark.parametrize("weight", ["rating", "liking"])
@pytest.mark.parametrize("method", ["user", "item"])
def test_recommendations(build, method, weight):
    settings = {"k": 4, "power": 2, "centre": "none", "weighting": "idf", "norm_power": 0.9}
    model = build(ROWS, recommend={"method": method, "weight": weight, "neutral": 0.5, **settings})
    expected = ORACLE.recommendations(method, neutral=2.75 * (weight == "liking"), **settings)
    table = table_rows(model.all_recommendations(5))
    for user, found in zip(expected, model.recommend_many(expected, 5), strict=True):
        assert_matches([entry for entry in found if not entry.popular], expected[user], 5)
        assert [item for item, _ in table[user]] == found.ids


def test_a_small_memory_budget_changes_no_answer():
    rows = random_ratings(1, users=120, items=60)
    roomy, tight = Recommender(rows), Recommender(rows, memory_bytes=20_000)
    for call in ("all_similar_users", "all_similar_items", "all_recommendations"):
        assert getattr(tight, call)(50).scores == approx(getattr(roomy, call)(50).scores, abs=1e-5)
    assert [pair[:2] for pair in tight.similar_user_pairs(30)] == [
        pair[:2] for pair in roomy.similar_user_pairs(30)
    ]


@pytest.mark.parametrize(
    ("name", "settings", "ties"),
    [
        ("user-user", {"method": "user", "k": 30}, {("185", "68358")}),
        (
            "item-item",
            {"method": "item", "k": 20},
            {("30", "48262"), ("30", "4406"), ("468", "6971")},
        ),
    ],
)
@pytest.mark.parametrize("backend", ["numba", "torch"])
def test_predictions_match_lenskit(real_data, backend, name, settings, ties):
    """LensKit does not clip, and cuts a tie at rank k that we keep."""
    folder = real_data / "ml-latest-small-2016"
    with (folder / f"{name}-preds.csv").open() as file:
        expected = {tuple(row[-3:-1]): row[-1] for row in list(csv.reader(file))[1:]}
    model = Recommender(folder / "ratings.csv", backend=backend, scale=(-99, 99), predict=settings)
    differing = {
        pair
        for pair, found in zip(expected, model.predict_many(expected), strict=True)
        if found.fallback or abs(found.value - float(expected[pair])) > 1e-4
    }
    assert len(expected) > 1000
    assert differing == ties
