"""One row for each pair, where a user has an item on several."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpucf.data.interactions import Interactions
from gpucf.data.times import NO_TIME, Times
from gpucf.errors import InvalidInput
from gpucf.limits import MAX_RATING


class Duplicates(NamedTuple):
    latest: NDArray[np.bool_] | None  # the rows that count; None if no pair repeats
    undecided: NDArray[np.intp]  # rows with no time, of a pair whose ratings differ


def find_duplicates(ratings: Interactions, times: Times | None) -> Duplicates:
    """The latest time counts, and among equal times the last row."""
    undecided = np.empty(0, np.intp)
    pairs = _pairs(ratings)
    pairs.sort()  # far quicker than finding the order, which most files never need
    repeats = pairs[1:] == pairs[:-1]
    if not repeats.any():
        return Duplicates(None, undecided)
    follows = np.concatenate([[False], repeats])
    shared = follows | np.concatenate([repeats, [False]])
    # From here on, only the rows of repeated pairs, pair by pair.
    candidates = rows = np.argsort(_pairs(ratings))[shared]
    starts = np.flatnonzero(~follows[shared])
    if times is not None:
        pair = np.cumsum(~follows[shared]) - 1
        stamps, values = times[rows], ratings.values[rows]
        candidates = np.where(stamps == np.maximum.reduceat(stamps, starts)[pair], rows, -1)
        differ = np.minimum.reduceat(values, starts) < np.maximum.reduceat(values, starts)
        undecided = rows[differ[pair] & (stamps == NO_TIME)]
    latest = np.ones(len(ratings), bool)
    latest[rows] = False
    latest[np.maximum.reduceat(candidates, starts)] = True
    return Duplicates(latest, undecided)


def added_up(quantities: Interactions) -> Interactions:
    """Each pair's sum, in the place of its first row."""
    _, first, pair = np.unique(_pairs(quantities), return_index=True, return_inverse=True)
    sums = np.bincount(pair, quantities.values)
    if np.abs(sums).max(initial=0) > MAX_RATING:
        raise InvalidInput(f"the quantities of one user and item add up to over {MAX_RATING:g}")
    return replace(quantities, values=sums.astype(np.float32)[pair]).take(np.sort(first))


def _pairs(ratings: Interactions) -> NDArray[np.int64]:
    pairs = ratings.user_codes.astype(np.int64)
    pairs *= len(ratings.items)
    pairs += ratings.item_codes
    return pairs
