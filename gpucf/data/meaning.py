"""What values mean: ratings on a scale, or counts of use. docs/data.md has the rules in words."""

from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpucf.data.scale import FEWEST_FOR_SHARES, bulk_of, up_to
from gpucf.settings import Feedback, Settings

Source = Literal["setting", "call", "column", "export", "guess", "first values", "upgrade"]
Values = NDArray[np.float32]

ENOUGH_TO_GUESS = 1000  # values
_LARGEST_SAMPLE = 100_000
_FEW = 0.1  # of the values
_NEARLY_ALL = 2 / 3
_LARGEST_USUAL_RATING = 100


class Meaning(NamedTuple):
    """Stored with the data, so that growing counts never turn into stars.

    With no `feedback`, nothing is known. A guess from the "first values" may yet change.
    """

    feedback: Feedback | None = None
    source: Source = "guess"
    doubted: bool = False  # later values contradict the guess

    @property
    def is_guess(self) -> bool:
        return self.source in ("guess", "first values")

    @property
    def is_settled(self) -> bool:
        return self.feedback is not None and self.source != "first values"

    def under(self, settings: Settings) -> "Meaning":
        """What holds once the settings have had their say. A scale is for ratings."""
        if settings.feedback:
            return Meaning(settings.feedback, "setting")
        if settings.scale and self.source != "upgrade":
            return Meaning("explicit", "setting")
        return self

    def exported(self) -> "Meaning":
        """What a part of the data must declare, to be read as the whole is."""
        if not self.is_settled:
            return Meaning()
        return Meaning(self.feedback, "guess" if self.is_guess else "export")

    def describe(self) -> str:
        kinds = {"explicit": "ratings", "implicit": "clicks, purchases or counts"}
        sources = {
            "setting": "as set",
            "call": "since events were recorded",
            "column": "as the columns say",
            "export": "as the export says",
            "guess": "guessed from the values",
            "first values": "guessed from the values so far",
            "upgrade": "as it was read before the upgrade",
        }
        if self.feedback is None:
            return "not known yet"
        return f"{self.feedback} ({kinds[self.feedback]}), {sources[self.source]}"


RATINGS = Meaning("explicit", "column")
COUNTS = Meaning("implicit", "column")
RECORDED = Meaning("implicit", "call")


def all_equal(values: Values) -> bool:
    head = values[:ENOUGH_TO_GUESS]  # which usually tells
    return not len(values) or all(some.min() == some.max() for some in (head, values))


def cannot_be_ratings(values: Values) -> bool:
    """Tables of counts often call their column `rating`, but no scale is used like this."""
    if len(values) < ENOUGH_TO_GUESS:
        return False
    ascending = _sorted_sample(values)
    median, (low, high) = float(ascending[len(ascending) // 2]), bulk_of(ascending)
    nearly_all_once = ascending[0] == 1 and np.mean(ascending == 1) > _NEARLY_ALL
    return bool(nearly_all_once or (low >= 0 and high > max(10 * median, _LARGEST_USUAL_RATING)))


def guess(values: Values) -> Feedback:
    """Counts are all equal, mostly 1, or long-tailed. Anything else is taken for ratings."""
    if all_equal(values):
        return "implicit"
    ascending = _sorted_sample(values)
    low, high = bulk_of(ascending)
    median = float(ascending[len(ascending) // 2])
    ones, twos, highs = (np.mean(ascending == np.float32(value)) for value in (1, 2, high))
    below_one = np.mean(ascending < 1)
    from_one_up = not below_one or (below_one < _FEW and high > 1)
    mostly_once = (
        from_one_up
        and ones > 0.5
        and (twos >= highs or high <= 2 or len(values) >= FEWEST_FOR_SHARES)
    )
    upper_half = 1 - up_to(ascending, (low + high) / 2) / len(ascending)
    thin_top = high >= 2 * median and upper_half < _FEW
    far_top = high > 10 * max(median, 1)
    long_tailed = (thin_top or far_top) if median > 0 else (thin_top and far_top)
    return "implicit" if mostly_once or (long_tailed and low > -high / 2) else "explicit"


def _sorted_sample(values: Values) -> Values:
    if len(values) > _LARGEST_SAMPLE:
        values = values[np.random.default_rng(0).integers(len(values), size=_LARGEST_SAMPLE)]
    return np.sort(values)
