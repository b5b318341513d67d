import csv
import gzip
import json
import os
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.parquet
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpucf.data.interactions import Interactions
from gpucf.data.meaning import RATINGS as STARS
from gpucf.data.meaning import Meaning
from gpucf.data.rows import from_rows
from gpucf.errors import InvalidInput
from gpucf.files import as_ratings, ratings_batches, write_table
from gpucf.files.names import MARKER
from gpucf.results import RankingTable

RATINGS = replace(from_rows([("007", "tea", 4.1), ("bob", "7.0", 3)]), meaning=STARS)
CSV = "user,item,rating\n007,tea,4.1\nbob,7.0,3\n"

TEXTS = st.text(st.characters(codec="utf-8", exclude_characters="\0"), min_size=1, max_size=5)
AWKWARD = st.text("a1 '\"\\,;:|=@-+{\t\r\n\ufeff\xa0\x1f", min_size=1, max_size=5)
WORDS = ["007", "NA", "2024-01-01", "@ann", "'@ann", "=1+1", "user", "item", "event", "like", "::"]
IDS = (TEXTS | AWKWARD).filter(str.strip) | st.sampled_from(WORDS)
VALUES = st.floats(-(2.0**39), 2.0**39, width=32) | st.sampled_from([0, 1, 1.234])
TIMES = st.none() | st.datetimes() | st.integers(0, 2**31)
MEANINGS = [
    Meaning(),
    *(Meaning(f, s) for f in ("explicit", "implicit") for s in ("guess", "export")),
]
NAMES = ["r.csv", "r.csv.gz", "r.parquet", "r.jsonl", "r.jsonl.gz"]


def loaded_back(ratings, path):
    assert write_table(ratings_batches(ratings, rows=3), path) == len(ratings)
    found = as_ratings(path)
    return list(found.rows()), found.meaning


@pytest.mark.parametrize("name", NAMES)
@settings(max_examples=60, deadline=None)
@given(
    st.lists(st.tuples(IDS, IDS, VALUES, TIMES, st.none() | IDS), min_size=1, max_size=8),
    st.sampled_from(MEANINGS),
)
def test_interactions_load_back_the_same(tmp_path_factory, name, rows, meaning):
    stored = {(*row[:2], row[4] and at): row for at, row in enumerate(rows)}  # a rating per pair
    ratings = replace(from_rows(stored.values()), meaning=meaning)
    path = tmp_path_factory.getbasetemp() / name
    assert loaded_back(ratings, path) == (list(ratings.rows()), meaning)


@pytest.mark.parametrize("name", ["r.csv", "r.jsonl"])
@settings(max_examples=100, deadline=None)
@given(st.dictionaries(st.tuples(IDS, IDS), st.tuples(VALUES, TIMES), min_size=1, max_size=3))
def test_declared_ratings_load_back_the_same(tmp_path_factory, name, values):
    rows = [(*pair, *rest) for pair, rest in values.items()]
    ratings = replace(from_rows(rows), meaning=STARS)
    path = tmp_path_factory.getbasetemp() / name
    found, meaning = loaded_back(ratings, path)
    assert found == list(ratings.rows())
    assert meaning == (STARS._replace(source="export") if MARKER in path.read_text() else STARS)


@pytest.mark.parametrize("source", ["export", "setting"])
def test_ratings_that_no_column_declared_are_marked(tmp_path, source):
    ratings = replace(RATINGS, meaning=Meaning("explicit", source))
    assert loaded_back(ratings, tmp_path / "r.csv")[1] == Meaning("explicit", "export")
    assert loaded_back(RATINGS, tmp_path / "r.csv")[1] == STARS


def test_times_events_and_meaning_as_text(capfd):
    rows = [("@ann", "tea", 2, "2024-01-31T09:30:00.5+01:00", "buy"), ("bob", "tea", 3)]
    ratings = replace(from_rows(rows), meaning=Meaning("implicit", "call"))
    write_table(ratings_batches(ratings), "-")
    assert capfd.readouterr().out.splitlines() == [
        "user,item,rating,timestamp,event,gpucf_feedback",
        "'@ann,tea,2,2024-01-31T08:30:00.500000Z,buy,implicit",
        "bob,tea,3,,,implicit",
    ]
    assert next(ratings_batches(ratings)).schema.field("timestamp").type == pa.timestamp(
        "us", "UTC"
    )


def test_apostrophes_stay_in_files_from_elsewhere(rows):
    assert rows("user,item,rating\n'@ann,tea,1\n") == [("'@ann", "tea", 1)]


def test_exports_of_different_meanings_are_not_joined(read):
    text = "user,item,rating,gpucf_feedback\na,x,1,explicit\n"
    assert len(read(text * 2).ratings) == 2
    with pytest.raises(InvalidInput, match="must say the same in every row"):
        read(text + "b,x,1,implicit\n")


def test_formats_and_shortest_floats(tmp_path, capfd):
    write_table(ratings_batches(RATINGS, rows=1), tmp_path / "r.CSV.gz")
    assert gzip.decompress((tmp_path / "r.CSV.gz").read_bytes()).decode() == CSV
    write_table(ratings_batches(RATINGS), "-")
    assert capfd.readouterr().out == CSV
    write_table(ratings_batches(RATINGS), "-", "jsonl")
    assert capfd.readouterr().out.startswith('{"user":"007","item":"tea","rating":4.1}\n')


def test_formulas_stay_text_in_csv(tmp_path):
    formulas = ["=1+1", "+1", "-1+1", "-A1", "@SUM(A1)", "\t1", " =1", '=A("x,y")']
    harmless = ["-5", "a=b", "a;=1", "x\ny"]
    ratings = from_rows([(id_, id_, -1) for id_ in formulas + harmless])
    write_table(ratings_batches(ratings, rows=1), tmp_path / "r.csv")
    with (tmp_path / "r.csv").open(newline="") as file:
        cells = [row[:3] for row in csv.reader(file)][1:]
    assert cells == [[id_, id_, "-1"] for id_ in ["'" + id_ for id_ in formulas] + harmless]
    assert '"a;=1"' in (tmp_path / "r.csv").read_text()


def test_lists_as_json_lines(tmp_path):
    table = RankingTable(
        np.array(["a", "b"], object),
        np.array(["x", "y"], object),
        np.array([[1, 0], [-1, -1]], np.int32),
        np.array([[0.1, 0], [0, 0]], np.float32),
        np.array([1, 0], np.int32),
    )
    write_table((table.to_arrow(slice(at, at + 1)) for at in (0, 1)), tmp_path / "l.jsonl")
    assert list(map(json.loads, (tmp_path / "l.jsonl").read_text().splitlines())) == [
        {"id": "a", "rank": 1, "target": "y", "score": 0.1, "popular": False},
        {"id": "a", "rank": 2, "target": "x", "score": 0, "popular": True},
    ]


def test_gaps_and_lists_are_valid_json(tmp_path):
    table = pa.table({"a": [None, "x"], "b": [float("nan"), None], "c": [["t"], None]})
    write_table([table], tmp_path / "t.jsonl")
    lines = (tmp_path / "t.jsonl").read_text().splitlines()
    assert lines == ['{"a":null,"b":null,"c":["t"]}', '{"a":"x","b":null,"c":null}']


def test_no_ratings_still_have_columns(tmp_path):
    for name in ("r.csv", "r.parquet"):
        assert write_table(ratings_batches(Interactions.empty()), tmp_path / name) == 0
    assert (tmp_path / "r.csv").read_text() == "user,item,rating\n"
    assert pyarrow.parquet.read_schema(tmp_path / "r.parquet").names == ["user", "item", "rating"]


@pytest.mark.parametrize("name", ["r.csv", "r.csv.gz", "r.parquet", "r.jsonl"])
@pytest.mark.parametrize("error", [KeyboardInterrupt, ConnectionError])
def test_an_interrupted_write_leaves_the_old_file(saved, tmp_path, name, error):
    def batches():
        yield from ratings_batches(RATINGS)
        raise error

    path = saved("old", name)
    with pytest.raises(error):
        write_table(batches(), path)
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_text() == "old"


def test_links_and_permissions_survive(saved, tmp_path):
    path = saved("old", "r.csv")
    path.chmod(0o600)
    (tmp_path / "link.csv").symlink_to(path)
    write_table(ratings_batches(RATINGS), tmp_path / "link.csv")
    assert (path.read_text(), path.stat().st_mode & 0o777) == (CSV, 0o600)


@pytest.mark.parametrize("format", ["csv", "parquet"])
def test_a_pipe_is_written_in_place(format):
    source, sink = os.pipe()
    write_table(ratings_batches(RATINGS), f"/dev/fd/{sink}", format)
    os.close(sink)
    assert list(as_ratings(f"/dev/fd/{source}")) == list(RATINGS)
    os.close(source)


@pytest.mark.parametrize(
    ("name", "cause"), [("r.xlsx", "csv, parquet or jsonl"), ("no/r.csv", "No such file")]
)
def test_bad_destinations(tmp_path, name, cause):
    with pytest.raises(InvalidInput, match=cause):
        write_table(ratings_batches(RATINGS), tmp_path / name)
    assert not list(tmp_path.iterdir())
