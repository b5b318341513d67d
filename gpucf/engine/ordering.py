"""Put the items that a caller gives into the best order for a user, leaving none out."""

import time

import numpy as np
from torch import Tensor

from gpucf.calls.rankings import RankItems
from gpucf.data.meaning import Values
from gpucf.data.numbering import UNKNOWN
from gpucf.engine.audience import Audience
from gpucf.engine.catalogue import mask_of
from gpucf.engine.ids import Positions
from gpucf.engine.lifting import SEEDS, borrowed_scores, seeds_of_lists
from gpucf.engine.lists import among_live, on_device, with_titles
from gpucf.engine.model import Model
from gpucf.engine.newcomers import find_known, new_items
from gpucf.engine.popularity import among_liked, levels
from gpucf.engine.recommendation import recommend
from gpucf.engine.shelf import lifted, shelf_of
from gpucf.kernels.operands import Selection
from gpucf.kernels.transfer import all_to_host
from gpucf.results import Ranking

_SCORED, _OWN_LIKE, _UNSCORED, _UNPROMISING, _OWN_DISLIKE, _HIDDEN = range(6)


def rank_items(model: Model, query: RankItems, user: str) -> Ranking:
    """By group, then by what orders that group, then as given."""
    names, shelf = query.items, shelf_of(model, query)
    places, asker = find_known(model, names), model.matrix.find("user", [user])
    known = places != UNKNOWN
    at = places[known]
    scores, likings = np.zeros((2, len(at)), np.float32)
    if len(at) and asker != UNKNOWN:
        scores, likings = _opinions(Audience.of_users(model, asker), names, at)
    popularity = levels(model, model.method.fillers)[at].clip(0)
    if (new := new_items(model)) is not None and new[at].any():
        [seeds] = seeds_of_lists(model, recommend(model, asker, SEEDS))
        borrowed = borrowed_scores(model, seeds, at[new[at]])
        (popularity if seeds.are_popular else scores)[new[at]] = borrowed
    is_shunned = among_live(model, "item", None)[at] & ~among_liked(model, None)[at]
    conditions = [likings < 0, (scores > 0) & ~is_shunned, likings > 0, (scores < 0) | is_shunned]
    groups, keys = np.full(len(names), _UNSCORED), np.zeros(len(names), np.float32)
    groups[known] = np.select(
        conditions, [_OWN_DISLIKE, _SCORED, _OWN_LIKE, _UNPROMISING], _UNSCORED
    )
    keys[known] = np.select(conditions, [likings, scores, likings, scores], popularity)
    if shelf.factors is not None:
        keys[known] = lifted(keys[known], shelf.factors[at])
    groups[[name in model.catalogue.hidden for name in names]] = _HIDDEN
    keys[groups == _HIDDEN] = 0
    order = np.lexsort((-keys, groups))[query.offset : query.depth]
    shown = np.where(groups == _SCORED, keys, 0)[order].tolist()
    ranking = Ranking([names[i] for i in order], shown, len(order), model.version, time.time())
    return with_titles(model, query, [ranking])[0]


def _opinions(audience: Audience, names: tuple[str, ...], at: Positions) -> tuple[Values, Values]:
    """Per position in `at`: its score, of either sign, and the user's own liking."""
    model, ids = audience.model, audience.model.matrix.ids["item"]
    scores = model.method.score(audience)
    allowed = on_device(model, among_live(model, "item", mask_of(ids, names)))
    # `least` finds the negative scores, but takes the smallest positive ones for 0.
    [lowest], [highest] = (
        scores.best(model.backend, Selection(len(at), ids.tie_order(), 0.0, least, allowed))
        for least in (True, False)
    )
    signed = _at(at, *lowest).clip(max=0) + _at(at, *highest)
    return signed, _at(at, *audience.likings.entries()[1:])


def _at(positions: Positions, columns: Tensor, values: Tensor) -> Values:
    """0 for a position that is not among the columns."""
    found = dict(
        zip(*(part.ravel().tolist() for part in all_to_host([columns, values])), strict=True)
    )
    return np.array([found.get(position, 0) for position in positions.tolist()], np.float32)
