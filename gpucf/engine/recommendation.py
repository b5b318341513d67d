"""What a user should see next."""

from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor

from gpucf.data.numbering import UNKNOWN
from gpucf.engine.lists import Lists, among_live, at_most, tiled
from gpucf.engine.model import Model
from gpucf.engine.popularity import top_up
from gpucf.kernels.operands import Product, Selection, Sparse, TopK
from gpucf.queries import HistoryQuery


class Audience(NamedTuple):
    """Those to recommend for, with their positions if they are stored users."""

    ratings: Sparse
    likings: Sparse
    users: Tensor | None = None

    @classmethod
    def of_users(cls, model: Model, users: Tensor) -> "Audience":
        likings = model.vectors.rows("user", "liking").take(users)
        return cls(model.matrix.rows("user").take(users), likings, users)

    @classmethod
    def of_history(cls, model: Model, query: HistoryQuery) -> "Audience":
        items = model.matrix.find("item", query.items)
        liked = model.fit.usual_scale[1] if model.fit.feedback == "explicit" else 1.0
        ratings = [liked if rating is None else rating for rating in query.ratings]
        values = torch.tensor(ratings, dtype=torch.float32, device=items.device)
        columns, values = items[items != UNKNOWN].int(), values[items != UNKNOWN]
        width = model.matrix.ids["item"].capacity
        history = model.backend.from_entries(torch.zeros_like(columns), columns, values, 1, width)
        if model.fit.feedback == "implicit" and all(rating > 0 for rating in ratings):
            return cls(history, replace(history, binary=True))  # so no dislikes are looked for
        return cls(history, model.vectors.read(history, "liking"))


def recommend(
    model: Model, users: Tensor, n: int, allowed: Tensor | None, include_seen: bool = False
) -> Lists:
    """Lists for users' positions. UNKNOWN ones get popular items."""
    known = users != UNKNOWN
    if not known.all():
        nobody = Audience.of_history(model, HistoryQuery(items=(), ratings=()))
        popular = recommend_for(model, nobody, n, allowed)
        lists = Lists(*(part.repeat_interleave(len(users), 0) for part in popular))
        personal = recommend(model, users[known], n, allowed, include_seen)
        for whole, part in zip(lists, personal, strict=True):
            whole[known] = part
        return lists

    def rank(tile: Tensor) -> Lists:
        return recommend_for(model, Audience.of_users(model, tile), n, allowed, include_seen)

    neighbours = at_most(model.settings.recommend.k, model.matrix.ids["user"].capacity)
    return tiled(model, users, neighbours + at_most(n, model.matrix.ids["item"].capacity), rank)


def recommend_for(
    model: Model, audience: Audience, n: int, allowed: Tensor | None, include_seen: bool = False
) -> Lists:
    return rank_scores(model, scores(model, audience), audience, n, allowed, include_seen)


def rank_scores(
    model: Model,
    product: Product,
    audience: Audience,
    n: int,
    allowed: Tensor | None,
    include_seen: bool = False,
) -> Lists:
    """The n best items with a positive score, then popular ones."""
    if model.settings.recommend.method != "user":
        allowed = among_live(model, "item", allowed)  # the table may be older than a deletion
        if model.settings.recommend.weight == "liking":
            allowed &= ~model.vectors.shunned()  # shared dislikes make items similar too
    selection = Selection(
        at_most(n, product.right.width),
        model.matrix.ids["item"].tie_order(),
        floor=0.0,
        allowed=allowed,
        excluded=None if include_seen else audience.ratings,
    )
    lists = Lists.of(model.backend.top_k(product, _all_rows(product.left), selection))
    top_up(model, lists, product, audience.likings, selection)
    return lists


def scores(model: Model, audience: Audience) -> Product:
    """[audience, items]: neighbours times their likings, or likings times the item table."""
    if model.settings.recommend.method == "user":
        return neighbour_scores(model, neighbours(model, audience))
    return item_scores(model, audience, model.item_table())


def item_scores(model: Model, audience: Audience, table: Sparse) -> Product:
    by_liking = model.settings.recommend.weight == "liking"
    return Product(audience.likings if by_liking else audience.ratings, table)


def neighbours(model: Model, audience: Audience) -> TopK:
    settings = model.settings.recommend
    cosines = model.vectors.cosines("user", settings, "liking", settings.norm_power)
    cosines = replace(cosines, shrink=model.fit.recommend_shrink)
    rows = audience.users
    if rows is None:
        left = model.vectors.read(audience.ratings, settings.centre or "liking")
        lengths = model.vectors.lengths(left, cosines.inner_weights)
        cosines = replace(cosines, left=left, row_lengths=lengths, symmetric=False)
        rows = _all_rows(left)
    k = at_most(settings.k, cosines.right.width)
    return model.backend.top_k(cosines, rows, Selection(k, model.matrix.ids["user"].tie_order()))


def neighbour_scores(model: Model, nearest: TopK) -> Product:
    count, k = nearest.columns.shape
    by_user = model.matrix.rows("user")
    starts = torch.arange(count, device=by_user.device) * k
    ends = starts + (nearest.columns >= 0).sum(1)
    weights = nearest.scores.flatten() ** model.settings.recommend.power
    left = Sparse(starts, ends, nearest.columns.flatten(), weights, by_user.height)
    by_liking = model.settings.recommend.weight == "liking"
    return Product(left, model.vectors.rows("user", "liking") if by_liking else by_user)


def _all_rows(matrix: Sparse) -> Tensor:
    return torch.arange(matrix.height, device=matrix.device)
