import csv
import gzip
import json
import os

import numpy as np
import pyarrow as pa
import pyarrow.parquet
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpucf.data.interactions import Interactions
from gpucf.data.rows import from_rows
from gpucf.errors import InvalidInput
from gpucf.files import as_ratings, ratings_batches, write_table
from gpucf.results import RankingTable

RATINGS = from_rows([("007", "tea", 4.1), ("bob", "7.0", 3)])
CSV = "user,item,rating\n007,tea,4.1\nbob,7.0,3\n"

TEXTS = st.text(st.characters(codec="utf-8", exclude_characters="\0"), min_size=1, max_size=5)
IDS = TEXTS.filter(str.strip) | st.sampled_from(["007", "NA", "2024-01-01", " a\n", '"\\', "user"])
VALUES = st.floats(-(2.0**39), 2.0**39, width=32)


@pytest.mark.parametrize("name", ["r.parquet", "r.jsonl", "r.jsonl.gz"])
@settings(max_examples=40)
@given(st.dictionaries(st.tuples(IDS, IDS), VALUES, min_size=1))
def test_ratings_load_back_identical(tmp_path_factory, name, values):
    ratings = from_rows([(*pair, value) for pair, value in values.items()])
    path = tmp_path_factory.getbasetemp() / name
    assert write_table(ratings_batches(ratings, rows=3), path) == len(values)
    assert list(as_ratings(path)) == list(ratings)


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
        cells = list(csv.reader(file))[1:]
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
