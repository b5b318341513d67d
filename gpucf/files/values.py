"""A column of cells as ids or numbers. Each distinct cell is judged once."""

import reprlib
from collections.abc import Callable
from contextlib import suppress
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from gpucf.data.interactions import Codes
from gpucf.data.meaning import Values
from gpucf.errors import InvalidInput
from gpucf.files.export import unescaped
from gpucf.files.sheet import Column, Fault, Sheet, as_text, blanks, is_text
from gpucf.limits import MAX_RATING
from gpucf.validation import VALUE_WORDS, as_id, as_rating


class Coded(NamedTuple):
    distinct: list[Any]
    codes: Codes  # -1 on the rows of the fault
    fault: Fault


def factorise(column: Column) -> tuple[Column, Codes]:
    """The distinct cells, null among them, and each row's position in those."""
    encoded = pa.chunked_array(pc.dictionary_encode(pa.chunked_array(column), "encode"))
    codes = pa.chunked_array([chunk.indices for chunk in encoded.chunks], pa.int32())
    return encoded.chunks[-1].dictionary if len(column) else column, np.require(codes, None, "W")


def coded(column: Column, convert: Callable[[Any], Any]) -> Coded:
    """Cells that convert to one value share a code, and InvalidInput makes their rows bad."""
    cells, cell_codes = factorise(column)
    numbering: dict[Any, int] = {}
    renumbered, causes = [], {}
    for code, cell in enumerate(cells.to_pylist()):
        try:
            renumbered.append(numbering.setdefault(convert(cell), len(numbering)))
        except InvalidInput as error:
            renumbered.append(-1)
            causes[code] = str(error)
    is_same = len(numbering) == len(cells)
    codes = cell_codes if is_same else np.array(renumbered, np.int32)[cell_codes]
    bad = np.flatnonzero(codes < 0 if causes else [])
    return Coded(list(numbering), codes, Fault(bad, lambda row: causes[int(cell_codes[row])]))


def read_ids(sheet: Sheet, at: int, what: str, trim: bool = False) -> Coded:
    """Spaces are dropped around the ids of separated text, and with `trim` around any."""
    column = sheet.columns[at]
    if pa.types.is_nested(column.type) or pa.types.is_boolean(column.type):
        raise InvalidInput(f"{what} must be text or an integer, but {sheet.label(at)} is not")
    exact_below = 2 ** (24 if column.type == pa.float32() else 53)

    def from_number(cell: Any) -> str:
        if cell is None or cell != cell:
            raise InvalidInput(f"{what} is missing")
        # pandas often turns integers into floats, which is harmless until digits are lost.
        if isinstance(cell, float) and abs(cell) >= exact_below:
            raise InvalidInput(f"{what} {cell:g} is a float too large to be exact; use text")
        is_whole = isinstance(cell, float | Decimal) and cell == int(cell)
        return as_id(int(cell) if is_whole else cell, what)

    def from_field(cell: str) -> str:
        if "\n" in (cell := cell.strip()) or "\r" in cell:
            raise InvalidInput(f"{what} {reprlib.repr(cell)} runs over lines; is a quote open?")
        return as_id(cell, what)

    if sheet.separator:
        return coded(
            column, (lambda c: as_id(unescaped(c), what)) if sheet.is_verbatim else from_field
        )
    is_trimmed = trim and is_text(column) and not sheet.is_verbatim
    return coded(as_text(column) if is_trimmed else column, from_number)


class Numbers(NamedTuple):
    values: Values
    fault: Fault
    are_words: bool  # like and dislike, or true and false


def read_numbers(sheet: Sheet, at: int, what: str) -> Numbers:
    column, codes = sheet.columns[at], None
    are_words = pa.types.is_boolean(column.type)
    if is_text(column):
        distinct, codes = factorise(column)
        texts = as_text(distinct)
        exact = _from_text(sheet, texts, codes, what)
        words = pc.index_in(pc.ascii_lower(texts), pa.array(VALUE_WORDS.keys()))
        are_words = words.null_count < len(words) and np.isnan(exact).all()
        exact = np.fmax(exact, pa.array(VALUE_WORDS.values()).take(words))
    else:
        try:
            exact = np.asarray(column.cast(pa.float64(), safe=False))
        except pa.ArrowException:
            raise InvalidInput(f"ratings must be numbers, not {column.type}") from None
    wrong = ~(np.abs(exact) <= MAX_RATING)
    values = np.where(wrong, 0, exact).astype(np.float32)
    if codes is not None:
        values, wrong = values[codes], wrong[codes] if wrong.any() else wrong
    fault = Fault(np.flatnonzero(wrong), lambda row: f"{what} {_cause(column[row : row + 1])}")
    return Numbers(values, fault, bool(are_words))


def _from_text(sheet: Sheet, texts: Column, codes: Codes, what: str) -> NDArray[np.float64]:
    """NaN where there is no number. The other cells usually settle what 1,234 or 1.234 is."""
    options = sheet.options
    with suppress(pa.ArrowInvalid):
        point = np.asarray(texts.cast(pa.float64()))
        if options.decimal != "," and not _may_group(sheet, point):
            return point
    point, comma = _reading(texts, ".", ","), _reading(texts, ",", ".")
    if options.decimal:
        return point if options.decimal == "." else comma
    only_point, only_comma = np.isnan(comma) & ~np.isnan(point), np.isnan(point) & ~np.isnan(comma)
    if only_point.any() != only_comma.any():
        return point if only_point.any() else comma
    may_group = only_comma.any() or _may_group(sheet, point)
    for code in np.flatnonzero((point < comma) | (point > comma)).tolist():
        if "," in (text := texts[code].as_py()) or may_group:
            marks = " or ".join(options.spell("decimal", mark) for mark in ".,")
            doubt = (
                f"{what} {text!r} could have a decimal mark or a thousands separator; give the "
                f"decimal mark with {marks}"
            )
            raise InvalidInput(sheet.bad_row(int(np.argmax(codes == code)), doubt).message)
    return np.where(only_comma, comma, point)


def _may_group(sheet: Sheet, numbers: NDArray[np.float64]) -> bool:
    """Where points group thousands, spreadsheets save with semicolons or tabs.

    Tabs are common everywhere, so there only values that look like counts raise a doubt.
    """
    return sheet.separator == ";" or (sheet.separator == "\t" and bool((abs(numbers) > 10).any()))


def _reading(texts: Column, mark: str, group: str) -> NDArray[np.float64]:
    groups = f"[{group} '\u2019\xa0\u202f]"
    whole = rf"[1-9]\d{{0,2}}({groups}\d{{3}})+|\d+"
    number = rf"^[-+]?(({whole})([{mark}]\d*)?|[{mark}]\d+)([eE][-+]?\d+)?$"
    texts = pc.replace_substring(texts, "\u2212", "-")
    texts = pc.if_else(pc.match_substring_regex(texts, number), texts, None)
    texts = pc.replace_substring(pc.replace_substring_regex(texts, groups, ""), ",", ".")
    return np.asarray(texts.cast(pa.float64()))


def _cause(cell: Column) -> str:
    if blanks(cell)[0]:
        return "is missing"
    try:
        as_rating(cell[0].as_py())
    except InvalidInput as error:
        return str(error).removeprefix("rating ")
    return f"{reprlib.repr(cell[0].as_py())} is not a number"
