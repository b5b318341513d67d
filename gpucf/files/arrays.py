"""Between Arrow, numpy and Python, by way of buffers.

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


def from_numpy(values: NDArray[Any]) -> Column:
    """Integers or floats."""
    values = np.ascontiguousarray(values, values.dtype.newbyteorder("="))
    kind = pa.from_numpy_dtype(values.dtype)
    return pa.Array.from_buffers(kind, len(values), [None, pa.py_buffer(values)])


def from_texts(texts: Sequence[str | None]) -> Column:
    encoded = [text.encode() if text else b"" for text in texts]
    offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int64)
    valid = np.packbits(np.array([text is not None for text in texts], bool), bitorder="little")
    buffers = [pa.py_buffer(part) for part in (valid, offsets, b"".join(encoded))]
    return pa.Array.from_buffers(pa.large_string(), len(encoded), buffers)


def to_numpy(column: Column, dtype: Any, null: float = 0) -> NDArray[Any]:
    """A writable copy of a numeric column, with `null` in its gaps."""
    column = column.cast(pa.from_numpy_dtype(dtype), safe=False)
    if column.null_count:
        column = pc.coalesce(column, from_numpy(np.array([null], dtype))[0])
    chunks = column.chunks if isinstance(column, pa.ChunkedArray) else [column]
    parts = [
        np.frombuffer(chunk.buffers()[1], dtype, len(chunk) + chunk.offset)[chunk.offset :]
        for chunk in chunks
        if len(chunk)
    ]
    return np.concatenate([np.empty(0, dtype), *parts])


def to_mask(column: Column) -> NDArray[np.bool_]:
    return to_numpy(column, np.uint8).view(np.bool_)


def factorise(column: Column) -> tuple[Column, NDArray[np.int32]]:
    """The distinct values, null among them, and each row's position in those."""
    encoded = pc.dictionary_encode(column, null_encoding="encode")
    chunks = encoded.chunks if isinstance(encoded, pa.ChunkedArray) else [encoded]
    if not chunks:
        return pa.nulls(0, column.type), np.empty(0, np.int32)
    codes = pa.chunked_array([chunk.indices for chunk in chunks])
    return chunks[-1].dictionary, to_numpy(codes, np.int32)


def is_text(column: Column) -> bool:
    return bool(pa.types.is_string(column.type) or pa.types.is_large_string(column.type))


def is_numeric(column: Column) -> bool:
    kinds = (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_boolean)
    return any(kind(column.type) for kind in kinds)


def is_date(column: Column) -> bool:
    return bool(pa.types.is_timestamp(column.type) or pa.types.is_date(column.type))


def plain(column: Column) -> Column:
    """Without the encodings that not every compute function takes: categories and views."""
    if pa.types.is_dictionary(column.type):
        values = column.type.value_type
        values = pa.large_string() if pa.types.is_string_view(values) else values
        return column.cast(pa.dictionary(column.type.index_type, values)).cast(values)
    if pa.types.is_string_view(column.type) or pa.types.is_null(column.type):
        return column.cast(pa.large_string())
    return column.cast(pa.float32()) if pa.types.is_float16(column.type) else column
