"""Tables to CSV, Parquet or JSON Lines, a batch at a time."""

import gzip
import json
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from gpucf.errors import InvalidInput
from gpucf.files.arrays import TEXT, Column, chunks_of, from_texts, is_numeric, is_text, plain
from gpucf.files.export import escaped
from gpucf.files.output import opened

_SUFFIXES = {
    "": "csv",
    ".csv": "csv",
    ".parquet": "parquet",
    ".pq": "parquet",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
}


def write_batches(batches: Iterable[Any], destination: str, format: str | None) -> int:
    name = Path(destination).name.lower()
    format = format or _SUFFIXES.get(Path(name.removesuffix(".gz")).suffix)
    if format not in _WRITERS:
        raise InvalidInput(
            f"cannot tell how to write {destination!r}: the format, or the file's suffix, "
            "must be csv, parquet or jsonl"
        )
    rows = 0

    def counting() -> Iterator[Any]:
        nonlocal rows
        for batch in batches:
            rows += len(batch)
            yield batch

    with opened(destination) as file, ExitStack() as stack:
        sink: Any = file
        if name.endswith(".gz"):
            sink = stack.enter_context(gzip.GzipFile("", "wb", 3, file, mtime=0))
        _WRITERS[format](counting(), sink)
    return rows


def _write_parquet(batches: Iterator[Any], sink: IO[bytes]) -> None:
    from pyarrow.parquet import ParquetWriter

    first = next(batches, pa.table({}))
    with ParquetWriter(sink, first.schema) as writer:
        writer.write_table(first)
        for batch in batches:
            writer.write_table(batch)


def _write_csv(batches: Iterator[Any], sink: IO[bytes]) -> None:
    for number, batch in enumerate(batches):
        if number == 0:
            _write_csv_rows([from_texts([name]) for name in batch.column_names], sink)
        _write_csv_rows([plain(column) for column in batch.columns], sink)


def _write_csv_rows(columns: list[Column], sink: IO[bytes]) -> None:
    quoting = "none"
    for at, column in enumerate(columns):
        if is_text(column) and _holds(column, '",;=+@- \t\r\n'):
            columns[at] = escaped(column)
            if _holds(column, '",;\t\r\n'):
                quoting = "needed"  # by which Arrow means all text
    table = pa.Table.from_arrays(list(map(_iso, columns)), list(map(str, range(len(columns)))))
    options = pyarrow.csv.WriteOptions(include_header=False, batch_size=8192, quoting_style=quoting)
    pyarrow.csv.write_csv(table, sink, options)


def _iso(column: Column) -> Column:
    """Times as ISO 8601 in UTC, with fractions of a second only if there are any."""
    if not pa.types.is_timestamp(column.type):
        return column
    column = column.cast(pa.timestamp(column.type.unit))
    with suppress(pa.ArrowInvalid):
        column = column.cast(pa.timestamp("s"))
    texts = pc.binary_replace_slice(column.cast(TEXT), 10, 11, "T")
    return pc.binary_join_element_wise(texts, _scalar("Z"), _scalar(""))


def _write_json_lines(batches: Iterator[Any], sink: IO[bytes]) -> None:
    for batch in filter(len, batches):
        parts: list[Any] = []
        for name, column in zip(batch.column_names, batch.columns, strict=True):
            key = ("," if parts else "{") + json.dumps(name) + ":"
            parts += [_scalar(key), pc.coalesce(_as_json(_iso(plain(column))), _scalar("null"))]
        lines = pc.binary_join_element_wise(*parts, _scalar("}\n"), _scalar(""))
        for text in _bytes_of(lines):
            sink.write(text)


def _as_json(column: Column) -> Column:
    if pa.types.is_floating(column.type):
        column = pc.if_else(pc.is_finite(column), column, pa.nulls(1, column.type)[0])
    if is_numeric(column):
        return column.cast(TEXT)  # the shortest digits that give the same float
    if is_text(column) and not _holds(column, '"\\' + "".join(map(chr, range(32)))):
        quote = _scalar('"')
        return pc.binary_join_element_wise(quote, column.cast(quote.type), quote, _scalar(""))
    encode = json.JSONEncoder(ensure_ascii=False, default=str).encode
    return pa.chunked_array([from_texts([encode(cell) for cell in column.to_pylist()])])


def _scalar(text: str) -> Any:
    return from_texts([text])[0]


def _holds(column: Column, characters: str) -> bool:
    """Whether any cell has one of these ASCII characters. Far quicker than a pattern per cell."""
    wanted = characters.encode()
    return any(len(bytes(text).translate(None, wanted)) < len(text) for text in _bytes_of(column))


def _bytes_of(column: Column) -> Iterator[Any]:
    """The cells of a text column end to end, chunk by chunk."""
    column = column.cast(TEXT)
    for chunk in chunks_of(column):
        _, offsets, data = chunk.buffers()
        start, end = np.frombuffer(offsets, np.int64)[[chunk.offset, chunk.offset + len(chunk)]]
        yield memoryview(data or b"")[start:end]


_WRITERS = {"csv": _write_csv, "parquet": _write_parquet, "jsonl": _write_json_lines}
