"""Which column plays which role. Where that is in doubt, the answer is an error."""

import re
import reprlib
from collections.abc import Sequence

from gpucf.errors import InvalidInput
from gpucf.files.names import (
    BLANKS,
    ITEM_ROLES,
    RATING_ROLES,
    Vocabulary,
    is_known,
    is_number,
    is_time,
    mostly,
    named_roles,
    normalised,
)
from gpucf.files.sheet import Sheet

Roles = dict[str, int]

_UNUSED = ("", "-", "_", "skip")
_SMALL = re.compile(r"-?(\d|10)([.,]\d+)?")
_ROW_NUMBERS = ("", "index", "unnamed0", "indexlevel0")  # as pandas names them


def rating_columns(sheet: Sheet, entries: Sequence[str]) -> Roles:
    if entries:
        return _given(sheet, entries, RATING_ROLES, ("user", "item"))
    roles = _named(sheet, RATING_ROLES)
    if "user" in roles and "item" in roles:
        _refuse_unnamed_rating(sheet, roles)
        return roles
    if "item" not in roles and _looks_wide(sheet, roles):
        raise InvalidInput(
            "this looks like a table with a column for each item: read it with --wide, "
            "or name its columns, as in --columns user,item,rating"
        )
    guessed = _by_position(sheet, roles)
    if guessed is None or _looks_like_a_catalogue(sheet, roles):
        raise InvalidInput(
            f"expected a user, an item and perhaps a rating, but found {_listing(sheet)}; "
            "if these are ratings, name the columns, as in --columns item,user,-,rating"
        )
    return guessed


def item_columns(sheet: Sheet, entries: Sequence[str]) -> Roles:
    if entries:
        return _given(sheet, entries, ITEM_ROLES, ("item",))
    width = len(sheet.columns)
    if sheet.header and any(map(is_known, sheet.header)):
        roles = _named(sheet, ITEM_ROLES)
        if "item" not in roles and roles.get("title") == 0:  # ratings may name items by title
            roles["item"] = 0
        if "item" in roles and len(roles) > 1:
            return roles
    elif width in (2, 3) and not any(map(sheet.is_numeric, range(1, width))):
        return dict(zip(ITEM_ROLES, range(width), strict=False))
    raise InvalidInput(
        f"expected an item id with a title or tags, but found {_listing(sheet)}; "
        "name them, as in --columns item,title,tags"
    )


def _named(sheet: Sheet, vocabulary: Vocabulary) -> Roles:
    found = named_roles(sheet.header or (), vocabulary)
    for role, (first, *others) in found.items():
        if others:
            raise InvalidInput(
                f"both {sheet.label(first)} and {sheet.label(others[0])} could be the {role}; "
                "choose with --columns"
            )
    return {role: columns[0] for role, columns in found.items()}


def _looks_wide(sheet: Sheet, named: Roles) -> bool:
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
    return sum(map(any, others)) == 3 and all(map(_SMALL.fullmatch, cells)) and sheet.is_unique(0)


def _looks_like_a_catalogue(sheet: Sheet, named: Roles) -> bool:
    """A list of users or items, one to a row, would pass for ratings by position."""
    if not sheet.header:
        return len(sheet.columns) > 4 and len(sheet) > 20 and sheet.is_unique(0)
    if normalised(sheet.header[0]) == "id":
        return True
    return "rating" not in named and sheet.is_unique(0)


def _refuse_unnamed_rating(sheet: Sheet, roles: Roles) -> None:
    """A column of numbers may be the rating under another name, or a price."""
    if "rating" in roles or not sheet.header:
        return
    for at, (name, cells) in enumerate(zip(sheet.header, sheet.samples, strict=True)):
        is_key = normalised(name) in _ROW_NUMBERS or name.endswith(("id", "Id", "ID"))
        if at in roles.values() or is_key or mostly(is_time, cells):
            continue
        if mostly(is_number, cells):
            pair = f"user={roles['user'] + 1},item={roles['item'] + 1}"
            raise InvalidInput(
                f"no column is named as a rating, but {sheet.label(at)} holds numbers: use it "
                f"with --columns {pair},rating={at + 1}, or give each pair the value 1 with "
                f"--columns {pair}" + ", or use --wide" * _looks_wide(sheet, roles)
            )


def _by_position(sheet: Sheet, named: Roles) -> Roles | None:
    """User, item, then a rating and a timestamp in either order, if the names agree."""
    width = len(sheet.columns)
    roles = {"user": 0, "item": 1}
    by_name = {at: role for role, at in named.items()}
    for at in range(2, min(width, 4)):
        cells = sheet.samples[at]
        if at in by_name:
            roles.setdefault(by_name[at], at)
        elif mostly(is_time, cells):
            roles.setdefault("timestamp", at)
        elif "rating" not in roles and _may_be_ratings(sheet, at):
            roles["rating"] = at
        elif not sheet.header and width == 4 and mostly(str.isdecimal, cells):
            roles.setdefault("timestamp", at)
    agrees = all(roles.get(role) == at for role, at in named.items())
    ratings = sheet.samples[roles["rating"]] if "rating" in roles else []
    is_text = len(ratings) > 1 and any(ratings) and not any(map(is_number, ratings))
    if width < 2 or not agrees or is_text or (sheet.header and any(sheet.header[4:])):
        return None
    return {role: roles[role] for role in RATING_ROLES if role in roles}


def _may_be_ratings(sheet: Sheet, at: int) -> bool:
    """Anything in the third column counts, so that what is no number is reported."""
    if at == 2:
        return any(sheet.samples[at]) or not sheet.is_empty(at)
    return sheet.is_numeric(at)


def _given(
    sheet: Sheet, entries: Sequence[str], vocabulary: Vocabulary, required: Sequence[str]
) -> Roles:
    if all("=" in entry for entry in entries):
        pairs = [entry.split("=", 1) for entry in entries]
        chosen = [(_role(role, vocabulary), _find(sheet, name.strip())) for role, name in pairs]
    elif all(entry.lower() in (*vocabulary, *_UNUSED) for entry in entries):
        chosen = _in_file_order(sheet, [entry.lower() for entry in entries], vocabulary)
    elif len(entries) <= len(vocabulary):
        listed = zip(vocabulary, entries, strict=False)
        chosen = [(role, _find(sheet, name)) for role, name in listed if name not in _UNUSED]
    else:
        raise InvalidInput(f"--columns takes the roles {', '.join(vocabulary)}, and - to skip one")
    roles = dict(chosen)
    # Only an item's title may double as its id.
    columns = [at for role, at in chosen if role != "title"]
    if len(roles) < len(chosen) or len(set(columns)) < len(columns):
        raise InvalidInput("--columns gives a role or a column twice")
    if missing := [role for role in required if role not in roles]:
        raise InvalidInput(f"--columns does not say which column is the {missing[0]}")
    return {role: roles[role] for role in vocabulary if role in roles}


def _in_file_order(sheet: Sheet, words: list[str], vocabulary: Vocabulary) -> list[tuple[str, int]]:
    if len(words) > len(sheet.columns):
        raise InvalidInput(f"--columns lists {len(words)} columns, but found {_listing(sheet)}")
    chosen = [(word, at) for at, word in enumerate(words) if word not in _UNUSED]
    header = [name.lower() for name in sheet.header or ()]
    for role, at in chosen:
        if role in header and header[at] != role:  # the words could be roles or names
            raise InvalidInput(
                f"--columns makes {sheet.label(at)} the {role}, but another column has that "
                "name; write pairs, as in --columns user=NAME,item=NAME,rating=NAME"
            )
    return chosen


def _role(word: str, vocabulary: Vocabulary) -> str:
    if (role := word.strip().lower()) not in vocabulary:
        raise InvalidInput(f"--columns takes the roles {', '.join(vocabulary)}, not {word!r}")
    return role


def _find(sheet: Sheet, name: str) -> int:
    """A column by its name or its number, counted from 1."""
    header = sheet.header or []
    if name in header:
        return header.index(name)
    if name.isdecimal() and len(name) < 9 and 1 <= int(name) <= len(sheet.columns):
        return int(name) - 1
    if (key := normalised(name)) and key in (keys := [normalised(cell) for cell in header]):
        return keys.index(key)
    raise InvalidInput(f"--columns names {name!r}, but found {_listing(sheet)}")


def _listing(sheet: Sheet) -> str:
    if sheet.header:
        return f"the columns {reprlib.repr(sheet.header)}"
    return f"no header and rows like {reprlib.repr([c for s in sheet.samples for c in s[:1]])}"
