"""A column of cells as ids. Each distinct cell is judged once."""

import reprlib
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpucf.data.interactions import Codes
from gpucf.errors import InvalidInput
from gpucf.files.arrays import TEXT, factorise, from_numpy, is_text, plain, to_numpy
from gpucf.files.export import unescaped
from gpucf.files.sheet import NO_ROWS, Fault, Rows, Sheet
from gpucf.files.tables import column_of
from gpucf.limits import MAX_ID_LENGTH
from gpucf.validation import as_id

_PLAINLY_VALID = rf"^[!-~][ -~]{{0,{MAX_ID_LENGTH - 1}}}$"


class Ids(NamedTuple):
    distinct: list[str]
    codes: Codes
    fault: Fault
    missing: Rows  # those of the bad rows that have no id at all


def read_ids(sheet: Sheet, at: int, what: str, trim: bool = False) -> Ids:
    """Spaces are dropped around the ids of separated text, and with `trim` around any."""
    column = plain(sheet.columns[at])
    if pa.types.is_nested(column.type) or pa.types.is_boolean(column.type):
        raise InvalidInput(f"{what} must be text or an integer, but {sheet.label(at)} is not")
    if isinstance(column.type, pa.BaseExtensionType):  # such as UUIDs
        column = column_of(column.to_pylist())
    if pa.types.is_floating(column.type):  # adding zero makes -0.0 the same id as 0.0
        column = pc.add(column, from_numpy(np.zeros(1, np.float32))[0])
    distinct, codes = factorise(column)
    tidied = distinct
    if sheet.is_export:
        tidied = unescaped(distinct) if sheet.separator else distinct
    elif sheet.separator or (trim and is_text(distinct)):
        tidied = pc.utf8_trim_whitespace(distinct)
    if tidied is not distinct and not tidied.equals(distinct):
        distinct, merged = factorise(tidied)
        codes = merged[codes]
    doubtful = np.ones(len(distinct), bool)
    if is_text(distinct) or pa.types.is_integer(distinct.type):
        distinct = distinct.cast(TEXT)
        doubtful = ~to_numpy(pc.match_substring_regex(distinct, _PLAINLY_VALID), bool)
    ids, causes = distinct.to_pylist(), {}
    one_line = sheet.separator is not None and not sheet.is_export
    for code in np.flatnonzero(doubtful).tolist():
        try:
            ids[code] = _checked_id(ids[code], what, distinct.type, one_line)
        except InvalidInput as error:
            causes[code] = str(error)
    bad = np.flatnonzero(np.isin(codes, list(causes))) if causes else NO_ROWS
    absent = [code for code in causes if _is_absent(ids[code]) or not str(ids[code]).strip()]
    fault = Fault(bad, lambda row: causes[int(codes[row])])
    return Ids(ids, codes, fault, bad[np.isin(codes[bad], absent)])


def _is_absent(value: Any) -> bool:
    return value is None or bool(value != value)


def _checked_id(value: Any, what: str, kind: Any, one_line: bool) -> str:
    if _is_absent(value):
        raise InvalidInput(f"{what} is missing")
    if isinstance(value, float) and value.is_integer():
        # pandas often turns integers into floats, which is harmless until digits are lost.
        if abs(value) >= 2 ** (24 if kind == pa.float32() else 53):
            raise InvalidInput(f"{what} {value:g} is a float too large to be exact; use text")
        value = int(value)
    elif pa.types.is_decimal(kind) and value == int(value):
        value = int(value)
    elif one_line and ("\n" in value or "\r" in value):
        raise InvalidInput(f"{what} {reprlib.repr(value)} runs over lines; is a quote left open?")
    return as_id(value, what)
