"""What a read gives back: the ratings, and how the source was understood."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from numpy.typing import NDArray

from gpucf.data.interactions import Interactions


class BadRow(NamedTuple):
    line: int  # from 1; the row, where the source has no lines
    message: str  # names the line too


@dataclass(frozen=True)
class RatingsFile:
    """`ratings` keeps the source's order and holds each pair once, unless asked otherwise.

    `timestamps` is aligned with it: int64, float64 or datetime64, or None unless every rating
    has one. `columns` maps each role found (user, item, rating, timestamp) to where it was.
    """

    ratings: Interactions
    timestamps: NDArray[Any] | None
    format: str
    columns: Mapping[str, str]
    duplicates: int
    skipped: int
    first_skipped: tuple[BadRow, ...]
    notes: tuple[str, ...]
    titles: Mapping[str, str] = field(default_factory=dict)  # by item, from a column of the source

    @property
    def has_rating(self) -> bool:
        return "rating" in self.columns

    def describe(self) -> list[str]:
        """Short lines for a person. They quote the file, so print them as plain text."""
        ratings = self.ratings
        lines = [
            f"format: {self.format}",
            "columns: " + ", ".join(f"{role} = {place}" for role, place in self.columns.items()),
            *self.notes,
            f"read {counted(len(ratings), 'rating')} by {counted(len(ratings.users), 'user')} "
            f"of {counted(len(ratings.items), 'item')}",
        ]
        if not self.has_rating:
            lines.append("no rating column: every pair has the value 1, however often it occurs")
        if self.duplicates:
            kept = "latest by timestamp" if "timestamp" in self.columns else "last row"
            lines.append(f"{counted(self.duplicates, 'duplicate')} dropped, keeping the {kept}")
        if self.skipped:
            lines.append(f"{counted(self.skipped, 'bad row')} skipped:")
            lines += [f"  {row.message}" for row in self.first_skipped]
            if self.skipped > len(self.first_skipped):
                lines.append(f"  and {self.skipped - len(self.first_skipped):,} more")
        return lines


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
