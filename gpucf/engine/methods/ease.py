"""What a ridge regression of each item on all the others (EASE) predicts from the user's items."""

from dataclasses import replace

import torch
from torch import Tensor

from gpucf.engine import ridge
from gpucf.engine.audience import Audience
from gpucf.engine.fit import Fit
from gpucf.engine.lists import at_most
from gpucf.engine.matrix import Matrix
from gpucf.engine.methods.method import (
    K_LADDER,
    Ladders,
    Method,
    own_weights,
    products_between,
    table_of,
)
from gpucf.engine.model import Model
from gpucf.engine.scores import Scores, Term, stacked
from gpucf.engine.vectors import Vectors
from gpucf.kernels.backend import Backend
from gpucf.kernels.operands import Product, Selection, Sparse, TopK
from gpucf.kernels.ranking import empty_top_k
from gpucf.kernels.tiling import row_blocks
from gpucf.settings import Weighting

REGULARISATIONS = (5, 10, 25, 50, 100, 200, 400, 800, 1600, 3200, 6400)

_ALWAYS_SOLVED = 2000  # items; beyond these, one with a single rater is not worth its cubic cost
_CALIBRATION_ITEMS = 500
_REST_SHARE = 0.5  # cosines count the same evidence many times over, which EASE does not
_DENSE_SPEED_UP = 60  # of a multiplication in a solve against one in a sparse product


class Ease(Method):
    def tables(self, fit: Fit) -> tuple[str]:
        return ("ease",)

    def learn(self, fit: Fit, table: str) -> Sparse:
        settings = fit.settings.recommend
        return ease_table(fit, settings.k, settings.weighting, settings.ease_items)

    def score(self, audience: Audience) -> Scores:
        return Scores([Term("item", own_weights(audience), audience.model.table("ease"))])

    def cost(self, model: Model) -> float:
        return len(model.matrix) * model.settings.recommend.k

    def learning_cost(self, fit: Fit) -> float:
        return solving_cost(fit, fit.settings.recommend.ease_items)

    def ladders(self, fit: Fit) -> Ladders:
        return {"regularisation": REGULARISATIONS, "weighting": ("none", "idf"), "k": K_LADDER}


def ease_table(fit: Fit, k: int, weighting: Weighting, most_solved: int) -> Sparse:
    settings = fit.settings.recommend.model_copy(update={"weighting": weighting})

    def learn() -> Sparse:
        matrix = fit.matrix()
        ids = matrix.ids["item"]
        cosines = Vectors(matrix, fit).cosines("item", settings, "liking")
        selection = Selection(at_most(k, ids.capacity), ids.tie_order())
        solved = solved_count(matrix, most_solved)
        weights = _ease_weights(matrix, cosines, selection, settings.regularisation, solved)
        return table_of(fit.backend, weights)

    keys = (settings.centre, settings.shrink, settings.regularisation, fit.neutral)
    return fit.reuse(("ease", k, weighting, most_solved, *keys), learn)


def solving_cost(fit: Fit, most_solved: int) -> float:
    matrix = fit.matrix()
    solved = solved_count(matrix, most_solved)
    dense = solved * (solved**2 + 10 * len(matrix)) / _DENSE_SPEED_UP
    return dense + 2 * products_between(matrix, "item")


def solved_count(matrix: Matrix, most: int) -> int:
    """How many of the most-rated items EASE solves for."""
    counts = matrix.rows("item").counts()
    wanted = max(int((counts > 1).sum()), _ALWAYS_SOLVED)
    return min(wanted, most, int(counts.count_nonzero()))


def _ease_weights(
    matrix: Matrix, cosines: Product, selection: Selection, regularisation: float, count: int
) -> TopK:
    """Solve for the most-rated items, and link the others by their cosines."""
    backend, counts = matrix.backend, cosines.left.counts()
    weights = empty_top_k(len(counts), selection.k, backend.device)
    squares = backend.row_sums(cosines.left, cosines.inner_weights)[1]
    unit = float(squares.sum()) / max(len(matrix), 1)  # so that λ means the same on any scale
    if not unit:
        return weights
    by_id = selection.tie_order.argsort()
    items = by_id[counts[by_id].argsort(descending=True, stable=True)][: counts.count_nonzero()]
    solved, rest = items.tensor_split([count])

    columns, scores = ridge.solve(
        backend, _in_fixed_order(matrix, cosines, solved, unit), regularisation, selection.k
    )
    weights.columns[solved, : scores.shape[1]] = solved.int()[columns].where(columns >= 0, -1)
    weights.scores[solved, : scores.shape[1]] = scores
    if len(rest):
        damped = replace(cosines, shrink=regularisation * unit)
        _link_rest(backend, weights, damped, selection, solved, rest)
    return weights


def _in_fixed_order(matrix: Matrix, cosines: Product, items: Tensor, unit: float) -> Sparse:
    """Those items' vectors over users in id order, so that every copy of a model rounds alike."""
    backend, order = matrix.backend, matrix.ids["user"].tie_order()

    def packed(block: Sparse) -> Sparse:
        rows, users, values = block.entries()
        if cosines.inner_weights is not None:
            values *= cosines.inner_weights[users].sqrt()
        values = values.div_(unit**0.5).float()
        return backend.from_entries(rows.int(), order[users], values, block.height, block.width)

    parts = [packed(block) for _, block in row_blocks(cosines.left, items, backend.memory_bytes)]
    return parts[0] if len(parts) == 1 else stacked(backend, parts)


def _link_rest(
    backend: Backend,
    weights: TopK,
    cosines: Product,
    selection: Selection,
    solved: Tensor,
    rest: Tensor,
) -> None:
    """Give each pair that the solve left out its cosine, scaled to match the solved weights."""
    is_rest = torch.zeros_like(selection.tie_order, dtype=torch.bool).index_fill_(0, rest, True)
    rarest = solved[-_CALIBRATION_ITEMS:]
    known = backend.top_k(cosines, rarest, replace(selection, allowed=~is_rest)).scores
    learned = weights.scores[rarest].clamp(min=0).sum()
    scale = _REST_SHARE * (float(learned / known.sum()) if learned and known.any() else 1.0)

    weights.columns[rest], scores = backend.top_k(cosines, rest, selection)
    weights.scores[rest] = scores * scale
    columns, scores = backend.top_k(cosines, solved, replace(selection, allowed=is_rest))
    columns = torch.cat([weights.columns[solved], columns], 1)
    scores = torch.cat([weights.scores[solved], scores * scale], 1)
    sizes = scores.abs().masked_fill_(columns < 0, -1)
    largest = sizes.argsort(descending=True, stable=True)[:, : selection.k]
    weights.columns[solved] = columns.gather(1, largest)
    weights.scores[solved] = scores.gather(1, largest)


METHOD = Ease()
