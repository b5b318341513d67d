"""A column of cells as moments, in microseconds since 1970 in UTC."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpucf.data.times import NO_TIME, SECOND, Times, as_time, from_unix
from gpucf.files.arrays import (
    TEXT,
    Column,
    factorise,
    from_numpy,
    is_numeric,
    is_temporal,
    is_text,
    plain,
    to_numpy,
)
from gpucf.files.cells import mostly
from gpucf.files.options import SERIAL_DAYS
from gpucf.files.sheet import NO_ROWS, SAMPLE_ROWS, Mask, Rows, Sheet, blanks, texts_of

_DAYS = ("%Y-%m-%d", "%Y/%m/%d", "%d.%m.%Y", "%d %b %Y", "%d-%b-%Y", "%b %d, %Y", "%B %d, %Y")
_DAY_FIRST = ("%d/%m/%Y", "%d-%m-%Y")
_MONTH_FIRST = ("%m/%d/%Y", "%m-%d-%Y")
_CLOCKS = ("%H:%M", "%H:%M:%S", "%H:%M:%S.%f", "%I:%M %p", "%I:%M:%S %p")  # besides ISO 8601
_DAY_AND_CLOCK = r"(?s)^(?P<day>.*?)(?:[ T,]+(?P<clock>\d\d?:\d\d.*))?$"
_SHORT_DAY_AND_CLOCK = r"^(?P<day>[^ T,]*)(?:[ T,]+(?P<clock>\d.*))?$"  # several times as fast
_SERIAL_DAY = r"^(?P<days>\d{1,6}(?:[.,]\d+)?)$"
_SERIAL_OF_1970 = 25_569
_NUMBER = r"^-?\d+(\.\d*)?([eE][-+]?\d+)?$"
# Numbers that spell a date, and are no Unix time.
_COMPACT = {
    "%Y%m%d": re.compile(r"(19|20)\d\d[01]\d[0-3]\d"),
    "%Y%m%d%H%M%S": re.compile(r"(19|20)\d\d[01]\d[0-3]\d[0-2]\d[0-5]\d[0-5]\d"),
}
_FIRST, _LAST = as_time(datetime.min), as_time(datetime.max)
_MIDNIGHT = as_time(datetime(1900, 1, 1))  # the day that strptime gives a bare time of day


class Moments(NamedTuple):
    times: Times  # NO_TIME where a cell is blank, unreadable or ambiguous
    unreadable: Rows
    ambiguous: Rows = NO_ROWS  # could have the day or the month first


def read_times(sheet: Sheet, at: int) -> Moments:
    column = plain(sheet.columns[at])
    compact = (f for f, form in _COMPACT.items() if mostly(form.fullmatch, sheet.samples[at]))
    pattern = sheet.options.date_format or next(compact, None)
    pattern = pattern if is_text(column) or is_numeric(column) else None
    ambiguous = NO_ROWS
    times: Times | None
    if pattern == SERIAL_DAYS:
        times = _serial_days(column)
    elif pattern or (times := _typed(column)) is None:
        cells = _filled_texts(column)
        if pattern or (times := _typed(cells)) is None:
            times, ambiguous = _spelled(cells, pattern)
    if times.min(initial=0) >= _FIRST and times.max(initial=0) <= _LAST:
        return Moments(times, NO_ROWS)
    unknown = np.flatnonzero((times < _FIRST) | (times > _LAST))
    times[unknown] = NO_TIME
    filled = unknown[~blanks(column.take(from_numpy(unknown)))]
    return Moments(times, np.setdiff1d(filled, ambiguous), ambiguous)


def _serial_days(column: Column) -> Times:
    cells = pc.extract_regex(pc.utf8_trim_whitespace(column.cast(TEXT)), _SERIAL_DAY).flatten()[0]
    days = to_numpy(pc.replace_substring(cells, ",", "."), np.float64, np.nan)
    return from_unix(np.rint((days - _SERIAL_OF_1970) * 86_400))


def _filled_texts(column: Column) -> Column:
    """Trimmed text, with nulls for the blanks."""
    if not (is_text(column) or is_numeric(column)):
        return pa.nulls(len(column), TEXT)
    if pa.types.is_floating(column.type):  # or 20240131.0 would be written with an exponent
        column = column.cast(pa.int64(), safe=False)
    cells = pc.utf8_trim_whitespace(column.cast(TEXT))
    cells = cells.take(from_numpy(np.arange(len(cells)), ~blanks(cells)))
    return pc.replace_substring(cells, " UTC", "Z")


def _typed(column: Column) -> Times | None:
    """By Arrow's casts, if the cells are all dates, all numbers or all ISO 8601."""
    if is_temporal(column):
        return to_numpy(column.cast(pa.timestamp("us"), safe=False), np.int64, NO_TIME)
    if is_numeric(column) and not pa.types.is_boolean(column.type):
        times = to_numpy(column, np.int64 if pa.types.is_integer(column.type) else np.float64)
        if times.dtype == np.int64 and times.view(np.uint64).max(initial=0) < 2**32:
            times *= SECOND  # the usual case, in one pass and in place
        else:
            times = from_unix(times)
        if column.null_count:
            times[blanks(column)] = NO_TIME
        return times
    dates = [pa.timestamp(unit, zone) for unit in ("us", "ns") for zone in (None, "UTC")]
    for kind in (pa.int64(), pa.float64(), *dates) if is_text(column) else ():
        with suppress(pa.ArrowInvalid):
            column.slice(0, SAMPLE_ROWS).cast(kind)  # a cast goes on to the end before it fails
            return _typed(column.cast(kind))
    return None


def _spelled(cells: Column, pattern: str | None) -> tuple[Times, Rows]:
    """The times, and the rows that have two readings.

    Days and times of day repeat, so each distinct one is parsed once, by Python's strict rules.
    """
    if pattern and re.search("%[HIMXc]", pattern):
        distinct, codes = factorise(cells)
        return _parsed(texts_of(distinct), [pattern])[codes], NO_ROWS
    has_words = any(re.search("[A-Za-z]{3}", cell) for cell in texts_of(cells[:SAMPLE_ROWS]))
    form = _DAY_AND_CLOCK if pattern or has_words else _SHORT_DAY_AND_CLOCK
    parts = pc.extract_regex(cells, form).flatten()
    (days, day_codes), (clocks, clock_codes) = map(factorise, parts)
    midnights, is_unclear = _days(days, pattern)
    day = midnights[day_codes]
    clock = np.array(list(map(_clock, texts_of(clocks))), np.int64)[clock_codes]
    times = np.where((day == NO_TIME) | (clock == NO_TIME), NO_TIME, day + clock)
    return times, np.flatnonzero(is_unclear[day_codes])


def _days(days: Column, pattern: str | None) -> tuple[Times, Mask]:
    """Each day's midnight, and the days left open because not just one order fits them all."""
    is_number = to_numpy(pc.match_substring_regex(days, _NUMBER), bool) & (pattern is None)
    numbers, texts = (days.take(from_numpy(np.flatnonzero(at))) for at in (is_number, ~is_number))
    day_first, month_first = readings = np.empty((2, len(days)), np.int64)
    readings[:, is_number] = from_unix(to_numpy(numbers, np.float64))  # Unix times among text
    for reading, forms in zip(readings, (_DAY_FIRST, _MONTH_FIRST), strict=True):
        reading[~is_number] = _parsed(texts_of(texts), [pattern] if pattern else (*forms, *_DAYS))
    needs_day_first = ((month_first == NO_TIME) & (day_first != NO_TIME)).any()
    needs_month_first = ((day_first == NO_TIME) & (month_first != NO_TIME)).any()
    is_unclear = (day_first != month_first) & (needs_day_first == needs_month_first)
    times = np.where(is_unclear, NO_TIME, month_first if needs_month_first else day_first)
    return times, is_unclear


def _clock(text: str) -> int:
    """The microseconds from midnight in UTC."""
    with suppress(ValueError):
        return as_time(datetime.fromisoformat(f"1970-01-01T{text or '00:00'}"))
    moment = int(_parsed([text], _CLOCKS)[0])
    return NO_TIME if moment == NO_TIME else moment - _MIDNIGHT


def _parsed(texts: list[str], patterns: Sequence[str]) -> Times:
    times = np.full(len(texts), NO_TIME)
    for pattern in patterns:
        for at in np.flatnonzero(times == NO_TIME).tolist():
            with suppress(ValueError, re.error):
                times[at] = as_time(datetime.strptime(texts[at], pattern))
    return times
