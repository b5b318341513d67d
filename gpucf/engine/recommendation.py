"""What a user should see next."""

from dataclasses import replace

import torch
from torch import Tensor

from gpucf.data.numbering import UNKNOWN
from gpucf.engine.audience import Audience
from gpucf.engine.lists import Lists, among_live, at_most, tiled
from gpucf.engine.model import Model
from gpucf.engine.popularity import most_popular, top_up
from gpucf.kernels.operands import Selection


def recommend(
    model: Model, users: Tensor, n: int, allowed: Tensor | None, include_seen: bool = False
) -> Lists:
    """Lists for users' positions. UNKNOWN ones get popular items."""
    known = users != UNKNOWN
    if not known.all():
        popular = most_popular(model, model.method.fillers(model), n, allowed)
        nobody = Lists(popular.columns, torch.zeros_like(popular.scores), 0 * popular.personal)
        lists = Lists(*(part.repeat_interleave(len(users), 0) for part in nobody))
        if known.any():
            personal = recommend(model, users[known], n, allowed, include_seen)
            for whole, part in zip(lists, personal, strict=True):
                whole[known] = part
        return lists

    def rank(tile: Tensor) -> Lists:
        return recommend_for(Audience.of_users(model, tile), n, allowed, include_seen)

    neighbours = at_most(model.settings.recommend.k, model.matrix.ids["user"].capacity)
    return tiled(model, users, neighbours + at_most(n, model.matrix.ids["item"].capacity), rank)


def recommend_for(
    audience: Audience, n: int, allowed: Tensor | None, include_seen: bool = False
) -> Lists:
    """The n best items with a positive score, then popular ones."""
    model = audience.model
    scores = model.method.score(audience)
    if any(term.inner != "user" for term in scores.terms):
        allowed = among_live(model, "item", allowed)  # a table may be older than a deletion
        if model.settings.recommend.weight == "liking":
            allowed &= ~model.vectors.shunned()  # shared dislikes make items similar too
    items = model.matrix.ids["item"]
    seen = None if include_seen else audience.ratings
    selection = Selection(at_most(n, items.capacity), items.tie_order(), 0.0, False, allowed, seen)
    parts = []
    for rows, product in scores.products(model.backend):
        own = selection if seen is None else replace(selection, excluded=seen.take(rows))
        in_turn = torch.arange(len(rows), device=rows.device)
        parts.append(Lists.of(model.backend.top_k(product, in_turn, own)))
    lists = Lists.joined(parts)
    top_up(audience, lists, scores, selection)
    return lists
