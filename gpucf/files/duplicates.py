"""Which row counts where a user rated an item more than once."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpucf.data.interactions import Interactions
from gpucf.files.sheet import Rows
from gpucf.files.times import Times


class Duplicates(NamedTuple):
    latest: NDArray[np.bool_] | None  # the rows that count; None if no pair repeats
    undecided: Rows  # rows with no time, of a pair whose ratings differ


def find_duplicates(ratings: Interactions, times: Times | None) -> Duplicates:
    """The latest time counts, and among equal times the last row."""
    none = np.empty(0, np.intp)
    pairs = _pairs(ratings)
    pairs.sort()  # far quicker than finding the order, which most files never need
    repeats = pairs[1:] == pairs[:-1]
    if not repeats.any():
        return Duplicates(None, none)
    follows = np.concatenate([[False], repeats])
    shared = follows | np.concatenate([repeats, [False]])
    # From here on, only the rows of repeated pairs, pair by pair.
    rows = np.argsort(_pairs(ratings))[shared]
    starts = np.flatnonzero(~follows[shared])
    pair = np.cumsum(~follows[shared]) - 1
    candidates, undecided = rows, none
    if times is not None:
        known, stamps = times.known[rows], times.values[rows]
        if known.any():
            stamps = np.where(known, stamps, stamps[known].min())
            candidates = np.where(stamps == np.maximum.reduceat(stamps, starts)[pair], rows, -1)
        values = ratings.values[rows]
        differ = np.minimum.reduceat(values, starts) < np.maximum.reduceat(values, starts)
        undecided = rows[differ[pair] & ~known]
    latest = np.ones(len(ratings), bool)
    latest[rows] = False
    latest[np.maximum.reduceat(candidates, starts)] = True
    return Duplicates(latest, undecided)


def _pairs(ratings: Interactions) -> NDArray[np.int64]:
    pairs = ratings.user_codes.astype(np.int64)
    pairs *= len(ratings.items)
    pairs += ratings.item_codes
    return pairs
