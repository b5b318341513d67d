"""New items enter the lists that ask for them, with scores that they borrow from other items."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import torch

from gpucf.data.meaning import Values
from gpucf.data.records import Mask
from gpucf.engine.ids import Positions
from gpucf.engine.likeness import likeness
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
    """Places in `Likeness.unrated`."""

    lifted: Positions  # by the boost
    others: Positions
    factors: Floats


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
    near, ranks = likeness(model), model.matrix.ids["item"].ranks()
    scores = np.append(near.of_unrated(seeds.items, seeds.weights), 0)
    places = ranks[near.unrated].searchsorted(ranks[items])
    is_new = np.append(near.unrated, -1)[places] == items
    return np.asarray(scores[places] * is_new, np.float32)


def with_new_items(
    model: Model, lists: Lists, shelf: Shelf, seeds: Callable[[], Iterator[Seeds]], are_named: bool
) -> Lists:
    """Boosted ones take their place by score. If a filter names them, the others end the list."""
    if (new := new_items(model)) is None:
        return lists
    columns, scores, personal = all_to_host(lists)
    has_room = are_named and -1 in columns[:, -1].tolist()
    if has_room or shelf.factors is not None:
        entrants = shelf.kept(model, "entrants", lambda: _entrants(model, new, shelf))
        if not has_room:
            entrants = entrants._replace(others=entrants.others[:0])
        if len(entrants.lifted) or len(entrants.others):
            for row, own in enumerate(seeds()):
                parts = columns[row], scores[row], int(personal[row])
                personal[row] = _enter(model, shelf, own, entrants, *parts)
    return Lists(*map(torch.from_numpy, (columns, scores, personal)))


def _entrants(model: Model, new: Mask, shelf: Shelf) -> _Entrants:
    unrated = likeness(model).unrated
    passes = new[unrated] if shelf.allowed is None else new[unrated] & shelf.allowed[unrated]
    factors = np.ones(len(unrated)) if shelf.factors is None else shelf.factors[unrated]
    is_lifted = factors > 1
    return _Entrants(
        np.flatnonzero(passes & is_lifted), np.flatnonzero(passes & ~is_lifted), factors
    )


def _enter(
    model: Model,
    shelf: Shelf,
    seeds: Seeds,
    entrants: _Entrants,
    columns: Positions,
    scores: Values,
    personal: int,
) -> int:
    """Rewrites one list in place. Returns how many of its entries are then personal."""
    near, n = likeness(model), len(columns)
    borrowed = near.of_unrated(seeds.items, seeds.weights)

    def best(places: Positions) -> list[tuple[float, int]]:
        keys = (borrowed[places] * entrants.factors[places]).astype(np.float32)
        if len(keys) > n + 1:  # one of them may be the owner
            chosen = keys >= np.partition(keys, -n - 1)[-n - 1]
            places, keys = places[chosen], keys[chosen]
        order = (-keys).argsort(kind="stable")[: n + 1]
        found = zip(keys[order].tolist(), near.unrated[places[order]].tolist(), strict=True)
        return [entry for entry in found if entry[1] != seeds.owner]

    listed = columns[columns >= 0]
    # They compete with the personal entries, or in a list that has none, with the popular ones.
    keys = (
        levels(model, model.method.fillers, shelf)[listed]
        if seeds.are_popular
        else scores[:personal]
    )
    rivals = [*zip(keys.tolist(), listed.tolist(), strict=False), *best(entrants.lifted)]
    rivals = sorted(rivals, key=lambda entry: -entry[0])[:n]
    items = [item for _, item in rivals] + listed[len(keys) :].tolist()
    if len(items) < n:
        items += (item for _, item in best(entrants.others))
    personal = 0 if seeds.are_popular else len(rivals)
    columns[: len(items)], scores[:personal] = items[:n], [key for key, _ in rivals[:personal]]
    return personal
