"""pandas, polars, Arrow and numpy tables as sheets."""

import re
import reprlib
import sys
from collections.abc import Iterable
from datetime import date
from decimal import Decimal
from numbers import Integral
from typing import Any

import numpy as np
import pyarrow as pa

from gpucf.errors import InvalidInput
from gpucf.files.arrays import Column, from_numpy, from_texts
from gpucf.files.names import RATING_ROLES, named_roles
from gpucf.files.sheet import Sheet

# What pandas, polars and Arrow call columns that were given no name.
_UNNAMED = re.compile(r"(column_?|f)?\d+")


def sheet_of(table: Any, wide: bool, format: str = "table") -> Sheet:
    pandas = sys.modules.get("pandas")
    if isinstance(table, np.ndarray) and table.ndim == 2:
        return _from_array(np.asarray(table), wide)
    if pandas and isinstance(table, pandas.DataFrame):
        names, columns = _from_pandas(table, wide)
    else:
        try:
            if not isinstance(table, pa.Table):
                table = pa.RecordBatchReader.from_stream(table).read_all()
        except (TypeError, pa.ArrowException):
            raise InvalidInput(f"expected a path or a table, not {type(table).__name__}") from None
        names, columns = table.column_names, table.columns
    unnamed = not wide and len(names) <= 4 and all(map(_UNNAMED.fullmatch, names))
    return Sheet(format, None if unnamed else names, columns)


def column_of(values: Iterable[Any]) -> Column:
    """Python values of mixed types as text, or as lists of text. Any other value is missing."""
    cells = list(values)
    if not any(isinstance(cell, list | tuple) for cell in cells):
        return from_texts([_text(cell) for cell in cells])
    lists = [cell if isinstance(cell, list | tuple) else [cell] for cell in cells]
    offsets = from_numpy(np.cumsum([0, *map(len, lists)], dtype=np.int64))
    flat = from_texts([_text(value) for cell in lists for value in cell])
    return pa.LargeListArray.from_arrays(offsets, flat)


def _text(value: Any) -> str | None:
    if isinstance(value, str):
        return value if value.isascii() or not re.search("[\ud800-\udfff]", value) else None
    if isinstance(value, float | np.floating):
        whole = value.is_integer() and abs(float(value)) < 2**53
        return None if np.isnan(value) else str(int(value) if whole else value)
    if isinstance(value, Integral):
        return str(int(value)) if int(value).bit_length() < 10_000 else None
    if isinstance(value, Decimal | date) or type(value).__name__ == "UUID":
        return str(value) if value == value else None  # NaT is a date
    return None


def _from_array(array: Any, wide: bool) -> Sheet:
    if wide or array.shape[1] not in (2, 3, 4):
        raise InvalidInput(
            f"an array holds (user, item[, rating]) rows, but this one has shape {array.shape}; "
            "pass a users x items matrix as a SciPy sparse matrix"
        )
    numeric = array.dtype.kind in "iuf" and array.dtype.itemsize <= 8
    columns = [from_numpy(column) if numeric else column_of(column.tolist()) for column in array.T]
    return Sheet("array", None, columns)


def _from_pandas(frame: Any, wide: bool) -> tuple[list[str], list[Column]]:
    names = [_text(name) or reprlib.repr(name) for name in frame.columns]
    series = [frame.iloc[:, at] for at in range(len(names))]
    index = frame.index
    # An index holds ids after groupby, pivot or set_index, and otherwise only numbers the rows.
    meaningful = any(name is not None for name in index.names) or index.dtype.kind not in "iu"
    named = named_roles(names, RATING_ROLES)
    has_users = "user" in named or (wide and bool(series) and series[0].dtype.kind in "OU")
    if (not has_users) if wide else (meaningful and not (has_users and "item" in named)):
        names = [str(name or "") for name in index.names] + names
        series = [index.get_level_values(at) for at in range(index.nlevels)] + series
    return names, [_from_series(column) for column in series]


def _from_series(series: Any) -> Column:
    try:
        return pa.array(series, from_pandas=True)
    except (pa.ArrowException, OverflowError, TypeError, UnicodeError):
        return column_of(series.tolist())
