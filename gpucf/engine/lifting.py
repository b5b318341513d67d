"""New items enter the lists that ask for them, with scores that they borrow from other items."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import torch

from gpucf.data.meaning import Values
from gpucf.data.records import Mask
from gpucf.engine.ids import Positions
from gpucf.engine.likeness import Unrated, likeness
from gpucf.engine.lists import Lists
from gpucf.engine.model import Model
from gpucf.engine.newcomers import new_items
from gpucf.engine.popularity import levels
from gpucf.engine.shelf import Shelf
from gpucf.engine.trend import Floats
from gpucf.kernels.transfer import all_to_host

SEEDS = 10  # entries of a plain list, from which a new item borrows its score
_NEW_SIMILARITY = 0.5  # to an item with the same tags and words


class Seeds(NamedTuple):
    """The items that one list's new items borrow from."""

    items: list[int]
    weights: list[float]
    are_popular: bool = False  # so that the weights are popularity, and no scores
    owner: int | None = None  # an item is not like itself


class _Entrants(NamedTuple):
    unrated: Unrated
    factors: Floats | None


def seeds_of_item(item: int) -> Seeds:
    """For the list of what is like it."""
    return Seeds([item], [_NEW_SIMILARITY], owner=item)


def seeds_of_lists(model: Model, plain: Lists) -> Iterator[Seeds]:
    for columns, scores, personal in zip(*all_to_host(plain), strict=True):
        items = columns[:personal] if personal else columns[columns >= 0]
        weights = scores[:personal] if personal else levels(model, model.method.fillers)[items]
        yield Seeds(items.tolist(), (weights.clip(0) / max(len(items), 1)).tolist(), not personal)


def borrowed_scores(model: Model, seeds: Seeds, items: Positions) -> Values:
    """0 for those of the items that are not new."""
    near, scores = likeness(model), np.zeros(model.matrix.ids["item"].capacity, np.float32)
    is_wanted = np.zeros(len(scores), bool)
    is_wanted[items] = True
    wanted = Unrated(near, is_wanted[near.unrated])
    scores[wanted.items] = wanted.likeness_to(seeds.items, seeds.weights)
    return scores[items]


def with_new_items(
    model: Model, lists: Lists, shelf: Shelf, seeds: Callable[[], Iterator[Seeds]], are_named: bool
) -> Lists:
    """Boosted ones take their place by score. If a filter names them, the others end the list."""
    if (new := new_items(model)) is None:
        return lists
    columns, scores, personal = all_to_host(lists)
    has_room = are_named and -1 in columns[:, -1].tolist()
    lifted = None if shelf.factors is None else _entrants(model, new, shelf, are_lifted=True)
    others = _entrants(model, new, shelf, are_lifted=False) if has_room else None
    if lifted or others:
        for row, own in enumerate(seeds()):
            parts = columns[row], scores[row], int(personal[row])
            personal[row] = _enter(model, shelf, own, lifted, others, *parts)
    return Lists(*map(torch.from_numpy, (columns, scores, personal)))


def _entrants(model: Model, new: Mask, shelf: Shelf, are_lifted: bool) -> _Entrants | None:
    """The new items on the shelf that its boost lifts, or the other ones."""

    def find() -> _Entrants | None:
        near, factors = likeness(model), shelf.factors
        passes = new[near.unrated]
        if shelf.allowed is not None:
            passes &= shelf.allowed[near.unrated]
        if factors is not None:
            passes &= (factors[near.unrated] > 1) == are_lifted
        if not passes.any():
            return None
        unrated = Unrated(near, passes)
        return _Entrants(unrated, None if factors is None else factors[unrated.items])

    return shelf.kept(model, ("entrants", are_lifted), find)


def _best(entrants: _Entrants | None, seeds: Seeds, n: int) -> list[tuple[float, int]]:
    """At least n, if there are so many, each after its score."""
    if entrants is None:
        return []
    items, keys = entrants.unrated.items, entrants.unrated.likeness_to(seeds.items, seeds.weights)
    scores = (keys if entrants.factors is None else keys * entrants.factors).astype(np.float32)
    if len(scores) > n + 1:  # one of them may be the owner
        chosen = scores >= np.partition(scores, -n - 1)[-n - 1]
        items, scores = items[chosen], scores[chosen]
    order = (-scores).argsort(kind="stable")[: n + 1]
    found = zip(scores[order].tolist(), items[order].tolist(), strict=True)
    return [entry for entry in found if entry[1] != seeds.owner]


def _enter(
    model: Model,
    shelf: Shelf,
    seeds: Seeds,
    lifted: _Entrants | None,
    others: _Entrants | None,
    columns: Positions,
    scores: Values,
    personal: int,
) -> int:
    """Rewrites one list in place. Returns how many of its entries are then personal."""
    n = len(columns)
    listed = columns[columns >= 0]
    # They compete with the personal entries, or in a list that has none, with the popular ones.
    keys = (
        levels(model, model.method.fillers, shelf)[listed]
        if seeds.are_popular
        else scores[:personal]
    )
    rivals = [*zip(keys.tolist(), listed.tolist(), strict=False), *_best(lifted, seeds, n)]
    rivals = sorted(rivals, key=lambda entry: -entry[0])[:n]
    items = [item for _, item in rivals] + listed[len(keys) :].tolist()
    if len(items) < n:
        items += (item for _, item in _best(others, seeds, n))
    personal = 0 if seeds.are_popular else len(rivals)
    columns[: len(items)], scores[:personal] = items[:n], [key for key, _ in rivals[:personal]]
    return personal
