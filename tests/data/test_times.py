from datetime import UTC, date, datetime, timedelta, timezone

import numpy as np
import pandas as pd
import pytest

from gpucf import InvalidInput
from gpucf.data.times import NO_TIME, as_datetime, as_time, from_unix

MOMENT, UNIX = datetime(2024, 1, 31, tzinfo=UTC), 1_706_659_200


@pytest.mark.parametrize(
    "given",
    [
        MOMENT,
        datetime(2024, 1, 31),
        datetime(2024, 1, 31, 9, tzinfo=timezone(timedelta(hours=9))),
        date(2024, 1, 31),
        pd.Timestamp("2024-01-31T01:00+01:00"),
        np.datetime64("2024-01-31"),
        *(
            "2024-01-31",
            " 2024-01-31 00:00",
            "2024-01-31T00:00:00Z",
            "20240131",
            20240131,
            "20240131000000",
            str(UNIX),
        ),
        *(UNIX * 1000**power for power in range(4)),
        *(float(UNIX), np.int64(UNIX), f"{UNIX}.0", f"{UNIX}000"),
    ],
)
def test_each_form_is_the_same_moment(given):
    assert as_datetime(as_time(given)) == MOMENT


@pytest.mark.parametrize(
    "given", ["soon", "31/01/2024", "", True, [1], float("inf"), 10**30, b"1", np.ones(2)]
)
def test_what_is_no_time_is_named(given):
    with pytest.raises(InvalidInput, match=r"timestamp .* ISO 8601"):
        as_time(given)


@pytest.mark.parametrize("kind", [np.int64, np.float64])
def test_a_column_reads_as_its_numbers_do(kind):
    numbers = np.array([0, 7, -86_400, *(UNIX * 1000**power + 512 for power in range(3))], kind)
    for some in (numbers, numbers[:2], np.array([UNIX * 10**9], kind), numbers[:0]):
        assert from_unix(some).tolist() == list(map(as_time, some.tolist()))
    assert from_unix(np.array([np.nan, 1.5])).tolist() == [NO_TIME, 1_500_000]


@pytest.mark.parametrize("blank", [None, np.nan, pd.NaT, pd.NA, np.datetime64("NaT")])
def test_a_blank_is_no_time(blank):
    assert as_time(blank) == NO_TIME
