"""Interactions from a sheet that has one to a row."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gpucf.data.interactions import NO_EVENT, Interactions
from gpucf.data.meaning import COUNTS, RATINGS, Meaning
from gpucf.data.times import NO_TIME
from gpucf.errors import InvalidInput
from gpucf.files.arrays import from_numpy
from gpucf.files.columns import Columns, rating_columns
from gpucf.files.duplicates import added_up, find_duplicates
from gpucf.files.export import marked_meaning
from gpucf.files.given import Roles, suggestion
from gpucf.files.ids import Ids, read_ids
from gpucf.files.names import MARKER
from gpucf.files.numbers import Numbers, read_numbers
from gpucf.files.report import RatingsFile, counted, serial_days_notes, zeros_notes
from gpucf.files.sheet import NO_ROWS, Fault, Mask, Rows, Sheet, blanks
from gpucf.files.times import Moments, read_times
from gpucf.files.titles import read_titles
from gpucf.limits import MAX_EVENT_NAMES


class Cells(NamedTuple):
    """Each role's column, parsed. They cover every row of the sheet, the bad ones too."""

    users: Ids
    items: Ids
    numbers: Numbers | None
    moments: Moments | None
    events: Ids | None


def ratings_of(sheet: Sheet) -> RatingsFile:
    options = sheet.options
    roles, kind = columns = rating_columns(sheet)
    if "timestamp" in roles and sheet.is_empty(roles["timestamp"]):
        del roles["timestamp"]
    cells = _parsed(sheet, columns)
    are_events = "event" in roles or ("timestamp" in roles and kind in (None, "quantity"))
    as_they_are = options.keep_duplicates or sheet.is_export
    guests = NO_ROWS
    if (are_events or kind == "quantity") and not as_they_are:
        guests = _guests(sheet, cells.users)
    faults = _faults(sheet, roles, cells, needs_times=are_events or as_they_are)
    keep, skipped, first_skipped = sheet.settle(faults, excused=guests)

    notes = list(sheet.notes)
    if len(guests):
        notes.append(f"{counted(len(guests), 'row')} with no user left out")
    ratings = _interactions(sheet, columns, cells)
    if options.skip_zeros:
        notes.append(f"{counted(np.count_nonzero(keep & (ratings.values == 0)), 'zero')} left out")
        keep &= ratings.values != 0
    if not keep.all():
        ratings = ratings.take(keep)
    if len(ratings.events) > MAX_EVENT_NAMES:
        raise InvalidInput(
            f"{sheet.label(roles['event'])} names over {MAX_EVENT_NAMES:,} kinds of event; "
            f"leave it out with {suggestion(sheet, roles, without='event')}"
        )

    rows_read, merged_by = len(ratings), ""
    if are_events and "event" not in roles and rows_read:
        ratings = ratings.as_events()
    elif kind == "quantity" and not (are_events or as_they_are):
        ratings, merged_by = added_up(ratings), "added to an earlier row of the same pair"
    elif not (are_events or as_they_are):
        ratings = _latest(sheet, roles, cells, ratings, keep)
        by_time = "timestamp" in roles and ratings.times is not None
        merged_by = f"dropped, keeping the {'latest by timestamp' if by_time else 'last row'}"
        notes += _unclear_times(sheet, roles, cells.moments, keep) + zeros_notes(ratings, options)

    title_column, titles = read_titles(sheet, roles, cells.items, keep)
    if title_column is not None:
        roles["title"] = title_column
    if ratings.times is None:
        roles.pop("timestamp", None)
    return RatingsFile(
        ratings=ratings,
        format=sheet.format,
        columns={role: sheet.label(at) for role, at in roles.items()},
        samples={role: sheet.samples[at] for role, at in roles.items()},
        duplicates=rows_read - len(ratings),
        merged_by=merged_by,
        skipped=skipped,
        first_skipped=first_skipped,
        guests=len(guests),
        notes=(*notes, *serial_days_notes(ratings, options), *_unused(sheet, roles)),
        titles=titles,
    )


def _parsed(sheet: Sheet, columns: Columns) -> Cells:
    roles, kind = columns
    numbers = events = None
    with ThreadPoolExecutor(3) as pool:  # Arrow works on the columns without the GIL
        users = pool.submit(read_ids, sheet, roles["user"], "user id")
        items = pool.submit(read_ids, sheet, roles["item"], "item id")
        at = roles.get("timestamp")
        times = None if at is None else pool.submit(read_times, sheet, at)
        if "rating" in roles:
            what = "quantity" if kind == "quantity" else "rating"
            numbers = read_numbers(sheet, sheet.columns[roles["rating"]], what)
        if "event" in roles:
            events = read_ids(sheet, roles["event"], "event", trim=True)
    if events and sheet.is_export:  # there a row with no event is a rating or a total
        events.codes[events.missing] = NO_EVENT
        events = events._replace(fault=_without(events.fault, events.missing))
    elif events and numbers:  # a view has no quantity, and still counts once
        bad = numbers.fault.rows
        empty = bad[blanks(sheet.columns[roles["rating"]].take(from_numpy(bad)))]
        numbers.values[empty] = 1
        numbers = numbers._replace(fault=_without(numbers.fault, empty))
    return Cells(users.result(), items.result(), numbers, times.result() if times else None, events)


def _without(fault: Fault, rows: Rows) -> Fault:
    return Fault(np.setdiff1d(fault.rows, rows, assume_unique=True), fault.cause)


def _guests(sheet: Sheet, users: Ids) -> Rows:
    """Orders without an account are usual. Most rows without a user suggest a wrong column."""
    filler = sheet.is_filler(users.missing)
    guests = users.missing[~filler]
    return guests if 2 * len(guests) < len(sheet) - np.count_nonzero(filler) else NO_ROWS


def _faults(sheet: Sheet, roles: Roles, cells: Cells, needs_times: bool) -> list[Fault]:
    users, items, numbers, moments, events = cells
    faults = [found.fault for found in (users, items, numbers, events) if found]
    if sheet.header and sheet.separator:  # files joined end to end have headers among the rows
        name = sheet.name(roles["user"])
        codes = [users.distinct.index(n) for n in (name, "\ufeff" + name) if n in users.distinct]
        rows = np.flatnonzero(np.isin(users.codes, codes)) if codes else NO_ROWS
        faults.append(Fault(rows[sheet.is_filler(rows)], lambda _: "repeats the header"))
    if moments and needs_times:
        if len(moments.ambiguous):
            row = int(moments.ambiguous[0])
            raise InvalidInput(f"{sheet.place(row)}: {_about_time(sheet, roles, moments, row)}")
        faults.append(
            Fault(moments.unreadable, lambda row: _about_time(sheet, roles, moments, row))
        )
    return faults


def _interactions(sheet: Sheet, columns: Columns, cells: Cells) -> Interactions:
    users, items, numbers, moments, events = cells
    if sheet.header and sheet.is_export:
        meaning = marked_meaning(sheet.distinct(sheet.header.index(MARKER)))
    elif numbers and numbers.are_words and not events:
        meaning = RATINGS
    elif events or columns.kind in (None, "total", "quantity"):
        meaning = COUNTS
    else:
        meaning = RATINGS if columns.kind == "rating" else Meaning()
    has_times = moments and moments.times.max(initial=NO_TIME) > NO_TIME
    found = Interactions(
        users.distinct,
        items.distinct,
        users.codes,
        items.codes,
        numbers.values if numbers else np.ones(len(sheet), np.float32),
        moments.times if moments and has_times else None,
        meaning=meaning,
        valueless=numbers is None,
    )
    if events:  # taking all rows drops the blank among the names
        return replace(found, events=events.distinct, event_codes=events.codes).take(slice(None))
    return found


def _latest(
    sheet: Sheet, roles: Roles, cells: Cells, rows: Interactions, keep: Mask
) -> Interactions:
    moments, times = cells.moments, rows.times
    if moments and times is None:
        times = np.full(len(rows), NO_TIME)
    latest, undecided = find_duplicates(rows, times)
    if moments and len(undecided):
        row = int(np.flatnonzero(keep)[undecided.min()])
        raise InvalidInput(
            f"{sheet.place(row)}: this pair has different ratings, but "
            f"{_about_time(sheet, roles, moments, row)}; or let the last row count with "
            + suggestion(sheet, roles, without="timestamp")
        )
    return rows if latest is None else rows.take(latest)


def _unclear_times(sheet: Sheet, roles: Roles, moments: Moments | None, keep: Mask) -> list[str]:
    if moments is None:
        return []
    rows = np.concatenate([moments.ambiguous, moments.unreadable])
    return [
        f"{counted(np.count_nonzero(keep[rows]), 'time')} left out, first on {sheet.place(row)}: "
        + _about_time(sheet, roles, moments, row)
        for row in rows[keep[rows]][:1].tolist()
    ]


def _about_time(sheet: Sheet, roles: Roles, moments: Moments, row: int) -> str:
    """Why this row has no time, and what would give it one."""
    cell, options = sheet.cell(row, roles["timestamp"])[:40], sheet.options
    if row in moments.ambiguous:
        mark = "/" if "/" in cell else "-"
        day, month = (
            options.spell("date_format", f"%{a}{mark}%{b}{mark}%Y") for a, b in ("dm", "md")
        )
        return (
            f"timestamp {cell!r} could have the day or the month first, and the other rows do "
            f"not settle it; say which with {day} or {month}"
        )
    if row not in moments.unreadable:
        return "its timestamp is missing; fill it in"
    if options.date_format:
        return f"timestamp {cell!r} does not fit {options.date_format!r}"
    example = options.spell("date_format", "%d/%m/%y")
    return f"timestamp {cell!r} is no date or Unix time; give its form, as in {example}"


def _unused(sheet: Sheet, roles: Roles) -> list[str]:
    spare = [at for at in range(len(sheet.columns)) if at not in roles.values()]
    labels = [sheet.label(at) for at in spare if sheet.name(at) != MARKER]
    return ["not used: " + ", ".join(labels[:10]) + ", ..." * (len(labels) > 10)] * bool(labels)
