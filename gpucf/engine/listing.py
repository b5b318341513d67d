"""Answer the queries for lists: which function ranks each kind, and what all kinds share."""

from collections.abc import Iterator, Sequence
from functools import partial, singledispatch
from itertools import chain

import numpy as np
import torch
from torch import Tensor

from gpucf.calls import rankings as asked
from gpucf.calls.rankings import PER_ID, SIDES, ListQuery
from gpucf.data.numbering import UNKNOWN
from gpucf.data.records import Mask
from gpucf.engine import lifting, newcomers
from gpucf.engine.again import recommend_again
from gpucf.engine.audience import Audience
from gpucf.engine.campaign import recommend_users
from gpucf.engine.capped import capped
from gpucf.engine.catalogue import mask_of
from gpucf.engine.ids import Positions
from gpucf.engine.lists import Lists, among_live, rankings
from gpucf.engine.memo import Memo
from gpucf.engine.model import Model
from gpucf.engine.ordering import rank_items
from gpucf.engine.popularity import demand, most_popular
from gpucf.engine.recommendation import recommend, recommend_for
from gpucf.engine.shelf import EVERYTHING, Shelf, kept_while_unchanged, shelf_of
from gpucf.engine.similarity import require, similar
from gpucf.engine.stored_ratings import stored_ratings
from gpucf.kernels.transfer import to_host
from gpucf.results import Ranking, RankingTable, Side
from gpucf.settings import CachedKind

_ENTRIES_AS_ARRAYS, _ENTRIES_AS_OBJECTS = 1 << 21, 1 << 15
_ENTRIES_IN_ANY_RANKING = 10  # an empty one takes the memory of as many


@singledispatch
def rank(query: ListQuery, model: Model, rows: Positions, n: int, shelf: Shelf) -> Lists:
    """The n best of what is on the shelf, for each of the owners at `rows`."""
    raise NotImplementedError(f"the engine has no function for {query.name}")


@rank.register
def _(query: asked.ForUsers, model: Model, rows: Positions, n: int, shelf: Shelf) -> Lists:
    return recommend(model, rows, n, shelf, query.include_seen)


@rank.register
def _(query: asked.RecommendFor, model: Model, rows: Positions, n: int, shelf: Shelf) -> Lists:
    if stand_ins := newcomers.stand_in_history(model, query.history):
        return recommend_for(Audience.of_history(model, stand_ins), n, shelf, include_seen=True)
    return recommend_for(Audience.of_history(model, query.history), n, shelf, query.include_seen)


@rank.register
def _(_: asked.RecommendAgain, model: Model, rows: Positions, n: int, shelf: Shelf) -> Lists:
    return recommend_again(model, rows, n, shelf)


@rank.register
def _(_: asked.RecommendUsers, model: Model, rows: Positions, n: int, shelf: Shelf) -> Lists:
    return recommend_users(model, rows, n, shelf.allowed)


@rank.register
def _(query: asked.Trending, model: Model, rows: Positions, n: int, shelf: Shelf) -> Lists:
    return most_popular(model, demand, n, shelf)


@rank.register
def _(query: asked.Similar, model: Model, rows: Positions, n: int, shelf: Shelf) -> Lists:
    return similar(model, query.target, rows, n, shelf, query.least)


@rank.register
def _(query: asked.StoredRatings, model: Model, rows: Positions, n: int, _: Shelf) -> Lists:
    assert query.owner is not None
    return stored_ratings(model, query.owner, rows, n)


def require_known(model: Model, query: ListQuery) -> None:
    """An unknown id is an error by itself. In a batch it gets an empty list."""
    if query.owner and query.needs_known_owner and not query.is_batch:
        require(model, query.owner, query.ids)


def owners(model: Model, query: ListQuery, ids: Sequence[str]) -> Positions:
    if query.owner == "item":
        return newcomers.find_known(model, ids)
    return model.matrix.find(query.owner, ids) if query.owner else np.full(len(ids), UNKNOWN)


def known(model: Model, side: Side) -> Mask:
    """The ids that have lists."""
    live = among_live(model, side, None)
    new = newcomers.new_items(model) if side == "item" else None
    return live if new is None else live | new


def answer_lists(model: Model, query: ListQuery, ids: Sequence[str]) -> list[Ranking]:
    """One ranking for each of those ids, which need not be the query's own."""
    return list(chain.from_iterable(answer_in_pieces(model, query, ids)))


def answer_in_pieces(
    model: Model, query: ListQuery, ids: Sequence[str], hide: bool = True
) -> Iterator[list[Ranking]]:
    """A few at a time, since rankings take far more memory than their arrays.

    Lists for the cache do not `hide` items, since its readers do.
    """
    if isinstance(query, asked.RankItems):  # its ids need have no position
        yield [rank_items(model, query, user) for user in ids]
        return
    rows = owners(model, query, ids)
    if len(rows) * query.depth <= _ENTRIES_AS_OBJECTS:
        yield rankings(model, query, _lists(model, query, rows, hide))
        return
    at_once = _ENTRIES_AS_ARRAYS // query.depth
    for start in range(0, len(rows), at_once):
        parts = _lists(model, query, rows[start : start + at_once], hide)
        step = _ENTRIES_AS_OBJECTS // max(query.depth, _ENTRIES_IN_ANY_RANKING)
        for piece in zip(*(part.split(step) for part in parts), strict=True):
            yield rankings(model, query, Lists(*piece))


def answer_all(
    model: Model, kind: CachedKind, n: int, rows: Tensor | None = None, hide: bool = True
) -> RankingTable:
    """The lists of those positions, or of every id."""
    query = PER_ID[kind].given(((), n), {})
    owner, target = SIDES[kind]
    if rows is None:
        rows = torch.from_numpy(known(model, owner).nonzero()[0]).to(model.backend.device)
    columns, scores, personal = _lists(model, query, to_host(rows), hide)
    if columns.shape[1] < query.n:
        missing = (0, query.n - columns.shape[1])
        columns = torch.nn.functional.pad(columns, missing, value=-1)
        scores = torch.nn.functional.pad(scores, missing)
    live = model.matrix.live(target)
    if not live.all():  # deleted ids are no targets
        numbers = torch.nn.functional.pad(live.cumsum(0, dtype=torch.int32), (1, 0)) - 1
        for block in columns.split(1 << 14):
            block.copy_(numbers.index_select(0, block.flatten() + 1).view_as(block))
    return RankingTable(
        model.matrix.ids[owner].array_at(rows),
        model.matrix.ids[target].array_at(live.nonzero().flatten()),
        *map(to_host, (columns, scores, personal)),
    )


def _lists(model: Model, query: ListQuery, rows: Positions, hide: bool) -> Lists:
    if query.needs_known_owner and not (found := rows != UNKNOWN).all():
        return _lists(model, query, rows[found], hide).spread(found)
    shelf = shelf_of(model, query, hide)
    if not (
        isinstance(query, asked.ItemList)
        and (query.boost or query.names_items or query.max_per_tag)
    ):
        return rank(query, model, rows, query.depth, shelf)
    arranged = partial(_arranged, model, query, rows, shelf)
    if isinstance(query, asked.Trending) and query.only is None and not query.exclude:
        # As with the plain list, only a write changes it.
        key = shelf, query.depth, query.max_per_tag
        return kept_while_unchanged(model, key, arranged)
    return arranged()


def _arranged(model: Model, query: asked.ItemList, rows: Positions, shelf: Shelf) -> Lists:
    """It may rank more than once, but then finds a single user's neighbours only once."""
    ranker, fit, usual = partial(_with_new_items, query, model), model.fit, model.fit.reuse
    fit.reuse = Memo() if len(rows) == 1 else usual
    try:
        if query.max_per_tag:
            return capped(model, ranker, rows, query.depth, shelf, query.max_per_tag)
        return ranker(rows, query.depth, shelf)
    finally:
        fit.reuse = usual


def _with_new_items(
    query: asked.ItemList, model: Model, rows: Positions, n: int, shelf: Shelf
) -> Lists:
    """As `rank`, with the new items that a filter or a boost asks for."""
    lists = rank(query, model, rows, n, shelf)
    is_least = isinstance(query, asked.Similar) and query.least
    if query.lists_own or is_least or not (query.boost or query.names_items):
        return lists
    if isinstance(query, asked.RecommendFor) and not query.include_seen:
        shelf = shelf.narrowed(~mask_of(model.matrix.ids["item"], query.history))

    def seeds() -> Iterator[lifting.Seeds]:
        if query.owner == "item":
            return map(lifting.seeds_of_item, rows.tolist())
        return lifting.seeds_of_lists(model, rank(query, model, rows, lifting.SEEDS, EVERYTHING))

    return lifting.with_new_items(model, lists, shelf, seeds, query.names_items)
