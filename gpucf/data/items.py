"""Items from Python rows, checked against the limits."""

import reprlib
from collections.abc import Iterable, Mapping
from typing import Any

from gpucf.errors import InvalidInput
from gpucf.limits import MAX_STOCK_CHANGE, MAX_TAGS, MAX_TITLE_LENGTH
from gpucf.results import TAGS_NOT_GIVEN, Item
from gpucf.validation import as_id, as_list, as_text

_DETAILS = frozenset({"title", "tags", "hidden"})
ITEM_KEYS = _DETAILS | {"id", "item"}
_NO_TAG = ("", "(no genres listed)")


def items_from_rows(rows: Any) -> list[Item]:
    if isinstance(rows, Item | Mapping):
        raise InvalidInput(f"expected a list of items, not {reprlib.repr(rows)}")
    items = []
    listed = as_list(rows, "items")
    for number, row in enumerate(listed, 1):
        try:
            items.append(as_item(*_fields(row)))
        except InvalidInput as error:
            raise InvalidInput(
                f"row {number}: {error}" if len(listed) > 1 else str(error)
            ) from None
    found = merged(items)
    hidden = {item.id for item, row in zip(items, listed, strict=True) if _says_hidden(row)}
    return [item.with_extras(hidden=True) if item.id in hidden else item for item in found]


def hidden_among(items: Iterable[Item]) -> tuple[str, ...]:
    if len(hidden := tuple(item.id for item in items if item.hidden)) > MAX_STOCK_CHANGE:
        raise InvalidInput(f"one write may hide {MAX_STOCK_CHANGE:,} items at most; send parts")
    return hidden


def merged(items: Iterable[Item]) -> list[Item]:
    """One per id. Those of one id apply in turn."""
    found: dict[str, Item] = {}
    for item in items:
        found[item.id] = overlaid(item, found[item.id]) if item.id in found else item
    return list(found.values())


def overlaid(item: Item, earlier: Item) -> Item:
    """The earlier description, with what the later one gives."""
    title = earlier.title if item.title is None else item.title
    return Item(item.id, title, earlier.tags if item.tags is TAGS_NOT_GIVEN else item.tags)


def given_tags(item: Item) -> tuple[str, ...] | None:
    return None if item.tags is TAGS_NOT_GIVEN else item.tags


def stored_item(id_: str, title: str | None, tags: list[str] | None = None) -> Item:
    return Item(id_, title, TAGS_NOT_GIVEN if tags is None else tuple(tags))


def as_item(id_: object, title: object = None, tags: object = None) -> Item:
    """Tags are a list, or one text with | between them. What is None stays as it is stored."""
    if title is not None:
        if not isinstance(title, str):
            raise InvalidInput(f"title must be text, not {reprlib.repr(title)}")
        if len(title) > MAX_TITLE_LENGTH:
            raise InvalidInput(f"title is longer than {MAX_TITLE_LENGTH:,} characters")
        title = as_text(title, "title")
    if tags is None or tags is TAGS_NOT_GIVEN:
        return Item(as_id(id_, "item id"), title)
    if isinstance(tags, str):
        listed = [tag.strip() for tag in tags.split("|")]
    else:
        listed = as_list(tags, "tags")
    distinct = dict.fromkeys(as_id(tag, "tag") for tag in listed if tag not in _NO_TAG)
    if len(distinct) > MAX_TAGS:
        raise InvalidInput(f"an item has {len(distinct):,} tags, and the limit is {MAX_TAGS}")
    return Item(as_id(id_, "item id"), title, tuple(distinct))


def _says_hidden(row: Any) -> bool:
    if isinstance(row, Item):
        return row.hidden
    hidden = row.get("hidden") if isinstance(row, Mapping) else None
    if not isinstance(hidden, bool | None):
        raise InvalidInput(f"hidden must be true or false, not {reprlib.repr(hidden)}")
    return bool(hidden)


def _fields(row: Any) -> tuple[Any, ...]:
    if isinstance(row, tuple | list) and 1 <= len(row) <= 3:
        return tuple(row)
    if isinstance(row, Mapping) and (key := row.keys() - _DETAILS) in ({"id"}, {"item"}):
        return row[key.pop()], row.get("title"), row.get("tags")
    raise InvalidInput(f"expected (id, title[, tags]) or those keys, not {reprlib.repr(row)}")
