"""Interactions in named columns: the one form in which they pass from files to Redis and back."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpucf.data.blocks import in_blocks
from gpucf.data.meaning import Meaning
from gpucf.data.numbering import Numbering
from gpucf.data.times import NO_TIME, Times, as_datetime
from gpucf.errors import InvalidInput
from gpucf.results import Interaction

NO_EVENT = -1  # the event code of a rating or a total, which sets its pair's value
INCREMENT = "increment"  # the name of events that were given none

Codes = NDArray[np.int32]


@dataclass(frozen=True, eq=False)
class Interactions:
    """Row i is (users[user_codes[i]], items[item_codes[i]], values[i]), with its time and event.

    `users`, `items` and `events` are distinct, valid texts in any order, each used by some row.
    A column that no row has is None. Iterating gives (user, item, value); `rows` gives all five.
    """

    users: Sequence[str]
    items: Sequence[str]
    user_codes: Codes
    item_codes: Codes
    values: NDArray[np.float32]
    times: Times | None = None  # NO_TIME where a row has none
    events: Sequence[str] = ()
    event_codes: Codes | None = None
    live: NDArray[np.bool_] | None = None  # the rows whose time is that of their arrival
    meaning: Meaning = field(default_factory=Meaning)  # as far as the source declares it
    valueless: bool = False  # the source had no values, so each is 1

    @classmethod
    def empty(cls) -> "Interactions":
        return cls([], [], np.empty(0, np.int32), np.empty(0, np.int32), np.empty(0, np.float32))

    def __len__(self) -> int:
        return len(self.values)

    def __iter__(self) -> Iterator[tuple[str, str, float]]:
        columns = (self.user_codes.tolist(), self.item_codes.tolist(), self.values.tolist())
        for user, item, value in zip(*columns, strict=True):
            yield self.users[user], self.items[item], value

    def rows(self) -> Iterator[Interaction]:
        times = [NO_TIME] * len(self) if self.times is None else self.times.tolist()
        codes = [NO_EVENT] * len(self) if self.event_codes is None else self.event_codes.tolist()
        names = [*self.events, None]
        for triple, time, code in zip(self, times, codes, strict=True):
            yield Interaction(*triple, as_datetime(time), names[code])

    def take(self, rows: NDArray[Any] | slice) -> "Interactions":
        """The rows picked by a mask, indices or a slice, without the texts that they do not use."""
        users, user_codes = used(self.users, self.user_codes[rows])
        items, item_codes = used(self.items, self.item_codes[rows])
        events: list[str] = []
        event_codes = None
        if self.event_codes is not None:
            events, event_codes = used(self.events, self.event_codes[rows])
        times = None if self.times is None else self.times[rows]
        return replace(
            self,
            users=users,
            items=items,
            user_codes=user_codes,
            item_codes=item_codes,
            values=self.values[rows],
            times=times if times is not None and times.max(initial=NO_TIME) > NO_TIME else None,
            events=events,
            event_codes=event_codes if events else None,
            live=None if self.live is None else self.live[rows],
        )

    def newest_first(self) -> "Interactions":
        """Rows with no time come last, and those of one time go by item id."""
        ranks = Numbering.in_id_order(self.items)[1][self.item_codes]
        keys = (-ranks,) if self.times is None else (-ranks, self.times)
        return self.take(np.lexsort(keys)[::-1])

    def copy(self) -> "Interactions":
        """One that shares no array with this."""
        arrays: dict[str, Any] = {
            name: column.copy()
            for name, column in vars(self).items()
            if isinstance(column, np.ndarray)
        }
        return replace(self, **arrays)

    def as_events(self) -> "Interactions":
        """With each rating or total turned into an increment by that amount."""
        if self.event_codes is None:
            return replace(self, events=[INCREMENT], event_codes=np.zeros(len(self), np.int32))
        if not (unnamed := self.event_codes == NO_EVENT).any():
            return self
        events = list(dict.fromkeys([*self.events, INCREMENT]))
        codes = np.where(unnamed, np.int32(events.index(INCREMENT)), self.event_codes)
        return replace(self, events=events, event_codes=codes)

    def check_scale(self, scale: tuple[float, float] | None) -> None:
        if scale is None:
            return
        if self.events:
            raise InvalidInput("events have no scale: unset `scale` to count them, or use `rate`")
        low, high = np.array(scale, np.float32)
        outside = np.flatnonzero((self.values < low) | (self.values > high))
        if len(outside):
            [(user, item, value)] = self.take(outside[:1])
            raise InvalidInput(
                f"rating {value:g} of item {item!r} by user {user!r} "
                f"is outside the scale {low:g} to {high:g}"
            )


def used(texts: Sequence[str], codes: Codes) -> tuple[list[str], Codes]:
    """Only the texts that the codes name, and the codes for those. A code of -1 stays."""
    is_used = np.zeros(len(texts) + 1, bool)

    def mark(block: slice) -> None:
        is_used[codes[block].astype(np.intp)] = True  # numpy's own cast takes twice as long

    in_blocks(len(codes), mark)
    if is_used[:-1].all():
        return list(texts), codes
    renumbered = np.cumsum(is_used, dtype=np.int32) - 1
    renumbered[-1] = -1
    return [texts[code] for code in np.flatnonzero(is_used[:-1]).tolist()], renumbered[codes]
