"""JSON Lines. Arrow reads a file whose objects are all alike, and the json module any other."""

import io
import json
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from gpucf.errors import InvalidInput
from gpucf.files.read_options import ReadOptions
from gpucf.files.report import BadRow
from gpucf.files.sheet import Sheet
from gpucf.files.tables import sheet_of

ADVICE = 'write JSON Lines, one object to a row, as pandas does with orient="records", lines=True'

_TYPES = {int: pa.float64(), float: pa.float64(), bool: pa.bool_()}


def read_json_lines(data: bytes, options: ReadOptions) -> Sheet:
    if (table := _by_arrow(data)) is not None:
        return replace(sheet_of(table, options, "JSON Lines"), lines=np.arange(1, len(table) + 1))
    lines, broken = [], []

    def objects() -> Iterator[dict[str, Any]]:
        for number, line in enumerate(io.BytesIO(data), 1):
            if (row := _object(line)) is not None:
                lines.append(number)
                yield row
            elif line.strip():
                broken.append(BadRow(number, f"line {number}: expected one whole JSON object"))

    sheet = sheet_of(objects(), options, "JSON Lines")
    if not lines:
        raise InvalidInput(f"{broken[0].message}; {ADVICE}")
    whole = _object(data) if len(lines) == 1 else None
    if whole and all(isinstance(value, dict | list) for value in whole.values()):
        raise InvalidInput(f"is one JSON object that holds whole columns or tables; {ADVICE}")
    return replace(sheet, lines=np.array(lines), broken=broken)


def _object(line: bytes) -> dict[str, Any] | None:
    try:
        row = json.loads(line.decode())
    except (ValueError, RecursionError):
        return None
    return row if isinstance(row, dict) else None


def _by_arrow(data: bytes) -> Any:
    """The first line's types are given, or Arrow would take the id "2024-01-01" for a date."""
    first = _object(io.BytesIO(data).readline()) or {}
    try:
        schema = pa.schema([(key, _TYPES.get(type(v), pa.string())) for key, v in first.items()])
        options = pyarrow.json.ParseOptions(schema, unexpected_field_behavior="error")
        table = pyarrow.json.read_json(pa.BufferReader(data), parse_options=options)
        table.validate(full=True)
    except ValueError:
        return None
    numbers = [column for column in table.columns if column.type == pa.float64()]
    rounded = any((pc.max(pc.abs(column)).as_py() or 0) >= 2**53 for column in numbers)
    has_gaps = data.count(b"\n", 0, data.rfind(b"}")) >= len(table)  # empty lines count too
    return None if rounded or has_gaps else table
