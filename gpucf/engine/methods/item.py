"""What is most similar to the user's own items."""

from dataclasses import replace

import torch

from gpucf.engine.audience import Audience
from gpucf.engine.fit import Fit
from gpucf.engine.lists import at_most
from gpucf.engine.methods.method import (
    Ladders,
    Method,
    cosine_ladders,
    own_weights,
    products_between,
    table_of,
)
from gpucf.engine.model import Model
from gpucf.engine.scores import Scores, Term
from gpucf.engine.vectors import Vectors
from gpucf.kernels.operands import Selection, Sparse
from gpucf.kernels.transfer import empty


class Item(Method):
    def tables(self, fit: Fit) -> tuple[str]:
        return ("item",)

    def learn(self, fit: Fit, table: str) -> Sparse:
        similarities = fit.reuse((table, *fit.cosine_basis), lambda: _similarities(fit))
        weights = empty(similarities.values, len(similarities.values))
        return replace(similarities, values=torch.pow(similarities.values, fit.power, out=weights))

    def score(self, audience: Audience) -> Scores:
        table, power = audience.model.table("item"), audience.model.fit.power
        return Scores([Term("item", own_weights(audience), table, power)])

    def cost(self, model: Model) -> float:
        return len(model.matrix) * model.settings.recommend.k

    def neighbours(self, model: Model) -> int:
        return 0

    def learning_cost(self, fit: Fit) -> float:
        return products_between(fit.matrix(), "item")

    def ladders(self, fit: Fit) -> Ladders:
        return cosine_ladders(fit)


def _similarities(fit: Fit) -> Sparse:
    matrix, settings = fit.matrix(), fit.settings.recommend
    ids = matrix.ids["item"]
    cosines = Vectors(matrix, fit).cosines("item", settings, "liking", settings.norm_power)
    nearest = fit.backend.top_k(
        replace(cosines, shrink=fit.recommend_shrink),
        torch.arange(ids.capacity, device=fit.backend.device),
        Selection(at_most(settings.k, ids.capacity), ids.tie_order()),
    )
    return table_of(fit.backend, nearest)


METHOD = Item()
