"""All of one user's interactions, and all items."""

from datetime import UTC, datetime

import pytest

from gpucf import InvalidInput, Item, Recommender, UnknownId
from gpucf.files import items_table, ratings_batches, read_items, write_table

ROWS = [
    ("ann", "b", 1, "2024-03-01T10:00:00.000001Z", "view"),
    ("ann", "a", 2, "2024-03-02", "purchase"),
    ("ann", "=c", 3, None, None),
    ("bob", "a", 1, "2024-03-03", "view"),
    ("ann", "b", 1, "2024-03-02", "view"),
]
ITEMS = [
    ("=1+1", "=SUM(A1)", ("-x", "@y")),
    (" 007 ", ' a "title",\n', ("a|b", "[c", " d ")),
    ("plain", "'=quoted", ("one, two",)),
    ("tags only", None, ("[1]",)),
    ("NA", "null", ()),
]


@pytest.fixture(params=["library", "client"])
def shop(request):
    shop = Recommender() if request.param == "library" else request.getfixturevalue("client")
    shop.rate_many(ROWS)
    return shop


def test_a_history_is_paged_from_the_newest(shop):
    total, rows = shop.user_history("ann")
    assert (total, [row.item for row in rows]) == (4, ["a", "b", "b", "=c"])
    assert rows[2] == ("ann", "b", 1, datetime(2024, 3, 1, 10, 0, 0, 1, UTC), "view")
    assert rows[3] == ("ann", "=c", 3, None, None)
    assert shop.user_history("ann", 2, 1) == (4, rows[1:3])
    assert shop.user_history("ann", offset=10**30) == (4, [])
    assert list(shop.interactions("ann").rows()) == rows
    shop.delete_user("bob")
    for ask in (shop.user_history, shop.interactions):
        with pytest.raises(UnknownId):
            ask("bob")


def test_a_user_of_any_size_is_exported_and_loads_back(shop, tmp_path):
    shop.record_many([("ann", f"i{n % 9}", "view", 1, 2 * 10**9 + n) for n in range(10_001)])
    found = shop.interactions("ann")
    rows = list(found.rows())
    assert (len(rows), rows[-3:]) == (10_005, shop.user_history("ann", offset=10_002)[1])
    write_table(ratings_batches(found), tmp_path / "ann.csv")
    assert ",'=c," in (tmp_path / "ann.csv").read_text()
    assert list(Recommender(tmp_path / "ann.csv").interactions("ann").rows()) == rows
    shop.rate_many(found)
    assert len(shop.interactions()) == 10_006


def test_all_items_are_the_rated_the_described_and_the_hidden(shop):
    shop.describe_items([("d", "Dee", ["x"])])
    shop.hide_items(["a", "e"])
    shop.delete_item("b")
    items = shop.all_items()
    assert items == [("=c", None, ()), ("a", None, ()), ("d", "Dee", ("x",)), ("e", None, ())]
    assert [item.hidden for item in items] == [False, True, False, True]
    assert shop.all_items(2, 1) == items[1:3]


@pytest.mark.parametrize("suffix", ["csv", "parquet", "jsonl"])
def test_items_load_back_with_the_hidden_ones_hidden(shop, tmp_path, suffix):
    source, path = Recommender(), tmp_path / f"items.{suffix}"
    source.describe_items(ITEMS)
    source.hide_items(["=1+1", "bare"])
    write_table([items_table(source.all_items())], path)
    assert suffix != "csv" or '"\'=1+1","\'=SUM(A1)","\'-x|@y"' in path.read_text()
    shop.replace_all([("ann", "plain")], items=read_items(path))
    assert (shop.all_items(), shop.hidden_items()) == (source.all_items(), ["=1+1", "bare"])


def test_a_description_may_hide_its_item(shop):
    shop.describe_items([{"id": "a", "hidden": True}, Item("b").with_extras(hidden=True)])
    shop.describe_items([{"id": "a", "hidden": False}])
    assert shop.hidden_items() == ["a", "b"] == [i.id for i in shop.all_items() if i.hidden]
    with pytest.raises(InvalidInput, match="true or false"):
        shop.describe_items([{"id": "a", "hidden": "no"}])
