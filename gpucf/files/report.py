"""What a read gives back: the interactions, and how the source was understood."""

import re
import reprlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, SupportsIndex

import numpy as np
from numpy.typing import NDArray

from gpucf.data.interactions import Interactions
from gpucf.data.times import NO_TIME
from gpucf.files.cells import mostly
from gpucf.files.read_options import ReadOptions

_MANY_ZEROS = 0.2  # of the ratings
_SHOWN_SAMPLES = 3
_SHOWN_EVENTS = 10
_WHOLE_FLOAT = re.compile(r"-?\d+\.0")
_STANDS_FOR_NONE = frozenset({"NA", "N/A", "NULL", "null", "NaN", "nan", "None", "\\N"})


class BadRow(NamedTuple):
    line: int  # from 1; the row, where the source has no lines
    message: str  # names the line too


@dataclass(frozen=True)
class RatingsFile:
    """`ratings` keeps the source's order. It holds every event, and otherwise each pair once.

    `columns` maps each role found to where it was. The value's role is `rating`, or where values
    add up, `quantity` or `amount`.
    """

    ratings: Interactions
    format: str
    columns: Mapping[str, str]
    samples: Mapping[str, Sequence[str]]  # the first cells under each role
    duplicates: int  # rows that were merged into another of their pair
    merged_by: str
    skipped: int
    first_skipped: tuple[BadRow, ...]
    notes: tuple[str, ...]
    guests: int = 0  # rows that were left out of a log because they have no user
    titles: Mapping[str, str] = field(default_factory=dict)  # by item, from a column of the source
    history: Interactions | None = None  # with the rows that later ones replaced, if they are timed

    @property
    def has_rating(self) -> bool:
        return not self.ratings.valueless

    @property
    def timestamps(self) -> NDArray[np.datetime64] | None:
        """Aligned with `ratings`, in UTC. None unless every row has a time."""
        times = self.ratings.times
        if times is None or times.min(initial=0) == NO_TIME:
            return None
        return times.view("datetime64[us]")

    def describe(self) -> list[str]:
        """Short lines for a person. They quote the file, so print them as plain text."""
        ratings = self.ratings
        lines = [
            f"format: {self.format}",
            "columns: " + ", ".join(f"{role} = {place}" for role, place in self.columns.items()),
            *(f"  {role}: {_some(cells)}" for role, cells in self.samples.items() if any(cells)),
            *self.notes,
            *_id_notes("user", ratings.users),
            *_id_notes("item", ratings.items),
            f"read {_row_counts(ratings)} by {counted(len(ratings.users), 'user')} "
            f"of {counted(len(ratings.items), 'item')}",
            *_event_counts(ratings),
            *_span(ratings),
        ]
        if self.titles:
            lines.append(f"titles for {counted(len(self.titles), 'item')}")
        if not self.has_rating and not ratings.events:
            lines.append("no rating column: every pair has the value 1, however often it occurs")
        if self.duplicates:
            lines.append(f"{counted(self.duplicates, 'duplicate')} {self.merged_by}")
        if self.skipped:
            lines.append(f"{counted(self.skipped, 'bad row')} skipped:")
            lines += [f"  {row.message}" for row in self.first_skipped]
            if self.skipped > len(self.first_skipped):
                lines.append(f"  and {self.skipped - len(self.first_skipped):,} more")
        return lines


def counted(count: SupportsIndex, noun: str) -> str:
    return f"{count:,} {noun}{'' if int(count) == 1 else 's'}"


def zeros_notes(ratings: Interactions, options: ReadOptions) -> list[str]:
    """Some sites write 0 for what was seen but not rated, which would read as the worst rating."""
    values = ratings.values
    zeros = np.count_nonzero(values == 0)
    is_many = zeros > _MANY_ZEROS * len(values) and ratings.meaning.feedback != "implicit"
    if not is_many or values.min() < 0 or values.max() <= 1:
        return []
    return [
        f"{zeros / len(values):.0%} of the ratings are 0, which counts as the worst rating. "
        f'If 0 means "seen, not rated", {options.spell("skip_zeros")} leaves those rows out, so '
        f"that predictions go by real ratings, and {options.spell_setting('feedback', 'implicit')} "
        "keeps them as seen but not liked"
    ]


def _some(cells: Sequence[str]) -> str:
    distinct = list(dict.fromkeys(filter(None, cells)))
    shown = [repr(cell[:40] + "..." * (len(cell) > 40)) for cell in distinct[:_SHOWN_SAMPLES]]
    return ", ".join(shown) + ", ..." * (len(distinct) > _SHOWN_SAMPLES)


def _id_notes(role: str, ids: Sequence[str]) -> list[str]:
    notes = [
        f"{id_!r} is read as one {role}; empty those cells if it stands for none"
        for id_ in sorted(_STANDS_FOR_NONE.intersection(ids))
    ]
    if mostly(_WHOLE_FLOAT.fullmatch, ids[:1000]):
        id_ = next(filter(_WHOLE_FLOAT.fullmatch, ids))
        notes.append(f"{role} ids end in .0 and stay as written: ask for {id_}, not {id_[:-2]}")
    return notes


def _row_counts(ratings: Interactions) -> str:
    events = 0 if ratings.event_codes is None else np.count_nonzero(ratings.event_codes >= 0)
    noun = "total" if ratings.meaning.feedback == "implicit" and not ratings.valueless else "rating"
    parts = [counted(events, "event")] if events else []
    if len(ratings) > events or not events:
        parts.append(counted(len(ratings) - events, noun))
    return " and ".join(parts)


def _event_counts(ratings: Interactions) -> list[str]:
    if ratings.event_codes is None or not ratings.events:
        return []
    counts = np.bincount(ratings.event_codes + 1, minlength=len(ratings.events) + 1)[1:]
    commonest = np.argsort(-counts, kind="stable")[:_SHOWN_EVENTS].tolist()
    shown = [f"{counts[code]:,} {reprlib.repr(ratings.events[code])}" for code in commonest]
    return ["events: " + ", ".join(shown) + ", ..." * (len(counts) > _SHOWN_EVENTS)]


def _span(ratings: Interactions) -> list[str]:
    if (times := ratings.times) is None:
        return []
    known = times != NO_TIME
    ends = np.array([times.min(where=known, initial=times.max()), times.max()], "datetime64[us]")
    first, last = (text.replace("T", " ") for text in np.datetime_as_string(ends, "m").tolist())
    missing = len(times) - np.count_nonzero(known)
    return [
        f"times: {first} to {last} UTC" + f"; none on {counted(missing, 'row')}" * bool(missing)
    ]
