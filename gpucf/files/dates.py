"""A column of cells as moments, in microseconds since 1970 in UTC."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpucf.data.times import HOUR, NO_TIME, SECOND, Times, as_time, from_unix
from gpucf.files.cells import mostly
from gpucf.files.read_options import DAY_NUMBERS, UNIX
from gpucf.files.sheet import SAMPLE_ROWS, Column, Fault, Mask, Sheet, as_text, blanks, texts_of
from gpucf.files.values import factorise

_DAYS = ("%Y-%m-%d", "%Y/%m/%d", "%d.%m.%Y", "%d %b %Y", "%d-%b-%Y", "%b %d, %Y", "%B %d, %Y")
_DAY_FIRST, _MONTH_FIRST = ("%d/%m/%Y", "%d-%m-%Y"), ("%m/%d/%Y", "%m-%d-%Y")
_CLOCKS = ("%H:%M", "%H:%M:%S", "%H:%M:%S.%f", "%I:%M %p", "%I:%M:%S %p")  # besides ISO 8601
_DAY_AND_CLOCK = r"(?s)^(?P<day>.*?)(?:[ T,]+(?P<clock>\d\d?:\d\d.*))?$"
_SHORT_DAY_AND_CLOCK = r"^(?P<day>[^ T,]*)(?:[ T,]+(?P<clock>\d.*))?$"  # several times as fast
_NUMBER = r"^-?\d+(\.\d*)?([eE][-+]?\d+)?$"
# Numbers that spell a date, and are no Unix time.
_COMPACT = {
    "%Y%m%d": re.compile(r"(19|20)\d\d[01]\d[0-3]\d"),
    "%Y%m%d%H%M%S": re.compile(r"(19|20)\d\d[01]\d[0-3]\d[0-2]\d[0-5]\d[0-5]\d"),
}
_FIRST, _LAST = as_time(datetime.min), as_time(datetime.max)
_MIDNIGHT = as_time(datetime(1900, 1, 1))  # the day that strptime gives a bare time of day
_DAY_NUMBER_OF_1970, _DAY_NUMBER_OF_2100 = 25_569, 73_051


class Moments(NamedTuple):
    times: Times  # NO_TIME where a cell is blank, unreadable or ambiguous
    unreadable: Fault
    ambiguous: Fault  # could have the day or the month first
    doubt: str | None  # about the whole column


def read_times(sheet: Sheet, at: int, clock_at: int | None) -> Moments:
    """`clock_at` is a column with the time of day, where `at` holds only the day."""
    column, options = sheet.columns[at], sheet.options
    compact = (f for f, form in _COMPACT.items() if mostly(form.fullmatch, sheet.samples[at]))
    times, is_ambiguous = _times(column, options.date_format or next(compact, None))
    doubt = None
    if not options.date_format and _may_count_days(times):
        doubt = (
            f"{sheet.label(at)} could hold a spreadsheet's day numbers or seconds from 1970; say "
            f"which with {options.spell('date_format', DAY_NUMBERS)} or "
            + options.spell("date_format", UNIX)
        )
    if clock_at is not None:
        times = np.where(times % (24 * HOUR), times, _at_clock(times, sheet.columns[clock_at]))

    def cell(row: int) -> str:
        shown = (sheet.columns[part] for part in (at, clock_at) if part is not None)
        return " ".join(texts_of(part[row : row + 1])[0] for part in shown)[:40]

    def unreadable(row: int) -> str:
        if options.date_format:
            return f"timestamp {cell(row)!r} does not fit {options.date_format!r}"
        example = options.spell("date_format", "%d/%m/%y")
        return f"timestamp {cell(row)!r} is no date or Unix time; give its form, as in {example}"

    def ambiguous(row: int) -> str:
        is_dashed = "-" in cell(row)[:3]
        day, month = (
            options.spell("date_format", f[is_dashed]) for f in (_DAY_FIRST, _MONTH_FIRST)
        )
        return (
            f"timestamp {cell(row)!r} could have the day or the month first, and the other rows do "
            f"not settle it; say which with {day} or {month}"
        )

    unknown = Fault(np.flatnonzero((times < _FIRST) | (times > _LAST)), unreadable)
    times[unknown.rows] = NO_TIME
    unsettled = Fault(np.flatnonzero(is_ambiguous), ambiguous)
    unknown = unknown.without(unknown.blank_in(column)).without(unsettled.rows)
    return Moments(times, unknown, unsettled, doubt)


def _may_count_days(times: Times) -> bool:
    """Sequence numbers start low, and Unix times are far larger."""
    if not 0 < (last := times.max(initial=0)) < _DAY_NUMBER_OF_2100 * SECOND:
        return False
    return bool(times.min(where=times > 0, initial=last) >= _DAY_NUMBER_OF_1970 * SECOND)


def _times(column: Column, form: str | None) -> tuple[Times, Mask]:
    """The times, and which of them have two readings."""
    is_ambiguous = np.zeros(len(column), bool)
    form = None if form == UNIX or pa.types.is_temporal(column.type) else form
    if not (form or pa.types.is_boolean(column.type)) and (times := _cast(column)) is not None:
        return times, is_ambiguous
    if pa.types.is_floating(column.type) and form != DAY_NUMBERS:  # text would have an exponent
        column = column.cast(pa.int64(), safe=False)
    cells = pc.if_else(blanks(column), None, pc.replace_substring(as_text(column), " UTC", "Z"))
    if form == DAY_NUMBERS:
        days = np.asarray(_numbers(pc.replace_substring(cells, ",", ".")))
        seconds = np.rint((days - _DAY_NUMBER_OF_1970) * 86_400)
        return from_unix(np.where(days < 10**6, seconds, np.nan)), is_ambiguous
    if form and re.search("%[HIMXc]", form):
        distinct, codes = factorise(cells)
        return _parsed(distinct, [form])[codes], is_ambiguous
    if not form and (times := _cast(cells)) is not None:
        return times, is_ambiguous
    # Days and times of day repeat, so each distinct one is parsed once, by Python's strict rules.
    is_short = not form and not re.search("[A-Za-z]{3}", " ".join(texts_of(cells[:SAMPLE_ROWS])))
    parts = pc.extract_regex(cells, _SHORT_DAY_AND_CLOCK if is_short else _DAY_AND_CLOCK)
    days, clocks = parts.flatten()
    distinct, codes = factorise(days)
    midnights, is_open = _days(distinct, form)
    return _at_clock(midnights[codes], clocks), is_open[codes]


def _cast(column: Column) -> Times | None:
    """By Arrow, if the cells are all dates, all numbers or all ISO 8601."""
    dates = [pa.timestamp(unit, zone) for unit in ("us", "ns") for zone in (None, "UTC")]
    is_typed = pa.types.is_timestamp(column.type) or pa.types.is_date(column.type)
    for kind in dates if is_typed else (pa.int64(), pa.float64(), *dates):
        with suppress(pa.ArrowException):
            column[:SAMPLE_ROWS].cast(kind)  # a cast goes on to the end before it fails
            typed: Times = np.asarray(column.cast(kind))
            if kind in dates:
                return typed.astype("datetime64[us]").view(np.int64)
            is_seconds = typed.dtype == np.int64 and typed.view(np.uint64).max(initial=0) < 2**32
            return typed * SECOND if is_seconds else from_unix(typed)  # the usual case in one pass
    return None


def _numbers(cells: Column) -> Column:
    return pc.if_else(pc.match_substring_regex(cells, _NUMBER), cells, None).cast(pa.float64())


def _days(days: Column, form: str | None) -> tuple[Times, Mask]:
    """Each day's midnight, and the days left open because not just one order fits them all."""
    if form:
        return _parsed(days, [form]), np.zeros(len(days), bool)
    unix = from_unix(np.asarray(_numbers(days)))
    spelled = np.flatnonzero(unix == NO_TIME)
    day_first, month_first = unix, unix.copy()
    day_first[spelled] = _parsed(days.take(spelled), (*_DAY_FIRST, *_DAYS))
    month_first[spelled] = _parsed(days.take(spelled), (*_MONTH_FIRST, *_DAYS))
    needs_day_first = ((month_first == NO_TIME) & (day_first != NO_TIME)).any()
    needs_month_first = ((day_first == NO_TIME) & (month_first != NO_TIME)).any()
    is_open = (day_first != month_first) & (needs_day_first == needs_month_first)
    return np.where(is_open, NO_TIME, month_first if needs_month_first else day_first), is_open


def _at_clock(midnights: Times, clocks: Column) -> Times:
    """A blank time of day is midnight."""
    distinct, codes = factorise(clocks)
    texts = np.where(blanks(distinct), "00:00", texts_of(distinct))
    offsets = np.array([_since_midnight(text) for text in texts.tolist()], np.int64)[codes]
    return np.where((midnights == NO_TIME) | (offsets == NO_TIME), NO_TIME, midnights + offsets)


def _since_midnight(clock: str) -> int:
    with suppress(ValueError):
        return as_time(datetime.fromisoformat(f"1970-01-01T{clock}"))
    moment = _moment(clock, _CLOCKS)
    return NO_TIME if moment == NO_TIME else moment - _MIDNIGHT


def _parsed(texts: Column, forms: Sequence[str]) -> Times:
    return np.array([_moment(text, forms) for text in texts_of(texts)], np.int64)


def _moment(text: str, forms: Sequence[str]) -> int:
    for form in forms:
        with suppress(ValueError, re.error):
            return as_time(datetime.strptime(text, form))
    return NO_TIME
