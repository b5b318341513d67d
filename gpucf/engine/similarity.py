"""Who is like this user, and what is like this item."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from gpucf.data.numbering import UNKNOWN
from gpucf.data.records import Mask
from gpucf.engine.borrowing import LONGEST_VECTOR, borrowers, with_borrowed
from gpucf.engine.ids import Positions
from gpucf.engine.lifting import borrowed_scores, seeds_of_item
from gpucf.engine.lists import Lists, among_live, at_most, on_device, scratch_for, tiled, tiles
from gpucf.engine.model import Model
from gpucf.engine.newcomers import find_known
from gpucf.engine.scores import itself
from gpucf.engine.shelf import Shelf
from gpucf.kernels.operands import MIN_SIMILARITY, Product, Selection
from gpucf.kernels.transfer import CPU, all_to, to_device
from gpucf.results import Pair, Side, Similarity

_SCRATCH_PER_BORROWED = 16  # entries, while the vectors are put together


def _cosines(model: Model, side: Side) -> Product:
    settings, implicit = model.settings, model.fit.feedback == "implicit"
    if side == "user":
        return model.vectors.cosines(side, settings.similar_users, "liking" if implicit else "mean")
    cosines = model.vectors.cosines(side, settings.similar_items, "liking" if implicit else "none")
    return replace(cosines, shrink=model.fit.similar_items_shrink)


def similar(
    model: Model, side: Side, rows: Positions, n: int, shelf: Shelf, least: bool = False
) -> Lists:
    """With an item that borrows raters, the lists may lie on the host."""
    cosines = _cosines(model, side)
    selection = _selection(model, side, n, shelf, least)
    if side == "user" or not (borrows := borrowers(model, rows, cosines.shrink)).any():
        return _nearest(model, cosines, rows, selection)

    def rank(items: Positions) -> Lists:
        own = itself(to_device(items, model.backend.device), cosines.right.width)
        product = with_borrowed(model, cosines, items)
        return _nearest(model, product, np.arange(len(items)), replace(selection, excluded=own))

    lists = tiled(model, rows[borrows], _SCRATCH_PER_BORROWED * LONGEST_VECTOR, rank)
    if borrows.all():
        return lists
    wholes = lists.spread(borrows)
    others = all_to(_nearest(model, cosines, rows[~borrows], selection), CPU)
    for whole, part in zip(wholes, others, strict=True):
        whole[torch.from_numpy(~borrows)] = part
    return wholes


def _selection(model: Model, side: Side, n: int, shelf: Shelf, least: bool) -> Selection:
    ids, allowed = model.matrix.ids[side], shelf.allowed
    return Selection(
        at_most(n, ids.capacity),
        ids.tie_order(),
        least=least,
        allowed=on_device(model, among_live(model, side, allowed) if least else allowed),
        factors=shelf.factors_on_device(model),
    )


def _nearest(model: Model, cosines: Product, rows: Positions, selection: Selection) -> Lists:
    def rank(tile: Tensor) -> Lists:
        top = model.backend.top_k(cosines, tile, selection)
        if selection.factors is None:
            top.scores.clamp_(-1, 1)
        return Lists.of(top)

    return tiled(model, to_device(rows, model.backend.device), scratch_for(selection.k), rank)


def require(model: Model, side: Side, ids: Sequence[str]) -> Positions:
    """As `Matrix.require`, but a new item is known too."""
    positions = find_known(model, ids) if side == "item" else model.matrix.find(side, ids)
    if UNKNOWN in (listed := positions.tolist()):
        model.matrix.require(side, [ids[listed.index(UNKNOWN)]])
    return positions


def similarity(model: Model, side: Side, a: str, b: str) -> Similarity:
    """For items, b's score in a's list, which is a's in b's unless one has few ratings."""
    positions = require(model, side, [a, b])
    first, second = to_device(positions, model.backend.device).split(1)
    cosines = _cosines(model, side)
    cosine, overlap = _cosine(cosines, first, cosines, second)
    if side == "item" and not model.matrix.counts(side, positions[1:]):
        cosine = borrowed_scores(model, seeds_of_item(positions[0]), positions[1:]).item()
    elif side == "item" and a != b and borrowers(model, positions[:1], cosines.shrink):
        cosine, _ = _cosine(
            with_borrowed(model, cosines, positions[:1]), 0 * first, cosines, second
        )
    found = Similarity(cosine, overlap)
    return found.with_extras(shrink=float(cosines.shrink)) if cosines.shrink else found


def _cosine(of_a: Product, a: Tensor, of_b: Product, b: Tensor) -> tuple[float, int]:
    """Of a left row of each, with how many columns they share."""
    assert of_a.row_lengths is not None
    assert of_b.row_lengths is not None
    _, columns_a, values_a = of_a.left.take(a).entries()
    _, columns_b, values_b = of_b.left.take(b).entries()
    in_b, in_a = torch.isin(columns_a, columns_b), torch.isin(columns_b, columns_a)
    terms = values_a[in_b] * values_b[in_a]
    if of_a.inner_weights is not None:
        terms *= of_a.inner_weights[columns_a[in_b]]
    lengths = float(of_a.row_lengths[a] * of_b.row_lengths[b])
    cosine = float(terms.sum()) / (lengths + of_a.shrink) if lengths else 0.0
    return max(-1.0, min(cosine, 1.0)) if abs(cosine) > MIN_SIMILARITY else 0.0, len(terms)


def similar_pairs(
    model: Model, side: Side, n: int, allowed: Mask | None, least: bool
) -> list[Pair]:
    """By ratings alone. Each of the n best pairs is among the n best of its first member."""
    ids = model.matrix.ids[side]
    order = ids.tie_order()
    rows = among_live(model, side, allowed).nonzero()[0]
    cosines, selection = _cosines(model, side), _selection(model, side, n, Shelf(allowed), least)
    best: list[Pair] = []
    sign = 1 if least else -1
    for some in tiles(model, rows, at_most(n, len(rows)) * 4):
        columns, scores, _ = _nearest(model, cosines, some, selection)
        tile = to_device(some, columns.device)
        at, rank = ((columns >= 0) & (order[tile, None] < order[columns])).nonzero(as_tuple=True)
        first, second, scores = tile[at], columns[at, rank], scores[at, rank]
        by_id = order[first].argsort(stable=True)
        kept = by_id[(sign * scores[by_id]).argsort(stable=True)[:n]]
        best += map(Pair, ids.at(first[kept]), ids.at(second[kept]), scores[kept].tolist())
        best = sorted(best, key=lambda pair: (sign * pair.score, pair.a, pair.b))[:n]
    return best
