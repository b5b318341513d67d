"""The rule that tells ratings from counts, and finds the scale, where settings do not say."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpucf.settings import Feedback, Scale

STRAY_SHARE = 0.01  # of the values at each end
FEWEST_TO_TRIM = 5
LONG_TAIL_SHARE = 0.15


class Inferred(NamedTuple):
    feedback: Feedback
    scale: Scale


def infer(ascending: NDArray[np.float32]) -> Inferred:
    """Judge sorted values by their bulk, so that a few strays at either end change nothing."""
    count = len(ascending)
    if not count:
        return Inferred("explicit", (0.0, 0.0))
    strays = math.ceil(count * STRAY_SHARE) if count >= FEWEST_TO_TRIM else 0
    low, median, high = (float(ascending[at]) for at in (strays, count // 2, -1 - strays))

    reach = max(high - low, abs(low), abs(high), 1.0) * 2
    first = ascending.searchsorted(np.float32(low - reach))
    last = ascending.searchsorted(np.float32(high + reach), "right") - 1
    scale = (float(ascending[first]), float(ascending[last]))

    odd_ones = math.floor(count * STRAY_SHARE)  # in a small set, one odd value is a real rating
    all_equal = ascending[odd_ones] == ascending[-1 - odd_ones]
    upper_half = count - ascending.searchsorted(np.float32((low + high) / 2), "right")
    thin_top = median > 0 and high >= 2 * median and upper_half < LONG_TAIL_SHARE * count
    long_tailed = low >= 0 and (thin_top or high > 10 * max(median, 1))
    return Inferred("implicit" if all_equal or long_tailed else "explicit", scale)
