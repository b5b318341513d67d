"""Items' titles from a column of the ratings file, where each row repeats its item's."""

import re

import numpy as np

from gpucf.data.items import as_item
from gpucf.errors import InvalidInput
from gpucf.files.arrays import factorise, is_numeric, is_text, plain
from gpucf.files.given import Roles
from gpucf.files.ids import Ids
from gpucf.files.names import normalised, title_names
from gpucf.files.sheet import Mask, Sheet, texts_of

_REVIEW = re.compile(r"review(s|text|body|content)?|text|body|comments?|summary")


def read_titles(
    sheet: Sheet, roles: Roles, items: Ids, keep: Mask
) -> tuple[int | None, dict[str, str]]:
    """The column of titles, and each item's. A review's heading differs from row to row."""
    if sheet.options.column_list:
        given = roles.get("title")
        return given, {} if given is None else _commonest(sheet, given, items, keep)[0]
    names = [normalised(name) for name in sheet.header or ()]
    for name in title_names(sheet.name(roles["item"])):
        if name not in names or (at := names.index(name)) in roles.values() or sheet.is_numeric(at):
            continue
        titles, agreement = _commonest(sheet, at, items, keep)
        if agreement is None:  # no item has two rows, so only the names can tell
            is_bare = name in ("title", "description")
            agreement = name != "name" and not (is_bare and any(map(_REVIEW.fullmatch, names)))
        if titles and agreement >= 0.5:
            return at, titles
    return None, {}


def _commonest(
    sheet: Sheet, at: int, items: Ids, keep: Mask
) -> tuple[dict[str, str], float | None]:
    """Each item's commonest valid text, and the share of its further rows that repeat it."""
    column = plain(sheet.columns[at])
    if not (is_text(column) or is_numeric(column)):
        return {}, None
    distinct, codes = factorise(column)
    first_codes: dict[str, int] = {}  # texts that differ only by spaces are one
    texts = texts_of(distinct)
    merged = [first_codes.setdefault(t, c) if _is_title(t) else -1 for c, t in enumerate(texts)]
    codes = np.array(merged, np.int32)[codes]
    rows = keep & (codes >= 0)
    pairs = items.codes[rows].astype(np.int64) * len(texts) + codes[rows]
    pairs, counts = np.unique(pairs, return_counts=True)
    item_codes, text_codes = np.divmod(pairs, max(len(texts), 1))
    order = np.lexsort((-counts, item_codes))
    best = order[np.unique(item_codes[order], return_index=True)[1]]
    found = zip(item_codes[best].tolist(), text_codes[best].tolist(), strict=True)
    further = int(counts.sum()) - len(best)
    agreement = (int(counts[best].sum()) - len(best)) / further if further else None
    return {items.distinct[item]: texts[text] for item, text in found}, agreement


def _is_title(text: str) -> bool:
    try:
        return as_item("any", text).title is not None
    except InvalidInput:
        return False
