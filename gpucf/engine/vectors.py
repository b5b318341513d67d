"""The normalised matrix: views of the ratings, with means and lengths that follow each write."""

from collections.abc import Callable, Hashable
from dataclasses import replace
from typing import Literal

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from gpucf.data.interactions import Codes
from gpucf.data.lazy import cached_property
from gpucf.engine.fit import Biases, Fit
from gpucf.engine.matrix import OTHER, Cells, Matrix
from gpucf.kernels.operands import Product, Sparse
from gpucf.kernels.transfer import to_device
from gpucf.results import Side
from gpucf.settings import Centre, SimilaritySettings, Weighting

Reading = Centre | Literal["residual"]
Measure = Callable[[Tensor | None], Tensor]

_SHORTEST_LENGTH = 1e-12  # below this, a vector is rounding residue


class _PerRow:
    """One number per row. Rows that were written to are measured again when next read."""

    def __init__(self, values: Tensor) -> None:
        self._values = values
        self._stale: NDArray[np.bool_] | None = None

    def outdate(self, rows: Codes) -> None:
        if self._stale is None:
            self._stale = np.zeros(len(self._values), bool)
        self._stale[rows] = True

    def read(self, measure: Measure) -> Tensor:
        if self._stale is not None:
            rows = to_device(self._stale.nonzero()[0], self._values.device)
            self._values[rows] = measure(rows)
            self._stale = None
        return self._values


class Vectors:
    """Valid while the matrix keeps its shape and the fit stands."""

    def __init__(self, matrix: Matrix, fit: Fit) -> None:
        self._matrix = matrix
        self._fit = fit
        self._per_row: dict[Side, dict[Hashable, _PerRow]] = {"user": {}, "item": {}}
        self._weights: dict[tuple[Side, Weighting], Tensor | None] = {}

    def outdate(self, changed: Cells) -> None:
        for side, rows in zip(OTHER, changed[:2], strict=True):
            for numbers in self._per_row[side].values():
                numbers.outdate(rows)

    @cached_property
    def biases(self) -> Biases:
        return self._fit.biases()

    def means(self, side: Side) -> Tensor:
        return self._measured(
            side, "mean", lambda rows: self._means(self._view(side, "none", rows))
        )

    def popularity(self) -> Tensor:
        """Each item's total liking."""

        def totals(items: Tensor | None) -> Tensor:
            return self._matrix.backend.row_sums(self._view("item", "liking", items), None)[0]

        return self._measured("item", "popularity", totals)

    def shunned(self) -> Tensor:
        """A mask of the items that nobody liked, and someone disliked or used 0 times."""
        totals = self.popularity()

        def judged(items: Tensor | None) -> Tensor:
            some = totals if items is None else totals[items]
            shunned = some <= 0 if self._fit.neutral is None else some < 0
            if not len(doubtful := shunned.nonzero().flatten()):
                return shunned
            rows, _, likings = self._view("item", "liking", items).take(doubtful).entries()
            return shunned.index_fill_(0, doubtful[rows[likings > 0]], False)

        return self._measured("item", "shunned", judged)

    def rows(self, side: Side, reading: Reading) -> Sparse:
        """[side, other]: the side's vectors, before weighting and scaling."""
        ratings = self._matrix.rows(side)
        if reading == "mean":
            return replace(ratings, row_offsets=self.means(side))
        if reading == "residual":
            mean, of = self.biases
            return replace(
                ratings, offset=mean, row_offsets=of[side], column_offsets=of[OTHER[side]]
            )
        if reading == "liking" and self._fit.neutral is None:
            return self._matrix.likings(side)
        return self.read(ratings, reading)

    def columns(self, side: Side, reading: Reading) -> Sparse:
        """[other, side]: the transpose of `rows`."""
        if reading == "mean":
            return replace(self._matrix.rows(OTHER[side]), column_offsets=self.means(side))
        return self.rows(OTHER[side], reading)

    def read(self, ratings: Sparse, centre: Centre) -> Sparse:
        """Rows of ratings or totals as vectors. Stored likings come from `rows`."""
        if centre == "none":
            return ratings
        if centre == "mean":
            return replace(ratings, row_offsets=self._means(ratings))
        if centre == "binary":
            return replace(ratings, binary=True)
        if self._fit.neutral is None:
            return replace(ratings, values=ratings.values.sign())
        return replace(ratings, offset=self._fit.neutral)

    def cosines(
        self, side: Side, settings: SimilaritySettings, default: Reading, norm_power: float = 1.0
    ) -> Product:
        """[side, side]: each row's similarity with every other."""
        reading = settings.centre or default
        if (side, settings.weighting) not in self._weights:
            self._weights[side, settings.weighting] = self._fit.weights(side, settings.weighting)
        weights = self._weights[side, settings.weighting]
        lengths = self._measured(
            side,
            (reading, settings.weighting),
            lambda rows: self.lengths(self._view(side, reading, rows), weights),
        )
        column_lengths = lengths
        if norm_power != 1:
            column_lengths = self._measured(
                side,
                (reading, settings.weighting, norm_power),
                lambda rows: _raised(lengths if rows is None else lengths[rows], norm_power),
            )
        operands = (self.rows(side, reading), self.columns(side, reading))
        shrink = settings.shrink or 0.0
        return Product(*operands, weights, lengths, column_lengths, shrink, symmetric=True)

    def lengths(self, vectors: Sparse, weights: Tensor | None) -> Tensor:
        lengths = self._matrix.backend.row_sums(vectors, weights)[1].sqrt()
        return torch.threshold_(lengths, _SHORTEST_LENGTH, 0)

    def _means(self, ratings: Sparse) -> Tensor:
        # Equal float32 values add up exactly in float64, so a constant row centres to exactly 0.
        return self._matrix.backend.row_sums(ratings, None)[0] / ratings.counts().clamp(min=1)

    def _view(self, side: Side, reading: Reading, rows: Tensor | None) -> Sparse:
        vectors = self.rows(side, reading)
        return vectors if rows is None else vectors.take(rows)

    def _measured(self, side: Side, key: Hashable, measure: Measure) -> Tensor:
        if key not in self._per_row[side]:
            self._per_row[side][key] = _PerRow(measure(None))
        return self._per_row[side][key].read(measure)


def _raised(lengths: Tensor, power: float) -> Tensor:
    """A length of 0 stays 0."""
    return lengths.pow(power) if power else lengths.sign()
