"""What the most similar users like."""

from collections.abc import Callable, Hashable
from copy import copy
from dataclasses import replace
from typing import Any

import torch

from gpucf.engine.audience import Audience
from gpucf.engine.fit import Fit
from gpucf.engine.lists import at_most
from gpucf.engine.methods.method import Ladders, Method, cosine_ladders, products_between
from gpucf.engine.model import Model
from gpucf.engine.scores import Scores, Term, itself
from gpucf.kernels.operands import Selection, TopK
from gpucf.kernels.transfer import counting, empty


class User(Method):
    def score(self, audience: Audience) -> Scores:
        return Scores([neighbours_term(audience, audience.model.fit.power)])

    def cost(self, model: Model) -> float:
        return self.symmetric_cost(model) + len(model.matrix) * model.settings.recommend.k

    def symmetric_cost(self, model: Model) -> float:
        return products_between(model.matrix, "user")

    def ladders(self, fit: Fit) -> Ladders:
        return cosine_ladders(fit)


def neighbours_term(audience: Audience, power: float, recency: float = 0.0) -> Term:
    """With `recency`, neighbours are those who share the asker's latest items."""
    model, settings = audience.model, audience.model.settings.recommend
    recency *= settings.centre in (None, "liking")  # recent items are held as likings only
    nearest = model.fit.reuse(
        _basis(model, len(audience), recency), lambda: nearest_users(audience, recency)
    )
    by_liking = settings.weight == "liking"
    right = model.vectors.rows("user", "liking" if by_liking else "none")
    weights = torch.pow(nearest.scores, power, out=empty(nearest.scores, *nearest.scores.shape))
    left = TopK(nearest.columns, weights).as_matrix(right.height)
    return Term("user", left, right, power)


def knowing(model: Model, nearest: TopK) -> Model:
    """A view for recommending to just those users whose `nearest_users` these are."""
    basis = _basis(model, len(nearest.columns), 0.0)

    def reuse(key: Hashable, compute: Callable[[], Any]) -> Any:
        return nearest if key == basis else model.fit.reuse(key, compute)

    view = copy(model)  # other threads may be asking the model about other users
    view.fit = copy(model.fit)
    view.fit.reuse = reuse
    return view


def _basis(model: Model, users: int, recency: float) -> Hashable:
    return "neighbours", recency, users, *model.fit.cosine_basis


def nearest_users(audience: Audience, recency: float = 0.0) -> TopK:
    model, settings = audience.model, audience.model.settings.recommend
    cosines = model.vectors.cosines("user", settings, "liking", settings.norm_power)
    cosines = replace(cosines, shrink=model.fit.recommend_shrink)
    selection = Selection(
        at_most(settings.k, cosines.right.width), model.matrix.ids["user"].tie_order()
    )
    if audience.users is not None and not recency:
        return model.backend.top_k(cosines, audience.users, selection)
    left = audience.likings
    if recency:
        left = audience.recent.weighted(recency)
    elif settings.centre not in (None, "liking"):
        left = model.vectors.read(audience.ratings, settings.centre)
    rows = counting(len(audience), left.device)
    if audience.users is not None:
        selection = replace(selection, excluded=itself(audience.users, cosines.right.width))
    lengths = model.vectors.lengths(left, cosines.inner_weights)
    cosines = replace(cosines, left=left, row_lengths=lengths, symmetric=False)
    return model.backend.top_k(cosines, rows, selection)


METHOD = User()
