"""The changes."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, Generic, TypeVar

from gpucf.data.interactions import Interactions
from gpucf.data.rows import from_rows
from gpucf.errors import InvalidInput
from gpucf.files import ReadOptions, as_items, as_ratings
from gpucf.validation import Id, as_id
from gpucf.writes import Write

ReceiptT = TypeVar("ReceiptT")


class Writes(ABC, Generic[ReceiptT]):
    """Each call applies whole or not at all.

    `rows` is a path, a pandas, polars or Arrow table, a SciPy matrix, or (user, item[, rating])
    rows.
    """

    @abstractmethod
    def _write(self, build: Callable[[], Write]) -> ReceiptT:
        """Building a write may read a file, so the subclass chooses the thread for it."""

    def rate(self, user: Id, item: Id, value: float) -> ReceiptT:
        """Set a rating, replacing an earlier one of the same pair."""
        return self.rate_many([(user, item, value)])

    def rate_many(self, rows: Any) -> ReceiptT:
        return self._write(lambda: Write("rate", as_ratings(rows)))

    def replace_all(self, rows: Any) -> ReceiptT:
        """Swap all ratings for these. Settings, titles, tags and hidden items stay."""
        return self._write(lambda: Write("replace", _replacement(rows)))

    def increment(self, user: Id, item: Id, by: float = 1.0) -> ReceiptT:
        """Add to a count of clicks, purchases or plays, which starts at 0."""
        return self.increment_many([(user, item, by)])

    def increment_many(self, rows: Any) -> ReceiptT:
        return self._write(lambda: Write("increment", _amounts(rows)))

    def unrate(self, user: Id, item: Id) -> ReceiptT:
        """Remove a rating, if there is one."""
        return self._write(lambda: Write("unrate", from_rows([(user, item)])))

    def delete_user(self, user: Id) -> ReceiptT:
        """Remove all of the user's ratings. A new rating brings the user back."""
        return self._write(lambda: Write("delete_user", ids=(as_id(user, "user id"),)))

    def delete_item(self, item: Id) -> ReceiptT:
        """Remove all of the item's ratings. A new rating brings the item back."""
        return self._write(lambda: Write("delete_item", ids=(as_id(item, "item id"),)))

    def hide_item(self, item: Id) -> ReceiptT:
        """Keep the item out of every list. Its ratings still count."""
        return self._write(lambda: Write("hide", ids=(as_id(item, "item id"),)))

    def show_item(self, item: Id) -> ReceiptT:
        return self._write(lambda: Write("show", ids=(as_id(item, "item id"),)))

    def describe_items(self, items: Any) -> ReceiptT:
        """Set titles and tags from a path, a table, or (item, title[, tags]) rows."""
        return self._write(lambda: Write("describe", items=tuple(as_items(items))))


def _replacement(rows: Any) -> Interactions:
    ratings = as_ratings(rows)
    if not len(ratings):  # more likely a failed query upstream than a wish to lose everything
        raise InvalidInput("there are no ratings to replace the data set with")
    return ratings


def _amounts(rows: Any) -> Interactions:
    amounts = as_ratings(rows, ReadOptions(keep_duplicates=True))
    if (amounts.values <= 0).any():
        raise InvalidInput(f"an increment must be positive, not {amounts.values.min():g}")
    return amounts
