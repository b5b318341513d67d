"""Ratings from a table with a row for each user and a column for each item, or the reverse."""

import numpy as np
import pyarrow as pa

from gpucf.data.interactions import Interactions
from gpucf.data.meaning import RATINGS, Meaning
from gpucf.errors import InvalidInput
from gpucf.files.arrays import TEXT, Column, chunks_of, from_numpy, plain
from gpucf.files.duplicates import find_duplicates
from gpucf.files.ids import Ids, read_ids
from gpucf.files.names import RATING_ROLES, named_roles, normalised, value_kind
from gpucf.files.numbers import read_numbers
from gpucf.files.report import RatingsFile, zeros_notes
from gpucf.files.sheet import SAMPLE_ROWS, Fault, Rows, Sheet, blanks
from gpucf.validation import as_id

_SUMMARIES = ("total", "totals", "grandtotal", "average")


def wide_ratings_of(sheet: Sheet) -> RatingsFile:
    header = sheet.header or []
    key, down, across = _orientation(sheet)
    rows = read_ids(sheet, key, f"{down} id")
    others = [at for at in range(len(header)) if at != key]
    notes = list(sheet.notes)
    if len(others) > 1 and normalised(header[others[-1]]) in _SUMMARIES:
        notes.append(f"not used: {sheet.label(others.pop())}")

    # The filled cells, column by column.
    columns = [plain(sheet.columns[at]) for at in others]
    filled = [np.flatnonzero(~blanks(column)) for column in columns]
    names = _column_ids(header, others, filled, f"{across} id")
    cells = _joined([one.take(from_numpy(at)) for one, at in zip(columns, filled, strict=True)])
    row_of = np.concatenate(filled)
    column_of = np.repeat(np.arange(len(filled), dtype=np.int32), [len(at) for at in filled])
    numbers = read_numbers(sheet, cells, row_of=row_of)
    bad = numbers.fault.rows

    def cause(row: int) -> str:
        cell = int(bad[row_of[bad] == row][0])
        return f"{numbers.fault.cause(cell)}, under {sheet.label(others[column_of[cell]])}"

    keep, skipped, first_skipped = sheet.settle([rows.fault, Fault(np.unique(row_of[bad]), cause)])
    if (summary := _summary_row(rows, np.flatnonzero(keep))) is not None:
        keep[summary] = False
        notes.append(f"not used: the row {rows.distinct[rows.codes[summary]]!r}")

    sides = {down: (rows.distinct, rows.codes[row_of]), across: (names, column_of)}
    meaning = RATINGS if numbers.are_words else Meaning()
    (users, user_codes), (items, item_codes) = sides["user"], sides["item"]
    order = np.argsort(row_of, kind="stable")
    ratings = Interactions(users, items, user_codes, item_codes, numbers.values, meaning=meaning)
    wanted = keep[row_of] & ((numbers.values != 0) | (not sheet.options.skip_zeros))
    ratings = ratings.take(order[wanted[order]])
    latest = None if sheet.options.keep_duplicates else find_duplicates(ratings, None).latest
    places = {down: sheet.label(key), across: "the header", "rating": "the cells"}
    return RatingsFile(
        ratings=ratings if latest is None else ratings.take(latest),
        format=f"{sheet.format}, wide",
        columns={role: places[role] for role in ("user", "item", "rating")},
        samples={"user": ratings.users[:SAMPLE_ROWS], "item": ratings.items[:SAMPLE_ROWS]},
        merged_by="dropped, keeping the last row",
        duplicates=0 if latest is None else int(np.count_nonzero(~latest)),
        skipped=skipped,
        first_skipped=first_skipped,
        notes=(*notes, *zeros_notes(ratings, sheet.options)),
    )


def _orientation(sheet: Sheet) -> tuple[int, str, str]:
    """The column of ids, what they name, and what the header names."""
    named = named_roles(sheet.header or (), RATING_ROLES)
    key, down, across = 0, "user", "item"
    if named.get("item") == [0]:
        down, across = across, down
    elif "user" in named and sheet.is_numeric(0) and not sheet.is_numeric(named["user"][0]):
        key = named["user"][0]
    option = sheet.options.spell("wide")
    if len(sheet.columns) < 2:
        raise InvalidInput(f"{option} needs a column of users, then a column for each item")
    ids = sheet.samples[key]
    is_long = {"user", "item"} <= named.keys() and any(map(value_kind, sheet.header or ()))
    if is_long or 2 * len(set(ids)) < len(ids):
        raise InvalidInput(
            f"this has one rating to a row, not a column for each item: drop {option}"
        )
    return key, down, across


def _summary_row(ids: Ids, rows: Rows) -> int | None:
    is_summary = len(rows) > 1 and normalised(ids.distinct[ids.codes[rows[-1]]]) in _SUMMARIES
    return int(rows[-1]) if is_summary else None


def _column_ids(header: list[str], columns: list[int], filled: list[Rows], what: str) -> list[str]:
    """A column with no ratings needs no id."""
    seen: dict[str, int] = {}
    for at, rows in zip(columns, filled, strict=True):
        if len(rows):
            name = as_id(header[at], f"the {what} above column {at + 1}")
            if seen.setdefault(name, at) != at:
                raise InvalidInput(f"columns {seen[name] + 1} and {at + 1} are both named {name!r}")
    return [header[at] for at in columns]


def _joined(parts: list[Column]) -> Column:
    """One column of all the cells, as text unless they are all of one type."""
    parts = [part for part in parts if len(part)] or parts[:1]
    if len({part.type for part in parts}) > 1:
        try:
            parts = [part.cast(TEXT) for part in parts]
        except pa.ArrowException:
            raise InvalidInput("a wide table holds only numbers beside its ids") from None
    chunks = [chunk for part in parts for chunk in chunks_of(part)]
    return pa.chunked_array(chunks, parts[0].type)
