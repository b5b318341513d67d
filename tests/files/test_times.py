"""Timestamps in their many forms, and what unclear ones do."""

from datetime import date, time

import numpy as np
import pandas as pd
import pytest

from gpucf.data.times import NO_TIME
from gpucf.errors import InvalidInput
from gpucf.files import read_ratings

RATED = "user,item,rating,date\na,x,5,{}\na,{item},1,{}\n"
LOG = "user,item,date\na,x,{}\na,x,{}\n"


@pytest.mark.parametrize(
    ("later", "earlier", "expected"),
    [
        (" 1000000000.5", "999999999", "2001-09-09T01:46:40.5"),
        ("1700000000000001000", "1700000000000", "2023-11-14T22:13:20.000001"),
        ("20240201", "20240131", "2024-02-01"),
        ("20240201093000", "20240131093000", "2024-02-01T09:30"),
        ("2024-02-01", "2024-01-31 23:59:59", "2024-02-01"),
        ("2024-01-01T10:00:00Z", "2024-01-01T11:00:00+02:00", "2024-01-01T10:00"),
        ("2024-01-01T12:00:00+02:00", "2024-01-01 09:00", "2024-01-01T10:00"),
        ("2024-01-01 10:00:00.123456789 UTC", "1700000000", "2024-01-01T10:00:00.123456"),
        ("01/02/2024 9:30", "31/01/2024", "2024-02-01T09:30"),
        ("2/1/2024 1:00 PM", "1/31/2024 2:00 AM", "2024-02-01T13:00"),
        ("01.02.2024", "02.01.2024", "2024-02-01"),
        ("1 Feb 2024", '"Jan 31, 2024"', "2024-02-01"),
    ],
)
def test_the_latest_timestamp_counts(read, later, earlier, expected):
    for header in ("user,item,rating,time\n", ""):
        found = read(f"{header}a,x,5,{later}\na,x,1,{earlier}\n")
        assert list(found.ratings) == [("a", "x", 5)]
        assert list(found.timestamps) == [np.datetime64(expected)]


@pytest.mark.parametrize(
    "cells",
    [
        [date(2024, 1, 31), None],
        [20240131, None],
        [1706659200, None],
        pd.array([1706659200, None], "Int64"),
        pd.to_datetime(["2024-01-31T09:00+09:00", None]),
        [pd.Timestamp("2024-01-31"), ""],
        pd.PeriodIndex(["2024-01-31", None], freq="D"),
    ],
)
def test_times_in_tables(cells):
    times = read_ratings(pd.DataFrame({"user": 1, "item": 2, "date": cells})).ratings.times
    assert times.tolist() == [1706659200 * 10**6, NO_TIME]


def test_true_is_no_time():
    with pytest.raises(InvalidInput, match="timestamp 'true' is no date"):
        read_ratings(pd.DataFrame({"user": [1], "item": 2, "date": True}))


def test_a_frames_index_may_hold_the_times():
    frame = pd.DataFrame({"user": 1, "item": 2}, pd.to_datetime(["2024-01-31"]))
    assert list(read_ratings(frame).timestamps) == [np.datetime64("2024-01-31")]


@pytest.mark.parametrize("times", [("01/02/2024", "02/01/2024"), ("", "5"), ("soon", "5")])
def test_unclear_times_of_ratings_are_an_error_only_where_they_decide(read, times):
    with pytest.raises(InvalidInput, match=r"line 2: .*--columns user=1,item=2,rating=3"):
        read(RATED.format(*times, item="x"))
    found = read(RATED.format(*times, item="y"))
    assert (len(found.ratings), found.timestamps) == (2, None)
    assert any("left out" in line or "none on 1 row" in line for line in found.describe())


@pytest.mark.parametrize("times", [("01/02/2024", "02/01/2024"), ("13/01/2024", "01/13/2024")])
def test_events_are_never_given_a_guessed_day(read, times):
    with pytest.raises(InvalidInput, match=r"line 2: .*month first.*--date-format %m/%d/%Y"):
        read(LOG.format(*times), skip_bad_rows=True)


@pytest.mark.parametrize(
    ("cell", "date_format"),
    [("01/02/2024 9:30", "%d/%m/%Y"), ("2/1/24 9:30", "%m/%d/%y"), ("2402010930", "%y%m%d%H%M")],
)
def test_the_form_of_dates_can_be_given(read, cell, date_format):
    found = read(LOG.format(cell, cell), date_format=date_format)
    assert list(found.timestamps) == [np.datetime64("2024-02-01T09:30")] * 2


@pytest.mark.parametrize("cell", ["soon", "2024-02-30", "31/02/2024", "1/2/24", "2024-01-31 25:00"])
def test_an_unreadable_time_is_a_bad_row_of_a_log(read, cell):
    with pytest.raises(InvalidInput, match=f"line 3: timestamp '{cell}' is no date"):
        read(LOG.format("2024-01-31", cell))
    assert read(LOG.format("2024-01-31", cell), skip_bad_rows=True).skipped == 1


def test_an_event_may_have_no_time(read):
    assert read(LOG.format("1", " ")).ratings.times.tolist() == [10**6, NO_TIME]


@pytest.mark.parametrize("cells", [(45322, 45323), (45292.4, 45292.5), (0, 45292.4)])
def test_a_spreadsheets_day_numbers_are_a_question_in_a_log(read, cells):
    advice = "--date-format spreadsheet or --date-format unix"
    with pytest.raises(InvalidInput, match=advice):
        read(LOG.format(*cells), skip_bad_rows=True)
    seconds = read(LOG.format(*cells), date_format="unix").ratings.times / 10**6
    assert tuple(seconds) == cells
    rated = read(RATED.format(*cells, item="x"))
    assert list(rated.ratings) == [("a", "x", 1)]
    assert advice in "".join(rated.describe())


def test_a_spreadsheets_day_numbers_can_be_read(read):
    text = LOG.format("45322", '"45322,75"') + "a,x,soon\n"
    found = read(text, date_format="spreadsheet", skip_bad_rows=True)
    assert list(found.timestamps) == list(np.array(["2024-01-31", "2024-01-31T18"], "M8[h]"))


@pytest.mark.parametrize("cells", [(1, 2), (1, 45292), (45292, 90000)])
def test_sequence_numbers_are_times(read, cells):
    assert tuple(read(LOG.format(*cells)).ratings.times // 10**6) == cells


@pytest.mark.parametrize(
    ("header", "day", "clocks", "options"),
    [
        ("user,item,rating,date,time\n", "2024-01-31", ("21:30:00", "09:30:00"), {}),
        ("user,item,rating,event_date,event_time\n", "31/01/2024", ("9:30 PM", "9:30 AM"), {}),
        ("user,item,rating,Order Date,Order Time\n", "20240131", ("21:30", ""), {}),
        ("user,item,rating,day,time\n", "2024-01-31 00:00:00", ("22:30+01:00", "9:30"), {}),
        ("user,item,rating,date,time\n", "2024-01-31", ("1706736600", "1706693400"), {}),
        (
            "user,item,rating,date,time\n",
            "45322",
            ("21:30", "9:30"),
            {"date_format": "spreadsheet"},
        ),
        ("", "2024-01-31", ("21:30", "9:30"), {}),
        (
            "v,w,x,y,z\n",
            "2024-01-31",
            ("21:30", "9:30"),
            {"columns": "user,item,rating,timestamp,clock"},
        ),
    ],
)
def test_a_day_and_a_time_of_day_are_joined(read, header, day, clocks, options):
    found = read(f"{header}a,x,5,{day},{clocks[0]}\na,x,1,{day},{clocks[1]}\n", **options)
    assert list(found.ratings) == [("a", "x", 5)]
    assert list(found.timestamps) == [np.datetime64("2024-01-31T21:30")]


def test_a_time_of_day_in_a_table():
    frame = pd.DataFrame({"user": 1, "item": 2, "date": [date(2024, 1, 31)], "time": [time(9, 30)]})
    assert list(read_ratings(frame).timestamps) == [np.datetime64("2024-01-31T09:30")]


def test_a_length_is_no_time_of_day(read):
    found = read("user,item,date,watch_time\na,x,2024-01-31,3:45\n")
    assert list(found.timestamps) == [np.datetime64("2024-01-31")]


def test_an_unreadable_time_of_day_is_a_bad_row(read):
    with pytest.raises(InvalidInput, match="line 3: timestamp '2024-01-31 25:00'"):
        read("user,item,date,time\na,x,2024-01-31,9:30\na,x,2024-01-31,25:00\n")
