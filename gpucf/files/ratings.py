"""Ratings from a sheet that has one to a row."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
from numpy.typing import NDArray

from gpucf.data.interactions import Interactions
from gpucf.errors import InvalidInput
from gpucf.files.arrays import from_numpy, plain
from gpucf.files.columns import rating_columns
from gpucf.files.duplicates import find_duplicates
from gpucf.files.ids import Ids, read_ids
from gpucf.files.numbers import read_numbers
from gpucf.files.options import ReadOptions
from gpucf.files.report import RatingsFile
from gpucf.files.sheet import Faults, Rows, Sheet
from gpucf.files.times import Times, read_times


def ratings_of(sheet: Sheet, options: ReadOptions) -> RatingsFile:
    roles = rating_columns(sheet, options.column_list)
    faults = Faults(sheet)
    with ThreadPoolExecutor(2) as pool:  # Arrow works on the columns without the GIL
        ids = [pool.submit(read_ids, sheet, roles[role], f"{role} id") for role in ("user", "item")]
        numbers = None
        if "rating" in roles:
            numbers = read_numbers(sheet, sheet.columns[roles["rating"]], options.decimal)
        users, items = (future.result() for future in ids)
    for found in (users, items, numbers):
        if found:
            faults.add(found.bad, found.cause)
    faults.add(_repeated_headers(sheet, users, roles["user"]), lambda _: "repeats the header")
    keep, skipped, first_skipped = faults.settle(options.skip_bad_rows)

    values = numbers.values if numbers else np.ones(len(sheet), np.float32)
    ratings = Interactions(users.distinct, items.distinct, users.codes, items.codes, values)
    if not keep.all():
        ratings = ratings.take(keep)
    times = _times(sheet, roles.get("timestamp"), keep)
    latest, undecided = None, np.empty(0, np.intp)
    if not options.keep_duplicates:
        latest, undecided = find_duplicates(ratings, times)
    if len(undecided):
        raise _no_order(sheet, int(np.flatnonzero(keep)[undecided.min()]), roles)
    rows_read = len(ratings)
    if latest is not None:
        ratings = ratings.take(latest)
        times = times and Times(times.values[latest], times.known[latest])

    notes = list(sheet.notes)
    if times and not times.known.all():
        notes.append("the timestamps are incomplete, ambiguous or not all of one form")
    if not (times and times.known.any()):
        roles.pop("timestamp", None)
    if unused := [sheet.label(at) for at in range(len(sheet.columns)) if at not in roles.values()]:
        notes.append("not used: " + ", ".join(unused[:10]) + ", ..." * (len(unused) > 10))
    return RatingsFile(
        ratings=ratings,
        timestamps=times.values if times and times.known.all() else None,
        format=sheet.format,
        columns={role: sheet.label(at) for role, at in roles.items()},
        duplicates=rows_read - len(ratings),
        skipped=skipped,
        first_skipped=first_skipped,
        notes=tuple(notes),
    )


def _repeated_headers(sheet: Sheet, users: Ids, at: int) -> Rows:
    """Files joined end to end have their headers among the rows."""
    if not sheet.header or sheet.separator is None:
        return np.empty(0, np.intp)
    names = {sheet.header[at], "\ufeff" + sheet.header[at]}
    codes = [users.distinct.index(name) for name in names if name in users.distinct]
    rows = np.flatnonzero(np.isin(users.codes, codes)) if codes else np.empty(0, np.intp)
    return rows[sheet.is_filler(rows)]


def _times(sheet: Sheet, at: int | None, keep: NDArray[np.bool_]) -> Times | None:
    if at is None or sheet.is_empty(at):
        return None
    column = plain(sheet.columns[at])
    return read_times(column if keep.all() else column.take(from_numpy(np.flatnonzero(keep))))


def _no_order(sheet: Sheet, row: int, roles: dict[str, int]) -> InvalidInput:
    cell = str(sheet.columns[roles["timestamp"]][row].as_py() or "")[:40]
    others = ",".join(f"{role}={at + 1}" for role, at in roles.items() if role != "timestamp")
    return InvalidInput(
        f"{sheet.place(row)}: this pair has different ratings, but the timestamps (here {cell!r}) "
        "are incomplete, ambiguous or not all of one form; write them all as numbers or as in "
        f"2024-01-31 09:30, or let the last row count with --columns {others}"
    )
