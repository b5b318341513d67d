"""The scale of ratings and its neutral point, judged by the bulk so that strays change nothing."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpucf.data.blocks import ROWS_PER_BLOCK
from gpucf.settings import Scale

_STRAY_SHARE = 0.01  # of the values at each end
_FEWEST_TO_TRIM = 5
_MANY = 100  # values; in fewer, an odd one is more likely a real rating
_NEUTRAL_SHARE = 0.42  # of the scale: 2 of 5 and 4 of 10 are dislikes, the middle is a mild like
_LEVEL_SAMPLE, _MOST_LEVELS = 10_000, 12
FEWEST_FOR_SHARES = 30  # values; among a handful, half may well be dislikes

Values = NDArray[np.float32]


class Scales(NamedTuple):
    whole: Scale  # what predictions are clipped to
    usual: Scale  # what likes and dislikes are measured on


def in_order(values: Values) -> Values:
    """Sorted. Many ratings on a few levels are quicker to count."""
    if len(values) <= ROWS_PER_BLOCK:
        return np.sort(values)
    levels = np.unique(values[:: len(values) // _LEVEL_SAMPLE + 1])
    if len(levels) <= _MOST_LEVELS:
        blocks = np.array_split(values, len(values) // ROWS_PER_BLOCK)
        counts = np.sum([[np.count_nonzero(b == level) for level in levels] for b in blocks], 0)
        if counts.sum() == len(values):
            return np.repeat(levels, counts)
    return np.sort(values)


def scales_of(ascending: Values) -> Scales:
    if not len(ascending):
        return Scales((0.0, 0.0), (0.0, 0.0))
    bulk = bulk_of(ascending)
    plausible = _plausible(ascending, *bulk)
    return Scales((float(plausible[0]), float(plausible[-1])), _usual(plausible, *bulk))


def neutral_point(scale: Scale, share: float | None = None) -> float:
    """The rating that parts likes from dislikes. A minus sign always says dislike."""
    low, high = scale
    if low == high:
        return 0.0
    return max(low + (_NEUTRAL_SHARE if share is None else share) * (high - low), 0.0)


def cautious_neutral_point(ascending: Values) -> float:
    """For values that might be counts after all: at most a third of the positive ones lie below."""
    neutral = neutral_point(scales_of(ascending).usual)
    positive = ascending[up_to(ascending, 0) :]
    if len(positive) < FEWEST_FOR_SHARES or neutral < (liked := positive[len(positive) // 3]):
        return neutral
    below = int(positive.searchsorted(liked))
    return float(liked + positive[below - 1]) / 2 if below else 0.0


def bulk_of(ascending: Values) -> Scale:
    """The range without the strays at either end."""
    count = len(ascending)
    strays = math.ceil(count * _STRAY_SHARE) if count >= _FEWEST_TO_TRIM else 0
    return float(ascending[strays]), float(ascending[-1 - strays])


def up_to(ascending: Values, value: float) -> int:
    """How many values are at most this."""
    return int(ascending.searchsorted(np.float32(value), "right"))


def _plausible(ascending: Values, low: float, high: float) -> Values:
    """The values that are near enough to the bulk to be on its scale."""
    reach = (high - low) / 2
    if len(ascending) < _MANY or not reach:
        reach = 2 * max(high - low, abs(low), abs(high), 1.0)
    first = ascending.searchsorted(np.float32(min(low - reach, 0)))
    return ascending[first : up_to(ascending, high + reach)]


def _usual(plausible: Values, low: float, high: float) -> Scale:
    """No single value moves this, so one 10 among stars cannot turn 4s into dislikes."""
    low = min(low, 1.0)  # a scale starts at 1 or below, even if nobody has rated so low
    if low == high:
        return min(low, float(plausible[0])), float(plausible[-1])
    if high >= 2:  # stars go up to 5, and among few values the only 5 is no stray
        high = max(high, min(float(plausible[-1 - (len(plausible) >= _MANY)]), 5.0))
    lowest = min(float(plausible[min(1, len(plausible) - 1)]), low)
    return (lowest if low - lowest <= (high - low) / 4 else low), high
