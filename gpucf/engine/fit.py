"""Statistics of the ratings as they were at one moment, each worked out when first needed."""

import math
from collections.abc import Hashable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from gpucf.data.lazy import cached_property
from gpucf.data.meaning import RATINGS, Meaning, cannot_be_ratings, guess
from gpucf.data.numbering import Numbering
from gpucf.data.records import Records
from gpucf.data.scale import Scales, cautious_neutral_point, in_order, neutral_point, scales_of
from gpucf.data.sorted_runs import ByUser
from gpucf.data.times import are_timed
from gpucf.engine.matrix import OTHER, Matrix, on_host
from gpucf.engine.memo import Memo, Reuse, anew
from gpucf.engine.orientation import padded, resized
from gpucf.engine.signal import Signal
from gpucf.engine.uses import Reader
from gpucf.kernels.operands import Sparse
from gpucf.kernels.tiling import fits
from gpucf.kernels.transfer import to_host
from gpucf.results import Choice, Side
from gpucf.settings import Feedback, Scale, Settings, Weighting

HALF_LIFE = 0.01  # of the uses, unless another is set or chosen

_BIAS_ROUNDS = 5
_SORT_BYTES = 40  # per value, with its index and the working copies of both
_RECOMMEND_SHRINK = 10
_SIMILAR_ITEMS_SHRINK = 25
_NO_SHRINK_RATINGS = 100
_FULL_SHRINK_RATINGS = 1000  # up to here every write refits, so the shrink never lags


class Biases(NamedTuple):
    mean: float
    of: dict[Side, Tensor]


class Fit:
    """Ids that are newer than the fit have no bias, and weigh as if they had one rating."""

    def __init__(
        self,
        matrix: Matrix,
        settings: Settings,
        meaning: Meaning,
        records: Records | None,
        events: Numbering,
        choice: Choice | None,
    ) -> None:
        """With no records, each of the matrix's values is a rating or total with no time."""
        self.choice = choice
        self.kept = Memo()  # what others have derived from it
        self.reuse: Reuse = anew  # a search over settings keeps what several of them share
        self._records, self._events = records, events
        self.settings = settings
        self.rating_count = len(matrix)
        self.backend = matrix.backend
        self._meaning = meaning.under(settings)
        self.ids = matrix.ids
        self._source, self._edits = matrix, matrix.edits
        self._by_user, self._likings = matrix.frozen()
        self._counts = {side: matrix.rows(side).counts() for side in OTHER}

    @property
    def size_bytes(self) -> int:
        """Of the matrix as it was. Its records stay the ledger's too, until the next refit."""
        layers = filter(None, (self._by_user, self._likings))
        return sum(layer.size_bytes for layer in layers)

    @property
    def feedback(self) -> Feedback:
        return self._meaning.feedback or "explicit"

    @cached_property
    def records(self) -> Records:
        return self.by_user().records() if self._records is None else self._records

    def by_user(self) -> ByUser:
        return on_host(self._by_user)

    @cached_property
    def reader(self) -> Reader:
        return Reader(Signal.of(self.settings, self._meaning), self._events, self.neutral)

    @cached_property
    def is_timed(self) -> bool:
        return self._records is not None and are_timed(self._records.times)

    @property
    def half_life(self) -> float | str:
        """As set, or else as chosen."""
        chosen = self.choice.values.get("half_life") if self.choice else None
        return self.settings.recommend.half_life or chosen or HALF_LIFE

    @property
    def cosine_basis(self) -> tuple[Hashable, ...]:
        """All that the k nearest by `recommend`'s cosine depend on, besides the data."""
        s = self.settings.recommend
        return (
            s.centre or "liking",
            s.weighting,
            s.norm_power,
            s.k,
            self.recommend_shrink,
            self.neutral,
        )

    @property
    def scale(self) -> Scale:
        return self.settings.scale or self._judged[0].whole

    @property
    def usual_scale(self) -> Scale:
        return self.settings.scale or self._judged[0].usual

    @cached_property
    def neutral(self) -> float | None:
        """The rating that parts likes from dislikes. None for implicit feedback."""
        if self.feedback == "implicit":
            return None
        share = self.settings.recommend.neutral
        if share is None and self._meaning.is_guess:
            return self._judged[1]
        return neutral_point(self.usual_scale, share)

    @property
    def recommend_shrink(self) -> float:
        """As set, or else worth a few shared top ratings, whatever the scale."""
        settings = self.settings.recommend
        if settings.shrink is not None:
            return settings.shrink
        return self._shrink(_RECOMMEND_SHRINK, math.pow(self.top_liking, 1 + settings.norm_power))

    @property
    def top_liking(self) -> float:
        return 1.0 if self.neutral is None else abs(self.usual_scale[1] - self.neutral) or 1.0

    @property
    def power(self) -> float:
        return self.settings.recommend.power or 1.0

    @property
    def similar_items_shrink(self) -> float:
        """As set, or else enough to keep items with a rating or two off popular items' lists."""
        settings = self.settings.similar_items
        default_centre = "liking" if self.feedback == "implicit" else "none"
        if settings.shrink is not None or settings.centre not in (None, default_centre):
            return settings.shrink or 0.0
        top = 1.0 if self.feedback == "implicit" else max(map(abs, self.usual_scale))
        return self._shrink(_SIMILAR_ITEMS_SHRINK, top * top)

    def declaration(self) -> Meaning:
        """What a copy of the data must declare to be read alike: if it can, just `rating`."""
        is_guess, values = self._meaning.is_guess, to_host(self._by_user.values)
        if self.feedback == "explicit" and not cannot_be_ratings(values):
            is_plain = not is_guess or self._judged[1] == neutral_point(self.usual_scale)
            if is_plain:
                return RATINGS
        if not self._meaning.is_settled and guess(values) == self.feedback:
            return Meaning()
        return Meaning(self._meaning.feedback, "guess" if is_guess else "export")

    def matrix(self) -> Matrix:
        """The ratings that were fitted, in today's shape. Not for writing to."""
        if self._source.edits == self._edits:
            return self._source
        shape = self._source.shape()
        likings = self._likings and resized(self._likings, *shape)
        return Matrix(self.backend, self.ids, resized(self._by_user, *shape), likings)

    def counts(self, side: Side) -> Tensor:
        """How many ratings each id had, in today's shape."""
        return padded(self._counts[side], self.ids[side].capacity)

    def weights(self, side: Side, weighting: Weighting) -> Tensor | None:
        """What each dimension counts in a dot product of two of the side's rows."""
        if weighting == "none":
            return None
        rows = self._counts[side].count_nonzero().clamp(min=1)
        raters = self.counts(OTHER[side]).clamp(min=1).double()
        if weighting == "idf":
            return torch.log1p(rows / raters)
        return torch.log1p((rows - raters + 0.5) / (raters + 0.5))

    def biases(self) -> Biases:
        mean, fitted = self._biases
        return Biases(mean, {side: padded(fitted[side], self.ids[side].capacity) for side in OTHER})

    def _shrink(self, top_ratings: float, size_of_one: float) -> float:
        """Less on a tiny data set, where a shared rating or two is all the evidence there is."""
        ramp = (_NO_SHRINK_RATINGS, _FULL_SHRINK_RATINGS)
        return top_ratings * size_of_one * float(np.interp(self.rating_count, ramp, (0, 1)))

    @cached_property
    def _judged(self) -> tuple[Scales, float]:
        """The scales, and the neutral point to use under a guess."""

        def judge() -> tuple[Scales, float]:
            values = self._by_user.values
            # On a CPU, numpy sorts many times faster than torch.
            on_gpu = values.is_cuda and fits(self.backend, len(values) * _SORT_BYTES)
            ascending = to_host(values.sort().values) if on_gpu else in_order(to_host(values))
            return scales_of(ascending), cautious_neutral_point(ascending)

        return self.reuse("scales", judge)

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
