"""Tables that load back the same, and the marks by which the reader knows them."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress

import pyarrow as pa
import pyarrow.compute as pc

from gpucf.data.interactions import NO_EVENT, Interactions
from gpucf.data.meaning import RATINGS, Meaning
from gpucf.data.times import NO_TIME
from gpucf.errors import InvalidInput
from gpucf.files.names import HIDDEN, MARKER
from gpucf.files.sheet import TEXT, Column, Sheet, texts_of
from gpucf.results import Item

_MEANINGS = {
    "explicit": Meaning("explicit", "export"),
    "implicit": Meaning("implicit", "export"),
    "explicit guess": Meaning("explicit", "guess"),
    "implicit guess": Meaning("implicit", "guess"),
    "undecided": Meaning(),
}
# How a spreadsheet formula starts; a negative whole number is none. Apostrophes before it count
# too, so that adding one can always be undone.
_FORMULA = r"'*(?:[ \n\f\t\r]*(?:[=+@]|-(?:$|\D|\d+\D))|[\t\r])"
# What would not come back from CSV as it was: escaped text, outer spaces and line breaks.
_FRAGILE = rf"^(?:{_FORMULA})|^\pZ|\pZ$|\p{{Cc}}"


def batches_of(ratings: Interactions, rows: int) -> Iterator[pa.Table]:
    users, items, events = (
        pa.array(t, TEXT) for t in (ratings.users, ratings.items, ratings.events)
    )
    times, event_codes, (feedback, source, _) = ratings.times, ratings.event_codes, ratings.meaning
    has_times = times is not None and times.max(initial=NO_TIME) > NO_TIME
    marker = feedback + " guess" * (source == "guess") if feedback else "undecided"
    is_plain = ratings.meaning == RATINGS and not (
        len(events) or matches(users, _FRAGILE) or matches(items, _FRAGILE)
    )
    for start in range(0, max(len(ratings), 1), rows):
        part = slice(start, start + rows)
        columns = {
            "user": users.take(ratings.user_codes[part]),
            "item": items.take(ratings.item_codes[part]),
            "rating": pa.array(ratings.values[part]),
        }
        if times is not None and has_times:
            columns["timestamp"] = pa.array(times[part].view("M8[us]"), pa.timestamp("us", "UTC"))
        if event_codes is not None and len(events):
            codes = event_codes[part]
            columns["event"] = events.take(pa.array(codes, mask=codes == NO_EVENT))
        if len(ratings) and not is_plain:
            columns[MARKER] = pa.repeat(marker, len(columns["user"]))
        yield pa.table(columns)


def table_of(items: Sequence[Item]) -> pa.Table:
    texts = ([i.id for i in items], [i.title for i in items], [_tags_text(i.tags) for i in items])
    columns = [
        *(pa.array(each, TEXT) for each in texts),
        pa.array([i.hidden for i in items], "bool"),
    ]
    return pa.table(columns, ["item", "title", "tags", HIDDEN])


def tags_from(text: str) -> list[str]:
    """Of a cell in an export of items."""
    with suppress(ValueError, RecursionError):
        if text.startswith("["):
            return list(json.loads(text))
    return text.split("|")


def _tags_text(tags: Sequence[str]) -> str:
    """With | between them, or as a JSON list where that would not read back."""
    text = "|".join(tags)
    is_plain = not text.startswith("[") and text.count("|") < max(len(tags), 1)
    return text if is_plain else json.dumps(tags, ensure_ascii=False)


def marked_meaning(sheet: Sheet) -> Meaning:
    column = sheet.columns[(sheet.header or []).index(MARKER)]
    cells = column[:1] if pa.types.is_nested(column.type) else column.unique()
    markers = sorted(set(texts_of(cells)) - {""}) or ["undecided"]
    if len(markers) > 1 or markers[0] not in _MEANINGS:
        raise InvalidInput(
            f"{MARKER!r} must say the same in every row, one of {', '.join(_MEANINGS)}; "
            f"found {' and '.join(repr(marker[:40]) for marker in markers[:2])}"
        )
    return _MEANINGS[markers[0]]


def escaped(texts: Column) -> Column:
    """With an apostrophe before what a spreadsheet would run as a formula."""
    if not matches(texts.unique(), f"^{_FORMULA}"):
        return texts
    return pc.replace_substring_regex(texts, f"^({_FORMULA})", r"'\1")


def unescaped(text: str) -> str:
    return text[1:] if text[:1] == "'" and re.match(_FORMULA, text[1:], re.ASCII) else text


def matches(texts: Column, pattern: str) -> bool:
    return bool(pc.any(pc.match_substring_regex(texts, pattern)).as_py())
