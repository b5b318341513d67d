import csv
import io
import json

import numpy as np
import pyarrow.parquet as pq
import pytest
from pytest import approx

from gpucf import Recommender
from gpucf.cli import pairs


@pytest.fixture
def files(tmp_path):
    random = np.random.default_rng(0)
    ratings, items = tmp_path / "ratings.csv", tmp_path / "items.csv"
    rated = np.argwhere(random.random((30, 20)) < 0.4)
    rows = (f"u{user},i{item},{random.integers(1, 6)}\n" for user, item in rated)
    ratings.write_text("user,item,rating\n" + "".join(rows))
    described = (f"i{item},Film {item},{'odd' if item % 2 else 'even'}\n" for item in range(19))
    items.write_text("item,title,tags\n" + "".join(described))
    return ratings, items


@pytest.fixture
def model(files):
    model = Recommender(files[0])
    model.describe_items(files[1])
    return model


@pytest.fixture(params=["service", "file"])
def ask(request, gpucf, files):
    """The JSON answer of a query command, from the service and with no server."""
    if request.param == "file":
        return lambda *words: gpucf.json(*words, "--ratings", files[0], "--items", files[1])
    gpucf("load", files[0], "--items", files[1])
    return gpucf.json


def assert_same(document, ranking):
    assert [entry["id"] for entry in document["entries"]] == list(ranking.ids)
    assert [entry["score"] for entry in document["entries"]] == approx(ranking.scores, abs=1e-5)


def test_lists_are_those_of_the_library(ask, model):
    cases = {
        "recommend u1": model.recommend("u1"),
        "recommend u1 --n 3 --offset 2 --fresh": model.recommend("u1", 3, offset=2),
        "recommend u1 --tag odd": model.recommend("u1", tags="odd"),
        "recommend u1 --include-seen --only i1,i2 --only i3 --exclude i2": model.recommend(
            "u1", only=["i1", "i3"], include_seen=True
        ),
        "recommend nobody -n2": model.recommend("nobody", 2),
        "recommend-for i1 --rated i2=1": model.recommend_for(["i1", ("i2", 1)]),
        "trending -n 3 --tag odd": model.trending(3, tags="odd"),
        "recommend u1 --all-tags odd --exclude-tag even": model.recommend("u1", tags="odd"),
        "recommend-users i2 -n 4": model.recommend_users("i2", 4),
        "recommend-again u1 -n 4": model.recommend_again("u1", 4),
        "recommend u1 --boost odd=9 --boost even=0.5 --max-per-tag 2": model.recommend(
            "u1", boost={"odd": 9, "even": 0.5}, max_per_tag=2
        ),
        "rank-items u1 i1 none i2 i3 --boost even=9": model.rank_items(
            "u1", ["i1", "none", "i2", "i3"], boost={"even": 9}
        ),
        "similar-users u2 --least": model.similar_users("u2", least=True),
        "similar-items i2 --tag even": model.similar_items("i2", tags="even"),
        "user-ratings u3 --offset 1": model.user_ratings("u3", offset=1),
        "item-ratings i3": model.item_ratings("i3"),
    }
    for command, expected in cases.items():
        [document] = ask(*command.split())
        assert len(expected) > 0
        assert_same(document, expected)


def test_several_ids_and_all(ask, model):
    assert [found["user"] for found in ask("recommend", "u2", "u1")] == ["u2", "u1"]
    everyone = ask("similar-items", "--all", "-n", 3, "--tag", "odd")
    assert sorted(found["item"] for found in everyone) == sorted(model.ratings().items)
    for found in everyone:
        assert_same(found, model.similar_items(found["item"], 3, tags="odd"))
        assert all(
            entry["title"] in (f"Film {entry['id'][1:]}", None) for entry in found["entries"]
        )


def test_pairs_and_explanations(ask, model):
    best = model.similar_item_pairs(1)[0]
    [pair] = ask("similar-item-pairs", "-n", 1)
    assert (pair["a"], pair["b"], pair["title_a"]) == (best.a, best.b, f"Film {best.a[1:]}")
    cosine = model.item_similarity(best.a, best.b).cosine
    assert ask("item-similarity", best.a, best.b)["cosine"] == approx(cosine, abs=1e-5)
    found = ask("explain", "u1", "i4", "--about", "prediction")
    parts = [part["contribution"] for part in found["contributions"]]
    assert found["base"] + sum(parts) == approx(model.predict("u1", "i4").value, abs=1e-5)


def test_predicting_a_file_of_pairs_keeps_its_order(ask, model, tmp_path):
    wanted = [("u2", "i1"), ("nobody", "i1"), ("u1", "i4"), ("u2", "i1")]
    path = tmp_path / "pairs.csv"
    path.write_text("user,item\n" + "".join(f"{user},{item}\n" for user, item in wanted))
    found = ask("predict", "--pairs", path)
    assert [(row["user"], row["item"]) for row in found] == wanted
    assert [row["value"] for row in found] == approx([p.value for p in model.predict_many(wanted)])
    assert found[1]["fallback"] == "unknown user"


def test_predicting_all_fills_the_blanks(offline, files, model, monkeypatch):
    monkeypatch.setattr(pairs, "_PAIRS_PER_BATCH", 50)
    ratings = model.ratings()
    blanks = {(u, i) for u in ratings.users for i in ratings.items} - {r[:2] for r in ratings}
    found = offline.json("predict", "--all", "--ratings", files[0])
    assert sorted((row["user"], row["item"]) for row in found) == sorted(blanks)
    own = offline.json("predict", "u7", "--all", "--ratings", files[0])
    assert {row["item"] for row in own} == {item for user, item in blanks if user == "u7"}
    monkeypatch.setattr(pairs, "MOST_BLANKS", len(blanks) - 1)
    assert "limit" in offline.error("predict", "--all", "--ratings", files[0])


def test_the_worked_example_as_text(offline, example):
    def text(command, *more):
        return offline(*command.split(), *more, "--ratings", *example)

    assert text("user-similarity Alice Bob") == "cosine 0.872738, 29.22 degrees, 4 in common\n"
    assert (
        text("similar-users Alice")
        == "Similar to user Alice\n#  user  similarity\n1  Bob       0.8727\n"
    )
    assert "Alice  Carol  -0.9338" in text("similar-user-pairs --least -n 1")
    assert "4.6250" in text("predict Bob", "Star Wars", "--set", "predict.method=user")
    assert "Alice" in text("explain Bob", "Star Wars")
    assert "popular" in text("recommend nobody")


@pytest.mark.parametrize("command", ["recommend", "similar-users", "similar-items"])
def test_a_file_of_all_lists_holds_those_of_each_id(offline, files, tmp_path, command):
    source = ("--ratings", files[0], "--items", files[1], "-n", 15)
    whole, each = tmp_path / "all.parquet", tmp_path / "each.parquet"
    written = offline.json(command, "--all", "--output", whole, *source)
    found = pq.read_table(whole)
    offline(command, *found["id"].unique().to_pylist(), "-o", each, *source)
    expected = pq.read_table(each)
    assert written["rows"] == len(found) > 20
    assert found.drop("score").equals(expected.drop("score"))
    assert found["score"].to_pylist() == approx(expected["score"].to_pylist(), abs=1e-5)


def test_tables_on_standard_output(offline, files):
    words = ("recommend", "u1", "--offset", 2, "-n", 2, "--ratings", files[0])
    rows = list(csv.DictReader(io.StringIO(offline(*words, "-o", "-"))))
    lines = [json.loads(line) for line in offline(*words, "--format", "jsonl").splitlines()]
    assert [row["rank"] for row in rows] == ["3", "4"]
    assert [row["target"] for row in rows] == [line["target"] for line in lines]


def test_settings_on_a_query_apply_to_it_alone(gpucf, client, example):
    gpucf("load", *example, "--set", "predict.method=user")
    question = ("predict", "Bob", "Star Wars")
    assert gpucf.json(*question, "--set", "predict.negatives=true")[0]["value"] == approx(4.941672)
    assert gpucf.json(*question)[0]["value"] == approx(4.625)
    assert client.settings().chosen() == {"predict": {"method": "user"}}


def test_cached_lists(gpucf, example):
    gpucf("load", *example)
    assert "gpucf recompute" in gpucf.error("similar-items", "Batman", "--cached")
    assert gpucf.json("recompute")["users"] == 3
    assert gpucf.json("similar-items", "Batman", "--cached")[0]["cached"]
    assert not gpucf.json("similar-items", "Batman", "--fresh")[0]["cached"]


def test_ids_and_titles_stay_text(gpucf, client):
    odd = "[bold red]x[/]\x1b[2J\x9b\u202e\n"
    client.rate_many([("a", "1", 5), ("b", "1", 5), ("b", odd, 5), ("b", "x,y", 5)])
    client.describe_items([(odd, "\x1b]0;title\x07")])
    shown = gpucf("recommend", "a")
    assert r"[bold red]x[/]\x1b[2J\x9b\u202e\n" in shown
    assert shown.replace("\n", "").isprintable()
    assert {e["id"] for e in gpucf.json("recommend", "a")[0]["entries"]} == {odd, "x,y"}
    assert "x,y" not in gpucf("recommend", "a", "--exclude", "x,y")
    assert gpucf.error("similar-users", odd).isprintable()


def test_stock_and_search(gpucf, files):
    gpucf("load", files[0], "--items", files[1])
    assert gpucf.json("hide-items", "i1", "i11", "i2")["version"] == 2
    gpucf("show-items", "i2")
    assert gpucf.json("hidden-items") == ["i1", "i11"]
    first = {"id": "i1", "title": "Film 1", "tags": ["odd"], "hidden": True}
    assert gpucf.json("search-items", "film 1", "-n", 1) == gpucf.json("items", "i1") == [first]
    assert gpucf("items", "i1", "i2").splitlines() == [
        "id  title   tags  hidden",
        "i1  Film 1  odd   yes",
        "i2  Film 2  even",
    ]


def test_a_shrunk_score_is_not_called_a_cosine(offline, files):
    source = ("--ratings", files[0], "--set", "similar_items.shrink=5")
    assert "cosine" not in offline("similar-items", "i1", *source)
    assert offline("item-similarity", "i1", "i2", *source).startswith("similarity 0.")
