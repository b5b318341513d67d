"""The queries that Redis can answer with no worker."""

from collections.abc import Sequence
from functools import singledispatch

from gpucf.calls import lookups
from gpucf.calls.declaring import Query
from gpucf.calls.rankings import ListQuery
from gpucf.results import Ranking
from gpucf.store import cache, catalogue
from gpucf.store.keys import Namespace
from gpucf.store.operations import Operation


@singledispatch
def stored_answer(query: Query, namespace: Namespace) -> Operation[object] | None:
    """None if the query has to be computed."""
    return None


@stored_answer.register
def _(query: lookups.Items, namespace: Namespace) -> Operation[object]:
    return catalogue.read(namespace, query.ids)


@stored_answer.register
def _(query: lookups.HiddenItems, namespace: Namespace) -> Operation[object]:
    return catalogue.hidden(namespace)


def cached_lists(
    namespace: Namespace, query: ListQuery, however_old: bool
) -> Operation[list[Ranking | None]]:
    """None where a list would have to be computed."""
    found = yield from cache.read(namespace, query)
    lists = [hit.ranking if hit and (however_old or hit.is_good) else None for hit in found]
    if query.wants_titles:
        yield from titled(namespace, lists)
    return lists


def titled(namespace: Namespace, lists: Sequence[Ranking | None]) -> Operation[None]:
    return catalogue.add_titles(namespace, [each for each in lists if each is not None])
