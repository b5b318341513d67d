"""Ratings and items from objects in memory."""

from decimal import Decimal
from uuid import UUID

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse

from gpucf.data.rows import from_rows
from gpucf.errors import InvalidInput
from gpucf.files import ReadOptions, as_items, as_ratings, read_items, read_ratings
from gpucf.results import Item

ROWS = [("1", "7", 4.5), ("1", "8", 0), ("2", "7", -1)]
COLUMNS = {"score": [4.5, 0.0, -1.0], "movieId": [7, 8, 7], "User-ID": ["1", "1", "2"]}
NUMBERS = np.array(ROWS, float)
FRAME = pd.DataFrame(COLUMNS)

SOURCES = {
    "ratings": from_rows(ROWS),
    "rows": ROWS,
    "pandas": FRAME,
    "pandas, extra columns": FRAME.assign(note=[{}, 1, "x"], wait=pd.Timedelta(1), z=1j),
    "pandas, categories": FRAME.astype("category"),
    "pandas, unused category": FRAME.astype({"movieId": pd.CategoricalDtype([9, 8, 7])}),
    "pandas, nullable": FRAME.convert_dtypes(),
    "pandas, arrow": FRAME.convert_dtypes(dtype_backend="pyarrow"),
    "pandas, float ids": FRAME.astype(float),
    "pandas, mixed ids": FRAME.assign(movieId=[7, "8", "7"]),
    "pandas, decimals": FRAME.assign(movieId=[Decimal(7), Decimal(8), Decimal(7)]),
    "pandas, ids in the index": FRAME.set_index(["User-ID", "movieId"]),
    "pandas, other index": FRAME.set_axis(["x", "y", "z"]),
    "pandas, unnamed": pd.DataFrame(ROWS),
    "polars": pl.DataFrame(COLUMNS),
    "polars, categories": pl.DataFrame(COLUMNS).cast({"User-ID": pl.Categorical}),
    "polars, unnamed": pl.DataFrame(NUMBERS),
    "arrow": pa.table(COLUMNS),
    "arrow, chunks": pa.concat_tables([pa.table(COLUMNS)[:1], pa.table(COLUMNS)[1:]]),
    "arrow, empty chunk": pa.concat_tables([pa.table(COLUMNS), pa.table(COLUMNS)[:0]]),
    "arrow, batch": pa.record_batch(COLUMNS),
    "mappings": FRAME.to_dict("records"),
    "numpy": NUMBERS,
    "numpy, float32": NUMBERS.astype(np.float32),
    "numpy, text": np.array(ROWS),
    "numpy, objects": np.array(ROWS, object),
    "coo": sparse.coo_array(([4, 0, -1, 0.5], ([1, 1, 2, 1], [7, 8, 7, 7])), (2**40, 9)),
    "csr": sparse.csr_matrix(([4.5, 0, -1], ([1, 1, 2], [7, 8, 7]))),
}


@pytest.mark.parametrize("kind", SOURCES)
def test_every_source_gives_the_same_ratings(kind):
    ratings = as_ratings(SOURCES[kind])
    assert list(ratings) == ROWS
    assert (sorted(ratings.users), sorted(ratings.items)) == (["1", "2"], ["7", "8"])
    assert (ratings.user_codes.dtype, ratings.item_codes.dtype) == (np.int32, np.int32)
    assert ratings.values.dtype == np.float32


@pytest.mark.parametrize(
    "source",
    [FRAME[:0], pa.table(COLUMNS)[:0], np.empty((0, 3)), sparse.coo_array((2, 2)), iter([])],
)
def test_empty_tables_give_no_ratings(source):
    assert len(as_ratings(source)) == 0


@pytest.mark.parametrize(
    ("ids", "expected"),
    [
        ([" a", "a", "a\nb"], [" a", "a", "a\nb"]),
        ([0.0, -0.0, 1e15], ["0", "1000000000000000"]),
        ([10**20, 2**63, -1], [str(10**20), str(2**63), "-1"]),
        ([UUID(int=1)] * 3, [str(UUID(int=1))]),
    ],
)
def test_ids(ids, expected):
    assert as_ratings(pd.DataFrame({"user": ids, "item": list("xyz")})).users == expected


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (FRAME.assign(movieId=[7, None, 7]), "row 2: item id is missing"),
        (FRAME.assign(movieId=["7", 8, pd.NA]), "row 3: item id is missing"),
        (FRAME.assign(movieId=pd.Categorical(["7", None, "7"])), "row 2: item id is missing"),
        (FRAME.assign(movieId=[7, 7.5, 7]), "row 2: item id must be text or an integer"),
        (FRAME.assign(movieId=[7, 2.0**53, 7]), "row 2: .* too large to be exact"),
        (FRAME.assign(movieId=np.float32([7, 2**24, 7])), "row 2: .* too large to be exact"),
        (FRAME.assign(movieId=True), "item id must be text or an integer"),
        (FRAME.assign(score=[1, np.nan, 1]), "row 2: rating is missing"),
        (FRAME.assign(score=pd.Timestamp(0)), "ratings must be numbers"),
        (
            FRAME.pivot(index="User-ID", columns="movieId", values="score"),
            r"ReadOptions\(wide=True\)",
        ),
        (pl.DataFrame({**COLUMNS, "score": [1, 2, None]}), "row 3: rating is missing"),
        (pd.DataFrame(), "expected a user"),
        (np.ones((3, 6)), "SciPy sparse matrix"),
        (sparse.csr_array([[1, np.nan]]), "not a finite number"),
        (7, "expected a list"),
    ],
)
def test_bad_sources(source, cause):
    with pytest.raises(InvalidInput, match=cause):
        as_ratings(source)


def test_a_pivot_is_a_wide_table():
    pivot = FRAME.pivot(index="User-ID", columns="movieId", values="score")
    for table in (pivot, pivot.reset_index(), pivot.rename_axis(None)):
        assert list(read_ratings(table, ReadOptions(wide=True)).ratings) == ROWS


@pytest.mark.parametrize("zone", [None, "Asia/Tokyo"])
def test_dates_resolve_duplicates(zone):
    days = pd.to_datetime(["2024-02-01", "2024-01-01"], utc=True).tz_convert(zone)
    found = read_ratings(pd.DataFrame({"user": 1, "item": 2, "rating": [5, 1], "date": days}))
    assert list(found.ratings) == [("1", "2", 5)]
    assert list(found.timestamps) == [np.datetime64("2024-02-01")]


ITEMS = [Item("01", "Up, up", ("Fun", "Sad")), Item("2", "1917", ())]


@pytest.mark.parametrize(
    "text",
    [
        'movieId,title,genres\n01,"Up, up",Fun|Sad\n\n2,1917,(no genres listed)\n',
        "01::Up, up::Fun|Sad\n2::Old::\n2::1917::\n",
        "Category;Price;Product name;SKU\nFun | Sad|Fun;3; Up, up ;01\n;4;1917;2\n",
        '{"id": "01", "title": "Up, up", "tags": ["Fun", "Sad"]}\n{"id": 2, "title": 1917}\n',
    ],
)
def test_items_from_files(saved, text):
    assert as_items(saved(text)) == ITEMS


@pytest.mark.parametrize(
    "source",
    [
        ITEMS,
        [("01", "Up, up", "Fun|Sad"), (2, "1917")],
        [{"id": "01", "title": "Up, up", "tags": ["Fun", "Sad"]}, {"item": 2, "title": "1917"}],
        [{"sku": "01", "name": "Up, up", "genres": ["Fun", "Sad"]}, {"sku": 2, "name": "1917"}],
        pd.DataFrame(ITEMS),
        pl.DataFrame({"id": ["01", "2"], "name": ["Up, up", "1917"], "tags": [["Fun", "Sad"], []]}),
    ],
)
def test_items_from_objects(source):
    assert as_items(source) == ITEMS


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ([(1, "x" * 2001)], "longer than 2,000"),
        ([(1, "a"), (2, "b", list(map(str, range(201))))], "row 2: .*201 tags"),
        ([(1, 5)], "title must be text"),
        ([(1, "a", [None])], "tag must be text"),
        ([{"id": 1, "price": 2}], "expected"),
        (["abc"], "expected"),
        (Item("1"), "expected a list"),
        (FRAME, "expected an item id with a title or tags"),
    ],
)
def test_bad_items(source, cause):
    with pytest.raises(InvalidInput, match=cause):
        as_items(source)


def test_a_bad_item_is_reported_with_its_line_or_skipped(saved):
    path = saved(f"a,b\nUp,1\n{'x' * 2001},2\n")
    with pytest.raises(InvalidInput, match="line 3: title is longer"):
        read_items(path, ReadOptions(columns="title,item"))
    assert read_items(path, ReadOptions("title,item", skip_bad_rows=True)) == [Item("1", "Up")]
