"""Which column plays which role, going by the names. Where that is in doubt, the reader asks."""

import re
from typing import NamedTuple

from gpucf.errors import InvalidInput
from gpucf.files.cells import is_date, is_event, is_time, is_value, is_value_word, mostly
from gpucf.files.given import Roles, given_roles, suggestion
from gpucf.files.names import (
    ITEM_ROLES,
    RATING_ROLES,
    VALUE_NAMES,
    ValueKind,
    Vocabulary,
    is_known,
    is_of_the_row,
    named_roles,
    normalised,
    value_kind,
    value_rank,
)
from gpucf.files.positions import by_position, looks_wide
from gpucf.files.sheet import Sheet

ROLES = ("user", "item", "rating", "timestamp", "event", "title")

_ROW_NUMBERS = ("", "index", "unnamed0", "indexlevel0")  # as pandas names them


class Columns(NamedTuple):
    roles: Roles  # "rating" is the value's role, whatever its kind
    kind: ValueKind | None  # None where there is no value


def rating_columns(sheet: Sheet) -> Columns:
    word = "rating"
    if sheet.options.column_list:
        roles, word = given_roles(sheet, ROLES, ("user", "item"))
    else:
        roles = _found_roles(sheet)
    roles = {role: roles[role] for role in ROLES if role in roles}
    if "rating" not in roles:
        return Columns(roles, None)
    # "rating" names the role, so it leaves the kind to the column's own name.
    named = value_kind(sheet.name(roles["rating"])) or "value"
    return Columns(roles, named if word in ("rating", "value") else VALUE_NAMES[word])


def item_columns(sheet: Sheet) -> Roles:
    if sheet.options.column_list:
        return given_roles(sheet, list(ITEM_ROLES), ("item",))[0]
    width = len(sheet.columns)
    if sheet.header and any(map(is_known, sheet.header)):
        roles = _named(sheet, ITEM_ROLES)
        if "item" not in roles and roles.get("title") == 0:  # ratings may name items by title
            roles["item"] = 0
        if "item" in roles and len(roles) > 1:
            return roles
    elif width > 1 and not sheet.is_numeric(1):
        if width < 4 and not sheet.is_numeric(width - 1) and not mostly(is_date, sheet.samples[-1]):
            return dict(zip(ITEM_ROLES, range(width), strict=False))
        if sheet.is_unique(0) and 2 * len(set(sheet.samples[1])) > len(sheet.samples[1]):
            return {"item": 0, "title": 1}
    raise InvalidInput(
        f"expected an item id with a title or tags, but found {sheet.listing()}; "
        f"name them, as in {sheet.options.spell('columns', 'item,title,tags')}"
    )


def _found_roles(sheet: Sheet) -> Roles:
    roles = _named(sheet, RATING_ROLES)
    values = _named_values(sheet)
    if sheet.is_export and len(values) == 1 and {"user", "item"} <= roles.keys():
        return roles | {"rating": values[0]}
    if "event" in roles and (sheet.is_empty(roles["event"]) or _is_the_item(roles)):
        del roles["event"]
    if "user" not in roles or "item" not in roles:
        roles = by_position(sheet, roles | ({"rating": values[0]} if values else {}))
        if "event" not in roles:
            return roles
        values = [roles.pop("rating")] if "rating" in roles else []

    # Some columns tell their role by their cells, whatever they are called.
    spare = [at for at in range(len(sheet.columns)) if at not in {*roles.values(), *values}]
    if len(dates := [at for at in spare if _holds_times(sheet, at)]) == 1:
        roles.setdefault("timestamp", dates[0])
    events = [at for at in spare if mostly(is_event, sheet.samples[at])]
    if events and all(value_kind(sheet.name(at)) == "quantity" for at in values):
        roles.setdefault("event", events[0])
    if "event" not in roles:
        values = values or [at for at in spare if _holds_value_words(sheet, at)]
    elif not sheet.options.keep_duplicates and _holds_value_words(sheet, roles["event"]):
        values.append(roles.pop("event"))

    if len(values) > 1:
        raise _tie(sheet, roles, "rating", values)
    if values:
        roles["rating"] = values[0]
        _refuse_ratings_of_events(sheet, roles)
    elif "event" not in roles:
        _refuse_unnamed_value(sheet, roles)
    return roles


def _is_the_item(roles: Roles) -> bool:
    """In `user,event,rating`, concerts or meetings are what is rated."""
    return "item" not in roles and roles["event"] == 1


def _named(sheet: Sheet, vocabulary: Vocabulary) -> Roles:
    found = named_roles(sheet.header or (), vocabulary)
    roles = {role: columns[0] for role, columns in found.items()}
    for role, columns in found.items():
        if len(columns) > 1:
            values = _named_values(sheet) if vocabulary is RATING_ROLES else []
            raise _tie(sheet, roles | ({"rating": values[0]} if values else {}), role, columns)
    return roles


def _tie(sheet: Sheet, roles: Roles, role: str, columns: list[int]) -> InvalidInput:
    first, second = columns[:2]
    return InvalidInput(
        f"both {sheet.label(first)} and {sheet.label(second)} could be the {role}; choose with "
        f"{suggestion(sheet, roles | {role: first})} or {suggestion(sheet, roles | {role: second})}"
    )


def _named_values(sheet: Sheet) -> list[int]:
    """The columns whose names have the best claim to be the value."""
    ranks = {
        at: value_rank(name)
        for at, name in enumerate(sheet.header or ())
        if normalised(name) in VALUE_NAMES
        or (value_kind(name) and any(map(is_value, sheet.samples[at])))
    }
    best = min(ranks.values(), default=0)
    return [at for at, rank in ranks.items() if rank == best]


def _holds_times(sheet: Sheet, at: int) -> bool:
    """A long number may be any id, so only a name such as `seen_at` makes it a time."""
    name = sheet.name(at)
    test = is_time if re.search(r"[Tt]ime|TIME|_at$|At$", name) else is_date
    return is_of_the_row(name) and mostly(test, sheet.samples[at])


def _holds_value_words(sheet: Sheet, at: int) -> bool:
    if not mostly(is_value_word, sheet.samples[at]):
        return False
    return all(is_value_word(cell) or cell == sheet.name(at) for cell in sheet.distinct(at))


def _refuse_ratings_of_events(sheet: Sheet, roles: Roles) -> None:
    """Beside an event column, a value is an amount. Stars are none, and `word_count` may not be."""
    name = sheet.name(roles["rating"])
    is_amount = value_kind(name) == "quantity" or (
        VALUE_NAMES.get(normalised(name)) in ("total", "value")
    )
    if "event" in roles and not is_amount:
        raise InvalidInput(
            f"{sheet.label(roles['event'])} names events, but {sheet.label(roles['rating'])} holds "
            f"values: count the events with {suggestion(sheet, roles, without='rating')}, "
            f"or take the values with {suggestion(sheet, roles, without='event')}"
        )


def _refuse_unnamed_value(sheet: Sheet, roles: Roles) -> None:
    """A column of numbers may be the rating under another name, or a price."""
    for at, name in enumerate(sheet.header or ()):
        is_key = normalised(name) in _ROW_NUMBERS or name.endswith(("id", "Id", "ID", "No", "_no"))
        if at in roles.values() or is_key or mostly(is_time, sheet.samples[at]):
            continue
        if sheet.is_numeric(at):
            raise InvalidInput(
                f"no column is named as a rating, but {sheet.label(at)} holds numbers: use it "
                f"with {suggestion(sheet, roles | {'rating': at})}, or give each row the value 1 "
                f"with {suggestion(sheet, roles)}"
                + f", or use {sheet.options.spell('wide')}"
                * looks_wide(sheet, roles)
            )
