"""From a path, standard input or a table to a sheet. The content tells the format."""

import codecs
import io
import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import pyarrow as pa

from gpucf.errors import InvalidInput
from gpucf.files.arrays import from_texts
from gpucf.files.delimited import read_delimited
from gpucf.files.options import ReadOptions
from gpucf.files.sheet import Sheet
from gpucf.files.tables import sheet_of

MAX_EXPANSION = 200
_ALWAYS_UNPACKED = 64 << 20

_JSON_OBJECT = re.compile(rb'^[ \t]*\{\s*"[^",\n][^"\n]*"\s*:', re.MULTILINE)
_JSON_ARRAY = re.compile(rb'\s*\[\s*(\[|\{\s*")')
_CODECS = {b"\x1f\x8b": "gzip", b"\x28\xb5\x2f\xfd": "zstd", b"BZh91AY": "bz2"}
_OTHER_FORMATS = {
    b"%%MatrixMarket": "a Matrix Market file; pass what scipy.io.mmread makes of it",
    b"PK\x03\x04": "a zip archive or a workbook; unpack it, or save the sheet as CSV",
    b"\xd0\xcf\x11\xe0": "an Excel workbook; save the sheet as CSV",
    b"\xfd7zXZ": "compressed with xz; unpack it, or use gzip",
    b"SQLite format 3": "an SQLite database; save the table as CSV",
}


def open_sheet(source: Any, options: ReadOptions) -> Sheet:
    if not isinstance(source, str | os.PathLike):
        return sheet_of(source, options)
    try:
        if source not in ("-", "") and Path(source).is_dir():
            return sheet_of(_read_parts(Path(source)), options, "a folder of Parquet files")
        data = sys.stdin.buffer.read() if source == "-" else Path(source).read_bytes()
    except InvalidInput:
        raise
    except (OSError, ValueError) as error:
        raise InvalidInput(f"cannot be read: {getattr(error, 'strerror', error)}") from None
    data = _unpacked(data)
    if data.startswith(b"PAR1") and b"\0" in data:
        return sheet_of(_read_parquet(data), options, "Parquet")
    if data.startswith(b"ARROW1\0"):
        with _unless_damaged("Feather"):
            table = pa.ipc.open_file(data).read_all()
            table.validate(full=True)
        return sheet_of(table, options, "Feather")
    for start, what in _OTHER_FORMATS.items():
        if data.startswith(start):
            raise InvalidInput(f"is {what}")
    return _read_text(_as_utf8(data, options), options)


def _read_text(data: bytes, options: ReadOptions) -> Sheet:
    is_array = _JSON_ARRAY.match(data)
    if not is_array and not _JSON_OBJECT.search(data, 0, 4096):
        return read_delimited(data, options)
    from gpucf.files.json_lines import ADVICE, read_json_lines

    if is_array:
        raise InvalidInput(f"is a JSON array; {ADVICE}")
    return read_json_lines(data, options)


@contextmanager
def _unless_damaged(format: str) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError, UnicodeError) as error:
        cause = str(error).partition("\n")[0]
        raise InvalidInput(f"is a damaged {format} file: {cause}") from None


def _unpacked(data: bytes) -> bytes:
    codec = next((name for start, name in _CODECS.items() if data.startswith(start)), None)
    if codec is None:
        return data
    unpacked = io.BytesIO()
    with _unless_damaged(codec), pa.CompressedInputStream(pa.BufferReader(data), codec) as stream:
        while unpacked.write(stream.read(1 << 22)):
            if unpacked.tell() > max(_ALWAYS_UNPACKED, MAX_EXPANSION * len(data)):
                raise InvalidInput(
                    f"unpacks to more than {MAX_EXPANSION} times its size; unpack it first"
                )
    return unpacked.getvalue()


def _as_utf8(data: bytes, options: ReadOptions) -> bytes:
    encoding = options.encoding
    western, wide = (options.spell("encoding", name) for name in ("cp1252", "utf-16"))
    advice = f"give its encoding, as in {western} or {wide}"
    try:
        if encoding or not data.isascii():
            data = data.decode(encoding or "utf-8").encode()
    except LookupError:
        raise InvalidInput(
            f"{options.name('encoding')}: {encoding!r} is no text encoding"
        ) from None
    except UnicodeError as error:
        line = data.count(b"\n", 0, getattr(error, "start", 0)) + 1
        raise InvalidInput(f"line {line} is not {encoding or 'UTF-8'} text; {advice}") from None
    if b"\0" in data[:16]:
        raise InvalidInput(f"holds NUL characters; if it is text, {advice}")
    return data.removeprefix(codecs.BOM_UTF8)


def _read_parquet(data: bytes) -> Any:
    from pyarrow.parquet import ParquetFile  # read_table and pyarrow.dataset import pandas

    with _unless_damaged("Parquet"):
        table = ParquetFile(pa.BufferReader(data)).read()
        table.validate(full=True)
    return table


def _parquet_parts(folder: Path) -> Iterator[Path]:
    """Spark and its relatives keep their own records under names that start with _ or a dot."""
    if (folder / "_delta_log").exists():  # its folder also holds the rows it has deleted
        raise InvalidInput("is a Delta table; save it as plain Parquet")
    for path in sorted(path for path in folder.iterdir() if path.name[0] not in "._"):
        if path.is_dir() and "=" in path.name:
            yield from _parquet_parts(path)
        elif path.is_file() and path.suffix == ".parquet":
            yield path


def _read_parts(folder: Path) -> Any:
    tables = []
    for part in _parquet_parts(folder):
        table = _read_parquet(part.read_bytes())
        # A folder named event=view holds a column that its files leave out.
        for key, text in (name.split("=", 1) for name in part.parent.relative_to(folder).parts):
            if key not in table.column_names:
                cell = None if text == "__HIVE_DEFAULT_PARTITION__" else unquote(text)
                table = table.append_column(key, pa.repeat(from_texts([cell])[0], len(table)))
        tables.append(table)
    if not tables:
        raise InvalidInput("cannot be read: it is a folder with no .parquet files")
    try:
        return pa.concat_tables(tables, promote_options="permissive")
    except pa.ArrowException as error:
        raise InvalidInput(f"holds Parquet files that do not fit together: {error}") from None
