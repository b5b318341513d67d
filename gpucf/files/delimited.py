"""CSV and its relatives. Arrow reads a regular file, and the csv module any other."""

import csv
import io
import re
from array import array
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from gpucf.errors import InvalidInput
from gpucf.files.layout import SEPARATORS, Row, find_layout
from gpucf.files.read_options import ReadOptions
from gpucf.files.report import BadRow, counted
from gpucf.files.sheet import SAMPLE_ROWS, Mask, Rows, Sheet

MAX_ROW_BYTES = 4 << 20
MAX_COLUMNS = 100_000

_TOO_LONG = f"a row is longer than {MAX_ROW_BYTES >> 20} MB"
_STRAY_QUOTE = re.compile(rb'(?<![^\t\r\n])"[^"\t\r\n]++" *+[^"\t\r\n]')  # as in: "Weird" Al
_BATCH_ROWS = 1000

Record = tuple[int, list[str], Row]  # the number of its first line, its lines, and its cells
Body = tuple[Any, Rows, list[BadRow]]  # the table, each row's line, and the lines left out


class Dialect(NamedTuple):
    separator: str
    quotechar: str | None
    escapechar: str | None = None

    @classmethod
    def of(cls, data: bytes, separator: str) -> "Dialect":
        if separator == "::" or (separator == "\t" and _STRAY_QUOTE.search(data, 0, 1 << 16)):
            return cls(separator, None)
        inner_quote = rb'\\" *+[^"\r\n%b]' % re.escape(separator.encode())
        return cls(separator, '"', "\\" if b"\\" in data and re.search(inner_quote, data) else None)

    def rows(self, lines: Iterable[str], strict: bool = False) -> Any:
        marks: dict[str, Any] = self._asdict()
        if (delimiter := marks.pop("separator")) == "::":
            lines, delimiter = (line.replace("::", "\x1f") for line in lines), "\x1f"
        elif delimiter == " ":
            lines = (line.replace("\t", " ").strip() + "\n" for line in lines)
        return csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict, **marks)

    def records(self, data: bytes, line: int = 1) -> Iterator[Record]:
        """Those that are not empty, from that line on."""
        text: list[str] = []

        def noting(lines: Iterable[str]) -> Iterator[str]:
            for one in lines:
                if len(one) > MAX_ROW_BYTES:
                    raise csv.Error
                text.append(one)
                yield one

        for cells in self.rows(noting(_lines(data, line))):
            if "".join(cells).strip():
                yield line, text, cells
            line, text = line + len(text), []


def read_delimited(data: bytes, options: ReadOptions) -> Sheet:
    limit = csv.field_size_limit(MAX_ROW_BYTES + 1)  # it holds for the whole process
    try:
        return _sheet(data, options)
    except csv.Error:
        raise InvalidInput(f"{_TOO_LONG}, or a quote is never closed") from None
    finally:
        csv.field_size_limit(limit)


def _sheet(data: bytes, options: ReadOptions) -> Sheet:
    head = data[:MAX_ROW_BYTES]
    if len(data) > len(head) and b"\n" not in head and b"\r" not in head:
        raise InvalidInput(f"line 1: {_TOO_LONG}")
    tops = {
        mark: list(islice(Dialect.of(head, mark).records(head), SAMPLE_ROWS))
        for mark in ([options.separator] if options.separator else SEPARATORS)
    }
    splits = {mark: [list(map(str.strip, row)) for *_, row in top] for mark, top in tops.items()}
    separator, width, header, rows_above, notes = find_layout(splits, options)
    if width > MAX_COLUMNS:
        raise InvalidInput(f"has more than {MAX_COLUMNS:,} columns")
    start = max((line + len(text) for line, text, _ in tops[separator][:rows_above]), default=1)
    shape = (data, Dialect.of(data, separator), start, width, options.wide)
    table, lines, broken = _by_arrow(*shape) or _by_csv(*shape)
    if (filler := _filler(table, header or [""] * width)).any():
        table, lines = table.filter(~filler), lines[~filler]
    name = SEPARATORS.get(separator, repr(separator))
    format = f"text separated by {name}, with {'a' if header else 'no'} header"
    return Sheet(options, format, header, table.columns, lines, separator, broken, notes)


def _by_arrow(data: bytes, dialect: Dialect, start: int, width: int, pad: bool) -> Body | None:
    """None where the csv module would read the file differently."""
    delimiter, quote, escape = dialect
    if delimiter == "::":
        data, delimiter = data.replace(b"::", b"\x1f"), "\x1f"
    if data.find(b'"', sum(len(line.encode()) for line in islice(_lines(data), start - 1))) < 0:
        quote = None  # then no row spans lines, and those need no counting
    if _is_padded(data, delimiter, quote):
        return None
    misfits: dict[int, Row] = {}

    def set_aside(row: Any) -> str:
        cells: Row = next(dialect.rows([row.text]), [])
        misfits[row.number - start] = cells
        return "error" if _fitted(cells, width, pad) else "skip"

    names = list(map(str, range(width)))
    for careful in (False, True):  # only a single thread can number the rows
        with suppress(pa.ArrowInvalid, csv.Error):
            table = pyarrow.csv.read_csv(
                pa.BufferReader(data),
                pyarrow.csv.ReadOptions(
                    use_threads=not careful,
                    block_size=MAX_ROW_BYTES,
                    skip_rows=start - 1,
                    column_names=names,
                ),
                pyarrow.csv.ParseOptions(
                    delimiter=delimiter,
                    quote_char=quote or False,
                    escape_char=escape or False,
                    newlines_in_values=bool(quote),
                    ignore_empty_lines=False,  # they count as lines
                    invalid_row_handler=set_aside if careful else None,
                ),
                pyarrow.csv.ConvertOptions(
                    column_types=dict.fromkeys(names, pa.string()), check_utf8=False
                ),
            )
            lines = np.arange(start, start + len(table) + len(misfits))
            if quote and _line_count(data) >= start + len(lines):
                # Arrow lets a stray quote swallow lines. Strictly read, that is an error.
                reader = dialect.rows(_lines(data, start), strict=True)
                lines = start + np.array([0, *(reader.line_num for _ in reader)][:-1])
            filled = {at: cells for at, cells in misfits.items() if "".join(cells).strip()}
            broken = [_misfit(int(lines[at]), cells, width) for at, cells in filled.items()]
            return table, np.delete(lines, list(misfits)) if misfits else lines, broken
    return None


def _is_padded(data: bytes, delimiter: str, quote: str | None) -> bool:
    """Arrow cannot pass over spaces that align columns, or that stand before a quote."""
    if delimiter == " ":
        gaps = (b"\t", b"  ", b" \n", b" \r", b"\n ")
        return data.startswith(b" ") or any(gap in data for gap in gaps)
    before_quote = rb'(?<![^\r\n%b]) +"' % re.escape(delimiter.encode())
    return bool(quote and b' "' in data and re.search(before_quote, data))


def _by_csv(data: bytes, dialect: Dialect, start: int, width: int, pad: bool) -> Body:
    lines, broken = array("q"), []

    def rows() -> Iterator[Row]:
        for line, text, cells in dialect.records(data, start):
            if len(text) > 1:
                _refuse_open_quote(dialect, line, text)
            if row := _fitted(cells, width, pad):
                lines.append(line)
                yield row
            else:
                broken.append(_misfit(line, cells, width))

    schema = pa.schema((str(at), pa.string()) for at in range(width))
    batches, remaining = [], rows()
    try:
        while batch := list(islice(remaining, _BATCH_ROWS)):
            batches.append(pa.record_batch(list(zip(*batch, strict=True)), schema))
    except (InvalidInput, csv.Error):
        if dialect != Dialect("\t", '"'):
            raise
        # Many files with tabs know no quoting, so there an open quote is only a character.
        return _by_csv(data, Dialect("\t", None), start, width, pad)
    return pa.Table.from_batches(batches, schema), np.asarray(lines), broken


def _refuse_open_quote(dialect: Dialect, line: int, text: list[str]) -> None:
    """A stray quote swallows the lines that follow it."""
    try:
        next(dialect.rows(text, strict=True))
    except csv.Error:
        raise InvalidInput(f"line {line}: a quote is never closed") from None


def _fitted(cells: Row, width: int, pad: bool) -> Row | None:
    """A row may differ from the others by empty cells at its end."""
    if len(cells) == width:
        return cells
    fits = (pad or len(cells) > width) and not "".join(cells[width:]).strip()
    return (cells + [""] * width)[:width] if fits else None


def _misfit(line: int, cells: Row, width: int) -> BadRow:
    found = f"{counted(len(cells), 'field')} where {width} were expected"
    return BadRow(line, f"line {line}: {found}: {', '.join(cells)[:60]!r}")


def _lines(data: bytes, start: int = 1) -> Iterator[str]:
    """The data is valid UTF-8, unless it is a head that was cut inside a character."""
    return islice(io.TextIOWrapper(io.BytesIO(data), "utf-8", "ignore", ""), start - 1, None)


def _line_count(data: bytes) -> int:
    returns = data.count(b"\r") - data.count(b"\r\n") if b"\r" in data else 0
    return data.count(b"\n") + returns + (not data.endswith((b"\n", b"\r")))


def _filler(table: Any, header: Row) -> Mask:
    """The rows that are empty, or repeat the header as files joined end to end do."""
    filler = np.ones(len(table), bool)
    for column, name in zip(table.columns, header, strict=True):
        cells = pc.utf8_trim(column if filler.all() else column.filter(filler), ' \t\xa0\ufeff"')
        filler[filler] = pc.or_(pc.equal(cells, ""), pc.equal(cells, name))
        if not filler.any():
            break
    return filler
