"""Who is like this user, and what is like this item."""

from dataclasses import replace

import torch
from torch import Tensor

from gpucf.data.records import Mask
from gpucf.engine.ids import Positions
from gpucf.engine.lists import Lists, among_live, at_most, on_device, scratch_for, tiled, tiles
from gpucf.engine.model import Model
from gpucf.engine.shelf import Shelf
from gpucf.kernels.operands import MIN_SIMILARITY, Product, Selection
from gpucf.kernels.transfer import to_device
from gpucf.results import Pair, Side, Similarity


def _cosines(model: Model, side: Side) -> Product:
    settings, implicit = model.settings, model.fit.feedback == "implicit"
    if side == "user":
        return model.vectors.cosines(side, settings.similar_users, "liking" if implicit else "mean")
    cosines = model.vectors.cosines(side, settings.similar_items, "liking" if implicit else "none")
    return replace(cosines, shrink=model.fit.similar_items_shrink)


def similar(
    model: Model, side: Side, rows: Positions, n: int, shelf: Shelf, least: bool = False
) -> Lists:
    cosines, allowed = _cosines(model, side), shelf.allowed
    selection = Selection(
        at_most(n, cosines.right.width),
        model.matrix.ids[side].tie_order(),
        least=least,
        allowed=on_device(model, among_live(model, side, allowed) if least else allowed),
        factors=shelf.factors_on_device(model),
    )

    def rank(tile: Tensor) -> Lists:
        top = model.backend.top_k(cosines, tile, selection)
        if shelf.factors is None:
            top.scores.clamp_(-1, 1)
        return Lists.of(top)

    return tiled(model, to_device(rows, model.backend.device), scratch_for(selection.k), rank)


def similarity(model: Model, side: Side, a: str, b: str) -> Similarity:
    pair = to_device(model.matrix.require(side, [a, b]), model.backend.device)
    cosines = _cosines(model, side)
    assert cosines.row_lengths is not None
    (_, columns_a, values_a), (_, columns_b, values_b) = (
        cosines.left.take(row).entries() for row in pair.split(1)
    )
    in_b, in_a = torch.isin(columns_a, columns_b), torch.isin(columns_b, columns_a)
    terms = values_a[in_b] * values_b[in_a]
    if cosines.inner_weights is not None:
        terms *= cosines.inner_weights[columns_a[in_b]]
    lengths = float(cosines.row_lengths[pair].prod())
    cosine = float(terms.sum()) / (lengths + cosines.shrink) if lengths else 0.0
    cosine = max(-1.0, min(cosine, 1.0)) if abs(cosine) > MIN_SIMILARITY else 0.0
    found = Similarity(cosine, len(terms))
    return found.with_extras(shrink=float(cosines.shrink)) if cosines.shrink else found


def similar_pairs(
    model: Model, side: Side, n: int, allowed: Mask | None, least: bool
) -> list[Pair]:
    """Each of the n best pairs is among the n best of its first member."""
    ids = model.matrix.ids[side]
    order = ids.tie_order()
    rows = among_live(model, side, allowed).nonzero()[0]
    best: list[Pair] = []
    sign = 1 if least else -1
    for some in tiles(model, rows, at_most(n, len(rows)) * 4):
        columns, scores, _ = similar(model, side, some, n, Shelf(allowed), least)
        tile = to_device(some, columns.device)
        at, rank = ((columns >= 0) & (order[tile, None] < order[columns])).nonzero(as_tuple=True)
        first, second, scores = tile[at], columns[at, rank], scores[at, rank]
        by_id = order[first].argsort(stable=True)
        kept = by_id[(sign * scores[by_id]).argsort(stable=True)[:n]]
        best += map(Pair, ids.at(first[kept]), ids.at(second[kept]), scores[kept].tolist())
        best = sorted(best, key=lambda pair: (sign * pair.score, pair.a, pair.b))[:n]
    return best
