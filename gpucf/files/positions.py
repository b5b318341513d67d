"""Roles for columns with no telling names. Only the plain order is taken unasked."""

from collections.abc import Iterable

from gpucf.errors import InvalidInput
from gpucf.files import cells
from gpucf.files.given import Roles
from gpucf.files.names import is_known, normalised
from gpucf.files.sheet import Sheet

_FEWEST_FOR_A_PATTERN = 4  # rows
_NO_IDS = (cells.is_date, cells.is_clock, cells.is_fraction, cells.is_event)


def by_position(sheet: Sheet, named: Roles) -> Roles:
    spell = sheet.options.spell
    if "item" not in named and looks_wide(sheet, named):
        raise InvalidInput(
            f"this looks like a table with a column for each item: read it with {spell('wide')}, "
            f"or name its columns, as in {spell('columns', 'user,item,rating')}"
        )
    roles = _likely_roles(sheet, named)
    is_plain = _is_plain(sheet, roles, named)
    if is_plain and _is_one_item(sheet, roles):
        raise InvalidInput(
            "there seems to be no item column, only users, their ratings and times: add one, "
            f"or if column 2 holds items, say so with {spell('columns', 'user,item,timestamp')}"
        )
    if is_plain and not _is_catalogue(sheet, named):
        return {role: at for role, at in roles.items() if at < 4 or role == "clock"}
    if "item" in named and "user" not in named:
        raise InvalidInput(
            f"there is no user column, only {sheet.listing()}: add one, or name it, as in "
            + spell("columns", f"user=NAME,item={named['item'] + 1}")
        )
    words = {at: role for role, at in roles.items()}
    order = ",".join(words.get(at, "-") for at in range(max(words, default=0) + 1))
    raise InvalidInput(
        f"expected a user, an item, then perhaps a rating and a time, but found {sheet.listing()}; "
        f"name the columns, as in {spell('columns', order if 'item' in roles else 'user,item')}"
    )


def looks_wide(sheet: Sheet, named: Roles) -> bool:
    """Nothing but ratings and blanks after the first column, and too many or too odd for rows."""
    users, *others = sheet.samples or [[]]
    values = [cell for column in others for cell in column if cell.lower() not in cells.BLANKS]
    has_times = any(cells.mostly(cells.is_time, column) for column in others)
    if has_times or not cells.mostly(cells.is_number, values):
        return False
    if (width := sum(map(any, others))) > 3 or "rating" in named:
        return width > 3
    if sheet.header or not users[0] or is_known(users[0]):  # the ids may be numbers too
        return sheet.is_unique(0) or not all(item.isdecimal() for item in others[0])
    return width == 3 and all(map(cells.is_small, values)) and sheet.is_unique(0)


def _likely_roles(sheet: Sheet, named: Roles) -> Roles:
    roles = dict(named)
    columns = range(_numbers_the_rows(sheet), min(len(sheet.columns), 20))

    def assign(role: str, fitting: Iterable[int]) -> None:
        for at in fitting:
            if at not in roles.values():
                roles.setdefault(role, at)

    values = [at for at in columns if _holds_values(sheet.samples[at])]
    ids = [at for at in columns if not any(sheet.holds(test, at) for test in _NO_IDS)]
    assign("event", (at for at in columns if at not in values and sheet.holds(cells.is_event, at)))
    assign("user", ids)
    assign("item", ids)
    assign("timestamp", (at for at in columns if sheet.holds(cells.is_time, at)))
    after_time = [at for at in columns if at - 1 == roles.get("timestamp")]
    assign("clock", (at for at in after_time if sheet.holds(cells.is_clock, at)))
    numbers = [at for at in columns[2:4] if any(map(cells.is_value, sheet.samples[at]))]
    candidates = (
        values if "event" in roles else [*(at for at in values if at < 4), *numbers, *values]
    )
    assign("rating", (at for at in candidates if at > roles.get("item", 0)))
    return roles


def _is_plain(sheet: Sheet, roles: Roles, named: Roles) -> bool:
    """User and item, then a value and a time in either order. A review may follow the ratings."""
    if (roles.get("user"), roles.get("item")) != (0, 1) or any((sheet.header or [])[4:]):
        return False
    if roles.get("event", 4) < 4 and "event" not in named:
        return False
    unassigned = [at for at in range(len(sheet.columns))[2:4] if at not in roles.values()]
    is_rated = roles.get("rating") == 2 and sheet.holds(cells.is_small, 2)
    remarks = [at for at in unassigned if is_rated and not sheet.is_numeric(at)]
    return all(
        sheet.is_empty(at) or (at in remarks and not sheet.holds(cells.is_event, at))
        for at in unassigned
    )


def _holds_values(sample: list[str]) -> bool:
    """Ratings and counts come down to small numbers somewhere, which codes need not."""
    small = any(cells.is_number(cell) and len(cell.partition(".")[0]) < 3 for cell in sample)
    are_words = any(sample) and all(map(cells.is_value_word, sample))
    return are_words or (small and cells.mostly(cells.is_number, sample))


def _numbers_the_rows(sheet: Sheet) -> bool:
    """Users may count up too, but then a rating or a time comes third."""
    if sheet.header or len(sheet.columns) < 3 or len(sheet) < _FEWEST_FOR_A_PATTERN:
        return False
    first = sheet.samples[0]
    counts_up = first in ([str(start + row) for row in range(len(first))] for start in (0, 1))
    thirds = (cells.is_small, cells.is_value_word, cells.is_time)
    return counts_up and any(sheet.samples[2]) and not any(sheet.holds(test, 2) for test in thirds)


def _is_catalogue(sheet: Sheet, named: Roles) -> bool:
    """A list of users or items, one to a row, would pass for ratings by position."""
    if not sheet.header:
        return len(sheet.columns) > 4 and len(sheet) > 20 and sheet.is_unique(0)
    return normalised(sheet.header[0]) == "id" or ("rating" not in named and sheet.is_unique(0))


def _is_one_item(sheet: Sheet, roles: Roles) -> bool:
    """In `user,stars,date`, the stars would pass for items."""
    users, items, *_ = sheet.samples
    each_once = len(set(users)) == len(users) >= _FEWEST_FOR_A_PATTERN
    is_log = "rating" not in roles and "timestamp" in roles
    return is_log and each_once and all(map(cells.is_small, items))
