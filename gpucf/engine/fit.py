"""Statistics of the ratings as they were at one moment, each worked out when first needed."""

import math
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from gpucf.engine.matrix import OTHER, Matrix
from gpucf.engine.rows import padded, resized
from gpucf.feedback import Inferred, infer
from gpucf.kernels.operands import Sparse
from gpucf.kernels.transfer import to_host
from gpucf.queries import Side
from gpucf.settings import Feedback, Scale, Settings, Weighting

_BIAS_ROUNDS = 5
_NEUTRAL_SHARE = 0.42  # of the scale: 2 of 5 and 4 of 10 are dislikes, the middle is a mild like
_RECOMMEND_SHRINK = 10
_SIMILAR_ITEMS_SHRINK = 25
_NO_SHRINK_RATINGS = 100
_FULL_SHRINK_RATINGS = 1000  # up to here every write refits, so the shrink never lags


class Biases(NamedTuple):
    mean: float
    of: dict[Side, Tensor]


class Fit:
    """Ids that are newer than the fit have no bias, and weigh as if they had one rating."""

    def __init__(self, matrix: Matrix, settings: Settings, counted: bool = False) -> None:
        """`counted` says that the values are counts, whatever they look like."""
        self._counted = counted
        self.settings = settings
        self.rating_count = len(matrix)
        self.backend = matrix.backend
        self._ids = matrix.ids
        self._source, self._edits = matrix, matrix.edits
        self._by_user = matrix.frozen()
        self._counts = {side: matrix.rows(side).counts() for side in OTHER}

    @property
    def feedback(self) -> Feedback:
        if self.settings.feedback:
            return self.settings.feedback
        return "implicit" if self._counted else self._inferred.feedback

    @property
    def looks_implicit(self) -> bool:
        """By the values alone. A worker that replays the log does not know the old settings."""
        return self._inferred.looks_implicit

    @property
    def scale(self) -> Scale:
        return self.settings.scale or self._inferred.scale

    @property
    def usual_scale(self) -> Scale:
        return self.settings.scale or self._inferred.usual_scale

    @cached_property
    def neutral(self) -> float | None:
        """The rating that parts likes from dislikes. None where every rating is a like."""
        if self.feedback == "implicit":
            return None
        low, high = self.usual_scale
        if low == high:
            return None
        share = self.settings.recommend.neutral
        if share is not None:
            return low + share * (high - low)
        neutral = low + _NEUTRAL_SHARE * (high - low)
        return max(neutral, 0.0) if high > 0 else neutral  # a minus sign says dislike

    @property
    def recommend_shrink(self) -> float:
        """As set, or else worth a few shared top ratings, whatever the scale."""
        settings = self.settings.recommend
        if settings.shrink is not None or settings.centre is not None:
            return settings.shrink or 0.0
        top = 1.0 if self.neutral is None else abs(self.usual_scale[1] - self.neutral)
        return self._shrink(_RECOMMEND_SHRINK, math.pow(top, 1 + settings.norm_power))

    @property
    def similar_items_shrink(self) -> float:
        """As set, or else enough to keep items with a rating or two off popular items' lists."""
        settings = self.settings.similar_items
        if settings.shrink is not None or settings.centre is not None:
            return settings.shrink or 0.0
        top = 1.0 if self.feedback == "implicit" else max(map(abs, self.usual_scale))
        return self._shrink(_SIMILAR_ITEMS_SHRINK, top * top)

    def matrix(self) -> Matrix:
        """The ratings that were fitted, in today's shape. Not for writing to."""
        if self._source.edits == self._edits:
            return self._source
        users, items = self._ids["user"], self._ids["item"]
        by_user = resized(self._by_user, users.capacity, items.capacity)
        return Matrix(self.backend, users, items, by_user)

    def weights(self, side: Side, weighting: Weighting) -> Tensor | None:
        """What each dimension counts in a dot product of two of the side's rows."""
        if weighting == "none":
            return None
        rows = self._counts[side].count_nonzero().clamp(min=1)
        raters = padded(self._counts[OTHER[side]], self._ids[OTHER[side]].capacity)
        raters = raters.clamp(min=1).double()
        if weighting == "idf":
            return torch.log1p(rows / raters)
        return torch.log1p((rows - raters + 0.5) / (raters + 0.5))

    def biases(self) -> Biases:
        mean, fitted = self._biases
        return Biases(
            mean, {side: padded(fitted[side], self._ids[side].capacity) for side in OTHER}
        )

    def _shrink(self, top_ratings: float, size_of_one: float) -> float:
        """Less on a tiny data set, where a shared rating or two is all the evidence there is."""
        ramp = (_NO_SHRINK_RATINGS, _FULL_SHRINK_RATINGS)
        return top_ratings * size_of_one * float(np.interp(self.rating_count, ramp, (0, 1)))

    @cached_property
    def _inferred(self) -> Inferred:
        values = self._by_user.values
        # On a CPU, numpy sorts many times faster than torch.
        ascending = to_host(values.sort().values) if values.is_cuda else np.sort(values.numpy())
        return infer(ascending, self.settings)

    @cached_property
    def _biases(self) -> Biases:
        """Alternating least squares, items first."""
        totals = self.backend.row_sums(self._by_user, None)[0]
        mean = float(totals.sum()) / max(self.rating_count, 1)
        if self.feedback == "implicit":
            # One heavy user would swamp an item's bias and push other counts below zero.
            # From the user's own mean, a prediction stays within the range of their counts.
            counts = self._counts["user"]
            of_users = (totals / counts - mean).where(counts > 0, 0)
            return Biases(mean, {"user": of_users, "item": of_users.new_zeros(self._by_user.width)})
        rows: dict[Side, Sparse] = {
            "item": self.backend.transposed(self._by_user),
            "user": self._by_user,
        }
        fitted: dict[Side, Tensor] = {}
        for _ in range(_BIAS_ROUNDS):
            for side, ratings in rows.items():
                residuals = replace(ratings, offset=mean, column_offsets=fitted.get(OTHER[side]))
                sums, _ = self.backend.row_sums(residuals, None)
                counts = self._counts[side].clamp(min=1).double()
                fitted[side] = sums / (counts + self.settings.predict.bias_regularisation)
        return Biases(mean, fitted)
