"""Turn a query into its result."""

from collections.abc import Iterator
from itertools import chain

import torch
from torch import Tensor

from gpucf.engine.again import recommend_again
from gpucf.engine.audience import Audience
from gpucf.engine.explanation import explain_prediction, explain_score
from gpucf.engine.ids import Positions
from gpucf.engine.lists import Lists, allowed, at_most, rankings
from gpucf.engine.model import Model
from gpucf.engine.popularity import demand, most_popular
from gpucf.engine.prediction import predict
from gpucf.engine.recommendation import recommend, recommend_for
from gpucf.engine.similarity import similar, similar_pairs, similarity
from gpucf.kernels.transfer import to_device, to_host
from gpucf.queries import (
    SIDES,
    ExplainQuery,
    HistoryQuery,
    ListQuery,
    Page,
    PairsQuery,
    PredictQuery,
    Query,
    SimilarityQuery,
    TrendingQuery,
)
from gpucf.results import Ranking, RankingTable
from gpucf.settings import CachedKind

_ENTRIES_AS_ARRAYS, _ENTRIES_AS_OBJECTS = 1 << 21, 1 << 15
_ENTRIES_IN_ANY_RANKING = 10  # an empty one takes the memory of as many


def answer(model: Model, query: Query) -> object:
    match query:
        case ListQuery():
            lists = answer_lists(model, query)
            return lists[0] if query.single else lists
        case PredictQuery():
            predictions = predict(model, query.users, query.items)
            return predictions[0] if query.single else predictions
        case HistoryQuery():
            audience, mask = Audience.of_history(model, query), allowed(model, "item", query)
            found = recommend_for(audience, query.depth, mask, query.include_seen)
            return rankings(model, "item", found, query.offset)[0]
        case TrendingQuery():
            mask = allowed(model, "item", query)
            found = most_popular(model, demand, query.depth, mask)
            return rankings(model, "item", found, query.offset)[0]
        case SimilarityQuery():
            return similarity(model, query.side, query.a, query.b)
        case PairsQuery():
            mask = allowed(model, query.side, Page())
            return similar_pairs(model, query.side, query.n, mask, query.least)
        case ExplainQuery():
            explain = explain_score if query.about == "score" else explain_prediction
            return explain(model, query.user, query.item)


def answer_lists(model: Model, query: ListQuery, hide: bool = True) -> list[Ranking]:
    """One ranking per id. Lists for the cache keep hidden items, which its readers leave out."""
    return list(chain.from_iterable(answer_in_pieces(model, query, hide)))


def answer_in_pieces(model: Model, query: ListQuery, hide: bool = True) -> Iterator[list[Ranking]]:
    """The same rankings, a few at a time, since they take far more memory than their arrays."""
    owner, target = SIDES[query.kind]
    find = (
        model.matrix.find
        if query.kind in ("recommend", "recommend_again")
        else model.matrix.require
    )
    rows = find(owner, query.ids)
    if len(rows) * query.depth <= _ENTRIES_AS_OBJECTS:
        yield rankings(model, target, _lists(model, query, rows, hide), query.offset)
        return
    at_once = _ENTRIES_AS_ARRAYS // query.depth
    for start in range(0, len(rows), at_once):
        parts = _lists(model, query, rows[start : start + at_once], hide)
        step = _ENTRIES_AS_OBJECTS // max(query.depth, _ENTRIES_IN_ANY_RANKING)
        for piece in zip(*(part.split(step) for part in parts), strict=True):
            yield rankings(model, target, Lists(*piece), query.offset)


def answer_all(
    model: Model, kind: CachedKind, n: int, rows: Tensor | None = None, hide: bool = True
) -> RankingTable:
    """The lists of those positions, or of every id."""
    query = ListQuery.of(kind=kind, ids=(), n=n)
    owner, target = SIDES[kind]
    if rows is None:
        rows = model.matrix.live(owner).nonzero().flatten()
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
    if query.kind in ("user_ratings", "item_ratings"):
        return _ratings(model, query, to_device(rows, model.backend.device))
    target = SIDES[query.kind][1]
    mask = allowed(model, target, query, hide)
    if query.kind == "recommend":
        return recommend(model, rows, query.depth, mask, query.include_seen)
    if query.kind == "recommend_again":
        return recommend_again(model, rows, query.depth, mask)
    return similar(model, target, rows, query.depth, mask, query.least)


def _ratings(model: Model, query: ListQuery, rows: Tensor) -> Lists:
    """Each row's own entries, highest first."""
    owner, target = SIDES[query.kind]
    rated = model.matrix.rows(owner).take(rows)
    owners, columns, values = rated.entries()
    order = model.matrix.ids[target].tie_order()[columns].argsort()
    for key in (-values, owners):
        order = order[key[order].argsort(stable=True)]
    counts = rated.counts()
    ranks = torch.arange(at_most(query.depth, len(order)), device=rows.device)
    listed = ranks < counts[:, None]
    picked = order[((counts.cumsum(0) - counts)[:, None] + ranks) * listed]
    return Lists(columns[picked].where(listed, -1), values[picked] * listed, listed.sum(1))
