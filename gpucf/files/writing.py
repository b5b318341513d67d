"""Tables to CSV, Parquet or JSON Lines, a batch at a time."""

import gzip
import json
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import IO, Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from gpucf.errors import InvalidInput
from gpucf.files.destination import opened
from gpucf.files.export import escaped, matches
from gpucf.files.sheet import Column, is_text
from gpucf.files.tables import plain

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
    first = next(batches, pa.table({}))
    with pyarrow.parquet.ParquetWriter(sink, first.schema) as writer:
        writer.write_table(first)
        for batch in batches:
            writer.write_table(batch)


def _write_csv(batches: Iterator[Any], sink: IO[bytes]) -> None:
    for number, batch in enumerate(batches):
        if number == 0:
            _write_csv_rows([pa.array([name]) for name in batch.column_names], sink)
        _write_csv_rows(list(map(plain, batch.columns)), sink)


def _write_csv_rows(columns: list[Column], sink: IO[bytes]) -> None:
    # Arrow quotes all text or none.
    is_quoted = any(is_text(c) and matches(c.unique(), '^ |[",;\t\r\n]') for c in columns)
    quoting = "needed" if is_quoted else "none"
    options = pyarrow.csv.WriteOptions(include_header=False, batch_size=8192, quoting_style=quoting)
    columns = [escaped(column) if is_text(column) else _iso(column) for column in columns]
    pyarrow.csv.write_csv(pa.table(columns, [""] * len(columns)), sink, options)


def _write_json_lines(batches: Iterator[Any], sink: IO[bytes]) -> None:
    """Arrow has no writer for JSON, so its cells are joined a column at a time."""
    for batch in filter(len, batches):
        parts: list[Any] = []
        for name, column in zip(batch.column_names, batch.columns, strict=True):
            key = ("," if parts else "{") + json.dumps(name) + ":"
            parts += [key, _as_json(plain(column)).fill_null("null")]
        sink.write("".join(_joined(*parts, "}\n").to_pylist()).encode())


def _as_json(column: Column) -> Column:
    kind = column.type
    if pa.types.is_floating(kind):
        column = pc.if_else(pc.is_finite(column), column, None)
    if pa.types.is_floating(kind) or pa.types.is_integer(kind) or pa.types.is_boolean(kind):
        return column.cast(pa.string())  # the shortest digits that give the same float
    is_bare = is_text(column) and not matches(column.unique(), r'["\\\pC]')
    if is_bare or pa.types.is_timestamp(kind):
        return _joined('"', _iso(column).cast(pa.string()), '"')
    encode = json.JSONEncoder(ensure_ascii=False, default=str).encode
    return pa.array(map(encode, column.to_pylist()))


def _iso(column: Column) -> Column:
    """Times as ISO 8601 in UTC, with fractions of a second only if there are any."""
    if not pa.types.is_timestamp(column.type):
        return column
    with suppress(pa.ArrowInvalid):
        column = column.cast(pa.timestamp("s"))
    return _joined(pc.binary_replace_slice(column.cast(pa.string()), 10, 11, "T"), "Z")


def _joined(*parts: Any) -> Column:
    return pc.binary_join_element_wise(*parts, "")


_WRITERS = {"csv": _write_csv, "parquet": _write_parquet, "jsonl": _write_json_lines}
