"""Parting interactions into those to learn from and those to be judged on."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Annotated, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from gpucf.data.interactions import Codes, Interactions
from gpucf.data.records import Mask, firsts, pairs_of, stable_order
from gpucf.data.times import NO_TIME, Times, are_timed
from gpucf.limits import MAX_N
from gpucf.validation import Checked

SplitKind = Literal["auto", "rolling", "time", "last", "random", "user"]
Round = tuple[Interactions, Interactions]  # to train on, and to be judged on

_MOST_CUTS = 100
_END_OF_TIME = np.iinfo(np.int64).max


class Protocol(Checked):
    split: SplitKind
    test_share: Annotated[float, Field(gt=0, lt=1)]
    cuts: Annotated[int, Field(ge=1, le=_MOST_CUTS)] = 1
    repeats: bool = False  # whether an item that the user already had can be a hit
    seed: Annotated[int, Field(ge=0)] = 0
    n: Annotated[int, Field(ge=1, le=MAX_N)] = 10
    relevant: float | None = None

    @property
    def folds(self) -> int:
        return int(1 / self.test_share) if self.split in ("random", "user") else 1

    def settled(self, whole: Interactions) -> Self:
        """With `auto` replaced by what suits the data."""
        suited = "rolling" if are_timed(whole.times) else "random"
        return self.model_copy(update={"split": suited}) if self.split == "auto" else self


def rounds(whole: Interactions, protocol: Protocol, fold: int = 0) -> Iterator[Round]:
    """One per cut, or just one, leaving out any with an empty part. Each fold holds out others."""
    for train, held in _masks(whole, protocol, fold):
        if train.any() and held.any():
            yield whole.take(train), whole.take(held)


def _masks(whole: Interactions, protocol: Protocol, fold: int) -> Iterator[tuple[Mask, Mask]]:
    times = np.full(len(whole), NO_TIME) if whole.times is None else whole.times
    if protocol.split in ("time", "rolling"):
        cuts = protocol.cuts if protocol.split == "rolling" else 1
        for start, end in pairwise([*_moments(times, protocol.test_share, cuts), _END_OF_TIME]):
            yield times < start, (times >= start) & (times < end)
        return
    if protocol.split == "last":
        held = _each_users_last(whole.user_codes, times)
    else:
        last_rows, pair_of_row = _pairs(whole)
        held = _drawn(whole.user_codes[last_rows], protocol, fold)[pair_of_row]
    yield ~held, held


def _moments(times: Times, share: float, cuts: int) -> list[int]:
    """Where each cut's future starts. The rows of one moment stay together."""
    ascending = np.sort(times)
    later_rows = (len(times) * share * np.arange(cuts, 0, -1) / cuts).round().clip(1, len(times))
    first_possible = ascending[ascending.searchsorted(ascending[0], "right") % len(times)]
    return np.unique(ascending[-later_rows.astype(int)].clip(first_possible)).tolist()  # type: ignore[no-any-return]


def _each_users_last(users: Codes, times: Times) -> Mask:
    """Per row: whether it is its user's latest, and not their only one."""
    order = np.lexsort((times, users))
    first, held = firsts(users[order]), np.zeros(len(users), bool)
    held[order] = np.roll(first, -1) & ~first
    return held


def _pairs(whole: Interactions) -> tuple[NDArray[np.bool_], NDArray[np.intp]]:
    """Each pair's last row, and per row its pair's number. A pair is held out with all its rows."""
    pairs = pairs_of(whole.user_codes, whole.item_codes)
    order = stable_order(pairs)
    first = firsts(pairs[order])
    last_rows = order[np.roll(first, -1)]
    is_last, numbers = np.zeros(len(order), bool), np.empty_like(order)
    is_last[last_rows] = True
    numbers[order] = (is_last.cumsum() - 1)[last_rows][first.cumsum() - 1]
    return is_last, numbers


def _drawn(users: Codes, protocol: Protocol, fold: int) -> NDArray[np.bool_]:
    """Per pair, given its user, whether it is held out."""
    share = protocol.test_share
    draws = np.random.default_rng(protocol.seed).random(len(users))
    if protocol.split == "random":
        return (fold * share <= draws) & (draws < (fold + 1) * share)
    counts = np.bincount(users)
    order = np.lexsort((draws, users))
    places = np.empty_like(order)
    places[order] = np.arange(len(order)) - np.repeat(counts.cumsum() - counts, counts)
    quotas = np.minimum(np.maximum(np.floor(counts * share + 0.5), 1), counts - 1)[users]
    return np.asarray((places - fold * quotas) % counts[users] < quotas)
