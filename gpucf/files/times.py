"""A column of timestamps as numbers or dates."""

from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from gpucf.files.arrays import (
    Column,
    from_numpy,
    is_date,
    is_numeric,
    is_text,
    plain,
    to_mask,
    to_numpy,
)
from gpucf.files.sheet import blanks

_DAYS = (
    *("%Y-%m-%d", "%Y/%m/%d", "%d/%m/%Y", "%m/%d/%Y", "%d-%m-%Y", "%m-%d-%Y", "%d.%m.%Y"),
    *("%d %b %Y", "%d-%b-%Y", "%b %d, %Y"),
)
_CLOCKS = ("", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p")


class Times(NamedTuple):
    values: NDArray[Any]  # int64, float64 or datetime64
    known: NDArray[np.bool_]


def read_times(column: Column) -> Times:
    """No row is known if the column has no single reading, as with only 01/02/2024."""
    column = plain(column)
    typed = _from_text(column) if is_text(column) else column
    if typed is None or not (is_numeric(typed) or is_date(typed)):
        return Times(np.zeros(len(column), np.int64), np.zeros(len(column), bool))
    known = ~to_mask(pc.is_null(typed, nan_is_null=True))
    if is_date(typed):
        typed = typed if pa.types.is_timestamp(typed.type) else typed.cast(pa.timestamp("s"))
        return Times(to_numpy(typed, np.int64).view(f"datetime64[{typed.type.unit}]"), known)
    return Times(to_numpy(typed, np.int64 if pa.types.is_integer(typed.type) else float), known)


def _from_text(column: Column) -> Column | None:
    if (typed := _cast(column)) is not None:
        return typed
    column = pc.utf8_trim_whitespace(column)
    blank = from_numpy(blanks(column).view(np.uint8)).cast(pa.bool_())
    column = pc.if_else(blank, pa.nulls(1, column.type)[0], column)
    column = pc.replace_substring_regex(column, " UTC$", "Z")
    return typed if (typed := _cast(column)) is not None else _spelled(column)


def _cast(column: Column) -> Column | None:
    """Numbers or ISO 8601."""
    dates = (pa.timestamp(unit, zone) for unit in ("us", "ns") for zone in (None, "UTC"))
    for kind in (pa.int64(), pa.float64(), *dates):
        with suppress(pa.ArrowInvalid):
            column.slice(0, 100).cast(kind)  # a cast goes on to the end before it fails
            return column.cast(kind)
    return None


def _spelled(column: Column) -> Column | None:
    """Dates as spreadsheets write them, if just one order of day and month fits them all."""
    sample = column.drop_null().slice(0, 100)
    if not pc.all(pc.match_substring_regex(sample, r"\d{4}")).as_py():
        return None  # 01/02/03 could be anything
    readings = []
    for day in _DAYS:
        if not _parsed(sample, day).null_count:
            dates = _parsed(column, day)
            if dates.null_count == column.null_count:
                readings.append(dates)
    return readings[0] if readings and all(map(readings[0].equals, readings)) else None


def _parsed(column: Column, day: str) -> Column:
    dates = pa.nulls(len(column), pa.timestamp("s"))
    for clock in _CLOCKS:
        if dates.null_count > column.null_count:
            dates = pc.coalesce(dates, pc.strptime(column, day + clock, "s", error_is_null=True))
    return dates
