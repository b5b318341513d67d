"""Between Arrow, numpy and Python.

pyarrow's own converters (`array`, `scalar`, `to_numpy`, and a Python value as an operand of a
compute function) import pandas where it is installed, which takes longer than most reads.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

Column = Any  # an Arrow array, chunked or not

TEXT = pa.large_string()


def from_numpy(values: NDArray[Any], valid: NDArray[np.bool_] | None = None) -> Column:
    """Integers or floats, with nulls where `valid` is false."""
    values = np.ascontiguousarray(values, values.dtype.newbyteorder("="))
    mask = None if valid is None else pa.py_buffer(np.packbits(valid, bitorder="little"))
    kind = pa.from_numpy_dtype(values.dtype)
    return pa.Array.from_buffers(kind, len(values), [mask, pa.py_buffer(values)])


def from_texts(texts: Sequence[str | None]) -> Column:
    encoded = [text.encode() if text else b"" for text in texts]
    offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int64)
    valid = np.packbits(np.array([text is not None for text in texts], bool), bitorder="little")
    buffers = [pa.py_buffer(part) for part in (valid, offsets, b"".join(encoded))]
    return pa.Array.from_buffers(TEXT, len(encoded), buffers)


def chunks_of(column: Column) -> list[Column]:
    return [chunk for chunk in getattr(column, "chunks", [column]) if len(chunk)]


def to_numpy(column: Column, dtype: Any, null: float = 0) -> NDArray[Any]:
    """A writable copy of a numeric or boolean column, with `null` in its gaps."""
    if dtype is bool:
        return to_numpy(column, np.uint8).view(bool)
    column = column.cast(pa.from_numpy_dtype(dtype), safe=False)
    if column.null_count:
        column = pc.coalesce(column, from_numpy(np.array([null], dtype))[0])
    return np.concatenate([np.empty(0, dtype), *map(np.from_dlpack, chunks_of(column))])


def factorise(column: Column) -> tuple[Column, NDArray[np.int32]]:
    """The distinct values, null among them, and each row's position in those."""
    chunks = chunks_of(pc.dictionary_encode(column, null_encoding="encode"))
    codes = pa.chunked_array([chunk.indices for chunk in chunks], pa.int32())
    return chunks[-1].dictionary if chunks else pa.nulls(0, column.type), to_numpy(codes, np.int32)


def is_text(column: Column) -> bool:
    return column.type in (pa.string(), TEXT)


def is_numeric(column: Column) -> bool:
    kinds = (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_boolean)
    return any(kind(column.type) for kind in kinds)


def is_temporal(column: Column) -> bool:
    return bool(pa.types.is_timestamp(column.type) or pa.types.is_date(column.type))


def plain(column: Column) -> Column:
    """Without the encodings that not every compute function takes: categories and views."""
    if pa.types.is_dictionary(column.type):
        values = TEXT if pa.types.is_string_view(column.type.value_type) else column.type.value_type
        return column.cast(pa.dictionary(column.type.index_type, values)).cast(values)
    if pa.types.is_string_view(column.type) or pa.types.is_null(column.type):
        return column.cast(TEXT)
    return column.cast(pa.float32()) if pa.types.is_float16(column.type) else column
