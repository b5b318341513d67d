"""Parting ratings into those to learn from and those to be judged on."""

from dataclasses import replace
from typing import Annotated, Any, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from gpucf.admission import State, admit
from gpucf.data.interactions import Codes, Interactions
from gpucf.data.records import firsts, pairs_of, stable_order
from gpucf.data.times import NO_TIME, Times, now
from gpucf.errors import InvalidInput
from gpucf.files import ReadOptions
from gpucf.limits import MAX_N
from gpucf.settings import Settings
from gpucf.validation import Checked
from gpucf.vocabulary.writes import loading

SplitKind = Literal["random", "user", "time"]


class Protocol(Checked):
    """What `evaluate` and `tune` share."""

    split: SplitKind
    test_share: Annotated[float, Field(gt=0, lt=1)]
    seed: Annotated[int, Field(ge=0)]
    n: Annotated[int, Field(ge=1, le=MAX_N)]
    relevant: float | None

    @property
    def folds(self) -> int:
        return 1 if self.split == "time" else int(1 / self.test_share)


def whole_of(source: Any, read: ReadOptions | None, settings: Settings) -> Interactions:
    """What a `Recommender` would hold, with the meaning that it would give it."""
    state = State(settings)
    admitted = admit(loading("rate", source, read), state, now())
    assert admitted.write.interactions is not None
    return replace(admitted.write.interactions, meaning=admitted.after(state).meaning)


def parted(
    whole: Interactions, protocol: Protocol, fold: int = 0
) -> tuple[Interactions, Interactions]:
    """The interactions to train on, and those held out. Each fold holds out others."""
    if protocol.split == "time":
        held = _latest(whole.times, protocol.test_share)
    else:
        last_rows, pair_of_row = _pairs(whole)
        held = _drawn(whole.user_codes[last_rows], protocol, fold)[pair_of_row]
    if held.all() or not held.any():
        raise InvalidInput(
            f"too few ratings: a {protocol.split} split of {len(held):,} leaves none to "
            + ("train on" if held.any() else "test on")
        )
    return whole.take(~held), whole.take(held)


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


def _latest(times: Times | None, share: float) -> NDArray[np.bool_]:
    """Ratings of one moment stay together."""
    if times is None or (times == NO_TIME).any():
        raise InvalidInput("a split by time needs a timestamp on every rating")
    if len(times) and times.min() == times.max():
        raise InvalidInput("a split by time needs timestamps that differ")
    last = max(len(times) - 1 - round(len(times) * share), 0)
    return np.asarray(times > np.sort(times)[last : last + 1])
