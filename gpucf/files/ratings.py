"""Interactions from a sheet that has one to a row."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gpucf.data.interactions import INCREMENT, Interactions
from gpucf.data.meaning import COUNTS, RATINGS, Meaning
from gpucf.data.times import NO_TIME
from gpucf.errors import InvalidInput
from gpucf.files.columns import Columns, rating_columns
from gpucf.files.dates import Moments, read_times
from gpucf.files.duplicates import added_up, find_duplicates
from gpucf.files.export import marked_meaning
from gpucf.files.given import Roles, suggestion
from gpucf.files.item_sheets import titles_beside
from gpucf.files.names import ADDING_UP, MARKER
from gpucf.files.report import RatingsFile, counted, zeros_notes
from gpucf.files.sheet import Fault, Mask, Sheet
from gpucf.files.values import Coded, Numbers, read_ids, read_numbers
from gpucf.limits import MAX_EVENT_NAMES

PURCHASE = "purchase"  # the event of an order line


class Cells(NamedTuple):
    """Each role's column, parsed. They cover every row of the sheet, the bad ones too."""

    users: Coded
    items: Coded
    numbers: Numbers | None
    events: Coded | None
    moments: Moments | None


def ratings_of(sheet: Sheet, columns: Columns | None = None) -> RatingsFile:
    options = sheet.options
    roles, kind = columns = columns or rating_columns(sheet)
    are_events = "event" in roles or ("timestamp" in roles and kind in (None, *ADDING_UP))
    as_they_are = options.keep_duplicates or sheet.is_export
    cells = _parsed(sheet, columns)
    faults = [found.fault for found in cells[:4] if isinstance(found, Coded | Numbers)]
    if cells.moments and (are_events or as_they_are):
        faults.append(_needed_times(sheet, cells.moments))

    # Orders without an account are usual. Most rows without a user suggest a wrong column.
    guests = cells.users.fault.blank_in(sheet.columns[roles["user"]])
    if as_they_are or not (are_events or kind in ADDING_UP) or 2 * len(guests) >= len(sheet):
        guests = guests[:0]
    keep, skipped, first_skipped = sheet.settle([fault.without(guests) for fault in faults])
    keep[guests] = False
    notes = [f"{counted(len(guests), 'row')} with no user left out"] if len(guests) else []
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

    rows_read, merged_by, history = len(ratings), "", None
    if are_events and "event" not in roles and rows_read:
        is_order = kind == "quantity" and not options.keep_duplicates
        ratings = replace(ratings.as_events(), events=[PURCHASE if is_order else INCREMENT])
    elif kind in ADDING_UP and not (are_events or as_they_are):
        ratings, merged_by = added_up(ratings), "added to an earlier row of the same pair"
    elif not (are_events or as_they_are):
        every_row, ratings = ratings, _latest(sheet, roles, cells.moments, ratings, keep)
        history = every_row if ratings.times is not None and len(ratings) < rows_read else None
        merged_by = (
            f"dropped, keeping the {'last row' if ratings.times is None else 'latest by timestamp'}"
        )
        notes += _time_notes(sheet, cells.moments, keep) + zeros_notes(ratings, options)

    title_role, titles = titles_beside(sheet, roles, cells.items, keep)
    unread = ("timestamp", "clock") if ratings.times is None else ()
    used = {
        kind if role == "rating" and kind in ADDING_UP else role: at
        for role, at in (roles | title_role).items()
        if role not in unread
    }
    return RatingsFile(
        ratings=ratings,
        format=sheet.format,
        columns={role: sheet.label(at) for role, at in used.items()},
        samples={role: sheet.samples[at] for role, at in used.items()},
        duplicates=rows_read - len(ratings),
        merged_by=merged_by,
        skipped=skipped,
        first_skipped=first_skipped,
        guests=len(guests),
        notes=(*sheet.notes, *notes, *_unused(sheet, used)),
        titles=titles,
        history=history,
    )


def _parsed(sheet: Sheet, columns: Columns) -> Cells:
    roles, kind = columns
    numbers = events = None
    with ThreadPoolExecutor(3) as pool:  # Arrow works on the columns without the GIL
        users = pool.submit(read_ids, sheet, roles["user"], "user id")
        items = pool.submit(read_ids, sheet, roles["item"], "item id")
        at = roles.get("timestamp")
        times = None if at is None else pool.submit(read_times, sheet, at, roles.get("clock"))
        if kind:
            numbers = read_numbers(sheet, roles["rating"], kind if kind in ADDING_UP else "rating")
        if "event" in roles:
            events = read_ids(sheet, roles["event"], "event", trim=True)
    if events and sheet.is_export:  # there a row with no event is a rating or a total
        empty = events.fault.blank_in(sheet.columns[roles["event"]])
        events = events._replace(fault=events.fault.without(empty))
    elif events and numbers:  # a view has no quantity, and still counts once
        empty = numbers.fault.blank_in(sheet.columns[roles["rating"]])
        numbers.values[empty] = 1
        numbers = numbers._replace(fault=numbers.fault.without(empty))
    return Cells(users.result(), items.result(), numbers, events, times.result() if times else None)


def _needed_times(sheet: Sheet, moments: Moments) -> Fault:
    """Events fade and expire by their times, so those are never guessed."""
    for row in moments.ambiguous.rows[:1].tolist():
        raise InvalidInput(sheet.bad_row(row, moments.ambiguous.cause(row)).message)
    if moments.doubt and not sheet.is_export:
        raise InvalidInput(moments.doubt)
    return moments.unreadable


def _interactions(sheet: Sheet, columns: Columns, cells: Cells) -> Interactions:
    users, items, numbers, events, moments = cells
    if sheet.is_export:
        meaning = marked_meaning(sheet)
    elif not events and (columns.kind == "rating" or (numbers and numbers.are_words)):
        meaning = RATINGS
    else:
        meaning = Meaning() if columns.kind == "value" and not events else COUNTS
    return Interactions(
        users.distinct,
        items.distinct,
        users.codes,
        items.codes,
        numbers.values if numbers else np.ones(len(sheet), np.float32),
        moments.times if moments and moments.times.max(initial=NO_TIME) > NO_TIME else None,
        events.distinct if events else [],
        events.codes if events and events.distinct else None,
        meaning=meaning,
        valueless=numbers is None,
    )


def _latest(
    sheet: Sheet, roles: Roles, moments: Moments | None, rows: Interactions, keep: Mask
) -> Interactions:
    times = np.full(len(rows), NO_TIME) if moments and rows.times is None else rows.times
    latest, undecided = find_duplicates(rows, times)
    if moments and len(undecided):
        row = int(np.flatnonzero(keep)[undecided.min()])
        causes = (f.cause(row) for f in (moments.ambiguous, moments.unreadable) if row in f.rows)
        cause = (
            f"this pair has different ratings, but {next(causes, 'its timestamp is missing')}; "
            f"or let the last row count with {suggestion(sheet, roles, without='timestamp')}"
        )
        raise InvalidInput(sheet.bad_row(row, cause).message)
    return rows if latest is None else rows.take(latest)


def _time_notes(sheet: Sheet, moments: Moments | None, keep: Mask) -> list[str]:
    notes = [f"read as seconds, but {moments.doubt}"] if moments and moments.doubt else []
    for rows, cause in (moments.ambiguous, moments.unreadable) if moments else ():
        if len(kept := rows[keep[rows]]):
            first = sheet.bad_row(kept[0], cause(kept[0])).message
            notes.append(f"{counted(len(kept), 'time')} left out, first on {first}")
    return notes


def _unused(sheet: Sheet, roles: Roles) -> list[str]:
    spare = [at for at in range(len(sheet.columns)) if at not in roles.values()]
    labels = [sheet.label(at) for at in spare if sheet.name(at) != MARKER]
    return ["not used: " + ", ".join(labels[:10]) + ", ..." * (len(labels) > 10)] * bool(labels)
