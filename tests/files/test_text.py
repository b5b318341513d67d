"""Delimited text as people save it."""

import bz2
import csv
import gzip
import io
import os
import subprocess
import sys
from pathlib import Path

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpucf.errors import InvalidInput
from gpucf.files import ReadOptions, read_ratings

BODY = "ann,tea,4.5\nann,jam,3\nbob,tea,0\n"
CLEAN = "user,item,rating\n" + BODY
ROWS = [("ann", "tea", 4.5), ("ann", "jam", 3), ("bob", "tea", 0)]

SAME = {
    "clean": CLEAN,
    "no header": BODY,
    "no last newline": CLEAN.rstrip(),
    "tabs": CLEAN.replace(",", "\t"),
    "colons": BODY.replace(",", "::"),
    "colons with a header": CLEAN.replace(",", "::"),
    "bars": BODY.replace(",", "|"),
    "spaces": BODY.replace(",", " "),
    "aligned": "  user  item rating\n  ann   tea\t4.5 \n\n  ann   jam    3\n  bob   tea    0 ",
    "spaces under a title": "user item ratings\n" + CLEAN.replace(",", " "),
    "spaces under a comment": "# made in 2024\n" + BODY.replace(",", " "),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "decimal commas, no header": BODY.replace(",", ";").replace(".", ","),
    "quoted decimal comma": CLEAN.replace("4.5", '"4,5"'),
    "bom and crlf": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "empty rows": "\n,,\n" + CLEAN.replace("\n", "\n\n,,\n \n"),
    "title": "Ratings, spring\n\n" + CLEAN,
    "padded title": "Ratings,,\nExported,2024,\n,,\n" + CLEAN,
    "title, no header": "My ratings\n" + BODY,
    "separator line": "sep=;\n" + CLEAN.replace(",", ";"),
    "spaces around values": CLEAN.replace(",", " , "),
    "quotes": '"user","item","rating"\n"ann","tea","4.5"\n"ann","jam",3\nbob,"tea",0\n',
    "spaces around quotes": 'user, item, rating\nann,  "tea" , 4.5\n "ann", "jam", 3\nbob,tea,0\n',
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "trailing on the rows": "user,item,rating\n" + BODY.replace("\n", ",\n"),
    "trailing on the header": "user,item,rating,,\n" + BODY,
    "trailing on one row": CLEAN.replace("3\n", "3,,\n"),
    "trailing, no header": BODY.replace("\n", ",\n"),
    "leading column": "".join(f",{line}\n" for line in CLEAN.splitlines()),
    "joined files": CLEAN.replace("bob", "\ufeffuser,item,rating\nbob"),
    "review over lines": 'user,item,rating,text\nann,tea,4.5,"a,\nb"\nann,jam,3,\nbob,tea,0,5" x\n',
    "gzip": gzip.compress(CLEAN.encode()),
    "zstd": pa.compress(CLEAN.encode(), "zstd", asbytes=True),
    "bzip2": bz2.compress(CLEAN.encode()),
    "json lines": '\ufeff{"Item": "tea", "userId": "ann", "score": 4.5}\r\n\n'
    '{"userId": "ann", "Item": "jam", "score": 3}\n{"userId": "bob", "Item": "tea", "score": 0}',
}


@pytest.mark.parametrize("form", SAME)
def test_every_form_gives_the_same_ratings(read, form):
    found = read(SAME[form])
    assert list(found.ratings) == ROWS
    assert sorted(found.ratings.users) == ["ann", "bob"]
    assert found.skipped == 0


@pytest.mark.parametrize("separator", [",", "\t", ";", "::", " "])
@pytest.mark.parametrize("header", ["", "user,item,rating\n"])
def test_ids_stay_as_written(rows, separator, header):
    ids = ["007", "7.0", "NA", "12345678901234567890", "7", "null", "2024-01-01", "=1+1", "é"]
    text = header + "".join(f"{id_},{id_},2\n" for id_ in ids)
    assert rows(text.replace(",", separator)) == [(id_, id_, 2) for id_ in ids]


def test_json_ids_stay_as_written(rows):
    line = '{{"user": {}, "item": "2024-01-01", "rating": 1}}\n'.format
    assert [row[:2] for row in rows(line(7) + line(8))] == [(u, "2024-01-01") for u in "78"]
    assert [row[0] for row in rows(line(7) + line(2**53 + 1))] == ["7", "9007199254740993"]
    assert [row[0] for row in rows(line('"007"') + line(10**20))] == ["007", str(10**20)]


def test_other_separators_inside_ids_are_kept(rows):
    assert rows("a b,x;y,1\nc d,x|z::w,2\n") == [("a b", "x;y", 1), ("c d", "x|z::w", 2)]
    assert rows('a;"Up, up";1,5\nb;Go, go;2\n') == [("a", "Up, up", 1.5), ("b", "Go, go", 2)]
    assert rows('1::"Cats::2\n') == [("1", '"Cats', 2)]
    assert rows("1 2 3,5\n1 3 4,5\n") == [("1", "2", 3.5), ("1", "3", 4.5)]
    assert rows("a~x,y~1\n", separator="~") == [("a", "x,y", 1)]


@pytest.mark.parametrize(
    ("cells", "decimal", "values"),
    [
        (["1,234", "2,5"], None, [1.234, 2.5]),
        (["1.234", "2,5"], None, [1234, 2.5]),
        (["1,234", "2.5"], None, [1234, 2.5]),
        (["1.234", "0.125"], None, [1.234, 0.125]),
        (["1,5", "2.5"], None, [1.5, 2.5]),
        (["1.234.567", "1 000", "\u22122"], None, [1234567, 1000, -2]),
        (["1.234", "2"], ",", [1234, 2]),
        (["1.234", "2"], ".", [1.234, 2]),
        (["1,234", "2"], ".", [1234, 2]),
    ],
)
def test_decimal_marks(rows, cells, decimal, values):
    text = "".join(f"u;i{at};{cell}\n" for at, cell in enumerate(cells))
    assert [row[2] for row in rows(text, decimal=decimal)] == pytest.approx(values)


@pytest.mark.parametrize("line", ["u;j;1.234", "u;j;1,234", 'u,j,"1,234"', "u\tj\t13.883"])
def test_an_ambiguous_number_asks_for_the_decimal_mark(rows, line):
    with pytest.raises(InvalidInput, match=r"line 2: rating '1.*--decimal"):
        rows(line[1].join("ui2") + "\n" + line)


@pytest.mark.parametrize("separator", ",\t")
def test_three_decimals_are_not_thousands(rows, separator):
    assert rows("u,i,3.125\n".replace(",", separator)) == [("u", "i", 3.125)]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("cy,tea,good", "rating 'good' is not a number"),
        ("cy,tea,1_0", "rating '1_0' is not a number"),
        ("cy,tea,", "rating is missing"),
        ("cy,tea,inf", "not a finite number"),
        ("cy,tea,1e30", "not a finite number"),
        (",tea,1", "user id is empty"),
        ("cy, ,1", "item id is empty"),
        ("cy,a\0b,1", "NUL"),
        (f"cy,{'x' * 513},1", "longer than 512"),
        ("cy,tea", "2 fields where 3 were expected"),
        ("cy,tea,4,5", "4 fields where 3 were expected"),
    ],
)
def test_a_bad_row_is_reported_with_its_line_or_skipped(read, line, cause):
    text = "Title\n\n" + CLEAN.replace("bob", f"\n{line}\nbob")
    with pytest.raises(InvalidInput, match=f"data: line 7: .*{cause}.*--skip-bad-rows"):
        read(text)
    found = read(text, skip_bad_rows=True)
    assert list(found.ratings) == ROWS
    assert sorted(found.ratings.users) == ["ann", "bob"]
    assert (found.skipped, [row.line for row in found.first_skipped]) == (1, [7])


@pytest.mark.parametrize("first", ["cy,jam,n/a", "cy,jam,", "cy,jam,good", "1,2", "ann,x,good"])
def test_a_bad_first_row_is_no_header(read, first):
    with pytest.raises(InvalidInput, match="line 1: "):
        read(f"{first}\n{BODY}")


def test_rows_above_a_stray_header_are_no_title(read):
    with pytest.raises(InvalidInput, match="line 4: rating 'rating'"):
        read(BODY + CLEAN)


@pytest.mark.parametrize("padding", ["", " "])
def test_lines_are_counted_past_cells_that_span_several(read, padding):
    text = f'user,item,rating,text\na,x,1,{padding}"so\nso"\n\nb,x\nc,x,bad,\n'
    assert [row.line for row in read(text, skip_bad_rows=True).first_skipped] == [5, 6]


def test_runs_of_spaces_hold_no_empty_cell(read):
    with pytest.raises(InvalidInput, match="line 3: 3 fields where 4"):
        read("user item note rating\na x - 1\nb x  2\nc x - 3\n")


def test_lines_are_counted_across_blocks(read):
    with pytest.raises(InvalidInput, match="line 500002: 2 fields"):
        read("user,item,rating\n" + "1234,5678,1\n" * 500_000 + "1,2\n")


def test_an_open_quote_does_not_swallow_rows(read):
    text = 'user,item,rating,text\na,x,1,"fine\nb,x,2,\nc,x,3,"so" so\nd,x,4,\n'
    with pytest.raises(InvalidInput, match="line 2: a quote is never closed"):
        read(text, skip_bad_rows=True)


def test_bad_json_lines(read):
    good = '{"user": "a", "item": "x", "rating": 1}\n'
    with pytest.raises(InvalidInput, match="line 3: rating is missing"):
        read(good + '\n{"user": "b", "item": "x"}\n')
    with pytest.raises(InvalidInput, match="line 1: rating is missing"):
        read('{"user": "b", "item": "x"}\n' + good)
    odd = ["// note", '{"user": ', '{"user": ' + "[" * 100_000, good.replace('"a"', '"\\ud800"')]
    found = read(odd[0] + "\n" + good + "\n".join(odd[1:]), skip_bad_rows=True)
    assert [row.line for row in found.first_skipped] == [1, 3, 4, 5]
    assert list(found.ratings) == [("a", "x", 1)]


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le"])
def test_another_encoding_must_be_named(rows, encoding):
    data = CLEAN.replace("bob", "Zoë").encode(encoding)
    with pytest.raises(InvalidInput, match="--encoding"):
        rows(data)
    assert rows(data, encoding=encoding)[2] == ("Zoë", "tea", 0)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "is empty"),
        ("user,item,rating", "holds no ratings"),
        ('[{"user": 1}]', "JSON array"),
        (b"PK\x03\x04....", "save the sheet as CSV"),
        (b"PAR1\0\0\0\0", "damaged Parquet"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-9], "damaged gzip"),
        ("%%MatrixMarket matrix\n2 2 1\n1 1 5\n", "Matrix Market"),
    ],
)
def test_what_cannot_be_read_says_why(read, content, cause):
    with pytest.raises(InvalidInput, match=cause):
        read(content)


def test_limits(read):
    with pytest.raises(InvalidInput, match="200 times its size"):
        read(gzip.compress(b"1,2,3\n" * 1_000_000) * 12)
    with pytest.raises(InvalidInput, match="longer than 4 MB"):
        read("x" * 5_000_000)
    with pytest.raises(InvalidInput, match="longer than 4 MB"):
        read(CLEAN * 100 + "x," * 5_000_000)
    with pytest.raises(InvalidInput, match="more than 100,000 columns"):
        read("1," * 100_001)


@pytest.mark.parametrize(
    "options",
    [
        {"encoding": "nope"},
        {"separator": "ab"},
        {"decimal": ";"},
        {"wide": True, "columns": "a"},
        {"wide": True, "header": False},
    ],
)
def test_bad_options(read, options):
    with pytest.raises(InvalidInput, match=f"--{next(iter(options))}"):
        read(CLEAN, **options)


def test_a_path_is_literal(saved, tmp_path):
    saved(CLEAN, "a.csv")
    for path in (tmp_path / "*.csv", tmp_path, f"file://{tmp_path}/a.csv"):
        with pytest.raises(InvalidInput, match="cannot be read"):
            read_ratings(path)
    assert list(read_ratings(saved(CLEAN, "it's [1]*.parquet")).ratings) == ROWS


def test_standard_input_and_pipes(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(SAME["gzip"])))
    assert list(read_ratings("-").ratings) == ROWS
    source, sink = os.pipe()
    os.write(sink, CLEAN.encode())
    os.close(sink)
    assert list(read_ratings(f"/dev/fd/{source}").ratings) == ROWS
    os.close(source)


def test_nothing_heavy_is_imported_without_need(saved, tmp_path):
    paths = [saved(SAME[form], form) for form in ("trailing on one row", "json lines")]
    paths.append(saved("user,item,rating,date\n1,2,3,31/01/2024\n1,2,4,30/01/2024\n\n", "dated"))
    log = "user,sku,name,event,qty,time\n"
    log += "@a,x,Tea,view,,2024-01-31T09:30Z\n,x,Tea,buy,1,\nb,x,Tea,buy,2,\n"
    paths += [Path(__file__).parent / "inputs/spark_parts.parquet", saved(log, "log")]
    script = f"""
import sys
from gpucf.files import *
as_ratings([(1, 2, 3)]), as_items([(1, "a")])
assert "pyarrow" not in sys.modules
for path in sys.argv[1:]:
    ratings = as_ratings(path)
    read_ratings(path).describe()
for name in ("out.csv", "out.parquet", "out.jsonl"):
    write_table(ratings_batches(ratings), name)
    as_ratings(name)
read_ratings({str(saved(",a,b" + chr(10) + "u,1,", "wide"))!r}, ReadOptions(wide=True))
read_items({str(saved("1,Up,a|b", "items"))!r})
assert not {{"polars", "scipy", "torch"}} & sys.modules.keys()
"""
    subprocess.run([sys.executable, "-c", script, *paths], check=True, cwd=tmp_path)


IDS = st.text('ab7 ,;"é|', min_size=1, max_size=4).map(str.strip).filter(bool)
RATINGS = st.sampled_from(["1", "2.5", "-3", "oops"])
NOTES = st.text('x,"\n', max_size=3)
LINES = st.tuples(IDS, IDS, RATINGS, st.integers(0, 3), NOTES) | st.sampled_from([(), ("u", "i")])


@settings(max_examples=150)
@given(st.lists(LINES, max_size=12), st.sampled_from(",;\t"), st.sampled_from(["\n", "\r\n"]))
def test_any_file_matches_a_plain_reading(tmp_path_factory, lines, separator, ending):
    text = io.StringIO()
    writer = csv.writer(text, delimiter=separator, lineterminator=ending)
    writer.writerow(["user", "item", "rating", "timestamp", "note"])
    latest, bad = {}, []
    for number, line in enumerate([("a", "a", "1", 0, ""), *lines]):
        if len(line) == 5 and line[2] != "oops":
            user, item, rating, time, _ = line
            latest[user, item] = max(latest.get((user, item), ()), (time, number, float(rating)))
        elif line:
            bad.append(text.getvalue().count("\n") + 1)
        writer.writerow(line)
    path = tmp_path_factory.getbasetemp() / "any.csv"
    path.write_bytes(text.getvalue().encode())

    found = read_ratings(path, ReadOptions(skip_bad_rows=True))

    expected = sorted(latest.items(), key=lambda entry: entry[1][1])
    assert list(found.ratings) == [(*pair, value) for pair, (_, _, value) in expected]
    assert (found.ratings.times // 10**6).tolist() == [time for _, (time, _, _) in expected]
    assert (found.skipped, [row.line for row in found.first_skipped]) == (len(bad), bad[:5])


@settings(max_examples=300)
@given(st.lists(st.sampled_from([*'1a,,;" \t\n\n\r.', "::", "user", "item", "4.5"])), st.booleans())
def test_any_text_gives_valid_ratings_or_one_line(tmp_path_factory, parts, wide):
    path = tmp_path_factory.getbasetemp() / "noise.csv"
    path.write_bytes("".join(parts).encode())
    try:
        ratings = read_ratings(path, ReadOptions(wide=wide, skip_bad_rows=True)).ratings
    except InvalidInput as error:
        assert len(str(error).splitlines()) == 1  # noqa: PT017
    else:
        assert sorted(ratings.users) == sorted({user for user, _, _ in ratings})
        assert all(id_.strip() for id_ in [*ratings.users, *ratings.items])
