"""Which column plays which role, going by the names. Where that is in doubt, the reader asks."""

import re
from typing import NamedTuple

from gpucf.errors import InvalidInput
from gpucf.files import cells, names
from gpucf.files.given import Roles, given_roles, suggestion
from gpucf.files.names import ADDING_UP, VALUE_NAMES, normalised, value_kind
from gpucf.files.positions import by_position, looks_wide
from gpucf.files.sheet import Sheet, texts_of

ROLES = ("user", "item", "rating", "timestamp", "event", "title", "clock")


class Columns(NamedTuple):
    roles: Roles  # "rating" is the value's role, whatever its kind
    kind: names.ValueKind | None  # None where there is no value


def rating_columns(sheet: Sheet) -> Columns:
    if sheet.options.column_list:
        roles, word = given_roles(sheet, ROLES, ("user", "item"))
    else:
        roles, word = _found_roles(sheet), "rating"
    is_timed = "timestamp" in roles and not sheet.is_empty(roles["timestamp"])
    unused = () if is_timed else ("timestamp", "clock")
    roles = {role: roles[role] for role in ROLES if role in roles and role not in unused}
    if "rating" not in roles:
        return Columns(roles, None)
    # "rating" names the role, so it leaves the kind to the column's own name.
    named = value_kind(sheet.name(roles["rating"])) or "value"
    return Columns(roles, named if word in ("rating", "value") else VALUE_NAMES[word])


def item_columns(sheet: Sheet) -> Roles:
    if sheet.options.column_list:
        return given_roles(sheet, list(names.ITEM_ROLES), ("item",))[0]
    width = len(sheet.columns)
    if sheet.header and any(map(names.is_known, sheet.header)):
        roles = _named(sheet, names.ITEM_ROLES, [])
        if "item" not in roles and roles.get("title") == 0:  # ratings may name items by title
            roles["item"] = 0
        if "item" in roles and len(roles) > 1:
            return roles
    elif width > 1 and not sheet.is_numeric(1):
        if width < 4 and not sheet.is_numeric(-1) and not sheet.holds(cells.is_date, -1):
            return dict(zip(names.ITEM_ROLES, range(width), strict=False))
        if sheet.is_unique(0) and 2 * len(set(sheet.samples[1])) > len(sheet.samples[1]):
            return {"item": 0, "title": 1}
    raise InvalidInput(
        f"expected an item id with a title or tags, but found {sheet.listing()}; "
        f"name them, as in {sheet.options.spell('columns', 'item,title,tags')}"
    )


def _found_roles(sheet: Sheet) -> Roles:
    values = _named_values(sheet)
    roles = _named(sheet, names.RATING_ROLES, values)
    if sheet.is_export and len(values) == 1 and {"user", "item"} <= roles.keys():
        return roles | {"rating": values[0]}
    # In `user,event,rating`, concerts or meetings are what is rated.
    is_the_item = "item" not in roles and roles.get("event") == 1
    if "event" in roles and (is_the_item or sheet.is_empty(roles["event"])):
        del roles["event"]
    if "user" not in roles or "item" not in roles:
        roles = by_position(sheet, roles | ({"rating": values[0]} if values else {}))
        if not sheet.header:
            return roles
        values = [roles.pop("rating")] if "rating" in roles else []
        values = [at for at in values if not _is_a_flag(sheet, at)]

    # Some columns tell their role by their cells, whatever they are called.
    spare = [at for at in range(len(sheet.columns)) if at not in {*roles.values(), *values}]
    roles |= _time_roles(sheet, roles.get("timestamp"), spare)
    events = [at for at in spare if sheet.holds(cells.is_event, at)]
    if events and all(value_kind(sheet.name(at)) in ADDING_UP for at in values):
        roles.setdefault("event", events[0])
    if "event" not in roles:
        values = values or [
            at for at in spare if _holds_words(sheet, at) and not _is_a_flag(sheet, at)
        ]
    elif not sheet.options.keep_duplicates and _holds_words(sheet, roles["event"]):
        values.append(roles.pop("event"))

    if len(values) > 1:
        raise _tie(sheet, roles, "rating", values)
    if values:
        roles["rating"] = values[0]
        _refuse_ratings_of_events(sheet, roles)
    elif "event" not in roles:
        _refuse_unnamed_value(sheet, roles)
    return roles


def _named(sheet: Sheet, vocabulary: names.Vocabulary, values: list[int]) -> Roles:
    found = names.named_roles(sheet.header or (), vocabulary)
    roles = {role: columns[0] for role, columns in found.items()}
    for role, columns in found.items():
        if len(columns) > 1:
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
        at: names.value_rank(name)
        for at, name in enumerate(sheet.header or ())
        if normalised(name) in VALUE_NAMES
        or (value_kind(name) and any(map(cells.is_value, sheet.samples[at])))
    }
    best = min(ranks.values(), default=0)
    return [at for at, rank in ranks.items() if rank == best]


def _time_roles(sheet: Sheet, named: int | None, spare: list[int]) -> Roles:
    """The named column or the one of dates, and the time of day where that stands apart."""
    dated = [at for at in spare if _holds_times(sheet, at)]
    if named is not None and sheet.holds(cells.is_clock, named):
        return {"timestamp": dated[0], "clock": named} if len(dated) == 1 else {}
    if (day := dated[0] if named is None and len(dated) == 1 else named) is None:
        return {}
    for at in spare:
        if at != day and names.is_time_of(sheet.name(at), sheet.name(day)):
            if sheet.holds(cells.is_clock, at):
                return {"timestamp": day, "clock": at}
            if at in dated:  # whole times say more than their days
                return {"timestamp": at}
    return {"timestamp": day}


def _holds_times(sheet: Sheet, at: int) -> bool:
    """A long number may be any id, so only a name such as `seen_at` makes it a time."""
    name = sheet.name(at)
    test = cells.is_time if re.search(r"[Tt]ime|TIME|_at$|At$", name) else cells.is_date
    return names.is_of_the_row(name) and sheet.holds(test, at)


def _is_a_flag(sheet: Sheet, at: int) -> bool:
    """Among other columns, true or false may say anything, as under `is_mobile`."""
    is_value = len(sheet.columns) == 3 or names.is_opinion(sheet.name(at))
    return sheet.holds(cells.is_truth, at) and not is_value


def _holds_words(sheet: Sheet, at: int) -> bool:
    if not sheet.holds(cells.is_value_word, at):
        return False
    return all(map(cells.is_value_word, filter(None, texts_of(sheet.columns[at].unique()))))


def _refuse_ratings_of_events(sheet: Sheet, roles: Roles) -> None:
    """Beside an event column, a value is an amount. Stars are none, and `word_count` may not be."""
    name = sheet.name(roles["rating"])
    is_total = VALUE_NAMES.get(normalised(name)) in ("total", "value")
    if "event" in roles and not (is_total or value_kind(name) in ADDING_UP):
        raise InvalidInput(
            f"{sheet.label(roles['event'])} names events, but {sheet.label(roles['rating'])} holds "
            f"values: count the events with {suggestion(sheet, roles, without='rating')}, "
            f"or take the values with {suggestion(sheet, roles, without='event')}"
        )


def _refuse_unnamed_value(sheet: Sheet, roles: Roles) -> None:
    """A column of numbers may be the rating under another name, or a price."""
    for at, name in enumerate(sheet.header or ()):
        is_about_a_click = "timestamp" in roles and re.match("([Ii]s|[Hh]as)[_ A-Z]", name)
        if at in roles.values() or names.is_key(name) or sheet.holds(cells.is_time, at):
            continue
        if sheet.is_numeric(at) or (sheet.holds(cells.is_truth, at) and not is_about_a_click):
            wide = f", or use {sheet.options.spell('wide')}" if looks_wide(sheet, roles) else ""
            raise InvalidInput(
                f"no column is named as a rating, but {sheet.label(at)} could be one: use it "
                f"with {suggestion(sheet, roles | {'rating': at})}, or give each row the value 1 "
                f"with {suggestion(sheet, roles)}{wide}"
            )
