"""Who is likely to want an item."""

from gpucf.data.records import Mask
from gpucf.engine.ids import Positions
from gpucf.engine.lists import Lists, at_most, on_device, scratch_for, tiled
from gpucf.engine.model import Model
from gpucf.engine.shelf import EVERYTHING
from gpucf.engine.similarity import similar
from gpucf.kernels.operands import Product, Selection, TopK
from gpucf.kernels.transfer import counting, to_device

_SIMILAR_ITEMS, _POWER = 100, 2


def recommend_users(model: Model, items: Positions, n: int, allowed: Mask | None) -> Lists:
    """Those who like the items most similar to it, and have no rating of the item itself."""
    users, device = model.matrix.ids["user"], model.backend.device
    likings, mask = model.vectors.rows("item", "liking"), on_device(model, allowed)
    k = at_most(n, users.capacity)

    def rank(tile: Positions) -> Lists:
        columns, scores, _ = similar(model, "item", tile, _SIMILAR_ITEMS, EVERYTHING)
        nearest = TopK(columns.to(device), scores.to(device).pow(_POWER)).as_matrix(likings.height)
        rows = counting(len(tile), device)
        had = model.matrix.rows("item").take(to_device(tile, device))
        selection = Selection(k, users.tie_order(), 0.0, allowed=mask, excluded=had)
        return Lists.of(model.backend.top_k(Product(nearest, likings), rows, selection))

    return tiled(model, items, _SIMILAR_ITEMS + scratch_for(k), rank)
