"""Parting ratings into those to learn from and those to be judged on."""

from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from gpucf.data.interactions import Interactions
from gpucf.errors import InvalidInput
from gpucf.files import RatingsFile, as_ratings, read_ratings
from gpucf.files.duplicates import find_duplicates
from gpucf.limits import MAX_N
from gpucf.validation import Checked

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


class Timed(NamedTuple):
    """Ratings with each pair once, and their times if they have any."""

    ratings: Interactions
    times: NDArray[Any] | None

    @classmethod
    def of(cls, source: Any, split: SplitKind = "random") -> "Timed":
        if split == "time" and not isinstance(source, RatingsFile | Interactions | list | tuple):
            source = read_ratings(source)
        times = source.timestamps if isinstance(source, RatingsFile) else None
        whole = cls(as_ratings(source), times)
        latest = find_duplicates(whole.ratings, None).latest
        return whole if latest is None else whole.take(latest)

    def take(self, rows: NDArray[np.bool_]) -> "Timed":
        return Timed(self.ratings.take(rows), None if self.times is None else self.times[rows])

    def parted(self, protocol: Protocol, fold: int = 0) -> tuple["Timed", "Timed"]:
        """The ratings to train on, and those held out. Each fold holds out others."""
        held = _held_out(self, protocol, fold)
        if held.all() or not held.any():
            raise InvalidInput(
                f"too few ratings: a {protocol.split} split of {len(held):,} leaves none to "
                + ("train on" if held.any() else "test on")
            )
        return self.take(~held), self.take(held)


def _held_out(whole: Timed, protocol: Protocol, fold: int) -> NDArray[np.bool_]:
    share = protocol.test_share
    if protocol.split == "time":
        return _latest(whole.times, share)
    draws = np.random.default_rng(protocol.seed).random(len(whole.ratings))
    if protocol.split == "random":
        return (fold * share <= draws) & (draws < (fold + 1) * share)
    users = whole.ratings.user_codes
    counts = np.bincount(users)
    order = np.lexsort((draws, users))
    places = np.empty_like(order)
    places[order] = np.arange(len(order)) - np.repeat(counts.cumsum() - counts, counts)
    quotas = np.minimum(np.maximum(np.floor(counts * share + 0.5), 1), counts - 1)[users]
    return np.asarray((places - fold * quotas) % counts[users] < quotas)


def _latest(times: NDArray[Any] | None, share: float) -> NDArray[np.bool_]:
    """Ratings of one moment stay together."""
    if times is None:
        raise InvalidInput("a split by time needs a timestamp on every rating")
    if len(times) and times.min() == times.max():
        raise InvalidInput("a split by time needs timestamps that differ")
    last = max(len(times) - 1 - round(len(times) * share), 0)
    return np.asarray(times > np.sort(times)[last : last + 1])
