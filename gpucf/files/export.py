"""Interactions as tables that load back the same, and the marks by which the reader knows them."""

import re
from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc

from gpucf.data.interactions import NO_EVENT, Interactions
from gpucf.data.meaning import RATINGS, Meaning
from gpucf.data.times import NO_TIME
from gpucf.errors import InvalidInput
from gpucf.files.names import MARKER
from gpucf.files.sheet import TEXT, Column, Sheet, texts_of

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
