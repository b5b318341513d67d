"""From a sheet to ratings: one to a row, or a wide table with a column for each item."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpucf.errors import InvalidInput
from gpucf.files.arrays import Column, from_numpy, from_texts, is_text, plain, to_mask
from gpucf.files.cells import Ambiguous, Ids, Numbers, read_ids, read_numbers
from gpucf.files.columns import rating_columns
from gpucf.files.duplicates import find_duplicates
from gpucf.files.names import BLANKS, RATING_ROLES, named_roles
from gpucf.files.options import ReadOptions
from gpucf.files.report import RatingsFile
from gpucf.files.sheet import Faults, Rows, Sheet
from gpucf.files.times import Times, read_times
from gpucf.ratings import Ratings
from gpucf.validation import as_id


def ratings_of(sheet: Sheet, options: ReadOptions) -> RatingsFile:
    return _from_wide(sheet, options) if options.wide else _from_long(sheet, options)


def _from_long(sheet: Sheet, options: ReadOptions) -> RatingsFile:
    roles = rating_columns(sheet, options.column_list)
    faults = Faults(sheet)
    with ThreadPoolExecutor(2) as pool:  # Arrow works on the columns without the GIL
        ids = [pool.submit(read_ids, sheet, roles[role], f"{role} id") for role in ("user", "item")]
        numbers = None
        if "rating" in roles:
            numbers = _numbers(sheet, sheet.columns[roles["rating"]], options)
        users, items = (future.result() for future in ids)
    for found in (users, items, numbers):
        if found:
            faults.add(found.bad, found.cause)
    faults.add(_repeated_headers(sheet, users, roles["user"]), lambda _: "repeats the header")
    keep, skipped, first_skipped = faults.settle(options.skip_bad_rows)

    values = numbers.values if numbers else np.ones(len(sheet), np.float32)
    ratings = Ratings(users.distinct, items.distinct, users.codes, items.codes, values)
    stamps = sheet.columns[roles["timestamp"]] if "timestamp" in roles else None
    if not keep.all():
        ratings = ratings.take(keep)
        if stamps is not None:
            stamps = plain(stamps).filter(from_numpy(keep.view(np.uint8)).cast(pa.bool_()))
    times = None if stamps is None or _is_empty(stamps) else read_times(stamps)

    superseded, undecided = find_duplicates(ratings, times)
    if len(undecided):
        row = int(np.flatnonzero(keep)[undecided.min()])
        raise _no_order(sheet, row, roles)
    ratings, times = _without(superseded, ratings, times)

    notes = list(sheet.notes)
    if times is None or (len(ratings) and not times.known.any()):
        roles.pop("timestamp", None)
    elif not times.known.all():
        notes.append("some ratings have no timestamp")
    if unused := [sheet.label(at) for at in range(len(sheet.columns)) if at not in roles.values()]:
        notes.append("not used: " + ", ".join(unused[:10]) + ", ..." * (len(unused) > 10))
    return RatingsFile(
        ratings=ratings,
        timestamps=times.values if times and times.known.all() else None,
        format=sheet.format,
        columns={role: sheet.label(at) for role, at in roles.items()},
        duplicates=len(superseded),
        skipped=skipped,
        first_skipped=first_skipped,
        notes=tuple(notes),
    )


def _from_wide(sheet: Sheet, options: ReadOptions) -> RatingsFile:
    header, height = sheet.header or [], len(sheet)
    corner = named_roles(header[:1], RATING_ROLES)
    if len(header) < 2 or {"user", "item"} <= named_roles(header, RATING_ROLES).keys():
        raise InvalidInput("--wide needs a column of users, then a column for each item")
    down, across = ("item", "user") if "item" in corner else ("user", "item")
    rows = read_ids(sheet, 0, f"{down} id")
    columns = [plain(column) for column in sheet.columns[1:]]
    filled = [np.flatnonzero(~_blanks(column)) for column in columns]
    names = _column_ids(header[1:], filled, f"{across} id")
    parts = [column.take(from_numpy(at)) for column, at in zip(columns, filled, strict=True)]
    row_of = np.concatenate(filled)
    column_of = np.repeat(np.arange(len(filled), dtype=np.int32), [len(at) for at in filled])
    numbers = _numbers(sheet, _joined(parts), options, row_of)

    def cause(row: int) -> str:
        cell = int(numbers.bad[row_of[numbers.bad] == row][0])
        return f"{numbers.cause(cell)}, under {sheet.label(int(column_of[cell]) + 1)}"

    faults = Faults(sheet)
    faults.add(rows.bad, rows.cause)
    faults.add(np.unique(row_of[numbers.bad]), cause)
    keep, skipped, first_skipped = faults.settle(options.skip_bad_rows)

    sides = {down: (rows.distinct, rows.codes[row_of]), across: (names, column_of)}
    (users, user_codes), (items, item_codes) = sides["user"], sides["item"]
    order = np.argsort(row_of.astype(np.min_scalar_type(height)), kind="stable")
    ratings = Ratings(users, items, user_codes, item_codes, numbers.values)
    ratings = ratings.take(order[keep[row_of[order]]])
    superseded = find_duplicates(ratings, None).superseded
    places = {down: "the first column", across: "the header", "rating": "the cells"}
    return RatingsFile(
        ratings=_without(superseded, ratings, None)[0],
        timestamps=None,
        format=f"{sheet.format}, wide",
        columns={role: places[role] for role in ("user", "item", "rating")},
        duplicates=len(superseded),
        skipped=skipped,
        first_skipped=first_skipped,
        notes=tuple(sheet.notes),
    )


def _numbers(
    sheet: Sheet, cells: Column, options: ReadOptions, row_of: Rows | None = None
) -> Numbers:
    try:
        return read_numbers(cells, sheet.separator, options.decimal)
    except Ambiguous as error:
        at = int(to_mask(pc.ends_with(pc.utf8_trim_whitespace(plain(cells)), error.cell)).argmax())
        row = at if row_of is None else int(row_of[at])
        raise InvalidInput(f"{sheet.place(row)}: {error}") from None


def _repeated_headers(sheet: Sheet, users: Ids, at: int) -> Rows:
    """Files joined end to end have their headers among the rows."""
    if not sheet.header or sheet.separator is None:
        return np.empty(0, np.intp)
    names = {sheet.header[at], "\ufeff" + sheet.header[at]}
    codes = [users.distinct.index(name) for name in names if name in users.distinct]
    rows = np.flatnonzero(np.isin(users.codes, codes)) if codes else np.empty(0, np.intp)
    return rows[sheet.is_filler(rows)]


def _is_empty(column: Column) -> bool:
    return bool(_blanks(plain(column.slice(0, 100))).all() and _blanks(plain(column)).all())


def _blanks(column: Column) -> np.ndarray[tuple[int, ...], np.dtype[np.bool_]]:
    blank = to_mask(pc.is_null(column, nan_is_null=True))
    if is_text(column):
        spelled = pc.utf8_lower(pc.utf8_trim_whitespace(column))
        blank |= to_mask(pc.is_in(spelled, _BLANKS))
    return blank


_BLANKS = from_texts(BLANKS)


def _without(rows: Rows, ratings: Ratings, times: Times | None) -> tuple[Ratings, Times | None]:
    if not len(rows):
        return ratings, times
    keep = np.ones(len(ratings), bool)
    keep[rows] = False
    return ratings.take(keep), times and Times(times.values[keep], times.known[keep])


def _no_order(sheet: Sheet, row: int, roles: dict[str, int]) -> InvalidInput:
    cell = str(sheet.columns[roles["timestamp"]][row].as_py() or "")[:40]
    others = ",".join(f"{role}={at + 1}" for role, at in roles.items() if role != "timestamp")
    return InvalidInput(
        f"{sheet.place(row)}: this pair has different ratings, and its timestamp {cell!r} cannot "
        "be put in order; write every timestamp as a number or as in 2024-01-31 09:30, or keep "
        f"the last row with --columns {others}"
    )


def _column_ids(header: list[str], filled: list[Rows], what: str) -> list[str]:
    """The header of a wide table. A column with no ratings needs no id."""
    seen: dict[str, int] = {}
    for number, (name, rows) in enumerate(zip(header, filled, strict=True), 2):
        if (
            len(rows)
            and seen.setdefault(as_id(name, f"{what} of column {number}"), number) < number
        ):
            raise InvalidInput(f"columns {seen[name]} and {number} are both headed {name!r}")
    return header


def _joined(parts: list[Column]) -> Column:
    """One column of all the cells, as text unless they are all of one type."""
    parts = [part for part in parts if len(part)] or parts[:1]
    if len({part.type for part in parts}) > 1:
        try:
            parts = [part.cast(pa.large_string()) for part in parts]
        except pa.ArrowException:
            raise InvalidInput("a wide table holds only numbers after its first column") from None
    chunks = [chunk for part in parts for chunk in getattr(part, "chunks", [part])]
    return pa.chunked_array(chunks, parts[0].type)
