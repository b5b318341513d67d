"""Statistics of the ratings as they were at one moment, each worked out when first needed."""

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


class Biases(NamedTuple):
    mean: float
    of: dict[Side, Tensor]


class Fit:
    """Ids that are newer than the fit have no bias, and weigh as if they had one rating."""

    def __init__(self, matrix: Matrix, settings: Settings) -> None:
        self.settings = settings
        self.rating_count = len(matrix)
        self._backend = matrix.backend
        self._ids = matrix.ids
        self._by_user = matrix.frozen()
        self._counts = {side: matrix.rows(side).counts() for side in OTHER}

    @property
    def feedback(self) -> Feedback:
        if self.settings.feedback:
            return self.settings.feedback
        return self._inferred.feedback

    @property
    def scale(self) -> Scale:
        return self.settings.scale or self._inferred.scale

    @cached_property
    def neutral(self) -> float | None:
        """The rating that parts likes from dislikes. None where every rating is a like."""
        if self.feedback == "implicit":
            return None
        low, high = self.scale
        if not self.settings.scale:
            low = min(low, 1.0)  # a scale starts at 1 or below, even if nobody has rated so low
        return low + self.settings.recommend.neutral * (high - low) if low < high else None

    def matrix(self) -> Matrix:
        """The ratings that were fitted, in today's shape. Not for writing to."""
        users, items = self._ids["user"], self._ids["item"]
        by_user = resized(self._by_user, users.capacity, items.capacity)
        return Matrix(self._backend, users, items, by_user)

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

    @cached_property
    def _inferred(self) -> Inferred:
        values = self._by_user.values
        # On a CPU, numpy sorts many times faster than torch.
        return infer(to_host(values.sort().values) if values.is_cuda else np.sort(values.numpy()))

    @cached_property
    def _biases(self) -> Biases:
        """Alternating least squares, items first."""
        rows: dict[Side, Sparse] = {
            "item": self._backend.transposed(self._by_user),
            "user": self._by_user,
        }
        total = self._backend.row_sums(self._by_user, None)[0].sum()
        mean = float(total) / max(self.rating_count, 1)
        fitted: dict[Side, Tensor] = {}
        for _ in range(_BIAS_ROUNDS):
            for side, ratings in rows.items():
                residuals = replace(ratings, offset=mean, column_offsets=fitted.get(OTHER[side]))
                sums, _ = self._backend.row_sums(residuals, None)
                counts = self._counts[side].clamp(min=1).double()
                fitted[side] = sums / (counts + self.settings.predict.bias_regularisation)
        return Biases(mean, fitted)
