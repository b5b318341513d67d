"""CSV and its relatives, as columns of text that know their lines. Arrow does the parsing."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from typing import Any, NamedTuple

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
_STRAY_QUOTE = re.compile(rb'(?<![^\t\r\n])"[^"\t\r\n]++" *+[^"\t\r\n]')  # as in: "Weird" Al

Misfits = dict[int, list[str]]  # the records of another width, by their place among all records


class Dialect(NamedTuple):
    delimiter: str
    quote: str | None
    escape: str | None = None

    def reader(self, lines: Iterable[str], strict: bool = False) -> Any:
        return csv.reader(
            lines,
            delimiter=self.delimiter,
            quoting=csv.QUOTE_MINIMAL if self.quote else csv.QUOTE_NONE,
            escapechar=self.escape,
            strict=strict,
        )


def read_delimited(data: bytes, options: ReadOptions) -> Sheet:
    with _long_fields():
        layout = find_layout(_head(data), options)
        if layout.width > MAX_COLUMNS:
            raise InvalidInput(f"has more than {MAX_COLUMNS:,} columns")
        data, dialect = _tidied(data, layout.separator)
        try:
            table, misfits, starts = _parsed(data, dialect, layout)
        except InvalidInput:
            if dialect != Dialect("\t", '"'):
                raise
            # Many files with tabs know no quoting, so there an open quote is only a character.
            table, misfits, starts = _parsed(data, Dialect("\t", None), layout)

    def line_of(records: Rows) -> Rows:
        return (records if starts is None else starts[records]) + layout.skipped_lines + 1

    table, records, broken = _mended(table, misfits, pad=options.wide)
    broken_lines = line_of(np.array(list(broken), np.intp)).tolist()
    return Sheet(
        options,
        f"text separated by {SEPARATORS.get(layout.separator, repr(layout.separator))}, "
        f"with {'a' if layout.header else 'no'} header",
        layout.header,
        table.columns,
        lines=lambda rows: line_of(rows if records is None else records[rows]),
        separator=layout.separator,
        broken=list(zip(broken_lines, broken.values(), strict=True)),
        notes=layout.notes,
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
    """The same lines as Arrow takes them: one character between fields, none before a quote."""
    data = data if data.endswith((b"\n", b"\r")) or len(data) > MAX_LINE_BYTES else data + b"\n"
    if separator == "::":
        return data.replace(b"::", b"\x1f"), Dialect("\x1f", None)
    quoted = b'"' in data and not (separator == "\t" and _STRAY_QUOTE.search(data, 0, _HEAD_BYTES))
    ends = re.escape(separator.encode()) + rb"\r\n"
    if quoted and b"\\" in data and re.search(rb'\\" *+[^"%b]' % ends, data):
        return data, Dialect(separator, '"', escape="\\")
    if separator == " ":
        data = data.replace(b"\t", b" ")
        padding = (b"  ", b" \n", b" \r", b"\n ", b"\r ")
        if data.startswith(b" ") or data.endswith(b" ") or any(gap in data for gap in padding):
            kept = rb"((?<![^ \r\n])%b)|" % _QUOTED if quoted else b""
            data = re.sub(kept + rb"(?<![^ \r\n]) +| +(?![^\r\n])", rb"\1" * quoted, data)
    elif quoted and b' "' in data and (data[:1] == b" " or re.search(rb'[%b] +"' % ends, data)):
        data = re.sub(rb"(?<![^%b]) *+(%b) *" % (ends, _QUOTED), rb"\1", data)
    return data, Dialect(separator, '"' if quoted else None)


def _parsed(data: bytes, dialect: Dialect, layout: Layout) -> tuple[Any, Misfits, Rows | None]:
    """The table, what did not fit it, and each record's line if some span several."""
    names = list(map(str, range(layout.width)))
    misfits: Misfits = {}

    def set_aside(row: Any) -> str:
        misfits[row.number - layout.skipped_lines - 1] = next(dialect.reader([row.text]), [])
        return "skip"

    for careful in (False, True):  # only a single thread can number the rows
        with suppress(pa.ArrowInvalid):
            table = pyarrow.csv.read_csv(
                pa.BufferReader(data),
                pyarrow.csv.ReadOptions(
                    column_names=names,
                    skip_rows=layout.skipped_lines,
                    use_threads=not careful and len(data) > MAX_LINE_BYTES,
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
            one_line_each = layout.skipped_lines + len(table) + len(misfits)
            spans = dialect.quote and _line_count(data) > one_line_each
            return table, misfits, _starts(data, dialect, layout) if spans else None
    raise InvalidInput(
        f"a row is longer than {MAX_LINE_BYTES >> 20} MB, or a quote is never closed"
    )


def _line_count(data: bytes) -> int:
    returns = data.count(b"\r") - data.count(b"\r\n") if b"\r" in data else 0
    return data.count(b"\n") + returns + (not data.endswith((b"\n", b"\r")))


def _starts(data: bytes, dialect: Dialect, layout: Layout) -> Rows:
    """Arrow lets a stray quote swallow the lines that follow it, so those are checked here."""
    lines = io.TextIOWrapper(io.BytesIO(data), "utf-8", newline="")
    reader = dialect.reader(islice(lines, layout.skipped_lines, None), strict=True)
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


def _mended(table: Any, misfits: Misfits, pad: bool) -> tuple[Any, Rows | None, dict[int, str]]:
    """Put back the rows that differ only by empty cells at their end.

    Returns the table, the record that each of its rows was, and the records left out, with why.
    """
    if not misfits:
        return table, None, {}
    width, mended, broken = table.num_columns, {}, {}
    for record, cells in misfits.items():
        if (pad or len(cells) > width) and not "".join(cells[width:]).strip():
            mended[record] = (cells + [""] * width)[:width]
        elif "".join(cells).strip():
            found = f"{counted(len(cells), 'field')} where {width} were expected"
            broken[record] = f"{found}: {', '.join(cells)[:60]!r}"
    records = np.delete(np.arange(len(table) + len(misfits)), list(misfits))
    if mended:
        columns = [from_texts(cells) for cells in zip(*mended.values(), strict=True)]
        extra = pa.Table.from_arrays(columns, table.column_names)
        records = np.concatenate([records, list(mended)])
        order = np.argsort(records, kind="stable")
        table = pa.concat_tables([table.cast(extra.schema), extra]).take(from_numpy(order))
        records = records[order]
    return table, records, broken
