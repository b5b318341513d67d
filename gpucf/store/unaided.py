"""The queries that Redis can answer with no worker."""

from collections.abc import Sequence
from functools import singledispatch

from gpucf.calls import lookups
from gpucf.calls.capping import Cap, reach
from gpucf.calls.declaring import Query
from gpucf.calls.rankings import ItemList, ListQuery
from gpucf.results import Ranking
from gpucf.store import cache, descriptions
from gpucf.store.keys import Namespace
from gpucf.store.operations import Operation


@singledispatch
def stored_answer(query: Query, namespace: Namespace) -> Operation[object] | None:
    """None if the query has to be computed."""
    return None


@stored_answer.register
def _(query: lookups.Items, namespace: Namespace) -> Operation[object]:
    return descriptions.read(namespace, query.ids)


@stored_answer.register
def _(query: lookups.HiddenItems, namespace: Namespace) -> Operation[object]:
    return descriptions.hidden(namespace)


def cached_lists(
    namespace: Namespace, query: ListQuery, however_old: bool
) -> Operation[list[Ranking | None]]:
    """None where a list would have to be computed."""
    found = yield from found_lists(namespace, query)
    lists = [hit.ranking if hit and (however_old or hit.is_good) else None for hit in found]
    if query.wants_titles:
        yield from titled(namespace, lists)
    return lists


def found_lists(namespace: Namespace, query: ListQuery) -> Operation[list[cache.Found | None]]:
    """As `cache.read`, and under `max_per_tag`, which takes another round trip for the tags."""
    if not (isinstance(query, ItemList) and query.max_per_tag):
        return (yield from cache.read(namespace, query))
    deeper = query.model_copy(update={"offset": 0, "n": reach(query.depth)})
    found = yield from cache.read(namespace, deeper)
    hits = {at: hit for at, hit in enumerate(found) if hit}
    lists = yield from within_cap(namespace, query, [hit.ranking for hit in hits.values()])
    for (at, hit), ranking in zip(hits.items(), lists, strict=True):
        has_ended = hit.is_whole and len(hit.ranking) < deeper.n
        is_whole = has_ended or len(ranking) == query.depth
        found[at] = cache.Found(ranking.page(query.offset, query.n), hit.is_current, is_whole)
    return found


def within_cap(
    namespace: Namespace, query: ListQuery, lists: list[Ranking]
) -> Operation[list[Ranking]]:
    """Lists from their start, without what the query's `max_per_tag` skips."""
    if not (isinstance(query, ItemList) and (most := query.max_per_tag)):
        return lists
    items = yield from descriptions.read_listed(namespace, lists)

    def capped(ranking: Ranking) -> Ranking:
        places = Cap(most, query.depth).walk(items[id_].tags for id_ in ranking.ids)
        skipped = set(ranking.ids).difference(ranking.ids[place] for place in places)
        return ranking.page(0, query.depth, skipped)

    return list(map(capped, lists))


def titled(namespace: Namespace, lists: Sequence[Ranking | None]) -> Operation[None]:
    found = [ranking for ranking in lists if ranking is not None]
    items = yield from descriptions.read_listed(namespace, found)
    for ranking in found:
        ranking.titles = [items[id_].title for id_ in ranking.ids]
