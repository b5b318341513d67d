"""Searching titles, titles in lists, and what a description leaves as it is."""

import copy
import pickle
from html.parser import HTMLParser

import pandas as pd
import pytest

from gpucf import InvalidInput, Item, Recommender, evaluate
from tests.oracle import EXAMPLE, random_ratings

TITLES = {
    "1": "Toy Story (1995)",
    "2": "Toy Story 2 (1999)",
    "3": "Story of a Toy",
    "4": "History of Toyland",
    "5": "Amélie",
    "6": "Schindler's List",
    "7": "Matrix, The",
    "8": "千と千尋の神隠し",
    "9": "Toy Story",
}


@pytest.fixture
def shop():
    model = Recommender([("a", "1"), ("a", "2"), ("b", "2"), ("b", "SKU-22423"), ("b", "<>")])
    model.describe_items(TITLES.items())
    return model


@pytest.mark.parametrize(
    ("text", "ids"),
    [
        ("toy story", ["9", "2", "1", "3", "4"]),
        ("  TOY  st", ["2", "1", "9", "3", "4"]),
        ("amelie", ["5"]),
        ("schindlers", ["6"]),
        ("Schindler\u2019s list", ["6"]),
        ("the matrix", ["7"]),
        ("千尋", ["8"]),
        ("sku 224", ["SKU-22423"]),
        ("1", ["1", "2"]),
        (1, ["1", "2"]),
        ("<>", ["<>"]),
        (".*", []),
        ("toy zebra", []),
    ],
)
def test_search(shop, text, ids):
    assert [item.id for item in shop.search_items(text)] == ids


@pytest.mark.parametrize(
    ("text", "match", "other"),
    [
        ("バス", "バスタオル", "パスタ"),
        ("ﾊﾞｽ", "バスタオル", "ハンカチ ケース"),
        ("कुर्सी", "लकड़ी की कुर्सी", "सरकार"),
        ("ข้าว", "ข้าวหอมมะลิ", "ขาว"),
        ("كِتَاب", "كتاب", "باب تلك"),
        ("가방", "가죽 가방", "가바이"),
        ("mug", "❤️Mug", "Jug"),
    ],
)
def test_marks_are_parts_of_words(text, match, other):
    model = Recommender()
    model.describe_items([("1", match), ("2", other)])
    assert [item.title for item in model.search_items(text)] == [match]


def test_search_follows_writes(shop):
    assert [item.id for item in shop.search_items("", 2)] == ["2", "1"]
    shop.describe_items([("5", "Zebra"), ("new", "Zebra crossing")])
    shop.rate("c", "zebra-3", 1)
    shop.delete_item("SKU-22423")
    shop.hide_item("new")
    found = shop.search_items("zebra")
    assert [(item.id, item.hidden) for item in found] == [
        ("5", False),
        ("new", True),
        ("zebra-3", False),
    ]
    assert shop.search_items("amelie") == shop.search_items("sku") == []
    shop.replace_all([("a", "other")])
    assert shop.search_items("zebra 3") == []
    assert shop.search_items("oth") == [Item("other")]
    with pytest.raises(InvalidInput, match="text"):
        shop.search_items("x" * 2001)


def test_entries_have_titles_on_request_and_unpack_alike(shop):
    plain, titled = shop.trending(), shop.trending(titles=True)
    assert [entry.title for entry in titled] == [TITLES.get(id_) for id_ in plain.ids]
    assert titled[0].title == titled[:1][0].title == "Toy Story 2 (1999)"
    assert "title='Toy Story 2 (1999)'" in repr(titled)
    assert titled == plain
    assert plain[0].title is None


@pytest.mark.parametrize(
    ("later", "expected"),
    [
        ([("x", "New")], ("New", ("a", "b"))),
        ([Item("x", "New")], ("New", ("a", "b"))),
        (copy.deepcopy([Item("x", "New")]), ("New", ("a", "b"))),
        (pickle.loads(pickle.dumps([Item("x", "New")])), ("New", ("a", "b"))),
        ([{"id": "x", "tags": ["c"]}], ("Old", ("c",))),
        ([{"id": "x", "title": None, "tags": None, "hidden": None}], ("Old", ("a", "b"))),
        ([("x", None, ["c"]), ("x", "New")], ("New", ("c",))),
        ([("x",)], ("Old", ("a", "b"))),
        ([("x", "", [])], (None, ())),
        (pd.DataFrame({"item": ["x", "x"], "title": ["Draft", "New"]}), ("New", ("a", "b"))),
        (pd.DataFrame({"item": ["x"], "tags": ["c|d"]}), ("Old", ("c", "d"))),
        (pd.DataFrame({"item": ["x"], "title": ["New"], "tags": [""]}), ("New", ())),
    ],
)
def test_a_description_keeps_what_it_leaves_out(client, later, expected):
    for target in (Recommender(), client):
        target.rate_many([("u", "x"), ("u", "y")], items=[("x", "Old", ["a", "b"])])
        target.describe_items(later)
        assert target.items(["x"]) == target.search_items("x") == [("x", *expected)]
        assert target.trending(tags="a").ids == ["x"] * ("a" in expected[1])


class Cells(HTMLParser):
    def __init__(self, result):
        super().__init__()
        self.tags, self.texts = set(), []
        self.feed(result._repr_html_())

    def handle_starttag(self, tag, _):
        self.tags.add(tag)

    def handle_data(self, text):
        self.texts.append(text)


def test_results_are_tables_in_a_notebook_and_titles_stay_text():
    model, title = Recommender(EXAMPLE, recommend={"method": "item"}), "<img src=x> & $5"
    model.describe_items([("Star Wars", title), ("Batman", title)])
    listed = Cells(model.recommend("Bob", titles=True))
    assert {"Star Wars", title, "score"} <= set(listed.texts)
    explained = Cells(model.explain("Bob", "Star Wars"))
    assert f"because you liked {title}" in explained.texts
    assert listed.tags == explained.tags
    assert "img" not in listed.tags
    judged = evaluate(random_ratings(0))
    assert {"nDCG@10", f"{judged.model.ndcg:.4f}"} <= set(Cells(judged).texts)
