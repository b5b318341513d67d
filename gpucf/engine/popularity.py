"""The most popular items. They are ranked on the host, and the first are kept between writes."""

from collections.abc import Callable
from functools import partial

import numpy as np
import torch

from gpucf.data.meaning import Values
from gpucf.data.records import Mask
from gpucf.engine.ids import Positions
from gpucf.engine.lists import Lists, among_live, at_most
from gpucf.engine.model import Model
from gpucf.engine.shelf import EVERYTHING, Shelf, lifted
from gpucf.engine.trend import Floats
from gpucf.kernels.transfer import to_host

Popularity = Callable[[Model], Floats]  # per item

_KEPT = 512  # items, which fill most lists under most filters


def demand(model: Model) -> Floats:
    return model.trends.demand()


def among_liked(model: Model, mask: Mask | None) -> Mask:
    """Without the items that are gone, or that nobody liked."""
    liked = model.kept(
        "liked", lambda: among_live(model, "item", ~to_host(model.vectors.shunned()))
    )
    return liked if mask is None else liked & mask


def most_popular(model: Model, by: Popularity, n: int, shelf: Shelf) -> Lists:
    """`popular_items` as one list, with their popularity as its scores."""
    items = popular_items(model, by, n, shelf)
    shape = (1, at_most(n, model.matrix.ids["item"].capacity))
    columns, scores = np.full(shape, -1, np.int32), np.zeros(shape, np.float32)
    columns[0, : len(items)], scores[0, : len(items)] = items, levels(model, by, shelf)[items]
    return Lists(*map(torch.from_numpy, (columns, scores, np.array([len(items)], np.int32))))


def popular_items(model: Model, by: Popularity, n: int, shelf: Shelf) -> Positions:
    """Up to n of the highest, of any sign, without what nobody liked. Equal ones go by id."""
    for each in (*shelf.wider, shelf) if n <= _KEPT else ():
        first = each.kept(model, ("first", by), partial(_highest, model, by, _KEPT, each))
        passing = first if shelf.allowed is None else first[shelf.allowed[first]]
        if len(passing) >= n or len(first) < _KEPT:
            return passing[:n]
    return _highest(model, by, n, shelf)


def levels(model: Model, by: Popularity, shelf: Shelf = EVERYTHING) -> Values:
    """Boosted, and as float32, so that what is equal on paper ties."""
    if (factors := shelf.factors) is None:
        return model.kept(("levels", by), lambda: by(model).astype(np.float32))
    return shelf.widest.kept(model, ("levels", by), lambda: lifted(levels(model, by), factors))


def _highest(model: Model, by: Popularity, n: int, shelf: Shelf) -> Positions:
    items = among_liked(model, shelf.allowed).nonzero()[0]
    ranks, heights = model.matrix.ids["item"].ranks(), levels(model, by, shelf)
    if len(items) > n:
        own = heights[items]
        last = np.partition(own, -n)[-n]
        higher, tied = items[own > last], items[own == last]
        room = n - len(higher)
        items = np.concatenate([higher, tied[ranks[tied].argpartition(room - 1)[:room]]])
    return items[np.lexsort((ranks[items], -heights[items]))]
