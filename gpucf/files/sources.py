"""From a path, standard input or a table to a sheet. The content tells the format."""

import codecs
import gzip
import io
import os
import re
import sys
import zlib
from pathlib import Path
from typing import Any

import pyarrow as pa

from gpucf.errors import InvalidInput
from gpucf.files.delimited import read_delimited
from gpucf.files.options import ReadOptions
from gpucf.files.sheet import Sheet
from gpucf.files.tables import sheet_of

MAX_EXPANSION = 200
_ALWAYS_UNPACKED = 64 << 20

_JSON_OBJECT = re.compile(rb'^[ \t]*\{\s*"[^"\n]+"\s*:', re.MULTILINE)
_JSON_ARRAY = re.compile(rb'\s*\[\s*(\[|\{\s*")')
_OTHER_FORMATS = {
    b"%%MatrixMarket": "a Matrix Market file; pass what scipy.io.mmread makes of it",
    b"PK\x03\x04": "a zip archive or a workbook; unpack it, or save the sheet as CSV",
    b"\xd0\xcf\x11\xe0": "an Excel workbook; save the sheet as CSV",
    b"\xfd7zXZ": "compressed with xz; unpack it, or use gzip",
    b"\x28\xb5\x2f\xfd": "compressed with zstd; unpack it, or use gzip",
    b"BZh91AY": "compressed with bzip2; unpack it, or use gzip",
}


def open_sheet(source: Any, options: ReadOptions) -> Sheet:
    if not isinstance(source, str | os.PathLike):
        return sheet_of(source, options.wide)
    data = _read(source)
    if data.startswith(b"\x1f\x8b"):
        data = _unpacked(data)
    if data.startswith(b"PAR1") and b"\0" in data:
        return _read_parquet(data, options)
    for start, what in _OTHER_FORMATS.items():
        if data.startswith(start):
            raise InvalidInput(f"is {what}")
    data = _as_utf8(data, options.encoding)
    if _JSON_ARRAY.match(data):
        raise InvalidInput("is a JSON array; write JSON Lines, with one object on each line")
    if _JSON_OBJECT.search(data, 0, 4096):
        from gpucf.files.json_lines import read_json_lines

        return read_json_lines(data)
    return read_delimited(data, options)


def _read(source: str | os.PathLike[str]) -> bytes:
    try:
        return sys.stdin.buffer.read() if source == "-" else Path(source).read_bytes()
    except (OSError, ValueError) as error:
        raise InvalidInput(f"cannot be read: {getattr(error, 'strerror', error)}") from None


def _unpacked(data: bytes) -> bytes:
    limit = max(_ALWAYS_UNPACKED, MAX_EXPANSION * len(data))
    unpacked = io.BytesIO()
    try:
        with gzip.open(io.BytesIO(data)) as file:
            while unpacked.write(file.read(1 << 22)):
                if unpacked.tell() > limit:
                    raise InvalidInput(
                        f"unpacks to more than {MAX_EXPANSION} times its size; unpack it first"
                    )
    except (OSError, EOFError, zlib.error) as error:
        raise InvalidInput(f"is a damaged gzip file: {error}") from None
    return unpacked.getvalue()


def _as_utf8(data: bytes, encoding: str | None) -> bytes:
    advice = "give its encoding, as in --encoding cp1252 or --encoding utf-16"
    try:
        if encoding or not data.isascii():
            data = data.decode(encoding or "utf-8").encode()
    except LookupError:
        raise InvalidInput(f"--encoding {encoding!r} is not a known text encoding") from None
    except UnicodeError as error:
        line = data.count(b"\n", 0, getattr(error, "start", 0)) + 1
        raise InvalidInput(f"line {line} is not {encoding or 'UTF-8'} text; {advice}") from None
    if b"\0" in data[:16]:
        raise InvalidInput(f"holds NUL characters; if it is text, {advice}")
    return data.removeprefix(codecs.BOM_UTF8)


def _read_parquet(data: bytes, options: ReadOptions) -> Sheet:
    import pyarrow.parquet

    try:
        table = pyarrow.parquet.ParquetFile(pa.BufferReader(data)).read()
        table.validate(full=True)
    except (pa.ArrowException, OSError, UnicodeError) as error:
        cause = str(error).partition("\n")[0]
        raise InvalidInput(f"is a damaged Parquet file: {cause}") from None
    return sheet_of(table, options.wide, "Parquet")
