"""A model's trend, worked out when first needed and kept up with the writes since the fit."""

from copy import deepcopy

from torch import Tensor

from gpucf.data.blocks import give_back_memory
from gpucf.engine.fit import Fit
from gpucf.engine.memo import Memo
from gpucf.engine.trend import Edit, Floats, Trend
from gpucf.kernels.transfer import to_device

_MOST_WAITING_EDITS = 256
_ALL_TIME_WEIGHT = 1e-6  # so that items with no recent use still go by their all-time use


class Trends:
    """Valid while the fit stands."""

    def __init__(self, fit: Fit) -> None:
        self._fit = fit
        self._trend: Trend | None = None
        self._joined: list[Edit] = []
        self._waiting: list[Edit] = []
        self._derived = Memo()

    def adopt(self, other: "Trends") -> None:
        """Copy what a model with the same fit and no later writes has worked out."""
        self._trend = deepcopy(other._trend)

    def note(self, edit: Edit) -> None:
        self._waiting.append(edit)
        self._derived.clear()
        if len(self._waiting) > _MOST_WAITING_EDITS:  # small ones are mostly overhead
            self._join_waiting()

    def demand(self) -> Floats:
        """Per item, its share of recent use."""
        return self._derived(("demand", self._size()), self._demand)

    def boosts(self, trend: float, popularity: float) -> Tensor | None:
        """Per item, its rise to the power `trend`, times its uses to the power `popularity`."""

        def multiply() -> Tensor:
            current, size = self._current(), self._size()
            boosts = current.rise(size) ** trend
            if popularity:
                boosts *= current.counts(size).clip(1) ** popularity
            return to_device(boosts, self._fit.backend.device)

        if not (trend or popularity):
            return None
        return self._derived((trend, popularity, self._size()), multiply)

    def _demand(self) -> Floats:
        current, size = self._current(), self._size()
        counts = current.counts(size)
        return (current.lately(size) + _ALL_TIME_WEIGHT * counts) / max(counts.sum(), 1)

    def _current(self) -> Trend:
        if self._trend is None:
            fit, half_life = self._fit, self._fit.half_life
            self._trend = fit.reuse(
                ("trend", half_life, fit.neutral), lambda: Trend(fit.reader, fit.records, half_life)
            )
            give_back_memory(fit.rating_count)
        self._join_waiting()
        edits, self._joined = self._joined, []
        self._trend.follow(edits)
        return self._trend

    def _join_waiting(self) -> None:
        if self._waiting:
            self._joined.append(Edit.joined(self._waiting))
            self._waiting = []

    def _size(self) -> int:
        return self._fit.ids["item"].capacity
