"""Many small writes as one change to a ledger, whatever their kinds."""

from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpucf.data.interactions import NO_EVENT, Interactions
from gpucf.data.ledger import Change, Ledger
from gpucf.data.records import Places, Records, firsts
from gpucf.data.times import NO_TIME, NO_TIMES, Times

Effect = Literal["rate", "record", "unrate"]
_EFFECTS: tuple[Effect, ...] = ("rate", "record", "unrate")


class Part(NamedTuple):
    effect: Effect
    rows: Interactions
    time: int


def mixed(ledger: Ledger, parts: Sequence[Part]) -> tuple[Change, Times]:
    """What the parts do in turn, and the times of the rows that they add, each part's in order."""
    if len(parts) == 1:
        [(effect, rows, time)] = parts
        new = ledger.numbered(rows, time)
        times = np.sort(new.column("times")) if effect != "unrate" else NO_TIMES
        return _change(ledger, new, effect), times
    sizes = np.array([len(part.rows) for part in parts])
    owners = np.arange(len(parts)).repeat(sizes)
    new = ledger.numbered(_end_to_end(parts, sizes), np.array([p.time for p in parts])[owners])
    effects = np.array([_EFFECTS.index(part.effect) for part in parts])
    times, adds = new.column("times"), effects[owners] != _EFFECTS.index("unrate")
    times = times[adds][np.lexsort((times[adds], owners[adds]))]
    # The events of a log are checked against those before them, so no two logs are alike.
    is_log = [part.effect == "rate" and bool(part.rows.events) for part in parts]
    kinds = np.where(is_log, len(_EFFECTS) + np.arange(len(parts)), effects)
    if (kinds == kinds[0]).all() or not new.size:
        return _change(ledger, new, parts[0].effect), times
    change = ledger.removing(new.pairs)
    touched = ledger.holding(change.before)
    for rows_at, effect_at in _rounds(new, kinds[owners], effects[owners]):
        touched.commit(_change(touched, new.take(rows_at), _EFFECTS[effect_at]))
    return change._replace(after=touched.records()), times


def _change(ledger: Ledger, new: Records, effect: Effect) -> Change:
    if effect == "unrate":
        return ledger.removing(new.pairs)
    return ledger.writing(new, adding=effect == "record")


def _rounds(new: Records, kinds: Places, effects: Places) -> Iterator[tuple[Places, int]]:
    """Rows with one effect, in an order that keeps each pair's own. Pairs do not interact."""
    order = new.pairs.argsort(kind="stable")
    first = firsts(new.pairs[order])
    turns = firsts(new.pairs[order], kinds[order]).cumsum()
    turns -= turns[first][first.cumsum() - 1]
    steps = turns * len(_EFFECTS) + effects[order]
    by_step = steps.argsort(kind="stable")
    for rows in np.split(order[by_step], firsts(steps[by_step]).nonzero()[0][1:]):
        yield rows, int(effects[rows[0]])


def _end_to_end(parts: Sequence[Part], sizes: Places) -> Interactions:
    """For numbering only: an id stands once for each part that names it."""
    rows = [part.rows for part in parts]

    def column(name: str, blank: Any) -> Any:
        pieces = [getattr(some, name) for some in rows]
        is_given = [piece is not None for piece in pieces]
        if not any(is_given):
            return None
        given = np.concatenate([piece for piece in pieces if piece is not None])
        if all(is_given):
            return given
        whole = np.full(sizes.sum(), blank, given.dtype)
        whole[np.repeat(is_given, sizes)] = given
        return whole

    def coded(texts: str, codes: str) -> tuple[list[str], NDArray[Any]]:
        lists = [getattr(some, texts) for some in rows]
        counts, found = np.fromiter(map(len, lists), np.int32), column(codes, NO_EVENT)
        if found is not None:
            found = np.where(found < 0, found, found + (counts.cumsum() - counts).repeat(sizes))
        return list(chain.from_iterable(lists)), found

    users, user_codes = coded("users", "user_codes")
    items, item_codes = coded("items", "item_codes")
    values, times, live = column("values", 0), column("times", NO_TIME), column("live", False)
    events = coded("events", "event_codes")
    return Interactions(users, items, user_codes, item_codes, values, times, *events, live)
