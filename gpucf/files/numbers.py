"""A column of cells as ratings, with either decimal mark."""

import re
import reprlib
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from gpucf.data.rows import as_rating
from gpucf.errors import InvalidInput
from gpucf.files.arrays import Column, factorise, is_numeric, is_text, plain, to_mask, to_numpy
from gpucf.files.sheet import Rows, Sheet
from gpucf.limits import MAX_RATING


def _pattern(mark: str, group: str) -> re.Pattern[str]:
    whole = rf"[1-9]\d{{0,2}}([{group} '\u2019\xa0\u202f]\d{{3}})+|\d+"
    return re.compile(rf"[-+]?(({whole})([{mark}]\d*)?|[{mark}]\d+)([eE][-+]?\d+)?", re.ASCII)


_READINGS = {".": _pattern(".", ","), ",": _pattern(",", ".")}
_MAY_BE_THOUSANDS = r"^[-+]?[1-9]\d{0,2}\.\d{3}$"


class Numbers(NamedTuple):
    values: NDArray[np.float32]
    bad: Rows
    cause: Callable[[int], str]


def read_numbers(
    sheet: Sheet, cells: Column, decimal: str | None, row_of: Rows | None = None
) -> Numbers:
    """`row_of` gives each cell's row, if `cells` is not a column of the sheet."""
    cells, codes = plain(cells), None
    if is_numeric(cells):
        exact = to_numpy(cells, np.float64, np.nan)
    elif is_text(cells):
        distinct, codes = factorise(cells)
        exact, ambiguous = _parsed(pc.utf8_trim_whitespace(distinct), sheet.separator, decimal)
        if ambiguous is not None:
            at = int(np.argmax(codes == ambiguous))
            raise InvalidInput(
                f"{sheet.place(at if row_of is None else int(row_of[at]))}: rating "
                f"{cells[at].as_py()!r} could have a decimal mark or a thousands separator; "
                "give the decimal mark with --decimal . or --decimal ,"
            )
    else:
        raise InvalidInput(f"ratings must be numbers, not {cells.type}")
    wrong = ~(np.abs(exact) <= MAX_RATING)
    exact[wrong] = 0
    values = exact.astype(np.float32)
    if codes is not None:
        values, wrong = values[codes], wrong[codes] if wrong.any() else wrong
    return Numbers(values, np.flatnonzero(wrong), lambda at: _cause(cells[at].as_py()))


def _parsed(
    texts: Column, separator: str | None, decimal: str | None
) -> tuple[NDArray[np.float64], int | None]:
    """The numbers, NaN where there is none, and the first text that could be read in two ways.

    The other texts usually settle whether 1,234 or 1.234 is over a thousand.
    """
    for mark in decimal or ".,":
        if (numbers := _simply_parsed(texts, mark, sure=decimal is not None)) is not None:
            return numbers, None
    cells = [(cell or "").replace("\u2212", "-") for cell in texts.to_pylist()]
    point, comma = (np.array([_number(cell, mark) for cell in cells], float) for mark in ".,")
    if decimal:
        return point if decimal == "." else comma, None
    only_point, only_comma = np.isnan(comma) & ~np.isnan(point), np.isnan(point) & ~np.isnan(comma)
    if only_point.any() != only_comma.any():
        return point if only_point.any() else comma, None
    # Where points group thousands, spreadsheets save with semicolons or tabs. Tabs are common
    # everywhere, so there only values that look like counts raise a doubt.
    point_may_group = separator == ";" or (separator == "\t" and (np.abs(point) > 10).any())
    for at in np.flatnonzero((point < comma) | (point > comma)).tolist():
        if "," in cells[at] or only_comma.any() or point_may_group:
            return point, at
    return np.where(only_comma, comma, point), None


def _simply_parsed(texts: Column, mark: str, sure: bool) -> NDArray[np.float64] | None:
    """The quick way, for when all are numbers with no separator but this decimal mark."""
    if mark == ",":
        if pc.any(pc.match_substring(texts, ".")).as_py():
            return None
        texts = pc.replace_substring(texts, ",", ".")
    try:
        numbers = to_numpy(texts.cast(pa.float64()), np.float64, np.nan)
    except pa.ArrowInvalid:
        return None
    marked = to_mask(pc.match_substring(texts, "."))
    doubtful = to_mask(pc.match_substring_regex(texts, _MAY_BE_THOUSANDS))
    return numbers if sure or not doubtful.any() or (marked & ~doubtful).any() else None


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
