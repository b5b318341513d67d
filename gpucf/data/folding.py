"""Which of a pair's interactions stay when new ones arrive. docs/data.md has the rules in words."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpucf.data.interactions import NO_EVENT
from gpucf.data.records import Mask, Records, firsts, joined
from gpucf.data.times import HOUR, NO_TIME
from gpucf.limits import MAX_RATING

_MOST_IN_AN_HOUR = 16  # so that a busy counter does not grow with every tick


def fold(old: Records, new: Records, adding: bool) -> Records:
    """Both ascend by pair, and `old` is all that is stored for the pairs in `new`.

    Unless `adding`, the new events are a log that may overlap what is stored.
    """
    if old.size or not firsts(new.pairs).all():
        new = joined([_fold_block(old, block, adding) for block in new.in_pieces()])
    if new.live is None or new.events is None:
        return new._replace(live=None)
    return new._replace(live=new.live & (new.events != NO_EVENT))  # only events need it later


def _fold_block(old: Records, new: Records, adding: bool) -> Records:
    old = old.between(new.pairs[0], new.pairs[-1])
    rows = joined([old, new])
    order = rows.pairs.argsort(kind="stable")
    rows, is_new = rows.take(order), order >= old.size
    kept = _not_replaced(rows, is_new)
    rows, is_new = rows.take(kept), is_new[kept]
    if rows.events is None:
        return rows
    if adding:
        return live_ones_merged(rows)
    return rows.take(~_already_stored(rows, is_new)) if old.size else rows


def _not_replaced(rows: Records, is_new: Mask) -> Mask:
    """A pair has one rating or total at most, which takes the place of the events before it."""
    sets: Mask = rows.column("events") == NO_EVENT
    if not sets.any():
        return ~sets
    times, live, places = rows.column("times"), rows.column("live"), np.arange(rows.size)
    first = firsts(rows.pairs)
    starts, pair = first.nonzero()[0], first.cumsum() - 1

    def greatest(values: NDArray[Any], among: Mask, otherwise: int) -> Any:
        return np.maximum.reduceat(np.where(among, values, otherwise), starts)[pair]

    # A value that was given no time replaces all before it, whatever the clocks say.
    last_untimed = greatest(places, sets & is_new & (live | (times == NO_TIME)), -1)
    contends = sets & (places >= last_untimed)
    latest = greatest(times, contends, NO_TIME)
    winner = greatest(places, contends & (times == latest), -1)
    if sets.all():
        return np.asarray(places == winner)
    winner_is_new = (winner >= 0) & is_new[winner]
    replaced = ~is_new & winner_is_new & ((last_untimed >= 0) | (times <= latest))
    too_late = is_new & ~winner_is_new & ~live & (times != NO_TIME) & (times < latest)
    return np.asarray(np.where(sets, places == winner, ~replaced & ~too_late))


def _already_stored(rows: Records, is_new: Mask) -> Mask:
    """Of n equal new events, as many as were stored. Equal lines of one log each count."""
    events, times = rows.column("events"), rows.column("times")
    order = np.lexsort((rows.values, times, events, rows.pairs))  # among equals, stored ones first
    is_old, values = ~is_new[order], rows.values[order]
    same_moment = firsts(rows.pairs[order], events[order], times[order])
    first = same_moment | firsts(values)
    starts, group = first.nonzero()[0], first.cumsum() - 1
    stored = np.add.reduceat(is_old, starts, dtype=np.intp)[group]
    known = np.arange(rows.size) - starts[group] < 2 * stored
    if rows.live is not None:  # a live event's amount may have grown since it was exported
        grown = np.logical_or.reduceat(rows.live[order] & is_old, same_moment.nonzero()[0])
        known |= grown[same_moment.cumsum() - 1]
    found = np.empty(rows.size, bool)
    found[order] = known & ~is_old
    return found


def live_ones_merged(rows: Records) -> Records:
    """Of the live events of one pair, name, sign and hour, the last that is kept takes the rest."""
    places = rows.column("live").nonzero()[0]
    if len(places) <= _MOST_IN_AN_HOUR:
        return rows
    live = rows.take(places)
    keys = (live.values < 0, live.column("times") // HOUR, live.column("events"), live.pairs)
    order = np.lexsort(keys)
    first, places = firsts(*(key[order] for key in keys)), places[order]
    ranks = np.arange(len(first)) - first.nonzero()[0][first.cumsum() - 1]
    first = ranks < _MOST_IN_AN_HOUR
    totals = np.add.reduceat(rows.values[places], first.nonzero()[0], dtype=np.float64)
    rows.values[places[first]] = totals.clip(-MAX_RATING, MAX_RATING)
    kept = np.ones(rows.size, bool)
    kept[places[~first]] = False
    return rows.take(kept)
