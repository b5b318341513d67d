"""A column of cells as values: numbers with either decimal mark, or words such as `like`."""

import re
import reprlib
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from gpucf.data.meaning import Values
from gpucf.data.rows import VALUE_WORDS, as_rating
from gpucf.errors import InvalidInput
from gpucf.files.arrays import Column, factorise, is_numeric, is_text, plain, to_numpy
from gpucf.files.cells import is_value_word
from gpucf.files.sheet import Fault, Rows, Sheet, texts_of
from gpucf.limits import MAX_RATING


def _pattern(mark: str, group: str) -> re.Pattern[str]:
    whole = rf"[1-9]\d{{0,2}}([{group} '\u2019\xa0\u202f]\d{{3}})+|\d+"
    return re.compile(rf"[-+]?(({whole})([{mark}]\d*)?|[{mark}]\d+)([eE][-+]?\d+)?", re.ASCII)


_READINGS = {".": _pattern(".", ","), ",": _pattern(",", ".")}
_MAY_BE_THOUSANDS = r"^[-+]?[1-9]\d{0,2}[.,]\d{3}$"


class Numbers(NamedTuple):
    values: Values
    fault: Fault
    are_words: bool  # like and dislike, or true and false


def read_numbers(
    sheet: Sheet, cells: Column, what: str = "rating", row_of: Rows | None = None
) -> Numbers:
    """`row_of` gives each cell's row, if `cells` is not a column of the sheet."""
    cells, codes = plain(cells), None
    are_words = pa.types.is_boolean(cells.type)
    if is_numeric(cells):
        exact = to_numpy(cells, np.float64, np.nan)
    elif is_text(cells):
        distinct, codes = factorise(cells)
        exact, ambiguous = _parsed(pc.utf8_trim_whitespace(distinct), sheet)
        if ambiguous is not None:
            at = int(np.argmax(codes == ambiguous))
            point, comma = (sheet.options.spell("decimal", mark) for mark in ".,")
            raise InvalidInput(
                f"{sheet.place(at if row_of is None else int(row_of[at]))}: {what} "
                f"{cells[at].as_py()!r} could have a decimal mark or a thousands separator; "
                f"give the decimal mark with {point} or {comma}"
            )
        readable = np.flatnonzero(~np.isnan(exact))
        are_words = len(readable) and all(is_value_word(distinct[at].as_py()) for at in readable)
    else:
        raise InvalidInput(f"ratings must be numbers, not {cells.type}")
    wrong = ~(np.abs(exact) <= MAX_RATING)
    exact[wrong] = 0
    values = exact.astype(np.float32)
    if codes is not None:
        values, wrong = values[codes], wrong[codes] if wrong.any() else wrong
    fault = Fault(np.flatnonzero(wrong), lambda at: what + _cause(cells[at].as_py()))
    return Numbers(values, fault, bool(are_words))


def _parsed(texts: Column, sheet: Sheet) -> tuple[NDArray[np.float64], int | None]:
    """The numbers, NaN where there is none, and the first text that could be read in two ways.

    The other texts usually settle whether 1,234 or 1.234 is over a thousand.
    """
    decimal = sheet.options.decimal
    for mark in decimal or ".,":
        if (numbers := _cast(texts, mark, sure=decimal is not None)) is not None:
            return numbers, None
    cells = [cell.replace("\u2212", "-") for cell in texts_of(texts)]
    point, comma = (np.array([_number(cell, mark) for cell in cells], float) for mark in ".,")
    if decimal:
        return point if decimal == "." else comma, None
    only_point, only_comma = np.isnan(comma) & ~np.isnan(point), np.isnan(point) & ~np.isnan(comma)
    if only_point.any() != only_comma.any():
        return point if only_point.any() else comma, None
    # Where points group thousands, spreadsheets save with semicolons or tabs. Tabs are common
    # everywhere, so there only values that look like counts raise a doubt.
    point_may_group = sheet.separator == ";" or (
        sheet.separator == "\t" and (abs(point) > 10).any()
    )
    for at in np.flatnonzero((point < comma) | (point > comma)).tolist():
        if "," in cells[at] or only_comma.any() or point_may_group:
            return point, at
    return np.where(only_comma, comma, point), None


def _cast(texts: Column, mark: str, sure: bool) -> NDArray[np.float64] | None:
    """By Arrow, for when all are numbers with no separator but this decimal mark."""
    marked = to_numpy(pc.match_substring(texts, mark), bool)
    doubtful = to_numpy(pc.match_substring_regex(texts, _MAY_BE_THOUSANDS), bool)
    is_clear = sure or not doubtful.any() or (marked & ~doubtful).any()
    if is_clear and (mark == "." or not pc.any(pc.match_substring(texts, ".")).as_py()):
        with suppress(pa.ArrowInvalid):
            numbers = pc.replace_substring(texts, mark, ".").cast(pa.float64())
            return to_numpy(numbers, np.float64, np.nan)
    return None


def _number(cell: str, mark: str) -> float:
    if not _READINGS[mark].fullmatch(cell):
        return VALUE_WORDS.get(cell.lower(), np.nan)
    return float(re.sub(rf"[^-+\deE{mark}]", "", cell).replace(",", "."))


def _cause(cell: Any) -> str:
    if cell is None or cell != cell or not str(cell).strip():
        return " is missing"
    try:
        as_rating(cell)
    except InvalidInput as error:
        return str(error).removeprefix("rating")
    return f" {reprlib.repr(cell)} is not a number"
