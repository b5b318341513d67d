"""Items' titles and tags, from a file of their own or from a column beside the ratings."""

import ast
import html
import re
from collections import Counter
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa

from gpucf.data.items import as_item
from gpucf.errors import InvalidInput
from gpucf.files.columns import item_columns
from gpucf.files.export import tags_from, unescaped
from gpucf.files.given import Roles
from gpucf.files.names import HIDDEN, normalised, title_names
from gpucf.files.sheet import Fault, Mask, Sheet, as_text, is_text, texts_of
from gpucf.files.values import Coded, coded, read_ids
from gpucf.limits import MAX_TAGS
from gpucf.results import Item

_TAG_SEPARATORS = "|;,"  # the first that the column holds; the later ones may be part of a tag
_REVIEW = re.compile(r"review(s|text|body|content)?|text|body|comments?|summary")


def items_of(sheet: Sheet) -> list[Item]:
    if sheet.options.wide:
        raise InvalidInput(f"{sheet.options.spell('wide')} applies to ratings, not to items")
    roles = item_columns(sheet)
    ids = read_ids(sheet, roles["item"], "item id")
    if is_own := HIDDEN in (sheet.header or ()):
        titles, cells = (_verbatim(sheet, roles.get(role)) for role in ("title", "tags"))
        tags = [None if cell is None else tags_from(cell) for cell in cells]
    else:
        titles, tags = _cells(sheet, roles.get("title")), _tags(sheet, roles)
    rows: list[Item] = []
    causes: dict[int, str] = {}
    for row in np.flatnonzero(ids.codes >= 0).tolist():
        try:
            rows.append(as_item(ids.distinct[ids.codes[row]], titles[row] or None, tags[row]))
        except InvalidInput as error:
            causes[row] = str(error)
    sheet.settle([ids.fault, Fault(np.array(list(causes), np.intp), causes.__getitem__)])
    items = {item.id: item for item in rows}
    if is_own:
        flags = texts_of(sheet.columns[(sheet.header or []).index(HIDDEN)])
        marked = ids.codes[np.array([flag.lower() == "true" for flag in flags], bool)]
        hidden = {ids.distinct[code] for code in marked.tolist() if code >= 0}
        return [i.with_extras(hidden=True) if i.id in hidden else i for i in items.values()]
    if len(items) == len(rows) or "tags" not in roles or any(len(item.tags) > 1 for item in rows):
        return list(items.values())
    # Where each row holds one tag, an item gets those of all its rows, the commonest first.
    pools: dict[str, list[str]] = {id_: [] for id_ in items}
    for (id_, tag), _ in Counter((id_, tag) for id_, _, own in rows for tag in own).most_common():
        pools[id_].append(tag)
    return [item._replace(tags=tuple(pools[id_][:MAX_TAGS])) for id_, item in items.items()]


def _cells(sheet: Sheet, at: int | None) -> list[Any]:
    if at is None:
        return [None] * len(sheet)
    if pa.types.is_nested((column := sheet.columns[at]).type):
        return [[tag for tag in cell or () if tag is not None] for cell in column.to_pylist()]
    return texts_of(column)


def _verbatim(sheet: Sheet, at: int | None) -> list[Any]:
    if at is None or not is_text(sheet.columns[at]):
        return [None] * len(sheet) if at is None else texts_of(sheet.columns[at])
    cells = sheet.columns[at].fill_null("").to_pylist()
    return list(map(unescaped, cells)) if sheet.separator else list(cells)


def _tags(sheet: Sheet, roles: Roles) -> list[Any]:
    cells = _cells(sheet, at := roles.get("tags"))
    if at is None or pa.types.is_nested(sheet.columns[at].type):
        return cells
    joined = html.unescape(" ".join(set(cells)))  # the semicolon of &amp; separates nothing
    separator = next((mark for mark in _TAG_SEPARATORS if mark in joined), "|")
    if sheet.name(at).endswith(":token_seq"):  # RecBole's mark for words between spaces
        separator = " "
    elif sheet.name(at).lower() == "tag" and not sheet.is_unique(roles["item"]):
        separator = "|"  # one tag to a row, as people typed it
    return [_split(cell, separator) for cell in cells]


def _split(text: str, separator: str) -> list[str]:
    """Also takes a list written as text, as Python, JSON or Postgres write one."""
    if text[:1] + text[-1:] in ("[]", "{}"):
        with suppress(ValueError, SyntaxError, TypeError, KeyError, RecursionError, MemoryError):
            listed = ast.literal_eval(f"[{text[1:-1]}]")
            return [str(tag["name"] if isinstance(tag, dict) else tag).strip() for tag in listed]
        return [tag.strip(" '\"") for tag in text[1:-1].split(",")]
    return [tag.strip() for tag in text.split(separator)]


def titles_beside(
    sheet: Sheet, roles: Roles, items: Coded, keep: Mask
) -> tuple[Roles, dict[str, str]]:
    """The column of titles, and each item's. A review's heading differs from row to row."""
    if sheet.options.column_list:
        return {}, _commonest(sheet, roles["title"], items, keep)[0] if "title" in roles else {}
    names = [normalised(name) for name in sheet.header or ()]
    for name in title_names(sheet.name(roles["item"])):
        if name not in names or (at := names.index(name)) in roles.values() or sheet.is_numeric(at):
            continue
        titles, agreement = _commonest(sheet, at, items, keep)
        if agreement is None:  # no item has two rows, so only the names can tell
            is_bare = name in ("title", "description")
            agreement = name != "name" and not (is_bare and any(map(_REVIEW.fullmatch, names)))
        if titles and agreement >= 0.5:
            return {"title": at}, titles
    return {}, {}


def _commonest(
    sheet: Sheet, at: int, items: Coded, keep: Mask
) -> tuple[dict[str, str], float | None]:
    """Each item's commonest valid text, and the share of its further rows that repeat it."""
    if pa.types.is_nested(sheet.columns[at].type):
        return {}, None
    texts = coded(as_text(sheet.columns[at]), _title)
    rows = pa.table({"item": items.codes, "text": texts.codes}).filter(keep & (texts.codes >= 0))
    pairs = rows.group_by(["item", "text"], use_threads=False).aggregate([([], "count_all")])
    best = pairs.sort_by([("count_all", "descending")]).group_by("item", use_threads=False)
    found = best.aggregate([("text", "first"), ("count_all", "max")]).to_pydict()
    codes = zip(found["item"], found["text_first"], strict=True)
    titles = {items.distinct[item]: texts.distinct[text] for item, text in codes}
    further = len(rows) - len(titles)
    return titles, (sum(found["count_all_max"]) - len(titles)) / further if further else None


def _title(text: str | None) -> str:
    if (title := as_item("any", text or None).title) is None:
        raise InvalidInput("title is missing")
    return title
