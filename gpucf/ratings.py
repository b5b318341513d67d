"""Ratings in columns: the form in which they pass between files, Redis and the engine."""

import reprlib
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass
from decimal import Decimal
from numbers import Real
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from gpucf.errors import InvalidInput
from gpucf.limits import MAX_RATING
from gpucf.validation import as_id, as_list

Row = Sequence[Any] | Mapping[str, Any]


@dataclass(frozen=True)
class Ratings:
    """Row i is (users[user_codes[i]], items[item_codes[i]], values[i]).

    `users` and `items` are distinct, valid ids in any order, each used by some row.
    Where a pair repeats, the later row counts.
    """

    users: Sequence[str]
    items: Sequence[str]
    user_codes: NDArray[np.int32]
    item_codes: NDArray[np.int32]
    values: NDArray[np.float32]

    def __len__(self) -> int:
        return len(self.values)

    def __iter__(self) -> Iterator[tuple[str, str, float]]:
        columns = (self.user_codes.tolist(), self.item_codes.tolist(), self.values.tolist())
        for user, item, value in zip(*columns, strict=True):
            yield self.users[user], self.items[item], value

    @classmethod
    def from_rows(cls, rows: Iterable[Row]) -> Self:
        """From (user, item[, rating]) rows or mappings with those keys. No rating means 1."""
        users: dict[str, int] = {}
        items: dict[str, int] = {}
        user_codes, item_codes, values = [], [], []
        listed = as_list(rows, "(user, item, rating) rows")
        unrated = 0
        for number, row in enumerate(listed, 1):
            try:
                user, item, *rating = _fields(row)
                user_codes.append(users.setdefault(as_id(user, "user id"), len(users)))
                item_codes.append(items.setdefault(as_id(item, "item id"), len(items)))
                values.append(as_rating(rating[0]) if rating else 1.0)
                unrated += not rating
                if 0 < unrated < number:
                    raise InvalidInput("some rows have a rating and others have none")
            except InvalidInput as error:
                if len(listed) == 1:
                    raise
                raise InvalidInput(f"row {number}: {error}") from None
        codes = (np.array(user_codes, np.int32), np.array(item_codes, np.int32))
        return cls(list(users), list(items), *codes, np.array(values, np.float32))

    def take(self, rows: NDArray[Any] | slice) -> "Ratings":
        """The rows picked by a mask, indices or a slice, without the ids that they do not use."""
        users, user_codes = _used(self.users, self.user_codes[rows])
        items, item_codes = _used(self.items, self.item_codes[rows])
        return Ratings(users, items, user_codes, item_codes, self.values[rows])

    def check_scale(self, scale: tuple[float, float] | None) -> None:
        if scale is None:
            return
        low, high = np.array(scale, np.float32)
        outside = np.flatnonzero((self.values < low) | (self.values > high))
        if len(outside):
            [(user, item, value)] = self.take(outside[:1])
            raise InvalidInput(
                f"rating {value:g} of item {item!r} by user {user!r} "
                f"is outside the scale {low:g} to {high:g}"
            )


def as_rating(value: object) -> float:
    try:
        if not isinstance(value, Real | Decimal | str | np.bool_):
            raise TypeError
        rating = float(value)
    except (TypeError, ValueError, OverflowError):
        raise InvalidInput(f"rating {reprlib.repr(value)} is not a number") from None
    if not abs(rating) <= MAX_RATING:
        raise InvalidInput(f"rating {rating} is not a finite number within ±{MAX_RATING:g}")
    return rating


def _fields(row: Any) -> Sequence[Any]:
    if isinstance(row, tuple | list):
        if len(row) in (2, 3):
            return row
    elif isinstance(row, Mapping):
        if row.keys() - {"rating"} == {"user", "item"}:
            return [row[key] for key in ("user", "item", "rating") if key in row]
    elif isinstance(row, Iterable) and not isinstance(row, str | bytes | Set):
        return _fields(list(row))
    raise InvalidInput(f"expected (user, item) or (user, item, rating), not {reprlib.repr(row)}")


def _used(ids: Sequence[str], codes: NDArray[np.int32]) -> tuple[list[str], NDArray[np.int32]]:
    used = np.zeros(len(ids), bool)
    used[codes] = True
    renumbered = np.cumsum(used, dtype=np.int32) - 1
    return [ids[code] for code in np.flatnonzero(used).tolist()], renumbered[codes]
