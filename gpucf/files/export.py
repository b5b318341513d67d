"""Interactions as tables that load back the same, and the marks by which the reader knows them."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpucf.data.interactions import NO_EVENT, Interactions
from gpucf.data.meaning import COUNTS, RATINGS, Meaning
from gpucf.data.times import NO_TIME
from gpucf.errors import InvalidInput
from gpucf.files.arrays import Column, from_numpy, from_texts
from gpucf.files.names import MARKER

_MEANINGS = {
    "explicit": RATINGS,
    "implicit": COUNTS,
    "explicit guess": Meaning("explicit", "guess"),
    "implicit guess": Meaning("implicit", "guess"),
    "undecided": Meaning(),
}
# How a spreadsheet formula starts; a negative whole number is none. Apostrophes before it count
# too, so that adding one can always be undone.
_FORMULA = r"'*(?:\s*[=+@]|\s*-(?:$|\D|\d+\D)|[\t\r])"
# What would not come back from CSV as it was: escaped text, outer spaces and line breaks.
_FRAGILE = rf"^(?:{_FORMULA})|^\pZ|\pZ$|\p{{Cc}}"


def batches_of(ratings: Interactions, rows: int) -> Iterator[pa.Table]:
    users, items, events = map(from_texts, (ratings.users, ratings.items, ratings.events))
    times, event_codes = ratings.times, ratings.event_codes
    has_times = times is not None and times.max(initial=NO_TIME) > NO_TIME
    has_events = event_codes is not None and event_codes.max(initial=NO_EVENT) > NO_EVENT
    marker = _marker(ratings.meaning)
    is_plain = marker == "explicit" and not (has_events or _is_fragile(users) or _is_fragile(items))
    for start in range(0, max(len(ratings), 1), rows):
        part = slice(start, start + rows)
        columns = {
            "user": users.take(from_numpy(ratings.user_codes[part])),
            "item": items.take(from_numpy(ratings.item_codes[part])),
            "rating": from_numpy(ratings.values[part]),
        }
        if times is not None and has_times:
            moments = from_numpy(times[part], times[part] != NO_TIME)
            columns["timestamp"] = moments.cast(pa.timestamp("us", "UTC"))
        if event_codes is not None and has_events:
            codes = event_codes[part]
            columns["event"] = events.take(from_numpy(codes, codes != NO_EVENT))
        if len(ratings) and not is_plain:
            zeros = np.zeros(len(columns["user"]), np.int8)
            columns[MARKER] = from_texts([marker]).take(from_numpy(zeros))
        yield pa.table(columns)


def marked_meaning(cells: list[str]) -> Meaning:
    """From the distinct cells of the marker column."""
    markers = sorted(set(cells) - {MARKER}) or ["undecided"]  # joined files repeat the header
    if len(markers) > 1 or markers[0] not in _MEANINGS:
        raise InvalidInput(
            f"{MARKER!r} must say the same in every row, one of {', '.join(_MEANINGS)}; "
            f"found {' and '.join(repr(marker[:40]) for marker in markers[:2])}"
        )
    return _MEANINGS[markers[0]]


def escaped(texts: Column) -> Column:
    """With an apostrophe before what a spreadsheet would run as a formula."""
    return pc.replace_substring_regex(texts, f"^({_FORMULA})", r"'\1")


def unescaped(texts: Column) -> Column:
    return pc.replace_substring_regex(texts, f"^'({_FORMULA})", r"\1")


def _marker(meaning: Meaning) -> str:
    if meaning.feedback is None:
        return "undecided"
    return meaning.feedback + " guess" * (meaning.source == "guess")


def _is_fragile(ids: Column) -> bool:
    return bool(pc.any(pc.match_substring_regex(ids, _FRAGILE)).as_py())
