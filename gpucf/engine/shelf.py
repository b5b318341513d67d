"""What a query's lists may hold, and how its boost weighs them. Most of it outlasts the query."""

import math
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import reduce
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from gpucf.calls.rankings import Boosted, Filtered, ItemList, ListQuery
from gpucf.data.records import Mask
from gpucf.engine.catalogue import mask_of
from gpucf.engine.memo import Memo
from gpucf.engine.model import Model
from gpucf.engine.trend import Floats
from gpucf.kernels.transfer import to_device
from gpucf.limits import MAX_BOOST

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class Shelf:
    """By position. None allows every id, or leaves every score as it is."""

    allowed: Mask | None = None
    factors: Floats | None = None
    wider: tuple["Shelf", ...] = ()  # that it was narrowed from, the widest first

    @property
    def widest(self) -> "Shelf":
        return self.wider[0] if self.wider else self

    def narrowed(self, *masks: Mask) -> "Shelf":
        if not masks:
            return self
        all_masks = masks if self.allowed is None else (self.allowed, *masks)
        return Shelf(reduce(np.logical_and, all_masks), self.factors, (*self.wider, self))

    def kept(self, model: Model, key: Hashable, derive: Callable[[], T]) -> T:
        """As `Model.kept`, but no longer than this shelf lasts."""
        if self is EVERYTHING:
            return model.kept((self, key), derive)
        shelves: WeakKeyDictionary[Shelf, Memo]
        shelves = model.kept("per shelf", WeakKeyDictionary)
        return (shelves.get(self) or shelves.setdefault(self, Memo()))(key, derive)

    def factors_on_device(self, model: Model) -> Tensor | None:
        if (factors := self.factors) is None:
            return None
        return self.widest.kept(model, "factors", lambda: to_device(factors, model.backend.device))


EVERYTHING = Shelf()


def kept_while_unchanged(model: Model, key: Hashable, derive: Callable[[], T]) -> T:
    """Until the ratings or the catalogue change, or more recent results need the room."""
    return model.catalogue.kept(model.matrix.ids["item"], key, Shelf).kept(model, key, derive)


def lifted(scores: NDArray[Any], factors: Floats) -> NDArray[np.float32]:
    """A negative score is divided by its factor, so that a factor above 1 always lifts."""
    return np.asarray(np.where(scores < 0, scores / factors, scores * factors), np.float32)


def shelf_of(model: Model, query: ListQuery, hide: bool = True) -> Shelf:
    ids, catalogue = model.matrix.ids[query.target], model.catalogue
    shelf = EVERYTHING
    if isinstance(query, Boosted) and query.boost:
        shelf = catalogue.kept(ids, query.boost, lambda: Shelf(None, _factors(model, query.boost)))
    if isinstance(query, ItemList):
        tags, hide = (
            (query.tags, query.all_tags, query.exclude_tags),
            hide and bool(catalogue.hidden),
        )
        if hide or any(tags):
            key = query.boost, tags, hide
            shelf = catalogue.kept(ids, key, lambda: shelf.narrowed(*_masks(model, query, hide)))
    if isinstance(query, Filtered):
        masks = [] if query.only is None else [mask_of(ids, query.only)]
        shelf = shelf.narrowed(*masks, *([~mask_of(ids, query.exclude)] if query.exclude else ()))
    return shelf


def _masks(model: Model, query: ItemList, hide: bool) -> list[Mask]:
    ids, catalogue = model.matrix.ids["item"], model.catalogue
    wanted = [query.tags] * bool(query.tags) + [(tag,) for tag in query.all_tags]
    masks = [catalogue.tagged(ids, any_of) for any_of in wanted]
    if query.exclude_tags:
        masks.append(~catalogue.tagged(ids, query.exclude_tags))
    return [*masks, catalogue.shown(ids)] if hide else masks


def _factors(model: Model, boost: tuple[tuple[str, float], ...]) -> Floats:
    ids = model.matrix.ids["item"]
    logarithms = np.zeros(ids.capacity)  # a product of many factors could overflow on its way
    for tag, factor in boost:
        logarithms[model.catalogue.tagged(ids, [tag]).nonzero()[0]] += math.log(factor)
    limit = math.log(MAX_BOOST)
    return np.exp(logarithms.clip(-limit, limit, out=logarithms), out=logarithms)
