"""What a user should see next."""

import torch

from gpucf.data.numbering import UNKNOWN
from gpucf.engine.audience import Audience
from gpucf.engine.filling import top_up
from gpucf.engine.ids import Positions
from gpucf.engine.lists import Lists, among_live, at_most, on_device, scratch_for, tiled
from gpucf.engine.model import Model
from gpucf.engine.popularity import among_liked, most_popular
from gpucf.engine.shelf import EVERYTHING, Shelf
from gpucf.kernels.operands import Selection
from gpucf.kernels.transfer import CPU, all_to


def recommend(
    model: Model, users: Positions, n: int, shelf: Shelf = EVERYTHING, include_seen: bool = False
) -> Lists:
    """UNKNOWN users get popular items, and with one of them the lists lie on the host."""
    known = users != UNKNOWN
    if not (len(known) and known.all()):
        popular = most_popular(model, model.method.fillers, n, shelf)
        nobody = Lists(popular.columns, torch.zeros_like(popular.scores), 0 * popular.personal)
        lists = Lists(*(part.repeat_interleave(len(users), 0) for part in nobody))
        if known.any():
            personal = recommend(model, users[known], n, shelf, include_seen)
            for whole, part in zip(lists, all_to(personal, CPU), strict=True):
                whole[known] = part
        return lists

    def rank(tile: Positions) -> Lists:
        return recommend_for(Audience.of_users(model, tile), n, shelf, include_seen)

    listed = scratch_for(at_most(n, model.matrix.ids["item"].capacity))
    return tiled(model, users, model.method.neighbours(model) + listed, rank)


def recommend_for(
    audience: Audience, n: int, shelf: Shelf = EVERYTHING, include_seen: bool = False
) -> Lists:
    """The n best items with a positive score, then popular ones."""
    model = audience.model
    scores = model.method.score(audience)
    mask = shelf.allowed
    if any(term.inner != "user" for term in scores.terms):
        # A table may be older than a deletion, and shared dislikes make items similar too.
        by_liking = model.settings.recommend.weight == "liking"
        mask = among_liked(model, mask) if by_liking else among_live(model, "item", mask)
    items = model.matrix.ids["item"]
    seen = None if include_seen else audience.ratings
    k = at_most(n, items.capacity)
    allowed, factors = on_device(model, mask), shelf.factors_on_device(model)
    selection = Selection(k, items.tie_order(), 0.0, False, allowed, seen, factors)
    lists = Lists.joined([Lists.of(top) for top in scores.best(model.backend, selection)])
    top_up(audience, lists, scores, shelf, include_seen)
    return lists
