"""The roles of columns as the caller gave them, and how to suggest such a list."""

from collections.abc import Sequence

from gpucf.errors import InvalidInput
from gpucf.files.names import VALUE_NAMES, normalised
from gpucf.files.sheet import Sheet

Roles = dict[str, int]  # each role's column
Choices = list[tuple[str, int]]  # the caller's word for a role, and the column

_UNUSED = ("", "-", "_", "skip")


def given_roles(sheet: Sheet, roles: Sequence[str], required: Sequence[str]) -> tuple[Roles, str]:
    """The roles, and the word by which the value was called: `rating`, `quantity` or the like."""
    option = sheet.options.name("columns")
    words = {role: role for role in roles}
    if "rating" in roles:
        words |= dict.fromkeys(VALUE_NAMES, "rating")
    chosen = _choices(sheet, roles, required, words)
    if unknown := [word for word, _ in chosen if word not in words]:
        raise InvalidInput(f"{option} takes the roles {', '.join(roles)}, not {unknown[0]!r}")
    found = {words[word]: at for word, at in chosen}
    columns = [at for word, at in chosen if word != "title"]  # an id may double as the title
    if len(found) < len(chosen) or len(set(columns)) < len(columns):
        raise InvalidInput(f"{option} gives a role or a column twice")
    if missing := [role for role in required if role not in found]:
        raise InvalidInput(f"{option} does not say which column is the {missing[0]}")
    value_word = next((word for word, _ in chosen if word in VALUE_NAMES), "rating")
    return {role: found[role] for role in roles if role in found}, value_word


def suggestion(sheet: Sheet, roles: Roles, without: str = "") -> str:
    """What the caller would write to get these roles."""
    pairs = (f"{role}={at + 1}" for role, at in roles.items() if role != without)
    return sheet.options.spell("columns", ",".join(pairs))


def _choices(
    sheet: Sheet, roles: Sequence[str], required: Sequence[str], words: dict[str, str]
) -> Choices:
    entries = sheet.options.column_list
    if all("=" in entry for entry in entries):
        pairs = [entry.split("=", 1) for entry in entries]
        return [(word.strip().lower(), _find(sheet, name.strip())) for word, name in pairs]
    listed = [(word.lower(), at) for at, word in enumerate(entries) if word.lower() not in _UNUSED]
    used = {word for word, _ in listed}
    header = [name.lower() for name in sheet.header or ()]
    are_names = used <= set(header)
    if used <= words.keys() and (used >= set(required) or not are_names):
        if are_names and not used <= {"user", "item", "rating", "timestamp", "title", "tags"}:
            return [(word, header.index(word)) for word, _ in listed]  # as in user,item,plays
        _check_file_order(sheet, listed, header)
        return listed
    if len(entries) > len(roles):
        raise InvalidInput(
            f"{sheet.options.name('columns')} takes the roles {', '.join(roles)}, and - to skip one"
        )
    return [(roles[at], _find(sheet, entries[at])) for _, at in listed]


def _check_file_order(sheet: Sheet, listed: Choices, header: list[str]) -> None:
    options = sheet.options
    if (count := len(options.column_list)) > len(sheet.columns):
        raise InvalidInput(
            f"{options.name('columns')} lists {count} columns, but found {sheet.listing()}"
        )
    for word, at in listed:
        if word in header and header[at] != word:  # the words could be roles or names
            raise InvalidInput(
                f"{options.name('columns')} makes {sheet.label(at)} the {word}, but another column "
                f"has that name; write pairs, as in {options.spell('columns', f'{word}=NAME,...')}"
            )


def _find(sheet: Sheet, name: str) -> int:
    """A column by its name or its number, counted from 1."""
    header = sheet.header or []
    if name in header:
        return header.index(name)
    if name.isdecimal() and len(name) < 9 and 1 <= int(name) <= len(sheet.columns):
        return int(name) - 1
    if (key := normalised(name)) and key in (keys := [normalised(cell) for cell in header]):
        return keys.index(key)
    option = sheet.options.name("columns")
    raise InvalidInput(f"{option} names {name!r}, but found {sheet.listing()}")
