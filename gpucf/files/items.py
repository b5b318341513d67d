"""From a sheet to items with titles and tags."""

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
from gpucf.files.arrays import TEXT, is_numeric, is_text, plain
from gpucf.files.columns import item_columns
from gpucf.files.given import Roles
from gpucf.files.ids import read_ids
from gpucf.files.sheet import Fault, Sheet
from gpucf.limits import MAX_TAGS
from gpucf.results import Item

_TAG_SEPARATORS = "|;,"  # the first that the column holds; the later ones may be part of a tag


def items_of(sheet: Sheet) -> list[Item]:
    if sheet.options.wide:
        raise InvalidInput(f"{sheet.options.spell('wide')} applies to ratings, not to items")
    roles = item_columns(sheet)
    ids = read_ids(sheet, roles["item"], "item id")
    titles, tags = _cells(sheet, roles.get("title")), _tags(sheet, roles)
    passed_over = sheet.is_filler(np.arange(len(sheet)))
    passed_over[ids.fault.rows] = True
    rows: list[Item] = []
    causes: dict[int, str] = {}
    for row in np.flatnonzero(~passed_over).tolist():
        try:
            rows.append(as_item(ids.distinct[ids.codes[row]], titles[row], tags[row]))
        except InvalidInput as error:
            causes[row] = str(error)
    sheet.settle([ids.fault, Fault(np.array(list(causes), np.intp), causes.__getitem__)])
    items = {item.id: item for item in rows}
    if len(items) < len(rows) and all(len(item.tags) < 2 for item in rows):
        return _with_pooled_tags(items, rows)
    return list(items.values())


def _with_pooled_tags(items: dict[str, Item], rows: list[Item]) -> list[Item]:
    """Where each row holds one tag, an item gets those of all its rows, the commonest first."""
    pools: dict[str, Counter[str]] = {id_: Counter() for id_ in items}
    for row in rows:
        pools[row.id].update(row.tags)
    return [
        item._replace(tags=tuple(tag for tag, _ in pools[id_].most_common(MAX_TAGS)))
        for id_, item in items.items()
    ]


def _cells(sheet: Sheet, at: int | None) -> list[Any]:
    if at is None:
        return [None] * len(sheet)
    column = plain(sheet.columns[at])
    cells: list[Any] = (column.cast(TEXT) if is_numeric(column) else column).to_pylist()
    if pa.types.is_nested(column.type):
        return [[tag for tag in cell or () if tag is not None] for cell in cells]
    return [cell.strip() for cell in cells] if sheet.separator else cells


def _tags(sheet: Sheet, roles: Roles) -> list[Any]:
    cells = _cells(sheet, at := roles.get("tags"))
    if at is None or not is_text(plain(sheet.columns[at])):
        return cells
    texts = set(filter(None, cells))
    joined = html.unescape(" ".join(texts))  # the semicolon of &amp; separates nothing
    separator = next((mark for mark in _TAG_SEPARATORS if mark in joined), "|")
    if sheet.name(at).endswith(":token_seq"):  # RecBole's mark for words between spaces
        separator = " "
    elif sheet.name(at).lower() == "tag" and not sheet.is_unique(roles["item"]):
        separator = "|"  # one tag to a row, as people typed it
    split = {text: _split(text, separator) for text in texts}
    return [split.get(cell) for cell in cells]


def _split(text: str, separator: str) -> list[str]:
    """Also takes a list written as text, as Python, JSON or Postgres write one."""
    if re.fullmatch(r"\[.*\]|\{.*\}", text, re.DOTALL):
        with suppress(ValueError, SyntaxError, TypeError, KeyError, RecursionError, MemoryError):
            listed = ast.literal_eval(f"[{text[1:-1]}]")
            return [str(tag["name"] if isinstance(tag, dict) else tag).strip() for tag in listed]
        return [tag.strip(" '\"") for tag in text[1:-1].split(",")]
    return [tag.strip() for tag in text.split(separator)]
