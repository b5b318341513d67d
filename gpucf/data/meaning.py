"""What values mean: ratings on a scale, or counts of use. docs/data.md has the rules in words."""

from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpucf.data.scale import bulk_of, up_to
from gpucf.settings import Feedback, Settings

Source = Literal["setting", "call", "column", "guess", "upgrade"]
Values = NDArray[np.float32]

ENOUGH_TO_GUESS = 1000  # values
_LARGEST_SAMPLE = 100_000
_FEW = 0.1  # of the values
_NEARLY_ALL = 2 / 3


class Meaning(NamedTuple):
    """Stored with the data, so that growing counts never turn into stars.

    With no `feedback`, nothing has declared it and there are too few values to settle on a guess.
    """

    feedback: Feedback | None = None
    source: Source = "guess"
    doubted: bool = False  # later values contradict the guess

    def under(self, settings: Settings) -> "Meaning":
        """What holds once the settings have had their say. A scale is for ratings."""
        if settings.feedback:
            return Meaning(settings.feedback, "setting")
        if settings.scale and self.source != "upgrade":
            return Meaning("explicit", "setting")
        return self

    def describe(self) -> str:
        kinds = {"explicit": "ratings", "implicit": "clicks, purchases or counts"}
        sources = {
            "setting": "as set",
            "call": "since events were recorded",
            "column": "as the columns say",
            "guess": "guessed from the values",
            "upgrade": "as it was read before the upgrade",
        }
        if self.feedback is None:
            return "not known yet"
        return f"{self.feedback} ({kinds[self.feedback]}), {sources[self.source]}"


RATINGS = Meaning("explicit", "column")
COUNTS = Meaning("implicit", "column")
RECORDED = Meaning("implicit", "call")


def all_equal(values: Values) -> bool:
    return not len(values) or bool(values.min() == values.max())


def guess(values: Values) -> Feedback:
    """Counts are all equal, mostly 1, or long-tailed. Anything else is taken for ratings."""
    if all_equal(values):
        return "implicit"
    if len(values) > _LARGEST_SAMPLE:
        values = values[np.random.default_rng(0).integers(len(values), size=_LARGEST_SAMPLE)]
    ascending = np.sort(values)
    low, high = bulk_of(ascending)
    median = float(ascending[len(ascending) // 2])
    ones, twos, highs = (np.mean(ascending == np.float32(value)) for value in (1, 2, high))
    below_one = np.mean(ascending < 1)
    from_one_up = not below_one or (below_one < _FEW and high > 1)
    mostly_once = median == 1 and from_one_up and (twos >= highs or ones > _NEARLY_ALL)
    upper_half = 1 - up_to(ascending, (low + high) / 2) / len(ascending)
    thin_top = high >= 2 * median and upper_half < _FEW
    far_top = high > 10 * max(median, 1)
    long_tailed = (thin_top or far_top) if median > 0 else (thin_top and far_top)
    return "implicit" if mostly_once or (long_tailed and low > -high / 2) else "explicit"
