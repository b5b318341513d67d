"""How a delimited file is laid out, judged from its first rows: separator, title and header."""

import csv
import io
import itertools
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from gpucf.errors import InvalidInput
from gpucf.files.cells import BLANKS, is_number, is_time, is_value, mostly
from gpucf.files.names import is_known, normalised
from gpucf.files.options import ReadOptions
from gpucf.files.report import counted
from gpucf.files.sheet import SAMPLE_ROWS

# In order of preference: a comma may be a decimal mark, and a bar or space part of a title.
SEPARATORS = {
    "::": "'::'",
    "\t": "tabs",
    ";": "semicolons",
    ",": "commas",
    "|": "bars",
    " ": "spaces",
}

_MAX_TITLE_ROWS = 30


class Record(NamedTuple):
    start: int  # lines before it
    end: int
    cells: list[str]

    @property
    def filled(self) -> list[str]:
        return [cell for cell in self.cells if cell]


@dataclass(frozen=True)
class Layout:
    separator: str
    width: int
    header: list[str] | None
    notes: list[str]
    skipped_lines: int  # before the first row of data


def find_layout(head: str, options: ReadOptions) -> Layout:
    """`head` is the start of the file, in whole lines."""
    lines = io.StringIO(head, newline="").readlines()
    given = {normalised(entry.split("=")[-1]) for entry in options.column_list}
    given = {name for name in given if name and not name.isdecimal()}
    marks = [options.separator] if options.separator else SEPARATORS
    splits = {mark: _split(lines, mark) for mark in marks}
    separator = max(splits, key=lambda mark: _merit(mark, splits[mark], given))
    records = splits[separator]
    if not records:
        raise InvalidInput("is empty")
    first, has_header = _first_row(records, given, options.wide, separator == " ")
    notes = [f"{counted(first, 'title row')} passed over"] * bool(first)
    is_numbered = not options.wide and _numbers_the_columns(records[first:], options)
    has_header = (has_header or is_numbered) if options.header is None else options.header
    body = records[first + has_header :]
    width = _usual_width(body or records[first:])
    if has_header and is_numbered:
        advice = f"{options.spell('header', False)} reads it as a row"
        notes.append(f"line {records[first].start + 1} only numbers the columns; {advice}")
        return Layout(separator, width, None, notes, records[first].end)
    if not has_header:
        _refuse_ragged(body, width)
        return Layout(separator, width, None, notes, records[first].start)
    header = records[first].cells
    if options.wide and header[0] and _used_width(body) == len(header) + 1:
        raise InvalidInput(
            "rows are one cell longer than the header; give the users' column a name"
        )
    # Separators that trail only the header, or only the rows, add no column.
    if width > len(header) >= _used_width(body):
        header = header + [""] * (width - len(header))
    header = header[: max(width, _used_width([records[first]]))]
    return Layout(separator, len(header), header, notes, records[first].end)


def _split(lines: list[str], separator: str) -> list[Record]:
    """The first records that are not empty."""
    if separator == "::":
        reader = csv.reader(
            (line.replace("::", "\x1f") for line in lines), delimiter="\x1f", quoting=csv.QUOTE_NONE
        )
    else:
        texts = (line.replace("\t", " ").strip() for line in lines) if separator == " " else lines
        reader = csv.reader(texts, delimiter=separator, skipinitialspace=True)
    records: list[Record] = []
    start = 0
    try:
        for row in reader:
            if any(cells := [cell.strip() for cell in row]):
                records.append(Record(start, reader.line_num, cells))
            if len(records) == SAMPLE_ROWS:
                break
            start = reader.line_num
    except csv.Error:  # a huge field, as the wrong separator makes of a wide row
        return records or [Record(start, start + 1, ["?"])]
    return records


def _merit(separator: str, records: list[Record], given: set[str]) -> tuple[bool, ...]:
    """Higher is likelier; a tie goes to the earlier separator."""
    named = any(_is_named(record, given) for record in records[:_MAX_TITLE_ROWS])
    rows = records[len(records) // 2 :]  # past any title
    splits = 2 * sum(len(record.cells) > 1 for record in rows) > len(rows)
    if separator == " ":
        # Only numbers, as in "1 2 3,5", outweigh another separator.
        numbers = all(len(row.cells) > 2 and all(map(is_number, row.cells)) for row in rows)
        return splits, numbers and named, numbers, numbers
    return splits, named, True, (separator != "|" and _usual_width(rows) > 2) or _rated(rows)


def _rated(rows: list[Record]) -> bool:
    return mostly(is_number, [row.cells[2] for row in rows if len(row.cells) > 2])


def _is_named(record: Record, given: set[str]) -> bool:
    known = sum(is_known(cell) or normalised(cell) in given for cell in record.filled[:100])
    return known > 1 and not any(map(is_number, record.cells))


def _first_row(
    records: list[Record], given: set[str], wide: bool, spaced: bool
) -> tuple[int, bool]:
    """Where the table starts, below any title, and whether it starts with a header."""
    width = _usual_width(records[len(records) // 2 :])
    top = records[:_MAX_TITLE_ROWS]
    if not wide:
        full_rows = 0
        for at, record in enumerate(top):
            if _is_named(record, given) and 2 * len(record.cells) > width:
                # A title such as "user item ratings" may stand above the real header.
                return at + any(_is_named(below, given) for below in top[at + 1 : at + 2]), True
            if len(record.filled) >= max(width, 2):
                full_rows += 1
                if full_rows > 1 or any(map(is_number, record.cells[:4])):
                    break
    first = len(list(itertools.takewhile(lambda record: _is_title(record, spaced), top)))
    if first == len(top):
        first = 0
    # A title of several cells shows by the fuller row of words below it.
    for at in range(first + 1, min(first + 4, len(top))):
        above = max(len(record.filled) for record in top[first:at])
        if above + 1 < len(top[at].filled) and not any(map(is_number, top[at].cells)):
            return at, True
    return first, wide or _is_header(records[first].cells, records[first + 1 :])


def _is_title(record: Record, spaced: bool) -> bool:
    text = record.filled[0]
    if record.cells[0].startswith(("# ", "% ")) or (record.cells[0] in ("#", "%") and spaced):
        return True
    is_corner = len(record.cells) == 2 and not record.cells[0]  # of a wide table with one item
    return len(record.filled) == 1 and not is_number(text) and not is_corner


def _is_header(cells: list[str], body: list[Record]) -> bool:
    """A row of words above numbers, unless it is a rating gone wrong, such as `ann,tea,n/a`."""
    if any(is_number(cell) or is_time(cell) for cell in cells):
        return False
    below = [
        [row.cells[at] for row in body if at < len(row.cells)] for at in range(min(len(cells), 9))
    ]
    if any(cell and cell in column for cell, column in zip(cells[:2], below, strict=False)):
        return False
    if is_known(cells[0]) or not body:
        return any(map(is_known, cells))
    return any(
        cell.lower() not in BLANKS and _stands_out(cell, column)
        for cell, column in zip(cells, below, strict=False)
    )


def _stands_out(cell: str, column: list[str]) -> bool:
    """A word above values or times, or above ids that all have digits."""
    if mostly(is_value, column) or mostly(is_time, column):
        return not is_value(cell)
    has_digits = [any(map(str.isdecimal, text)) for text in (cell, *column)]
    return len(column) > 2 and not has_digits[0] and all(has_digits[1:])


def _numbers_the_columns(records: list[Record], options: ReadOptions) -> bool:
    """pandas heads unnamed columns 0,1,2, which could also be user 0's rating of item 1."""
    first, *body = (record.cells for record in records)
    if first != list(map(str, range(len(first)))) or not body:
        return False
    if options.header or any(len(row) > 3 and is_time(row[3]) for row in body):
        return True
    if len(first) > 2 and all("." in "".join(row[2:3]) for row in body):
        return True
    return len(body) > 3 and not any(row[0] == "0" or row[1:2] == ["1"] for row in body)


def _usual_width(records: Sequence[Record]) -> int:
    widths = Counter(len(record.cells) for record in records)
    return widths.most_common(1)[0][0] if widths else 0


def _used_width(records: Sequence[Record]) -> int:
    """The usual width without empty cells at the end."""
    widths = Counter(max(at for at, cell in enumerate(row.cells, 1) if cell) for row in records)
    return widths.most_common(1)[0][0] if widths else 0


def _refuse_ragged(records: list[Record], width: int) -> None:
    """Skipping bad rows must not turn lists of items into a few wrong ratings."""
    widths = [len(record.cells) for record in records]
    if len(set(widths)) > 2 and 2 * widths.count(width) <= len(widths):
        raise InvalidInput(
            f"lines have from {min(widths)} to {max(widths)} fields, so this is not a table; "
            "write one user and one item to a line"
        )
