"""A column of cells as ids. Each distinct cell is judged once."""

import reprlib
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from gpucf.errors import InvalidInput
from gpucf.files.arrays import (
    factorise,
    from_numpy,
    is_text,
    plain,
    to_mask,
)
from gpucf.files.sheet import Rows, Sheet
from gpucf.files.tables import column_of
from gpucf.limits import MAX_ID_LENGTH
from gpucf.validation import as_id


class Ids(NamedTuple):
    distinct: list[str]
    codes: NDArray[np.int32]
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
        # pandas often turns integers into floats, which is harmless until digits are lost.
        if abs(value) >= 2 ** (24 if kind == pa.float32() else 53):
            raise InvalidInput(f"{what} {value:g} is a float too large to be exact; use text")
        value = int(value)
    elif pa.types.is_decimal(kind) and value == int(value):
        value = int(value)
    elif from_text and ("\n" in value or "\r" in value):
        raise InvalidInput(f"{what} {reprlib.repr(value)} runs over lines; is a quote left open?")
    return as_id(value, what)
