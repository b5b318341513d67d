"""Moving users' interactions to other users. docs/data.md has the rules in words."""

from collections.abc import Mapping

import numpy as np

from gpucf.data.folding import live_ones_merged
from gpucf.data.interactions import NO_EVENT
from gpucf.data.ledger import Change, Ledger
from gpucf.data.records import Mask, Records, firsts, halves, joined, pairs_of


def moving(ledger: Ledger, accounts: Mapping[str, str]) -> Change:
    """Each source's records go to its account. All sources have some, and no id comes twice."""
    sources, targets = ledger.users.find(accounts), ledger.users.add(list(accounts.values()))
    order = sources.argsort()
    theirs = ledger.of_users(sources[order].astype(np.int32))
    users, items = halves(theirs.pairs)
    moved = theirs._replace(pairs=pairs_of(targets[order][firsts(users).cumsum() - 1], items))
    change = ledger.removing(np.concatenate([theirs.pairs, moved.pairs]))
    own = change.before.take(~np.isin(change.before.pairs >> 32, sources))
    return change._replace(after=_united(own, moved))


def _united(own: Records, moved: Records) -> Records:
    """By pair, and within a pair by time. At the same time, the moved ones come last."""
    rows = joined([own, moved])
    order = np.lexsort((rows.column("times"), rows.pairs))
    rows = rows.take(order)
    if own.size:
        rows = live_ones_merged(rows.take(~_replaced(rows, order >= own.size)))
    return rows


def _replaced(rows: Records, is_moved: Mask) -> Mask:
    """A pair's last rating or total replaces the other user's, and their events before it."""
    sets, times = rows.column("events") == NO_EVENT, rows.column("times")
    first = firsts(rows.pairs)
    places = np.where(sets, np.arange(rows.size), -1)
    winner = np.maximum.reduceat(places, first.nonzero()[0])[first.cumsum() - 1]
    is_others = (winner >= 0) & (is_moved != is_moved[winner])
    return np.asarray(is_others & (sets | (times < times[winner])))
