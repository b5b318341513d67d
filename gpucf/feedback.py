"""The rule that tells ratings from counts, and finds the scale, where settings do not say.

docs/concepts.md states it in words.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpucf.settings import Feedback, Scale, Settings

_STRAY_SHARE = 0.01  # of the values at each end
_FEWEST_TO_TRIM = 5
_MANY = 100  # values; in fewer, an odd one is more likely a real rating
_ODD_SHARE = 0.001  # of values that may differ from all the others, and still be strays
_THIN_TOP_SHARE = 0.1

Values = NDArray[np.float32]


class Inferred(NamedTuple):
    feedback: Feedback
    scale: Scale  # what predictions are clipped to
    usual_scale: Scale  # what likes and dislikes are measured on
    looks_implicit: bool  # whatever the settings say


def infer(ascending: Values, settings: Settings) -> Inferred:
    """Judge sorted values by their bulk, so that a few strays at either end change nothing."""
    count = len(ascending)
    if not count:
        scale = settings.scale or (0.0, 0.0)
        return Inferred(settings.feedback or "explicit", scale, scale, True)
    strays = math.ceil(count * _STRAY_SHARE) if count >= _FEWEST_TO_TRIM else 0
    bulk = float(ascending[strays]), float(ascending[-1 - strays])
    all_equal = _all_equal(ascending)
    looks_implicit = all_equal or _counts(ascending, *bulk)
    is_implicit = all_equal if settings.scale else looks_implicit
    feedback = settings.feedback or ("implicit" if is_implicit else "explicit")
    if settings.scale:
        return Inferred(feedback, settings.scale, settings.scale, looks_implicit)
    plausible = _plausible(ascending, *bulk)
    scale = float(plausible[0]), float(plausible[-1])
    return Inferred(feedback, scale, _usual(plausible, *bulk), looks_implicit)


def _all_equal(ascending: Values) -> bool:
    odd = math.ceil(len(ascending) * _ODD_SHARE) if len(ascending) >= _MANY else 0
    odd *= int(ascending[odd] > 0)  # a few clicks among zeros are the whole signal
    return bool(ascending[odd] == ascending[-1 - odd])


def _counts(ascending: Values, low: float, high: float) -> bool:
    median = float(ascending[len(ascending) // 2])
    upper_half = len(ascending) - _up_to(ascending, (low + high) / 2)
    thin_top = high >= 2 * median and upper_half < _THIN_TOP_SHARE * len(ascending)
    far_top = high > 10 * max(median, 1)
    twos, highs = (_up_to(ascending, v) - ascending.searchsorted(np.float32(v)) for v in (2, high))
    mostly_once = low == median == 1 and twos > 0 and (high <= 2 or twos >= highs)
    long_tailed = (thin_top or far_top) if median > 0 else (thin_top and far_top)
    return bool(low >= 0 and (mostly_once or long_tailed))


def _plausible(ascending: Values, low: float, high: float) -> Values:
    """The values that are near enough to the bulk to be on its scale."""
    reach = (high - low) / 2
    if len(ascending) < _MANY or not reach:
        reach = 2 * max(high - low, abs(low), abs(high), 1.0)
    first = ascending.searchsorted(np.float32(min(low - reach, 0)))
    return ascending[first : _up_to(ascending, high + reach)]


def _usual(plausible: Values, low: float, high: float) -> Scale:
    """No single value moves this, so one 10 among stars cannot turn 4s into dislikes."""
    low = min(low, 1.0)  # a scale starts at 1 or below, even if nobody has rated so low
    if low == high:
        return min(low, float(plausible[0])), float(plausible[-1])
    if high >= 2:  # stars go up to 5, and among few values the only 5 is no stray
        high = max(high, min(float(plausible[-1 - (len(plausible) >= _MANY)]), 5.0))
    lowest = min(float(plausible[min(1, len(plausible) - 1)]), low)
    return (lowest if low - lowest <= (high - low) / 4 else low), high


def _up_to(ascending: Values, value: float) -> int:
    return int(ascending.searchsorted(np.float32(value), "right"))
