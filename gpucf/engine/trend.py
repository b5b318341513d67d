"""Each item's recent use against its all-time use. It follows every write."""

import math
from array import array
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpucf.data.blocks import in_parallel
from gpucf.data.interactions import Codes
from gpucf.data.records import Records, firsts, halves, joined, pairs_of
from gpucf.data.times import HOUR, NO_TIME, SECOND, Times, now
from gpucf.engine.uses import Reader
from gpucf.validation import as_seconds

Floats = NDArray[np.float64]

_SHORTEST_HALF_LIFE = 50  # uses; fewer say too little about what is in demand
_MOST_MARKS = 1 << 18  # evenly spaced times that date all others, to within 0.003% of a weight
_HALF_LIVES_COUNTED = 10  # what is older counts nothing
_SAMPLE_STEP, _SAMPLE_MARGIN = 127, 1.1
_MOST_DOUBLINGS = 500  # float64 holds that many, and their sums
_CLOCK_ERROR = 24 * HOUR  # as of a local time that was read as UTC
_PRIOR_USES = 1.0  # added above and below, so that one use of a rare item is no trend


class Edit(NamedTuple):
    """What some writes did. The times are those of all their rows: write after write, in order."""

    times: Times
    before: Records
    after: Records

    @classmethod
    def joined(cls, edits: Sequence["Edit"]) -> "Edit":
        if len(edits) == 1:
            return edits[0]
        times, before, after = zip(*edits, strict=True)
        return cls(np.concatenate(times), _kept_apart(before), _kept_apart(after))


def _kept_apart(parts: Sequence[Records]) -> Records:
    """A pair may be in several parts. The trend ignores users, so each time it gets a new one."""
    whole = joined(parts)
    owners = np.arange(len(parts)).repeat([part.size for part in parts])
    return whole._replace(
        pairs=pairs_of(firsts(whole.pairs, owners).cumsum(), halves(whole.pairs)[1])
    )


def _latest(pieces: Sequence[Times], count: int) -> tuple[int, Times]:
    """The count-th latest time, or NO_TIME if none is earlier, and all from it on, ascending."""

    def from_on(bound: int) -> Times:
        return np.concatenate(in_parallel(lambda times: times.compress(times >= bound), pieces))

    # A sample says roughly where they begin, so that the many earlier ones need no ordering.
    sample = np.sort(np.concatenate([times[::_SAMPLE_STEP] for times in pieces]))
    first = len(sample) - int(count / _SAMPLE_STEP * _SAMPLE_MARGIN) - 1
    if len(times := from_on(sample[first] if first > 0 else NO_TIME)) <= count and first > 0:
        times = from_on(NO_TIME)
    times.sort()
    since = int(times[-count]) if len(times) > count else NO_TIME
    return since, times[times.searchsorted(since) :]


class _ByUses:
    """Age as the number of later uses, so that a gap or a stray date changes little.

    Later writes never change the weight of a time, so a use can be taken back exactly.
    """

    def __init__(self, pieces: Sequence[Times], share: float) -> None:
        self._rate = math.log(2) / max(share * sum(map(len, pieces)), _SHORTEST_HALF_LIFE)
        self.since, times = _latest(pieces, int(_HALF_LIVES_COUNTED * math.log(2) / self._rate))
        self._step = len(times) // _MOST_MARKS + 1
        self._marks = times[:: -self._step][::-1].copy()
        self._written = array("q")  # per row written since, the latest time up to it

    def advance(self, times: Times) -> None:
        latest = self._written[-1] if self._written else NO_TIME
        self._written.frombytes(np.maximum.accumulate(np.maximum(times, latest)).tobytes())

    def weights(self, times: Times) -> Floats:
        order = times.argsort()  # searching in order is several times quicker
        times = times[order]
        first, end = (
            (self._marks.searchsorted(times, side) - len(self._marks)) * self._step
            for side in ("left", "right")
        )
        later = np.frombuffer(self._written, np.int64).searchsorted(times)
        is_fitted = end > first
        places = np.where(first == 0, later, end)
        found: Floats = np.exp(np.minimum(places * self._rate, _MOST_DOUBLINGS / 2))
        # The uses of one moment share the mean weight of their places.
        spans = (end - first)[is_fitted] * self._rate
        found[is_fitted] *= -np.expm1(-spans) / spans
        found[order] = found.copy()
        return found


class _ByCalendar:
    """A date in the future counts nothing, since it would outweigh all others."""

    def __init__(self, pieces: Sequence[Times], half_life: str) -> None:
        self._half_life = as_seconds(half_life) * SECOND
        future = now() + _CLOCK_ERROR
        self._latest = float(max(t.max(initial=NO_TIME, where=t < future) for t in pieces))
        self.since = NO_TIME

    def advance(self, times: Times) -> None:
        """The calendar needs no count of writes."""

    def weights(self, times: Times) -> Floats:
        doublings = (times - self._latest) / self._half_life
        weights = np.exp2(doublings.clip(-_MOST_DOUBLINGS, _MOST_DOUBLINGS))
        return np.where(times < now() + _CLOCK_ERROR, weights, 0)


class Trend:
    """A use is a user's liking of an item, at the time of their latest interaction with it."""

    def __init__(self, reader: Reader, fitted: Records, half_life: float | str) -> None:
        def liked(piece: Records) -> tuple[Codes, Times]:
            uses = reader.uses(piece)
            places = np.flatnonzero(uses.likings > 0)
            return uses.items.take(places), uses.times.take(places)

        pieces = in_parallel(liked, fitted.in_pieces())
        times = [times for _, times in pieces]
        self._reader = reader
        self._clock = (
            _ByCalendar(times, half_life)
            if isinstance(half_life, str)
            else _ByUses(times, half_life)
        )
        self._counts, self._lately = np.zeros(0), np.zeros(0)
        for (items, _), recent in zip(pieces, in_parallel(self._recent, pieces), strict=True):
            self._add(items, recent, 1)

    def follow(self, edits: Iterable[Edit]) -> None:
        for edit in edits:
            self._clock.advance(edit.times)
            for records, sign in ((edit.before, -1), (edit.after, 1)):
                if records.size:
                    uses = self._reader.uses(records).liked()
                    self._add(uses.items, self._recent((uses.items, uses.times)), sign)

    def lately(self, size: int) -> Floats:
        """Per item, the uses it would have in all if its recent share of them had always held."""
        counts = self.counts(size)
        recent = self._lately[:size].clip(0) * (counts > 0)  # taking away leaves rounding residue
        total = recent.sum()
        return recent * (counts.sum() / total) if total else counts

    def counts(self, size: int) -> Floats:
        self._make_room(size)
        return self._counts[:size]

    def rise(self, size: int) -> Floats:
        """Above 1 for the items that are used more now than they used to be."""
        return (self.lately(size) + _PRIOR_USES) / (self.counts(size) + _PRIOR_USES)

    def _recent(self, uses: tuple[Codes, Times]) -> tuple[Codes, Floats]:
        """The items of the uses that still count, and their weights."""
        items, times = uses
        places = np.flatnonzero(times >= self._clock.since)
        return items.take(places), self._clock.weights(times.take(places))

    def _add(self, items: Codes, recent: tuple[Codes, Floats], sign: int) -> None:
        self._make_room(int(items.max(initial=-1)) + 1)
        np.add.at(self._counts, items, float(sign))
        np.add.at(self._lately, recent[0], sign * recent[1])

    def _make_room(self, size: int) -> None:
        if (missing := size - len(self._counts)) > 0:
            self._counts, self._lately = (
                np.pad(a, (0, missing)) for a in (self._counts, self._lately)
            )
