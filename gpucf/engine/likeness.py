"""How alike items are by their tags and title words."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from gpucf.data.lazy import cached_property
from gpucf.data.meaning import Values
from gpucf.data.records import Mask
from gpucf.engine.features import Features
from gpucf.engine.ids import Positions
from gpucf.engine.model import Model
from gpucf.engine.scores import itself
from gpucf.engine.trend import Floats
from gpucf.kernels.operands import Product, Selection, Sparse, TopK
from gpucf.kernels.transfer import all_to_device, all_to_host, counting, to_device, to_host

STAND_INS = 5
_CANDIDATES = 50  # per feature, so that a tag which half of the items share costs no more
_LEAST_LIKENESS = 0.01  # of any two items, so that a large enough boost lifts any new one

Rows = tuple[Positions, Positions, Positions, Values]  # a `Sparse` on the host


class Likeness:
    """The cosine of features, weighted by how rare they were among the rated items at the fit."""

    def __init__(self, model: Model, features: Features) -> None:
        self.features = features
        self._backend, self._ids = model.backend, model.matrix.ids["item"]
        self._ratings, self._catalogue = model.fit.counts("item"), model.catalogue
        starts, ends, codes = all_to_device(features[:3], self._backend.device)
        rows, places = Sparse(starts, ends, codes, codes, features.width).locate()
        codes, is_rated = codes[places], self._ratings > 0
        holders = codes[is_rated[rows]].bincount(minlength=features.width)
        squares = torch.log1p(is_rated.sum().clamp(min=1) / holders.clamp(min=1).double())[codes]
        totals = squares.new_zeros(len(starts)).index_add_(0, rows, squares)
        bounds, values = (ends - starts).cumsum(0), (squares / totals[rows]).sqrt_().float()
        self._vectors = Sparse(bounds - (ends - starts), bounds, codes, values, features.width)

    def stand_ins(self, items: Tensor) -> TopK:
        """The rated items that are most like each, and well rated. The first has weight 1."""
        own = itself(items, self._vectors.height)
        product = Product(self._vectors.take(items), self._candidates)
        selection = Selection(STAND_INS, self._ids.tie_order(), excluded=own)
        rows = counting(len(items), items.device)
        columns, scores = self._backend.top_k(product, rows, selection)
        return TopK(columns, (scores / scores[:, :1]).nan_to_num_(0))

    @cached_property
    def unrated(self) -> Positions:
        """The described items that had no ratings at the fit, deleted or not, in id order."""
        found = (
            self._catalogue.with_description(self._ids) & to_host(self._ratings == 0)
        ).nonzero()[0]
        return np.asarray(found[self._ids.ranks()[found].argsort()])

    def profile(self, items: list[int], weights: list[float]) -> dict[int, float]:
        """Those items' features, summed with those weights."""
        (starts, ends, codes, values), found = self._on_host[0], dict[int, float]()
        for item, weight in zip(items, weights, strict=True):
            own = slice(starts[item], ends[item]) if weight else slice(0)
            for code, value in zip(codes[own].tolist(), values[own].tolist(), strict=True):
                found[code] = found.get(code, 0) + weight * value
        return found

    def holders(self, code: int, among: Mask) -> tuple[Positions, Values] | None:
        """The places in `unrated` of those that have a feature, and its value in each."""
        starts, ends, places, values = self._on_host[1]
        if (first := starts[code]) == (last := ends[code]):
            return None
        chosen = among[places[first:last]].nonzero()[0]
        return (places[first:last][chosen], values[first:last][chosen]) if len(chosen) else None

    @cached_property
    def _candidates(self) -> Sparse:
        """[features, items]: the most rated items with each feature."""
        by_id = self._ids.tie_order().argsort()
        items = by_id[self._ratings[by_id].argsort(descending=True, stable=True)]
        items = items[self._ratings[items] > 0]
        whole = self._backend.transposed(self._vectors.take(items))
        columns = items.int()[whole.columns]
        return replace(
            whole,
            ends=torch.minimum(whole.ends, whole.starts + _CANDIDATES),
            columns=columns,
            values=whole.values * self._ratings.float().sqrt()[columns],
            width=self._vectors.height,
        )

    @cached_property
    def _on_host(self) -> tuple[Rows, Rows]:
        """[items, features] and [features, unrated]."""
        unrated = self._vectors.take(to_device(self.unrated, self._backend.device))
        return _rows(self._vectors), _rows(self._backend.transposed(unrated))


class Unrated:
    """Some of `Likeness.unrated`. Scoring them for one more list costs nothing for the others."""

    def __init__(self, near: Likeness, chosen: Mask) -> None:
        self._near, self._chosen, self._places = near, chosen, chosen.nonzero()[0]
        self.items = near.unrated[self._places]
        self._holders: dict[int, tuple[Positions, Values] | None] = {}

    def likeness_to(self, items: list[int], weights: list[float]) -> Floats:
        """Each one's likeness to those items, summed with those weights. It needs no kernel."""
        found = np.full(len(self.items), _LEAST_LIKENESS * sum(weights))
        for code, weight in self._near.profile(items, weights).items():
            if code not in self._holders:
                held = self._near.holders(code, self._chosen)
                self._holders[code] = held and (self._places.searchsorted(held[0]), held[1])
            if held := self._holders[code]:
                found[held[0]] += np.float64(weight) * held[1]
        return found


def _rows(matrix: Sparse) -> Rows:
    parts = matrix.starts, matrix.ends, matrix.columns.long(), matrix.values
    starts, ends, columns, values = all_to_host(parts)
    return starts, ends, columns, values


def likeness(model: Model) -> Likeness:
    """Kept until the next description or fit."""
    features = model.catalogue.features.read(model.matrix.ids["item"].numbering)
    found: Likeness | None = model.fit.kept.get("likeness")
    if found is None or found.features is not features:
        found = model.fit.kept["likeness"] = Likeness(model, features)
    return found
