"""From a path, standard input or a table to a sheet. The content tells the format."""

import codecs
import io
import os
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet

from gpucf.errors import InvalidInput
from gpucf.files.delimited import read_delimited
from gpucf.files.json_lines import ADVICE, read_json_lines
from gpucf.files.read_options import ReadOptions
from gpucf.files.sheet import Sheet
from gpucf.files.tables import sheet_of

MAX_EXPANSION = 200
_ALWAYS_UNPACKED = 64 << 20

_JSON_OBJECT = re.compile(rb'^[ \t]*\{\s*"[^",\n][^"\n]*"\s*:', re.MULTILINE)
_JSON_ARRAY = re.compile(rb'\s*\[\s*(\[|\{\s*")')
_CODECS = {b"\x1f\x8b": "gzip", b"\x28\xb5\x2f\xfd": "zstd", b"BZh91AY": "bz2"}
_BINARY_FORMATS: dict[bytes, tuple[str, Callable[[Any], Any]]] = {
    b"PAR1": ("Parquet", lambda file: pyarrow.parquet.ParquetFile(file).read()),
    b"ARROW1": ("Feather", lambda file: pa.ipc.open_file(file).read_all()),
}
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
            return sheet_of(_read_folder(Path(source)), options, "a folder of Parquet files")
        data = sys.stdin.buffer.read() if source == "-" else Path(source).read_bytes()
    except InvalidInput:
        raise
    except (OSError, ValueError) as error:
        raise InvalidInput(f"cannot be read: {getattr(error, 'strerror', error)}") from None
    data = _unpacked(data)
    for start, (format, read) in _BINARY_FORMATS.items():
        if data.startswith(start) and b"\0" in data:
            with _unless_damaged(format):
                table = read(pa.BufferReader(data))
                table.validate(full=True)
            return sheet_of(table, options, format)
    for start, what in _OTHER_FORMATS.items():
        if data.startswith(start):
            raise InvalidInput(f"is {what}")
    data = _as_utf8(data, options)
    if _JSON_ARRAY.match(data):
        raise InvalidInput(f"is a JSON array; {ADVICE}")
    read_text = read_json_lines if _JSON_OBJECT.search(data, 0, 4096) else read_delimited
    return read_text(data, options)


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


def _read_folder(folder: Path) -> Any:
    """Spark and its relatives keep their own records under names that start with _ or a dot."""
    from pyarrow.dataset import HivePartitioning, dataset

    if (folder / "_delta_log").exists():  # its folder also holds the rows it has deleted
        raise InvalidInput("is a Delta table; save it as plain Parquet")
    parts = [
        part
        for part in sorted(path.relative_to(folder) for path in folder.rglob("[!._]*.parquet"))
        if all("=" in name and name[0] not in "._" for name in part.parent.parts)
    ]
    if not parts:
        raise InvalidInput("cannot be read: it is a folder with no .parquet files")
    root = folder.absolute()
    paths = [str(root / part) for part in parts]
    with _unless_damaged("Parquet"):
        schema = pa.unify_schemas(
            [*map(pyarrow.parquet.read_schema, paths)], promote_options="permissive"
        )
        # A folder named user=007 holds a column that its files leave out. It must stay text.
        names = [name.partition("=")[0] for name in parts[0].parent.parts]
        keys = pa.schema((name, pa.string()) for name in names if name not in schema.names)
        table = dataset(
            paths,
            pa.schema([*schema, *keys]),
            partitioning=HivePartitioning(keys),
            partition_base_dir=str(root),
        ).to_table()
        table.validate(full=True)
    return table
