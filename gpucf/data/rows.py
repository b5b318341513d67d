"""Interactions from Python's own tuples and mappings."""

import reprlib
from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from dataclasses import replace
from datetime import date
from typing import Any

import numpy as np

from gpucf.data.interactions import INCREMENT, NO_EVENT, Interactions
from gpucf.data.meaning import COUNTS, RATINGS, Meaning
from gpucf.data.times import NO_TIME, as_time
from gpucf.errors import InvalidInput
from gpucf.limits import MAX_EVENT_NAMES
from gpucf.validation import as_id, as_list, as_rating

# Per key for the value, what it declares.
_VALUE_KEYS = {"rating": RATINGS, "value": Meaning(), "amount": COUNTS, "by": COUNTS}
KEYS = frozenset({"user", "item", "timestamp", "event", *_VALUE_KEYS})
_ABSENT = object()

Fields = Sequence[Any]  # user, item, value or _ABSENT, timestamp, event


def from_rows(rows: Any) -> Interactions:
    """From (user, item[, value[, timestamp[, event]]]) rows, or mappings with those keys.

    A row with an event, or with a time and no value, is an event. Any other sets its pair's value.
    """
    listed = as_list(rows, "(user, item, rating) rows")
    found = _collected(listed, _fields)
    if found.events or found.valueless:
        return replace(found, meaning=COUNTS)
    if listed and isinstance(first := listed[0], Mapping):
        return replace(found, meaning=next(_VALUE_KEYS[k] for k in _VALUE_KEYS if k in first))
    return found


def from_event_rows(rows: Any) -> Interactions:
    """From (user, item, event[, amount[, timestamp]]) rows, or else as `from_rows` does."""
    return _collected(as_list(rows, "(user, item, event) rows"), _event_fields)


def _collected(rows: list[Any], fields_of: Callable[[Any], Fields]) -> Interactions:
    users: dict[str, int] = {}
    items: dict[str, int] = {}
    events: dict[str, int] = {}
    user_codes, item_codes, values, times, event_codes = [], [], [], [], []
    has_value = set()  # of the rows that name no event
    for number, row in enumerate(rows, 1):
        try:
            user, item, value, timestamp, event = fields_of(row)
            user_codes.append(users.setdefault(as_id(user, "user id"), len(users)))
            item_codes.append(items.setdefault(as_id(item, "item id"), len(items)))
            values.append(1.0 if value is _ABSENT else as_rating(value))
            times.append(NO_TIME if timestamp is None else as_time(timestamp))
            if event is None:
                has_value.add(value is not _ABSENT)
                if len(has_value) > 1:
                    raise InvalidInput("some rows have a rating and others have none")
                if value is _ABSENT and times[-1] != NO_TIME:
                    event = INCREMENT
            code = NO_EVENT if event is None else events.setdefault(_name(event), len(events))
            event_codes.append(code)
        except InvalidInput as error:
            if len(rows) == 1:
                raise
            raise InvalidInput(f"row {number}: {error}") from None
    if len(events) > MAX_EVENT_NAMES:
        raise InvalidInput(f"a write may name {MAX_EVENT_NAMES:,} kinds of event at most")
    return Interactions(
        list(users),
        list(items),
        np.array(user_codes, np.int32),
        np.array(item_codes, np.int32),
        np.array(values, np.float32),
        np.array(times, np.int64) if max(times, default=NO_TIME) != NO_TIME else None,
        list(events),
        np.array(event_codes, np.int32) if events else None,
        valueless=False in has_value,
    )


def _name(event: object) -> str:
    if not isinstance(event, str):
        raise InvalidInput(f"event must be a name such as 'view', not {reprlib.repr(event)}")
    return as_id(event, "event")


def _fields(row: Any) -> Fields:
    if isinstance(row, tuple | list):
        if len(row) == 3 and not isinstance(row[2], date):
            return *row, None, None
        if len(row) in (2, 3):
            return *row[:2], _ABSENT, row[2] if len(row) == 3 else None, None
        if len(row) in (4, 5):
            value = _ABSENT if row[2] is None else row[2]
            return *row[:2], value, row[3], row[4] if len(row) == 5 else None
    elif isinstance(row, Mapping):
        given = [row[key] for key in _VALUE_KEYS if key in row]
        if {"user", "item"} <= row.keys() <= KEYS and len(given) <= 1:
            event = row.get("event")
            if event is None and ("amount" in row or "by" in row):
                event = INCREMENT
            return row["user"], row["item"], (*given, _ABSENT)[0], row.get("timestamp"), event
    elif isinstance(row, Iterable) and not isinstance(row, str | bytes | Set):
        return _fields(list(row))
    raise InvalidInput(
        "expected (user, item) or (user, item, rating[, timestamp[, event]]), or those keys, "
        f"not {reprlib.repr(row)}"
    )


def _event_fields(row: Any) -> Fields:
    if isinstance(row, tuple | list) and 3 <= len(row) <= 5 and isinstance(row[2], str):
        user, item, event, amount, timestamp = tuple(row) + (1.0, None)[len(row) - 3 :]
        return user, item, amount, timestamp, event
    return _fields(row)
