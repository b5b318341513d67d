"""Where the table is in separated text, judged from its first rows: separator, title and header."""

from itertools import takewhile
from statistics import mode
from typing import NamedTuple

from gpucf.errors import InvalidInput
from gpucf.files.cells import BLANKS, is_number, is_time, is_value, mostly
from gpucf.files.names import is_known, normalised
from gpucf.files.read_options import ReadOptions
from gpucf.files.report import counted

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

Row = list[str]


class Layout(NamedTuple):
    separator: str
    width: int
    header: Row | None
    rows_above: int  # the first row of data
    notes: list[str]


def find_layout(splits: dict[str, list[Row]], options: ReadOptions) -> Layout:
    """`splits` holds the first rows that are not empty, trimmed, as each separator divides them."""
    given = {normalised(entry.split("=")[-1]) for entry in options.column_list}
    given = {name for name in given if name and not name.isdecimal()}
    separator = max(splits, key=lambda mark: _merit(mark, splits[mark], given))
    if not (rows := splits[separator]):
        raise InvalidInput("is empty")
    first, has_header = _table_start(rows, given, options.wide)
    notes = [f"{counted(first, 'title row')} passed over"] if first else []
    header, *body = rows[first:]
    if options.header is not False and not options.wide and _numbers_the_columns(header, body):
        advice = f"{options.spell('header', False)} reads it as a row"
        notes.append(f"the first row only numbers the columns; {advice}")
        return Layout(separator, len(header), None, first + 1, notes)
    if not (has_header if options.header is None else options.header):
        return Layout(separator, _regular_width(rows[first:]), None, first, notes)
    width, used = mode(map(len, body or [header])), mode(map(_used_width, body or [header]))
    if options.wide and header[0] and used == len(header) + 1:
        raise InvalidInput("rows are one cell longer than the header; name the users' column")
    # Separators that trail only the header, or only the rows, add no column.
    if width > len(header) >= used:
        header = header + [""] * (width - len(header))
    header = header[: max(width, _used_width(header))]
    return Layout(separator, len(header), header, first + 1, notes)


def _merit(separator: str, rows: list[Row], given: set[str]) -> tuple[bool, ...]:
    """Higher is likelier; a tie goes to the earlier separator."""
    named = any(_is_named(row, given) for row in rows[:_MAX_TITLE_ROWS])
    rows = rows[len(rows) // 2 :]  # past any title
    splits = 2 * sum(len(row) > 1 for row in rows) > len(rows)
    if separator == " ":  # only numbers, as in "1 2 3,5", outweigh another separator
        numbers = all(len(row) > 2 and all(map(is_number, row)) for row in rows)
        return splits, numbers and named, numbers, numbers
    thirds = [row[2] for row in rows if len(row) > 2]
    has_three = separator != "|" and mode(list(map(len, rows)) or [0]) > 2
    return splits, named, True, has_three or mostly(is_number, thirds)


def _is_named(row: Row, given: set[str]) -> bool:
    known = sum(is_known(cell) or normalised(cell) in given for cell in _filled(row)[:100])
    return known > 1 and not any(map(is_number, row))


def _table_start(rows: list[Row], given: set[str], wide: bool) -> tuple[int, bool]:
    """The table's first row, below any title, and whether that is a header."""
    width, top = mode(map(len, rows[len(rows) // 2 :])), rows[:_MAX_TITLE_ROWS]
    full_rows = 0
    for at, row in enumerate([] if wide else top):
        if _is_named(row, given) and 2 * len(row) > width:
            # A title such as "user item ratings" may stand above the real header.
            return at + any(_is_named(below, given) for below in top[at + 1 : at + 2]), True
        if len(_filled(row)) >= max(width, 2):
            full_rows += 1
            if full_rows > 1 or any(map(is_number, row[:4])):
                break
    first = len(list(takewhile(_is_title, top))) % len(top)
    # A title of several cells shows by the fuller row of words below it.
    for at, row in enumerate(top[first + 1 : first + 4], first + 1):
        above = max(len(_filled(title)) for title in top[first:at])
        if above + 1 < len(_filled(row)) and not any(map(is_number, row)):
            return at, True
    return first, wide or _is_header(rows[first], rows[first + 1 :])


def _is_title(row: Row) -> bool:
    is_comment = " ".join(row).startswith(("# ", "% ")) and not any(map(is_known, row[1:]))
    is_corner = len(row) == 2 and not row[0]  # of a wide table with one item
    text, *more = _filled(row)
    return is_comment or not (more or is_number(text) or is_corner)


def _is_header(cells: Row, body: list[Row]) -> bool:
    """A row of words above numbers, unless it is a rating gone wrong, such as `ann,tea,n/a`."""
    columns = [[row[at] for row in body if at < len(row)] for at in range(min(len(cells), 9))]
    heads = list(zip(cells, columns, strict=False))
    is_repeated = any(cell and cell in column for cell, column in heads[:2])
    if is_repeated or any(is_number(cell) or is_time(cell) for cell in cells):
        return False
    if is_known(cells[0]) or not body:
        return any(map(is_known, cells))
    return any(cell.lower() not in BLANKS and _stands_out(cell, column) for cell, column in heads)


def _stands_out(cell: str, column: list[str]) -> bool:
    """A word above values or times, or above ids that all have digits."""
    if mostly(is_value, column) or mostly(is_time, column):
        return not is_value(cell)
    has_digits = [any(map(str.isdecimal, text)) for text in (cell, *column)]
    return len(column) > 2 and not has_digits[0] and all(has_digits[1:])


def _numbers_the_columns(first: Row, body: list[Row]) -> bool:
    """pandas heads unnamed columns 0,1,2, which could also be user 0's rating of item 1."""
    if first != list(map(str, range(len(first)))) or not body:
        return False
    has_times = any(len(row) > 3 and is_time(row[3]) for row in body)
    has_fractions = all("." in "".join(row[2:3]) for row in body)
    recurs = any(row[0] == "0" or row[1:2] == ["1"] for row in body)
    return has_times or has_fractions or (len(body) > 3 and not recurs)


def _regular_width(rows: list[Row]) -> int:
    """Skipping bad rows must not turn lists of items into a few wrong ratings."""
    widths = list(map(len, rows))
    if len(set(widths)) > 2 and 2 * widths.count(mode(widths)) <= len(widths):
        raise InvalidInput(
            f"lines have from {min(widths)} to {max(widths)} fields, so this is not a table; "
            "write one user and one item to a line"
        )
    return mode(widths)


def _used_width(row: Row) -> int:
    return max(at for at, cell in enumerate(row, 1) if cell)


def _filled(row: Row) -> Row:
    return list(filter(None, row))
