"""Moments, held as whole microseconds since 1970 in UTC."""

import re
import reprlib
import time
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpucf.errors import InvalidInput
from gpucf.validation import as_seconds

Timestamp = datetime | date | str | float
Times = NDArray[np.int64]

NO_TIME = np.iinfo(np.int64).min  # earlier than any moment, and numpy's NaT
NO_TIMES: Times = np.empty(0, np.int64)
SECOND = 1_000_000
HOUR = 3600 * SECOND

_TIMED_SHARE = 0.05
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
_EARLIEST, _LATEST = (
    (moment.replace(tzinfo=UTC) - _EPOCH) // _MICROSECOND for moment in (datetime.min, datetime.max)
)
# From these sizes on, a Unix time counts milli-, micro- and nanoseconds. Each is early in 1973.
_FINER_FROM = (10**11, 10**14, 10**17)
_BLANKS = ("None", "nan", "NaT", "<NA>")
# As Unix times these would lie in 1970 and after 2500, so they are days and moments.
_COMPACT = re.compile(r"(?:19|20)\d\d(?:0[1-9]|1[0-2])[0-3]\d(\d{6})?")
_NANOSECONDS_PER = (10**9, 10**6, 10**3, 1)


def now() -> int:
    return time.time_ns() // 1000


def as_time(value: object) -> int:
    """From a datetime, ISO 8601 text or a Unix time. A time that names no zone is in UTC."""
    if not isinstance(value, str | int) and str(value) in _BLANKS:
        return NO_TIME
    with suppress(ValueError, TypeError, ArithmeticError):
        if _EARLIEST <= (moment := _microseconds(value)) <= _LATEST:
            return moment
    raise InvalidInput(
        f"timestamp {reprlib.repr(value)} is not a datetime, ISO 8601 text such as "
        "2024-01-31T09:30:00Z, or a Unix time"
    )


def from_unix(numbers: NDArray[Any]) -> Times:
    """`as_time` for an array of integers or floats, with NO_TIME for what is no Unix time."""
    known = np.abs(numbers) < 2.0**63
    numbers = numbers if known.all() else np.where(known, numbers, 0)
    sizes = np.abs(numbers)
    ends = np.searchsorted(_FINER_FROM, [sizes.min(), sizes.max()] if len(sizes) else [0], "right")
    units = ends[0] if ends[0] == ends[-1] else np.searchsorted(_FINER_FROM, sizes, "right")
    nanoseconds = np.array(_NANOSECONDS_PER)[units]
    times: Times
    if numbers.dtype.kind == "f":
        times = np.rint(numbers * (nanoseconds / 1000)).astype(np.int64)
    else:
        times = numbers.astype(np.int64)
        times *= np.maximum(nanoseconds // 1000, 1)
        if (nanoseconds == 1).any():
            times //= np.where(nanoseconds == 1, 1000, 1)
    times[~known | (times < _EARLIEST)] = NO_TIME
    return times


def are_timed(times: Times | None) -> bool:
    """Whether enough of the rows have a time for their order to say anything."""
    if times is None:
        return False
    timed = np.count_nonzero(times != NO_TIME)
    return bool(timed > _TIMED_SHARE * len(times) and (times != times[:1]).any())


def cutoff(moment: int, retention: str) -> int:
    """Before which events have expired at that moment."""
    return moment - round(as_seconds(retention) * SECOND)


def expired(
    times: Times | None, event_codes: NDArray[np.int32] | None, before: int
) -> NDArray[np.bool_] | None:
    """A mask of the rows, or None for none. Only events expire, and only those with a time."""
    if times is None or event_codes is None:
        return None
    old: NDArray[np.bool_] = (event_codes >= 0) & (times != NO_TIME) & (times < before)
    return old if old.any() else None


def as_datetime(moment: int) -> datetime | None:
    return None if moment == NO_TIME else _EPOCH + moment * _MICROSECOND


def _microseconds(value: object) -> int:
    if isinstance(value, str) or (isinstance(value, Integral) and 10**7 < int(value) < 10**14):
        value = _parsed(str(value).strip())
    if isinstance(value, np.datetime64):
        return int(value.astype("datetime64[us]").astype(np.int64))
    if isinstance(value, date):
        moment = value if isinstance(value, datetime) else datetime(*value.timetuple()[:3])
        return (moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH) // _MICROSECOND
    if isinstance(value, bool) or not isinstance(value, Real | Decimal):
        raise TypeError
    number = int(value) if isinstance(value, Integral) else float(value)
    if not abs(number) < 2**63:
        raise ValueError
    unit = _NANOSECONDS_PER[sum(abs(number) >= size for size in _FINER_FROM)]
    return number * unit // 1000 if isinstance(number, int) else round(number * (unit / 1000))


def _parsed(text: str) -> object:
    if _COMPACT.fullmatch(text):
        return datetime.strptime(text.ljust(14, "0"), "%Y%m%d%H%M%S")
    if text.isdecimal():
        return int(text)
    try:
        return datetime.fromisoformat(text)
    except ValueError:
        return float(text)
