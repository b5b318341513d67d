"""pandas, polars, Arrow and numpy tables, and Python's own rows, as sheets."""

import re
import reprlib
import sys
from collections.abc import Generator, Iterable, Mapping
from datetime import date, time
from decimal import Decimal
from numbers import Integral
from typing import Any
from uuid import UUID

import numpy as np
import pyarrow as pa

from gpucf.errors import InvalidInput
from gpucf.files.names import RATING_ROLES, named_roles
from gpucf.files.read_options import ReadOptions
from gpucf.files.sheet import TEXT, Column, Sheet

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
    return Sheet(options, format, None if unnamed else names, list(map(plain, columns)))


def plain(column: Column) -> Column:
    """Without the types that not every compute function takes."""
    kind = column.type
    if pa.types.is_dictionary(kind):
        values = TEXT if pa.types.is_string_view(kind.value_type) else kind.value_type
        return plain(column.cast(pa.dictionary(kind.index_type, values)).cast(values))
    if pa.types.is_string_view(kind) or pa.types.is_null(kind) or pa.types.is_time(kind):
        return column.cast(TEXT)
    if pa.types.is_timestamp(kind):
        return column.cast(pa.timestamp(kind.unit))  # in UTC; naming a zone needs its database
    if pa.types.is_duration(kind):  # a cast would make it a number or a time
        return pa.nulls(len(column), TEXT)
    if isinstance(kind, pa.BaseExtensionType):  # such as UUIDs
        return _from_values(column.to_pylist())
    return column.cast(pa.float32()) if pa.types.is_float16(kind) else column


def _from_values(cells: list[Any]) -> Column:
    """Python values of mixed types as text, or as lists of text. Any other value is missing."""
    if not any(isinstance(cell, list | tuple) for cell in cells):
        return pa.array(map(_text, cells), TEXT)
    lists = (cell if isinstance(cell, list | tuple) else [cell] for cell in cells)
    return pa.array([list(map(_text, cell)) for cell in lists], pa.large_list(TEXT))


def _text(value: Any) -> str | None:
    if isinstance(value, str):
        return value if value.isascii() or not re.search("[\ud800-\udfff]", value) else None
    if isinstance(value, float | np.floating):
        whole = value.is_integer() and abs(float(value)) < 2**53
        return None if np.isnan(value) else str(int(value) if whole else value)
    if isinstance(value, Integral) and not isinstance(value, bool):
        return str(int(value)) if int(value).bit_length() < 10_000 else None
    if isinstance(value, Decimal | date | time | UUID | np.datetime64 | bool | np.bool_):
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
    return list(map(str, cells)), list(map(_from_values, cells.values()))


def _from_array(array: Any, options: ReadOptions) -> list[Column]:
    if options.wide or not (array.shape[1] in (2, 3, 4) or options.columns):
        raise InvalidInput(
            f"an array holds (user, item[, rating]) rows, but this one has shape {array.shape}; "
            "pass a users x items matrix as a SciPy sparse matrix"
        )
    return [plain(_converted(column)) for column in array.T]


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
    return names, list(map(_converted, series))


def _converted(values: Any) -> Column:
    if values.dtype.name.startswith("period"):  # Arrow would keep only its ordinal
        values = values.astype(str)
    try:
        return pa.array(values, from_pandas=True)
    except (pa.ArrowException, OverflowError, TypeError, UnicodeError):
        return _from_values(values.tolist())
