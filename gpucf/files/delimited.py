"""CSV and its relatives, as columns of text that know their lines.

Arrow reads every file that has one row to a line. The csv module reads the others, since it can
tell on which line a row starts and whether its quotes are sound.
"""

import codecs
import csv
import io
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.csv

from gpucf.errors import InvalidInput
from gpucf.files.arrays import TEXT, Column, from_texts
from gpucf.files.layout import SEPARATORS, find_layout
from gpucf.files.options import ReadOptions
from gpucf.files.report import counted
from gpucf.files.sheet import Rows, Sheet

MAX_LINE_BYTES = 4 << 20
MAX_COLUMNS = 100_000

_HEAD_BYTES = 1 << 16
_BATCH_CELLS = 200_000
_QUOTED = rb'"[^"]*+(?:""[^"]*+)*+"'
# A field between tabs that only starts with quoted words: "Weird" Al
_STRAY_QUOTE = re.compile(rb'(?<![^\t\r\n])"[^"\t\r\n]++" *+[^"\t\r\n]')


class Dialect(NamedTuple):
    delimiter: str
    quote: str | None
    escape: str | None = None


class Body(NamedTuple):
    """The text below the header."""

    text: memoryview
    first_line: int
    width: int
    pad: bool  # short rows are filled with empty cells

    def fitted(self, cells: list[str]) -> list[str] | None:
        """The row, if it differs from the width only by empty cells at its end."""
        if len(cells) < self.width and not self.pad and "".join(cells).strip():
            return None
        return (
            None
            if "".join(cells[self.width :]).strip()
            else (cells + [""] * self.width)[: self.width]
        )

    def misfit(self, cells: list[str]) -> str:
        shown = repr(", ".join(cells)[:60])
        return f"{counted(len(cells), 'field')} where {self.width} were expected: {shown}"


class Parsed(NamedTuple):
    columns: list[Column]
    lines: Callable[[Rows], Rows]
    broken: list[tuple[int, str]]


def read_delimited(data: bytes, options: ReadOptions) -> Sheet:
    with _long_fields():
        layout = find_layout(_head(data), options)
        if layout.width > MAX_COLUMNS:
            raise InvalidInput(f"has more than {MAX_COLUMNS:,} columns")
        data, dialect = _tidied(data, layout.separator)
        above = re.match(rb"(?:[^\r\n]*+(?:\r\n?|\n)?){%d}" % layout.skipped_lines, data)
        text = memoryview(data)[above.end() if above else 0 :]
        body = Body(text, layout.skipped_lines + 1, layout.width, options.wide)
        columns, lines, broken = _by_arrow(body, dialect) or _by_csv_module(body, dialect)
    separated = SEPARATORS.get(layout.separator, repr(layout.separator))
    format = f"text separated by {separated}, with {'a' if layout.header else 'no'} header"
    return Sheet(
        options, format, layout.header, columns, lines, layout.separator, broken, layout.notes
    )


@contextmanager
def _long_fields() -> Iterator[None]:
    """The csv module's limit belongs to the whole process, so it is put back."""
    before = csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_BYTES))
    try:
        yield
    finally:
        csv.field_size_limit(before)


def _head(data: bytes) -> str:
    """Whole lines from the start: enough to judge by, even where they are long."""
    is_enough = data.count(b"\n", 0, _HEAD_BYTES) > 50 and data.count(b'"', 0, _HEAD_BYTES) % 2 == 0
    size = _HEAD_BYTES if is_enough else MAX_LINE_BYTES
    if len(data) > size:
        size = max(data.rfind(b"\n", 0, size), data.rfind(b"\r", 0, size)) + 1
        if not size:
            raise InvalidInput(f"line 1 is longer than {MAX_LINE_BYTES >> 20} MB")
    return data[:size].decode()


def _tidied(data: bytes, separator: str) -> tuple[bytes, Dialect]:
    """The same lines with one character between fields, and no spaces around their quotes."""
    if separator == "::":
        return data.replace(b"::", b"\x1f"), Dialect("\x1f", None)
    has_quotes = b'"' in data and not (
        separator == "\t" and _STRAY_QUOTE.search(data, 0, _HEAD_BYTES)
    )
    ends = re.escape(separator.encode()) + rb"\r\n"
    if has_quotes and b'\\"' in data and re.search(rb'\\" *+[^"%b]' % ends, data):
        return data, Dialect(separator, '"', "\\")
    if separator == " ":
        data = data.replace(b"\t", b" ")
        padding = (b"  ", b" \n", b" \r", b"\n ", b"\r ")
        if data.startswith(b" ") or data.endswith(b" ") or any(gap in data for gap in padding):
            gaps = rb"(?<![^ \r\n]) +| +(?![^\r\n])"
            kept = rb"((?<![^ \r\n])%b)|" % _QUOTED if has_quotes else b""
            data = re.sub(kept + gaps, rb"\1" if has_quotes else b"", data)
    elif has_quotes and b' "' in data and (data[:1] == b" " or re.search(rb'[%b] +"' % ends, data)):
        data = re.sub(rb"(?<![^%b]) *+(%b) *" % (ends, _QUOTED), rb"\1", data)
    return data, Dialect(separator, '"' if has_quotes else None)


def _by_arrow(body: Body, dialect: Dialect) -> Parsed | None:
    """None if a row spans lines, or has a width that can be mended."""
    if bytes(body.text[:3]) == codecs.BOM_UTF8:  # part of an id, which Arrow would drop
        return None
    names = list(map(str, range(body.width)))
    misfits: dict[int, str] = {}  # by their place among the lines

    def set_aside(row: Any) -> str:
        cells: list[str] = next(_reader([row.text], dialect), [])
        if body.fitted(cells):
            return "error"
        misfits[row.number - 1] = body.misfit(cells)
        return "skip"

    for careful in (False, True):  # only a single thread can number the rows
        with suppress(pa.ArrowInvalid):
            table = pyarrow.csv.read_csv(
                pa.BufferReader(pa.py_buffer(body.text)),
                pyarrow.csv.ReadOptions(
                    column_names=names,
                    use_threads=not careful and len(body.text) > MAX_LINE_BYTES,
                    block_size=MAX_LINE_BYTES,
                ),
                pyarrow.csv.ParseOptions(
                    delimiter=dialect.delimiter,
                    quote_char=dialect.quote or False,
                    escape_char=dialect.escape or False,
                    newlines_in_values=bool(dialect.quote),
                    ignore_empty_lines=False,  # they count as lines
                    invalid_row_handler=set_aside if careful else None,
                ),
                pyarrow.csv.ConvertOptions(
                    column_types=dict.fromkeys(names, pa.string()), check_utf8=False
                ),
            )
            count = len(table) + len(misfits)
            if dialect.quote and count < _line_count(bytes(body.text)):
                return None
            return Parsed(
                table.columns,
                lambda rows: np.delete(np.arange(count), list(misfits))[rows] + body.first_line,  # noqa: B023
                [(at + body.first_line, cause) for at, cause in misfits.items()],
            )
    return None


def _line_count(data: bytes) -> int:
    ends = data.count(b"\n") + data.count(b"\r") - data.count(b"\r\n")
    return ends + (not data.endswith((b"\n", b"\r")))


def _reader(lines: Any, dialect: Dialect, strict: bool = False) -> Any:
    return csv.reader(
        lines,
        delimiter=dialect.delimiter,
        quoting=csv.QUOTE_MINIMAL if dialect.quote else csv.QUOTE_NONE,
        escapechar=dialect.escape,
        strict=strict,
    )


def _by_csv_module(body: Body, dialect: Dialect) -> Parsed:
    starts: list[int] = []
    broken: list[tuple[int, str]] = []

    def fitting_rows() -> Iterator[list[str]]:
        for line, cells in _records(body, dialect):
            if row := cells if len(cells) == body.width else body.fitted(cells):
                starts.append(line)
                yield row
            else:
                broken.append((line, body.misfit(cells)))

    rows, batches = fitting_rows(), []
    try:
        while batch := list(islice(rows, _BATCH_CELLS // body.width)):
            batches.append([from_texts(cells) for cells in zip(*batch, strict=True)])
    except InvalidInput:
        if dialect.delimiter == "\t" and dialect.quote:  # many files with tabs know no quoting
            return _by_csv_module(body, Dialect("\t", None))
        raise
    columns = [pa.chunked_array([part[at] for part in batches], TEXT) for at in range(body.width)]
    return Parsed(columns, np.array(starts, np.intp).take, broken)


def _records(body: Body, dialect: Dialect) -> Iterator[tuple[int, list[str]]]:
    """Each row and its line. A stray quote may spoil its own line, but must swallow no others."""
    taken: list[str] = []

    def lines() -> Iterator[str]:
        for text in io.TextIOWrapper(io.BytesIO(body.text), "utf-8", newline=""):
            taken.append(text)
            yield text

    line = body.first_line
    try:
        for cells in _reader(lines(), dialect):
            if len(taken) > 1:
                next(_reader(taken, dialect, strict=True))
            yield line, cells
            line += len(taken)
            taken.clear()
    except csv.Error:
        too_long = f"a row is longer than {MAX_LINE_BYTES >> 20} MB"
        cause = "a quote is never closed" if len(taken) > 1 else too_long
        raise InvalidInput(f"line {line}: {cause}") from None
