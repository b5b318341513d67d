"""Columns of cells as ids and as ratings. Each distinct cell is judged once."""

import re
import reprlib
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from gpucf.errors import InvalidInput
from gpucf.files.arrays import (
    Column,
    factorise,
    from_numpy,
    is_numeric,
    is_text,
    plain,
    to_mask,
    to_numpy,
)
from gpucf.files.sheet import Rows, Sheet
from gpucf.files.tables import column_of
from gpucf.limits import MAX_ID_LENGTH, MAX_RATING
from gpucf.ratings import as_rating
from gpucf.validation import as_id

_GROUPS = "[ '\u2019\xa0\u202f]"
_NUMBER = (
    r"[-+]?(([1-9]\d{{0,2}}(({group}|{others})\d{{3}})+|\d+)({mark}\d*)?|{mark}\d+)(e[-+]?\d+)?"
)
_READINGS = {
    mark: re.compile(_NUMBER.format(mark=f"[{mark}]", group=f"[{group}]", others=_GROUPS), re.I)
    for mark, group in (".,", ",.")
}


class Ids(NamedTuple):
    distinct: list[str]
    codes: NDArray[np.int32]
    bad: Rows
    cause: Callable[[int], str]


class Numbers(NamedTuple):
    values: NDArray[np.float32]
    bad: Rows
    cause: Callable[[int], str]


def read_ids(sheet: Sheet, at: int, what: str) -> Ids:
    column = plain(sheet.columns[at])
    if pa.types.is_nested(column.type) or pa.types.is_boolean(column.type):
        raise InvalidInput(f"{what} must be text or an integer, but {sheet.label(at)} is not")
    if isinstance(column.type, pa.BaseExtensionType):  # such as UUIDs
        column = column_of(column.to_pylist())
    if pa.types.is_floating(column.type):  # adding zero makes -0.0 the same id as 0.0
        column = pc.add(column, from_numpy(np.zeros(1, np.float32))[0])
    distinct, codes = factorise(column)
    from_text = sheet.separator is not None
    if from_text and not (trimmed := pc.utf8_trim_whitespace(distinct)).equals(distinct):
        distinct, merged = factorise(trimmed)
        codes = merged[codes]
    if is_text(distinct) or pa.types.is_integer(distinct.type):
        distinct = distinct.cast(pa.large_string())
        # Only what might be at fault needs the full check.
        usual = rf"^[!-~][ -~]{{0,{MAX_ID_LENGTH - 1}}}$"
        doubtful = np.flatnonzero(~to_mask(pc.match_substring_regex(distinct, usual))).tolist()
    else:
        doubtful = list(range(len(distinct)))
    ids, causes = distinct.to_pylist(), {}
    for code in doubtful:
        try:
            ids[code] = _checked_id(ids[code], what, distinct.type, from_text)
        except InvalidInput as error:
            causes[code] = str(error)
    bad = np.flatnonzero(np.isin(codes, list(causes))) if causes else np.empty(0, np.intp)
    return Ids(ids, codes, bad, lambda row: causes[int(codes[row])])


def _checked_id(value: Any, what: str, kind: Any, from_text: bool) -> str:
    if value is None or value != value:
        raise InvalidInput(f"{what} is missing")
    if isinstance(value, float) and value.is_integer():
        # pandas turns integers into floats on a whim, which is harmless until digits are lost.
        if abs(value) >= 2 ** (24 if kind == pa.float32() else 53):
            raise InvalidInput(f"{what} {value:g} is a float too large to be exact; use text")
        value = int(value)
    elif pa.types.is_decimal(kind) and value == int(value):
        value = int(value)
    elif from_text and ("\n" in value or "\r" in value):
        raise InvalidInput(f"{what} {reprlib.repr(value)} runs over lines; is a quote left open?")
    return as_id(value, what)


def read_numbers(column: Column, separator: str | None, decimal: str | None) -> Numbers:
    column = plain(column)
    if is_numeric(column):
        exact = to_numpy(column, np.float64, np.nan)
        bad = np.flatnonzero(~(np.abs(exact) <= MAX_RATING))
        exact[bad] = 0
        return Numbers(exact.astype(np.float32), bad, lambda row: _cause(column[row].as_py()))
    if not is_text(column):
        raise InvalidInput(f"ratings must be numbers, not {column.type}")
    distinct, codes = factorise(column)
    exact = _parsed(pc.utf8_trim_whitespace(distinct), separator, decimal)
    wrong = ~(np.abs(exact) <= MAX_RATING)
    bad = np.flatnonzero(wrong[codes]) if wrong.any() else np.empty(0, np.intp)
    values = np.where(wrong, 0, exact).astype(np.float32)[codes]
    return Numbers(values, bad, lambda row: _cause(column[row].as_py()))


class Ambiguous(InvalidInput):
    """A number reads differently with a decimal point and with a decimal comma."""

    def __init__(self, cell: str) -> None:
        super().__init__(
            f"rating {cell!r} could have a decimal mark or a thousands separator; "
            "give the decimal mark with --decimal . or --decimal ,"
        )
        self.cell = cell


def _parsed(texts: Column, separator: str | None, decimal: str | None) -> NDArray[np.float64]:
    """NaN where a text is no number. The other cells settle what 1,234 or 1.234 means."""
    # Semicolons are how spreadsheets save where 1.234 is over a thousand.
    point_is_usual = decimal == "." or (decimal is None and separator != ";")
    if point_is_usual:
        try:
            return to_numpy(texts.cast(pa.float64()), np.float64, np.nan)
        except pa.ArrowInvalid:
            pass
    cells = [(cell or "").replace("\u2212", "-") for cell in texts.to_pylist()]
    point, comma = (np.array([_number(cell, mark) for cell in cells], float) for mark in ".,")
    if decimal:
        return point if decimal == "." else comma
    only_point, only_comma = np.isnan(comma) & ~np.isnan(point), np.isnan(point) & ~np.isnan(comma)
    if only_point.any() != only_comma.any():
        return point if only_point.any() else comma
    for at in np.flatnonzero((point < comma) | (point > comma)).tolist():
        if "," in cells[at] or only_comma.any() or not point_is_usual:
            raise Ambiguous(cells[at])
    return np.where(only_comma, comma, point)


def _number(cell: str, mark: str) -> float:
    if not _READINGS[mark].fullmatch(cell):
        return np.nan
    return float(re.sub(rf"[^-+\deE{mark}]", "", cell).replace(",", "."))


def _cause(cell: Any) -> str:
    if cell is None or cell != cell or not str(cell).strip():
        return "rating is missing"
    try:
        as_rating(cell)
    except InvalidInput as error:
        return str(error)
    return f"rating {reprlib.repr(cell)} is not a number"
