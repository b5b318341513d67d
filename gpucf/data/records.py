"""Interactions whose ids have been replaced by positions, and the array work on them."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpucf.data import blocks
from gpucf.data.blocks import in_blocks
from gpucf.data.interactions import NO_EVENT, Codes
from gpucf.data.times import NO_TIME, Times

Pairs = NDArray[np.int64]  # a user's position in the high half, and an item's in the low one
Mask = NDArray[np.bool_]
Places = NDArray[np.intp]

# What a row holds in a column that it came without.
BLANKS: dict[str, Any] = {"times": np.int64(NO_TIME), "events": np.int32(NO_EVENT), "live": False}


class Records(NamedTuple):
    """The columns of `Interactions`. As there, one that no row has is None."""

    pairs: Pairs
    values: NDArray[np.float32]
    times: Times | None = None
    events: Codes | None = None
    live: Mask | None = None

    @property
    def size(self) -> int:
        return len(self.pairs)

    def column(self, name: str) -> NDArray[Any]:
        """The column, or blanks in its place."""
        found: NDArray[Any] | None = getattr(self, name)
        return np.full(self.size, BLANKS[name]) if found is None else found

    def take(self, rows: Mask | Places | slice) -> "Records":
        return Records._make(None if column is None else column[rows] for column in self)

    def by_pair(self, copy: bool = False) -> "Records":
        """In ascending order of pairs. The rows of one pair keep their order.

        With `copy`, the values and times are never the caller's arrays, which may yet change.
        """
        pairs, values, times, events, live = self
        if len(pairs) < 2 or (pairs[1:] >= pairs[:-1]).all():
            return (
                Records(pairs, values.copy(), None if times is None else times.copy(), events, live)
                if copy
                else self
            )
        order = stable_order(pairs)
        return Records._make(
            None if column is None else _gathered(column, order) for column in self
        )

    def between(self, first: int, last: int) -> "Records":
        """Of records that ascend by pair, those from one pair up to and including another."""
        return self.take(slice(*self.pairs.searchsorted([first, last + 1])))

    def in_pieces(self, by_user: bool = False) -> Iterator["Records"]:
        """Records that ascend by pair, in pieces that part no pair, or no user."""
        if self.size <= blocks.ROWS_PER_BLOCK:
            yield self
            return
        marks = self.pairs[:: blocks.ROWS_PER_BLOCK]
        cuts = np.unique(self.pairs.searchsorted(marks >> 32 << 32 if by_user else marks))
        for start, end in pairwise([*cuts, self.size]):
            yield self.take(slice(start, end))


NO_RECORDS = Records(np.empty(0, np.int64), np.empty(0, np.float32))


def pairs_of(users: NDArray[Any], items: NDArray[Any]) -> Pairs:
    pairs = users.astype(np.int64)
    pairs <<= 32
    pairs |= items
    return pairs


def halves(pairs: Pairs) -> tuple[Codes, Codes]:
    """The users' and the items' positions."""
    both = np.ascontiguousarray(pairs, "<i8").view("<i4")
    users, items = np.empty(len(pairs), np.int32), np.empty(len(pairs), np.int32)

    def part(block: slice) -> None:
        users[block], items[block] = both[1::2][block], both[::2][block]

    in_blocks(len(pairs), part)
    return users, items


def joined(parts: Sequence[Records]) -> Records:
    parts = [part for part in parts if part.size] or [NO_RECORDS]
    if len(parts) == 1:
        return parts[0]
    return Records._make(
        np.concatenate([part.column(name) for part in parts])
        if any(getattr(part, name) is not None for part in parts)
        else None
        for name in Records._fields
    )


def firsts(*columns: NDArray[Any]) -> Mask:
    """True where a row differs from the one before it in any of the columns."""
    first = np.empty(len(columns[0]), bool)
    first[:1] = True
    np.not_equal(columns[0][1:], columns[0][:-1], out=first[1:])
    for column in columns[1:]:
        first[1:] |= column[1:] != column[:-1]
    return first


def stable_order(pairs: Pairs) -> Places:
    """Sorting numbers is several times quicker than ordering them, so each carries its own row."""
    row_bits = len(pairs).bit_length()
    if len(pairs) <= blocks.ROWS_PER_BLOCK:
        return pairs.argsort(kind="stable")
    used_bits = int(np.bitwise_or.reduce(pairs))
    user_bits, item_bits = (half.bit_length() for half in divmod(used_bits, 1 << 32))
    if user_bits + item_bits + row_bits > 64:
        return pairs.argsort(kind="stable")
    keys = np.empty(len(pairs), np.int64)

    def pack(block: slice) -> None:
        close = (pairs[block] >> 32 << item_bits) | (pairs[block] & 0xFFFFFFFF)
        keys[block] = close << row_bits | np.arange(block.start, block.stop)

    in_blocks(len(pairs), pack)
    keys.view(np.uint64).sort()
    keys &= (1 << row_bits) - 1
    return keys


def _gathered(column: NDArray[Any], order: Places) -> NDArray[Any]:
    found = np.empty_like(column)
    in_blocks(len(order), lambda block: column.take(order[block], out=found[block], mode="clip"))
    return found
