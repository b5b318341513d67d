"""Roles by position, for columns with no telling names. What does not fit the order is refused."""

from gpucf.errors import InvalidInput
from gpucf.files.cells import (
    BLANKS,
    is_date,
    is_event,
    is_fraction,
    is_number,
    is_small,
    is_time,
    is_value,
    is_value_word,
    mostly,
)
from gpucf.files.given import Roles
from gpucf.files.names import is_known, normalised
from gpucf.files.sheet import Sheet

_FEWEST_FOR_A_PATTERN = 4  # rows


def by_position(sheet: Sheet, named: Roles) -> Roles:
    """User, item, then a value and a timestamp in either order. `named` must agree with that."""
    options = sheet.options
    if "item" not in named and looks_wide(sheet, named):
        raise InvalidInput(
            f"this looks like a table with a column for each item: read it with "
            f"{options.spell('wide')}, or name its columns, as in "
            + options.spell("columns", "user,item,rating")
        )
    roles = _plain_order(sheet, named)
    if roles and _is_one_item(sheet, roles):
        raise InvalidInput(
            "there seems to be no item column, only users, their ratings and times: add one, "
            "or if column 2 holds items, say so with "
            + options.spell("columns", "user,item,timestamp")
        )
    if roles and not _is_catalogue(sheet, named):
        return roles
    if "item" in named and "user" not in named:
        raise InvalidInput(
            f"there is no user column, only {sheet.listing()}: add one, or name it, as in "
            + options.spell("columns", f"user=NAME,item={named['item'] + 1}")
        )
    raise InvalidInput(
        f"expected a user, an item, then perhaps a rating and a time, but found {sheet.listing()}; "
        f"name the columns, as in {options.spell('columns', _likely_order(sheet, named))}"
    )


def looks_wide(sheet: Sheet, named: Roles) -> bool:
    """Nothing but ratings and blanks after the first column, and too many or too odd for rows."""
    if len(sheet.columns) < 2:
        return False
    users, *others = sheet.samples
    cells = [cell for column in others for cell in column if cell.lower() not in BLANKS]
    if not mostly(is_number, cells) or any(mostly(is_time, column) for column in others):
        return False
    if sum(map(any, others)) > 3:
        return True
    if "rating" in named:
        return False
    if sheet.header or not users[0] or is_known(users[0]):  # the ids may be numbers too
        return sheet.is_unique(0) or not all(item.isdecimal() for item in others[0])
    return sum(map(any, others)) == 3 and all(map(is_small, cells)) and sheet.is_unique(0)


def _plain_order(sheet: Sheet, named: Roles) -> Roles | None:
    samples = sheet.samples
    if len(samples) < 2 or any((sheet.header or [])[4:]) or not all(map(_may_be_ids, samples[:2])):
        return None
    roles = {"user": 0, "item": 1}
    by_name = {at: role for role, at in named.items()}
    for at, cells in enumerate(samples[2:4], 2):
        if at in by_name:
            roles.setdefault(by_name[at], at)
        elif mostly(is_time, cells) and "timestamp" not in roles:
            roles["timestamp"] = at
        elif sheet.is_empty(at):
            continue
        elif "rating" not in roles and (any(map(is_value, cells)) or not any(cells)):
            roles["rating"] = at
        elif "rating" not in roles or not _is_remark(samples[roles["rating"]], cells):
            return None
    if _numbers_the_rows(samples[0]) and "rating" in roles and not sheet.header:
        return roles if mostly(is_small, samples[roles["rating"]]) else None
    return roles if all(roles.get(role) == at for role, at in named.items()) else None


def _may_be_ids(cells: list[str]) -> bool:
    return not any(mostly(test, cells) for test in (is_date, is_fraction, is_event))


def _is_remark(values: list[str], cells: list[str]) -> bool:
    """Text after what are plainly ratings, such as a review, can be left out unasked."""
    return mostly(is_small, values) and not mostly(is_number, cells) and not mostly(is_event, cells)


def _numbers_the_rows(cells: list[str]) -> bool:
    counts = ([str(start + row) for row in range(len(cells))] for start in (0, 1))
    return len(cells) >= _FEWEST_FOR_A_PATTERN and cells in counts


def _is_catalogue(sheet: Sheet, named: Roles) -> bool:
    """A list of users or items, one to a row, would pass for ratings by position."""
    if not sheet.header:
        return len(sheet.columns) > 4 and len(sheet) > 20 and sheet.is_unique(0)
    if normalised(sheet.header[0]) == "id":
        return True
    return "rating" not in named and sheet.is_unique(0)


def _is_one_item(sheet: Sheet, roles: Roles) -> bool:
    """In `user,stars,date`, the stars would pass for items."""
    users, items, *_ = sheet.samples
    each_once = len(set(users)) == len(users) >= _FEWEST_FOR_A_PATTERN
    return (
        "rating" not in roles and "timestamp" in roles and each_once and all(map(is_small, items))
    )


def _likely_order(sheet: Sheet, named: Roles) -> str:
    """The roles that the cells suggest. It is only ever advice, so a wrong guess costs little."""
    words = {at: role for role, at in named.items()}

    def assign(role: str, columns: list[int]) -> int:
        free = [at for at in columns if at not in words and any(sheet.samples[at])]
        if role not in named and free:
            words[free[0]] = role
        return next((at for at, word in words.items() if word == role), 0)

    cells = dict(enumerate(sheet.samples[:20]))
    if len(cells) > 2 and _numbers_the_rows(cells[0]):
        words.setdefault(0, "-")
    assign(
        "event",
        [at for at in cells if not _holds_values(cells[at]) and mostly(is_event, cells[at])],
    )
    ids = [at for at in cells if _may_be_ids(cells[at])]
    assign("user", ids)
    item = assign("item", ids)
    assign("timestamp", [at for at in cells if mostly(is_time, cells[at])])
    assign("rating", [at for at in cells if at > item and _holds_values(cells[at])])
    assign("title", [at for at in cells if at == item + 1 and not sheet.is_numeric(at)])
    if not {"user", "item"} <= set(words.values()):
        return "user,item,rating"
    return ",".join(words.get(at, "-") for at in range(max(words) + 1))


def _holds_values(cells: list[str]) -> bool:
    """Ratings and counts come down to small numbers somewhere, which codes need not."""
    small = any(is_number(cell) and len(cell.partition(".")[0]) < 3 for cell in cells)
    return (small and mostly(is_number, cells)) or all(map(is_value_word, cells))
