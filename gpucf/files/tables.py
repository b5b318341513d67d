"""pandas, polars, Arrow and numpy tables, and Python's own rows, as sheets."""

import re
import reprlib
import sys
from collections.abc import Generator, Iterable, Mapping
from datetime import date
from decimal import Decimal
from numbers import Integral
from typing import Any
from uuid import UUID

import numpy as np
import pyarrow as pa

from gpucf.errors import InvalidInput
from gpucf.files.arrays import Column, from_numpy, from_texts
from gpucf.files.names import RATING_ROLES, named_roles
from gpucf.files.options import ReadOptions
from gpucf.files.sheet import Sheet

MAX_KEYS = 1_000

# What pandas, polars and Arrow call columns that were given no name.
_UNNAMED = re.compile(r"(column_?|f)?\d+")

Named = tuple[list[str], list[Column]]


def sheet_of(table: Any, options: ReadOptions, format: str = "table") -> Sheet:
    pandas = sys.modules.get("pandas")
    if isinstance(table, np.ndarray) and table.ndim == 2:
        return Sheet(options, "array", None, _from_array(np.asarray(table), options))
    if pandas and isinstance(table, pandas.DataFrame):
        names, columns = _from_pandas(table, options.wide)
    elif isinstance(table, list | Generator):
        names, columns = _from_rows(table)
    else:
        try:
            if not isinstance(table, pa.Table):
                table = pa.RecordBatchReader.from_stream(table).read_all()
        except (TypeError, pa.ArrowException):
            raise InvalidInput(f"expected a path or a table, not {type(table).__name__}") from None
        names, columns = table.column_names, table.columns
    is_narrow = len(names) <= 4 or bool(options.columns)
    unnamed = not options.wide and is_narrow and all(map(_UNNAMED.fullmatch, names))
    return Sheet(options, format, None if unnamed else names, columns)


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
    if isinstance(value, bool):
        return str(value)
    if isinstance(value, float | np.floating):
        whole = value.is_integer() and abs(float(value)) < 2**53
        return None if np.isnan(value) else str(int(value) if whole else value)
    if isinstance(value, Integral):
        return str(int(value)) if int(value).bit_length() < 10_000 else None
    if isinstance(value, Decimal | date | UUID | np.datetime64 | np.bool_):
        return str(value) if value == value else None  # NaT is a date
    return None


def _from_rows(rows: Iterable[Any]) -> Named:
    """A tuple's fields are named by their positions."""
    cells: dict[Any, list[Any]] = {}
    for above, row in enumerate(rows):
        if isinstance(row, tuple | list):
            row = dict(enumerate(row))
        elif not isinstance(row, Mapping):
            raise InvalidInput(f"row {above + 1} is no tuple or mapping: {reprlib.repr(row)}")
        if not row.keys() <= cells.keys():
            cells |= {key: [None] * above for key in row if key not in cells}
            if len(cells) > MAX_KEYS:
                raise InvalidInput(f"has more than {MAX_KEYS:,} different keys")
        for key, column in cells.items():
            column.append(row.get(key))
    return list(map(str, cells)), list(map(column_of, cells.values()))


def _from_array(array: Any, options: ReadOptions) -> list[Column]:
    if options.wide or not (array.shape[1] in (2, 3, 4) or options.columns):
        raise InvalidInput(
            f"an array holds (user, item[, rating]) rows, but this one has shape {array.shape}; "
            "pass a users x items matrix as a SciPy sparse matrix"
        )
    numeric = array.dtype.kind in "iuf" and array.dtype.itemsize <= 8
    return [from_numpy(column) if numeric else column_of(column.tolist()) for column in array.T]


def _from_pandas(frame: Any, wide: bool) -> Named:
    names = [_text(name) or reprlib.repr(name) for name in frame.columns]
    series = [frame.iloc[:, at] for at in range(len(names))]
    index = frame.index
    named = named_roles(names, RATING_ROLES)
    if wide:
        needs_index = not ("user" in named or (series and series[0].dtype.kind in "OU"))
    else:
        # An index holds ids or times after groupby or set_index, and otherwise numbers the rows.
        meaningful = any(name is not None for name in index.names) or index.dtype.kind not in "iu"
        has_times = index.dtype.kind == "M" and "timestamp" not in named
        needs_index = meaningful and (has_times or not {"user", "item"} <= named.keys())
    if needs_index:
        names = [str(name or "") for name in index.names] + names
        series = [index.get_level_values(at) for at in range(index.nlevels)] + series
    return names, [_from_series(column) for column in series]


def _from_series(series: Any) -> Column:
    try:
        return pa.array(series, from_pandas=True)
    except (pa.ArrowException, OverflowError, TypeError, UnicodeError):
        return column_of(series.tolist())
