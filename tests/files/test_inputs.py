"""Made-up files in the shape of real ones that are easy to misread."""

import re
from pathlib import Path
from uuid import UUID

import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import pytest

from gpucf.cli.options import Reader, ReaderWithItems
from gpucf.data.meaning import COUNTS, RATINGS
from gpucf.errors import InvalidInput
from gpucf.files import ReadOptions, as_items, as_ratings, read_items, read_ratings
from gpucf.results import Item

INPUTS = Path(__file__).parent / "inputs"


def load(name, **flags):
    return read_ratings(INPUTS / name, Reader(**flags).options())


@pytest.mark.parametrize(
    ("name", "meaning", "count", "row"),
    [
        ("purchases_with_returns.csv", COUNTS, 37, ("c9", "tool1", -2)),
        ("repeat_purchases.csv", COUNTS, 4, ("c1", "tea", 10)),
        ("event_weights.csv", COUNTS, 37, ("u0", "tea1", 1)),
        ("counts_with_dislikes.csv", COUNTS, 29, ("u1", "hated", -5)),
        ("like_dislike_column.csv", RATINGS, 6, ("ann", "mud", -1)),
        ("stars_mostly_one.csv", RATINGS, 35, ("u0", "film1", 1)),
        ("average_rating_column.csv", RATINGS, 3, ("1", "304", 5)),
        ("unknown_header.csv", COUNTS, 3, ("a", "x", 1)),
        ("spark_parts.parquet", RATINGS, 3, ("b", "x", 4)),
        ("ratings.feather", RATINGS, 3, ("b", "x", 4)),
    ],
)
def test_read_with_no_options(name, meaning, count, row):
    ratings = load(name).ratings
    assert (ratings.meaning, len(ratings)) == (meaning, count)
    assert row in list(ratings)


def test_column_numbers_are_no_rating():
    assert load("pandas_header_012.csv").ratings.users == ["7", "8", "9"]


@pytest.mark.parametrize(
    ("name", "said"),
    [
        (
            "zero_means_unrated.csv",
            "44% .* are 0.*not rated.*--skip-zeros.*--set feedback=implicit",
        ),
        ("float_ids.csv", r"user ids end in \.0"),
        ("amazon_item_first.csv", "user: 'B00000XY01', 'B00000XY02'\n  item: 'A1QQ7ZZ1KK9WW'"),
    ],
)
def test_the_report_shows_what_may_be_amiss(name, said):
    assert re.search(said, "\n".join(load(name).describe()))


def test_zeros_can_be_left_out():
    found = load("zero_means_unrated.csv", skip_zeros=True)
    assert found.ratings.values.tolist() == [9, 8, 9, 8, 9]
    assert "4 zeros left out" in found.describe()
    assert list(as_ratings([(1, 2, 0), (1, 3, 4)], ReadOptions(skip_zeros=True))) == [("1", "3", 4)]


@pytest.mark.parametrize(
    ("name", "item", "value", "event"),
    [
        ("two_value_columns.csv", "tea", 5, None),
        ("checkins_time_second.txt", "9001", 1, "increment"),
        ("category_third.csv", "2200001", 1, "pv"),
        ("event_first.csv", "501", 1, "star"),
        ("row_number_first.csv", "101", 4, None),
        ("steam_no_header.csv", "Moon Miner", 1, "purchase"),
        ("lastfm_name_third.tsv", "11111111-aaaa-4bbb-8ccc-000000000001", 211, None),
    ],
)
def test_a_refusal_suggests_columns_that_fit(name, item, value, event):
    with pytest.raises(InvalidInput) as refusal:
        load(name, skip_bad_rows=True)
    columns = re.search(r"--columns (\S+)", str(refusal.value))[1]
    first = next(load(name, columns=columns).ratings.rows())
    assert (first.item, first.value, first.event) == (item, value, event)


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("netflix_one_film.txt", "no item column"),
        ("single_user_export.csv", "there is no user column"),
        ("pandas_default.json", "one JSON object that holds whole columns"),
    ],
)
def test_a_refusal_names_the_cause(name, cause):
    with pytest.raises(InvalidInput, match=cause):
        load(name, skip_bad_rows=True)


@pytest.mark.parametrize(
    ("name", "count", "first"),
    [
        ("items_comma_tags.csv", 2, Item("1", "Paper Harbour", ("Drama", "Romance"))),
        ("items_one_tag_per_row.csv", 2, Item("10", None, ("funny", "heist"))),
        ("items_recbole.item", 2, Item("1", "Paper Harbour", ("Drama", "War"))),
        ("items_stray_quote.tsv", 5, Item("1", '"Weird" Al Kettle')),
        ("items_unclosed_quote.tsv", 3, Item("1", "Mira Vane")),
        ("items_backslash_quotes.csv", 3, Item("000000001X", 'The "Last" Kettle; A Tale')),
        ("items_u.item", 2, Item("1", "Paper Harbour (1995)")),
    ],
)
def test_items(name, count, first):
    items = read_items(INPUTS / name)
    assert (len(items), items[0]) == (count, first)


@pytest.mark.parametrize(
    "cell",
    ["['a b', 'c']", '["a b","c"]', '{"a b",c}', "[{'name': 'a b'}, {'name': 'c'}]", "a b; c"],
)
def test_a_list_of_tags_as_text(cell):
    assert as_items(pd.DataFrame({"id": [1], "tags": [cell]})) == [Item("1", None, ("a b", "c"))]


def test_commas_are_part_of_tags_that_bars_separate(saved):
    assert as_items(saved('id,tags\n1,"a, b"\n2,c|d'))[0].tags == ("a, b",)


def test_an_html_entity_does_not_separate_tags(saved):
    assert as_items(saved("id,tags\n1,Salt &amp; Tin"))[0].tags == ("Salt &amp; Tin",)


def test_items_have_flags_of_their_own(saved):
    path = saved("Zoë~1\n".encode("cp1252"))
    own = {"item_columns": "title,item", "item_separator": "~", "item_encoding": "cp1252"}
    beside = ReaderWithItems(columns="item,user", separator=";", **own).item_options(
        beside_ratings=True
    )
    alone = ReaderWithItems("title,item", encoding="cp1252", separator="~").item_options(False)
    assert read_items(path, beside) == read_items(path, alone) == [Item("1", "Zoë")]
    for beside_ratings, flag in ((True, "--item-encoding"), (False, "--encoding")):
        with pytest.raises(InvalidInput, match=f"{flag} cp1252"):
            read_items(path, ReaderWithItems().item_options(beside_ratings))


@pytest.mark.parametrize("line", ["word, word\n", "x" * 7000 + "\n"], ids=["short", "long"])
def test_a_long_quoted_field_with_line_breaks(rows, line):
    review = line * (140_000 // len(line))
    text = f'user,item,rating,text\na,x,1,"{review}"\nb,x,2,\n'
    assert rows(text) == [("a", "x", 1), ("b", "x", 2)]


def test_rows_with_their_own_keys_are_read_as_a_table():
    rows = (
        {"user_id": UUID(int=1), "sku": 7, "stars": n, "date": date} for n, date in [(4, 2), (1, 1)]
    )
    ratings = as_ratings(rows)
    assert (list(ratings), ratings.meaning) == ([(str(UUID(int=1)), "7", 4)], RATINGS)


def test_advice_in_python_names_no_flag():
    frame = pd.DataFrame({"user": ["a"], "item": ["x"], "hours": [3]})
    with pytest.raises(InvalidInput) as refusal:
        as_ratings(frame)
    assert "--" not in str(refusal.value)
    columns = re.search(r"ReadOptions\(columns='(.*?)'\)", str(refusal.value))[1]
    assert list(as_ratings(frame, ReadOptions(columns=columns))) == [("a", "x", 3)]


def test_folders_of_a_partitioned_table_hold_a_column(tmp_path):
    table = pa.table({"user": ["007", "a b"], "item": ["x", "y"]})
    pyarrow.parquet.write_to_dataset(table, tmp_path, ["user"])
    (tmp_path / "_temporary").mkdir()
    (tmp_path / "_temporary/part.parquet").write_text("half written")
    assert list(as_ratings(tmp_path)) == [("007", "x", 1), ("a b", "y", 1)]


def test_parts_may_hold_their_folders_column_and_differ_in_type(tmp_path):
    for user, rating in ((7, 4), (8, 2.5)):
        (folder := tmp_path / "a [b]*%41" / f"user={user}").mkdir(parents=True)
        table = pa.table({"user": [user], "item": ["x"], "rating": [rating]})
        pyarrow.parquet.write_table(table, folder / "0.parquet")
    assert list(as_ratings(folder.parent)) == [("7", "x", 4), ("8", "x", 2.5)]
