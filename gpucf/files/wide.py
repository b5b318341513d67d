"""A table of users by items, or the reverse, turned into one with a rating to a row."""

import numpy as np
import pyarrow as pa

from gpucf.errors import InvalidInput
from gpucf.files.columns import Columns
from gpucf.files.names import RATING_ROLES, named_roles, normalised, value_kind
from gpucf.files.report import BadRow
from gpucf.files.sheet import TEXT, Column, Rows, Sheet, as_text, blanks, texts_of
from gpucf.validation import as_id

_SUMMARIES = ("total", "totals", "grandtotal", "average")


class _Melted(Sheet):
    """Its columns are a cell's row id, its heading and its value."""

    def __init__(self, wide: Sheet, key: int, row_of: Rows, columns: list[Column]) -> None:
        super().__init__(wide.options, f"{wide.format}, wide", None, columns)
        self.separator, self.broken = wide.separator, wide.broken
        self.wide, self.key, self.row_of = wide, key, row_of

    def label(self, column: int) -> str:
        return (self.wide.label(self.key), "the header", "the cells")[column]

    def bad_row(self, row: int, cause: str) -> BadRow:
        heading = self.columns[1][row].as_py()
        return self.wide.bad_row(self.row_of[row], f"{cause}, under {heading[:60]!r}")


def melted(sheet: Sheet) -> tuple[Sheet, Columns]:
    key, down, across = _orientation(sheet)
    others = [at for at in range(len(sheet.columns)) if at != key]
    notes, height = list(sheet.notes), len(sheet)
    if len(others) > 1 and normalised(sheet.name(others[-1])) in _SUMMARIES:
        notes.append(f"not used: {sheet.label(others.pop())}")
    if height > 1 and normalised(last := texts_of(sheet.columns[key][-1:])[0]) in _SUMMARIES:
        notes.append(f"not used: the row {last!r}")
        height -= 1

    parts = [sheet.columns[at][:height] for at in others]
    if len({part.type for part in parts}) > 1:
        parts = [as_text(part).cast(TEXT) for part in parts]
    cells = pa.concat_tables(pa.table({"cell": part}) for part in parts)["cell"]
    row_of, column_of = np.nonzero(~blanks(cells).reshape(len(parts), height).T)
    _check_headings(sheet, [others[at] for at in np.unique(column_of)], f"{across} id")
    columns = [
        sheet.columns[key].take(row_of),
        pa.array([sheet.name(at) for at in others], TEXT).take(column_of),
        cells.take(column_of * height + row_of),
    ]
    long = _Melted(sheet, key, row_of, columns)
    long.notes = notes
    sides = {down: 0, across: 1}
    return long, Columns({"user": sides["user"], "item": sides["item"], "rating": 2}, "value")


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


def _check_headings(sheet: Sheet, filled: list[int], what: str) -> None:
    """A column with no ratings needs no id."""
    seen: dict[str, int] = {}
    for at in filled:
        name = as_id(sheet.name(at), f"the {what} above column {at + 1}")
        if seen.setdefault(name, at) != at:
            raise InvalidInput(f"columns {seen[name] + 1} and {at + 1} are both named {name!r}")
