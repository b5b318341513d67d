"""Which column plays which role. Where that is in doubt, the answer is an error."""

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


def rating_columns(sheet: Sheet, entries: Sequence[str]) -> Roles:
    if entries:
        return _given(sheet, entries, RATING_ROLES, ("user", "item"))
    roles = _named(sheet, RATING_ROLES)
    if "item" not in roles and _looks_wide(sheet):
        raise InvalidInput(
            "this looks like a table with a column for each item: read it with --wide, "
            "or name its columns, as in --columns user,item,rating"
        )
    if "user" in roles and "item" in roles:
        _refuse_unnamed_rating(sheet, roles)
        return roles
    return _by_position(sheet, roles)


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
    elif width in (2, 3) and not any(mostly(is_number, cells) for cells in sheet.samples[1:]):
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


def _looks_wide(sheet: Sheet) -> bool:
    """One row per user, and nothing but ratings and blanks after the first column."""
    if len(sheet.columns) < 2:
        return False
    users, *others = sheet.samples
    cells = [cell for column in others for cell in column if cell.lower() not in BLANKS]
    if not mostly(is_number, cells) or any(mostly(is_time, column) for column in others):
        return False
    if len(others) > 3 or "rating" not in named_roles(sheet.header or (), RATING_ROLES):
        unique = 10 * len(set(users)) > 9 * len(users)
        titled = sheet.header is not None or not users[0] or is_known(users[0])
        # A bare matrix starts with ratings, which repeat.
        bare = len(others) > 3 and all(is_number(user) for user in users if user)
        return bare or (unique and (titled or len(others) > 2))
    return False


def _refuse_unnamed_rating(sheet: Sheet, roles: Roles) -> None:
    """A column of numbers may be the rating under another name, or a price."""
    if "rating" in roles or not sheet.header:
        return
    for at, (name, cells) in enumerate(zip(sheet.header, sheet.samples, strict=True)):
        key = normalised(name)
        is_key = key in ("", "index", "unnamed", "unnamed0", "indexlevel0") or name.endswith(
            ("id", "Id", "ID")
        )
        if at in roles.values() or is_key or mostly(is_time, cells):
            continue
        if mostly(is_number, cells):
            pair = f"user={roles['user'] + 1},item={roles['item'] + 1}"
            raise InvalidInput(
                f"no column is named as a rating, but {sheet.label(at)} holds numbers: use it "
                f"with --columns {pair},rating={at + 1}, or give each pair the value 1 with "
                f"--columns {pair}"
            )


def _by_position(sheet: Sheet, named: Roles) -> Roles:
    """User, item, then a rating and a timestamp in either order, as far as the names agree."""
    width = len(sheet.columns)
    roles = {"user": 0, "item": 1}
    by_name = {at: role for role, at in named.items()}
    for at in range(2, min(width, 4)):
        cells = sheet.samples[at]
        if at in by_name:
            roles.setdefault(by_name[at], at)
        elif mostly(is_time, cells):
            roles.setdefault("timestamp", at)
        elif (at == 2 and any(cells)) or mostly(is_number, cells):
            roles.setdefault("rating", at)
    agrees = all(roles.get(role) == at for role, at in named.items())
    ratings = sheet.samples[roles["rating"]] if "rating" in roles else []
    is_text = any(ratings) and not any(map(is_number, ratings))
    if width < 2 or not agrees or is_text or (sheet.header and width > 4):
        raise InvalidInput(
            f"expected a user, an item and perhaps a rating, but found {_listing(sheet)}; "
            "if these are ratings, name the columns, as in --columns item,user,-,rating"
        )
    return {role: roles[role] for role in RATING_ROLES if role in roles}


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
