"""The [items, items] weights that the item-based methods apply to a user's ratings."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from gpucf.data.interactions import used
from gpucf.engine import ease
from gpucf.engine.fit import Fit
from gpucf.engine.ids import Ids
from gpucf.engine.matrix import Matrix, entries_on_host
from gpucf.engine.vectors import Vectors
from gpucf.kernels.backend import Backend
from gpucf.kernels.operands import Product, Selection, Sparse, TopK
from gpucf.kernels.ranking import empty_top_k
from gpucf.kernels.transfer import to_device
from gpucf.writes import ItemTable

_ALWAYS_SOLVED = 2000  # items; beyond these, one with a single rater is not worth its cubic cost
_CALIBRATION_ITEMS = 500
_REST_SHARE = 0.5  # cosines count the same evidence many times over, which EASE does not


def learn_table(fit: Fit) -> Sparse:
    """Row j holds what a rating of item j adds to the scores of other items."""
    return table_of(fit, item_neighbours(fit))


def item_neighbours(fit: Fit) -> TopK:
    """[items, k]: each item's similarities or EASE weights, the largest in size first."""
    matrix, settings = fit.matrix(), fit.settings.recommend
    vectors, size = Vectors(matrix, fit), matrix.ids["item"].capacity
    selection = Selection(max(min(settings.k, size), 1), matrix.ids["item"].tie_order())
    if settings.method == "ease":
        cosines = vectors.cosines("item", settings, "liking")
        return _ease_weights(matrix, cosines, selection, settings.regularisation)
    cosines = vectors.cosines("item", settings, "liking", settings.norm_power)
    items = torch.arange(size, device=matrix.backend.device)
    return matrix.backend.top_k(replace(cosines, shrink=fit.recommend_shrink), items, selection)


def table_of(fit: Fit, nearest: TopK) -> Sparse:
    settings, size = fit.settings.recommend, len(nearest.columns)
    listed = (nearest.columns.flatten() >= 0).nonzero().flatten()
    columns, scores = (part.flatten().index_select(0, listed) for part in nearest)
    rows = (listed // nearest.columns.shape[1]).int()
    weights = scores ** (1 if settings.method == "ease" else settings.power)
    return fit.backend.from_entries(rows, columns, weights, size, size)


def labelled_table(matrix: Matrix, table: Sparse) -> ItemTable:
    """Under the ids that it uses, since positions differ between copies of a model."""
    sources, targets, weights = entries_on_host(table)
    items, codes = used(matrix.ids["item"].names, np.concatenate([sources, targets]))
    return ItemTable(items, codes[: len(sources)], codes[len(sources) :], weights)


def adopt_table(backend: Backend, items: Ids, table: ItemTable) -> Sparse:
    """Lay out a table that was learned elsewhere. Items unknown here are left out."""
    positions = items.find(table.items).int()
    rows, columns = (
        positions[to_device(c, backend.device)] for c in (table.sources, table.targets)
    )
    known = (rows >= 0) & (columns >= 0)
    weights = to_device(table.weights, backend.device)[known]
    return backend.from_entries(
        rows[known], columns[known], weights, items.capacity, items.capacity
    )


def solved_count(matrix: Matrix) -> int:
    """How many of the most-rated items EASE solves for."""
    counts = matrix.rows("item").counts()
    wanted = max(int((counts > 1).sum()), _ALWAYS_SOLVED)
    return min(wanted, max(ease.capacity(matrix.backend), 1), int(counts.count_nonzero()))


def _ease_weights(
    matrix: Matrix, cosines: Product, selection: Selection, regularisation: float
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
    solved, rest = items.tensor_split([solved_count(matrix)])

    columns, scores = ease.solve(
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
    rows, users, values = cosines.left.take(items).entries()
    if cosines.inner_weights is not None:
        values *= cosines.inner_weights[users].sqrt()
    ranks = matrix.ids["user"].tie_order()[users]
    values = values.div_(unit**0.5).float()
    return matrix.backend.from_entries(rows.int(), ranks, values, len(items), cosines.left.width)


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
    largest = scores.abs().argsort(descending=True, stable=True)[:, : selection.k]
    weights.columns[solved] = columns.gather(1, largest)
    weights.scores[solved] = scores.gather(1, largest)
