"""CSV and its relatives, as columns of text that know their lines."""

import csv
import io
import re
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv

from gpucf.errors import InvalidInput
from gpucf.files.arrays import from_numpy, from_texts
from gpucf.files.layout import SEPARATORS, Layout, find_layout
from gpucf.files.options import ReadOptions
from gpucf.files.report import counted
from gpucf.files.sheet import Rows, Sheet

MAX_LINE_BYTES = 4 << 20
MAX_COLUMNS = 100_000

_HEAD_BYTES = 1 << 16
_QUOTED = rb'"[^"]*+(?:""[^"]*+)*+"'
_LINE_END = re.compile(rb"\r\n?|\n")

Ragged = list[tuple[int, str]]  # records of another width: position among all records, and text


def read_delimited(data: bytes, options: ReadOptions) -> Sheet:
    layout = find_layout(_head(data), options)
    if layout.width > MAX_COLUMNS:
        raise InvalidInput(f"has more than {MAX_COLUMNS:,} columns")
    data, delimiter = _tidied(data, layout.separator)
    body = memoryview(data)[_offset(data, layout.skipped_lines) :]
    quoted = layout.separator != "::" and b'"' in data
    table, ragged = _parse(body, delimiter, quoted, layout.width)
    starts = _starts(body, delimiter, len(table) + len(ragged), layout) if quoted else None

    def line_of(records: Rows) -> Rows:
        return (records if starts is None else starts[records]) + layout.skipped_lines + 1

    table, records, broken = _mend(table, ragged, delimiter, quoted, pad=options.wide)
    broken_lines = line_of(np.array([record for record, _ in broken], np.intp)).tolist()
    return Sheet(
        format=f"text separated by {SEPARATORS.get(layout.separator, repr(layout.separator))}, "
        f"with {'a' if layout.header else 'no'} header",
        header=layout.header,
        columns=table.columns,
        lines=lambda rows: line_of(rows if records is None else records[rows]),
        separator=layout.separator,
        broken=[(line, cause) for line, (_, cause) in zip(broken_lines, broken, strict=True)],
        notes=[f"{counted(layout.title_rows, 'title row')} passed over"] * bool(layout.title_rows),
    )


def _head(data: bytes) -> str:
    """Whole lines from the start: enough to judge by, even where they are long."""
    size = _HEAD_BYTES if data.count(b"\n", 0, _HEAD_BYTES) > 50 else MAX_LINE_BYTES
    if len(data) > size:
        size = max(data.rfind(b"\n", 0, size), data.rfind(b"\r", 0, size)) + 1
        if not size:
            raise InvalidInput(f"line 1 is longer than {MAX_LINE_BYTES >> 20} MB")
    return data[:size].decode()


def _offset(data: bytes, lines: int) -> int:
    offset = 0
    for _ in range(lines):
        end = _LINE_END.search(data, offset)
        offset = end.end() if end else len(data)
    return offset


def _tidied(data: bytes, separator: str) -> tuple[bytes, str]:
    """The same lines as Arrow takes them: one character between fields, none before a quote."""
    if separator == "::":
        return data.replace(b"::", b"\x1f"), "\x1f"
    if separator == " ":
        data = data.replace(b"\t", b" ")
        padding = (b"  ", b" \n", b" \r", b"\n ", b"\r ")
        if data.startswith(b" ") or data.endswith(b" ") or any(gap in data for gap in padding):
            gaps = rb"(?<![^ \r\n]) +| +(?![^\r\n])"
            if b'"' in data:
                return re.sub(rb"((?<![^ \r\n])%b)|%b" % (_QUOTED, gaps), rb"\1", data), " "
            return re.sub(gaps, b"", data), " "
    elif b'"' in data and b' "' in data:
        ends = re.escape(separator.encode()) + rb"\r\n"
        if data.startswith(b" ") or re.search(rb'[%b] +"' % ends, data):
            data = re.sub(rb"(?<![^%b]) *+(%b) *" % (ends, _QUOTED), rb"\1", data)
    return data, separator


def _parse(body: memoryview, delimiter: str, quoted: bool, width: int) -> tuple[Any, Ragged]:
    names = list(map(str, range(width)))
    schema = pa.schema([(name, pa.string()) for name in names])
    ragged: Ragged = []
    if not len(body):
        return pa.Table.from_batches([], schema), ragged

    def set_aside(row: Any) -> str:
        ragged.append((row.number - 1, row.text))
        return "skip"

    def read(careful: bool) -> Any:
        return pyarrow.csv.read_csv(
            pa.BufferReader(pa.py_buffer(body)),
            pyarrow.csv.ReadOptions(
                column_names=names,
                use_threads=not careful and len(body) > MAX_LINE_BYTES,
                block_size=MAX_LINE_BYTES,
            ),
            pyarrow.csv.ParseOptions(
                delimiter=delimiter,
                quote_char='"' if quoted else False,
                newlines_in_values=quoted,
                ignore_empty_lines=False,  # they count as lines
                invalid_row_handler=set_aside if careful else None,
            ),
            pyarrow.csv.ConvertOptions(column_types=schema, check_utf8=False),
        )

    try:
        return read(careful=False), ragged
    except pa.ArrowInvalid:
        pass
    try:
        return read(careful=True), ragged  # only a single thread can number the rows
    except pa.ArrowInvalid:
        raise InvalidInput(
            f"a row is longer than {MAX_LINE_BYTES >> 20} MB, or a quote is never closed"
        ) from None


def _starts(body: memoryview, delimiter: str, records: int, layout: Layout) -> Rows | None:
    """The line of each record, if some span several.

    Arrow lets a stray quote swallow the lines that follow it, so those quotes are checked here.
    """
    data = bytes(body)
    ends = data.count(b"\n") + data.count(b"\r") - data.count(b"\r\n")
    if ends + (not data.endswith((b"\n", b"\r"))) <= records or not data:
        return None
    text = io.TextIOWrapper(io.BytesIO(data), "utf-8", newline="")
    reader = csv.reader(text, delimiter=delimiter, strict=True)
    starts = [0]
    while True:
        try:
            next(reader)
        except StopIteration:
            return np.array(starts, np.intp)
        except csv.Error:
            if reader.line_num > starts[-1] + 1:
                line = starts[-1] + layout.skipped_lines + 1
                raise InvalidInput(f"line {line}: a quote is never closed") from None
        starts.append(reader.line_num)


def _mend(
    table: Any, ragged: Ragged, delimiter: str, quoted: bool, pad: bool
) -> tuple[Any, Rows | None, list[tuple[int, str]]]:
    """Put back the rows that differ only by empty cells at their end.

    Returns the table, the record that each of its rows was, and the records left out, with why.
    """
    if not ragged:
        return table, None, []
    width = table.num_columns
    mended: dict[int, list[str]] = {}
    broken = []
    for record, text in ragged:
        try:
            cells = next(csv.reader([text], delimiter=delimiter)) if quoted else None
        except csv.Error:
            cells = [text]
        cells = cells or text.split(delimiter)
        if not "".join(cells).strip():
            continue
        if (pad or len(cells) > width) and not "".join(cells[width:]).strip():
            mended[record] = (cells + [""] * width)[:width]
        else:
            found = f"{counted(len(cells), 'field')} where {width} were expected"
            broken.append((record, f"{found}: {text[:60].replace(chr(0x1F), '::')!r}"))
    records = np.delete(np.arange(len(table) + len(ragged)), [record for record, _ in ragged])
    if mended:
        columns = [from_texts(cells) for cells in zip(*mended.values(), strict=True)]
        extra = pa.Table.from_arrays(columns, table.column_names)
        records = np.concatenate([records, list(mended)])
        order = np.argsort(records, kind="stable")
        table = pa.concat_tables([table.cast(extra.schema), extra]).take(from_numpy(order))
        records = records[order]
    return table, records, broken
