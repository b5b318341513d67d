"""JSON Lines: one object to a line."""

import io
import json
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from gpucf.errors import InvalidInput
from gpucf.files.sheet import Rows, Sheet
from gpucf.files.tables import column_of

MAX_KEYS = 1_000

_FORMAT = "JSON Lines"


def read_json_lines(data: bytes) -> Sheet:
    table = _read_uniform(data)
    if table is None:
        return _read_line_by_line(data)

    def lines(rows: Rows) -> Rows:
        filled = (at for at, line in enumerate(io.BytesIO(data), 1) if line.strip())
        return np.fromiter(islice(filled, int(rows.max()) + 1), np.intp).take(rows, mode="clip")

    return Sheet(_FORMAT, table.column_names, table.columns, lines)


def _read_uniform(data: bytes) -> Any:
    """Arrow's fast reader, if each line has only the first one's keys and types.

    The types are given because Arrow would take an id such as "2024-01-01" for a date.
    """
    kinds = {str: pa.string(), int: pa.float64(), float: pa.float64(), bool: pa.bool_()}
    try:
        first = json.loads(next(line for line in io.BytesIO(data) if line.strip()))
        schema = pa.schema([(key, kinds[type(value)]) for key, value in first.items()])
        options = pyarrow.json.ParseOptions(schema, unexpected_field_behavior="error")
        table = pyarrow.json.read_json(pa.BufferReader(data), parse_options=options)
        table.validate(full=True)
    except (ValueError, KeyError, AttributeError, RecursionError):
        return None
    numbers = [column for column in table.columns if column.type == pa.float64()]
    rounded = any((pc.max(pc.abs(column)).as_py() or 0) >= 2**53 for column in numbers)
    return None if rounded else table


def _read_line_by_line(data: bytes) -> Sheet:
    cells: dict[str, list[Any]] = {}
    lines: list[int] = []
    broken = []
    for number, line in enumerate(io.BytesIO(data), 1):
        if not line.strip():
            continue
        try:
            row = json.loads(line.decode())
        except (ValueError, RecursionError):
            row = None
        if not isinstance(row, dict):
            broken.append((number, "expected one whole JSON object"))
            continue
        if not row.keys() <= cells.keys():
            cells |= {key: [None] * len(lines) for key in row if key not in cells}
            if len(cells) > MAX_KEYS:
                raise InvalidInput(f"has more than {MAX_KEYS:,} different keys")
        for key, column in cells.items():
            column.append(row.get(key))
        lines.append(number)
    if not lines:
        raise InvalidInput(f"line {broken[0][0]}: JSON Lines has one whole object on each line")
    columns = [column_of(column) for column in cells.values()]
    return Sheet(_FORMAT, list(cells), columns, np.array(lines).take, broken=broken)
