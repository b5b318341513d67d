"""Answer many waiting queries with few computations, and cache the lists."""

from collections import defaultdict, deque
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import accumulate, chain, compress, islice, pairwise
from typing import Any

from gpucf.calls.declaring import Query
from gpucf.calls.lookups import Predict, PredictMany
from gpucf.calls.rankings import ANYONE, PER_ID, ListQuery, Trending
from gpucf.data.numbering import UNKNOWN
from gpucf.engine.answers import answer
from gpucf.engine.listing import answer_in_pieces, answer_lists, owners, require_known
from gpucf.engine.lists import with_titles
from gpucf.engine.prediction import predict
from gpucf.errors import GpucfError, Overloaded, Unavailable
from gpucf.results import Ranking
from gpucf.store import cache
from gpucf.store.link import Link
from gpucf.store.payloads import pack_pieces
from gpucf_workers.replica import Replica

_MOST_ENTRIES = 100_000  # that are held as objects
_MOST_CACHED = 2_000_000  # entries; caching the lists of a larger batch would push out all others


class Batcher:
    def __init__(self, link: Link, replica: Replica) -> None:
        self._link = link
        self._replica = replica
        self._model = replica.model

    def answer(self, queries: Mapping[str, Query]) -> dict[str, object]:
        """Per job, its result or its error. A large result is packed already."""
        groups: defaultdict[Hashable, dict[str, Query]] = defaultdict(dict)
        entries = 0  # so far; each computation takes a bounded stretch of them
        for job_id, query in queries.items():
            entries += (own := self._entries(query))
            alike = own <= _MOST_ENTRIES and self._group_of(query)
            groups[(alike, entries // _MOST_ENTRIES) if alike else job_id][job_id] = query
        outcomes: dict[str, object] = {}
        for group in groups.values():
            outcomes.update(zip(group, self._isolated(list(group.values())), strict=True))
        return outcomes

    def refresh(self, users: Iterable[str]) -> None:
        """Cache new lists for those of the users who still have ratings."""
        ids, size = list(users), self._model.settings.cache.size
        known = list(compress(ids, (self._model.matrix.find("user", ids) != UNKNOWN).tolist()))
        skipped = ("similar_items", "recommend" if self._model.awaits_tables() else None)
        for kind in self._model.settings.cache.kinds if known else ():
            if kind not in skipped:
                deque(self._cached(kind, known, size), maxlen=0)

    def refresh_for_anyone(self) -> None:
        """Cache what is trending, and what an unknown user is recommended."""
        for kind in (Trending.cached_as, "recommend"):
            deque(self._cached(str(kind), [ANYONE], self._model.settings.cache.size), maxlen=0)

    def _entries(self, query: Query) -> int:
        if isinstance(query, ListQuery):
            return len(query.ids) * self._size(query)
        return len(query.pairs) if isinstance(query, Predict | PredictMany) else 0

    def _size(self, query: ListQuery) -> int:
        """Of the lists that are computed for it."""
        return max(query.depth, self._model.settings.cache.size * self._is_plain(query))

    def _group_of(self, query: Query) -> Hashable:
        """Equal for queries that one computation can answer."""
        if not isinstance(query, ListQuery):
            return Predict if isinstance(query, Predict | PredictMany) else None
        if self._is_plain(query):
            return query.cached_as, self._size(query)
        if query.owner is None:
            return None
        options = query.n, query.offset, query.wants_titles, frozenset(query.options.items())
        return query.cached_as or query.name, *options

    def _isolated(self, queries: Sequence[Query]) -> Sequence[object]:
        """One query's unknown id must not fail the others."""
        try:
            return self._together(queries)
        except Unavailable:
            raise
        except GpucfError as error:
            if len(queries) == 1:
                return [error]
        half = len(queries) // 2
        return [*self._isolated(queries[:half]), *self._isolated(queries[half:])]

    def _together(self, queries: Sequence[Any]) -> Sequence[object]:
        first = queries[0]
        if isinstance(first, Predict | PredictMany):
            return self._predictions(queries)
        if not isinstance(first, ListQuery):
            return [answer(first, self._model)]
        if self._entries(first) > _MOST_ENTRIES:
            return [pack_pieces(self._in_pieces(first))]
        for query in queries:
            require_known(self._model, query)
        parts = zip(queries, self._lists(queries), strict=True)
        return [part if query.is_batch else part[0] for query, part in parts]

    def _predictions(self, queries: Sequence[Predict | PredictMany]) -> list[object]:
        pairs = [pair for query in queries for pair in query.pairs]
        found = predict(self._model, [user for user, _ in pairs], [item for _, item in pairs])
        bounds = pairwise(accumulate((len(query.pairs) for query in queries), initial=0))
        return [
            found[start] if isinstance(query, Predict) else found[start:end]
            for query, (start, end) in zip(queries, bounds, strict=True)
        ]

    def _lists(self, queries: Sequence[ListQuery]) -> list[list[Ranking]]:
        first = queries[0]
        ids = tuple(dict.fromkeys(chain.from_iterable(query.ids for query in queries)))
        if not self._is_plain(first):
            by_id = dict(zip(ids, answer_lists(self._model, first, ids), strict=True))
            return [[by_id[id_] for id_ in query.ids] for query in queries]
        size = self._size(first)
        by_id = dict(chain.from_iterable(self._cached(str(first.cached_as), ids, size)))
        return [self._pages(query, query.ids, by_id, size) for query in queries]

    def _in_pieces(self, query: ListQuery) -> Iterator[list[Ranking]]:
        if not self._is_plain(query):
            yield from answer_in_pieces(self._model, query, query.ids)
            return
        size = self._size(query)
        for piece in self._cached(str(query.cached_as), query.ids, size):
            yield self._pages(query, [id_ for id_, _ in piece], dict(piece), size)

    def _pages(
        self, query: ListQuery, ids: Sequence[str], whole: Mapping[str, Ranking], size: int
    ) -> list[Ranking]:
        hidden = self._model.catalogue.hidden if query.target == "item" else frozenset()
        pages = [whole[id_].page(query.offset, query.n, hidden) for id_ in ids]
        if any(len(p) < query.n and len(whole[i]) == size for i, p in zip(ids, pages, strict=True)):
            return answer_lists(self._model, query, ids)  # hidden items have cut a page short
        return with_titles(self._model, query, pages)

    def _cached(
        self, kind: str, ids: Sequence[str], size: int
    ) -> Iterator[list[tuple[str, Ranking]]]:
        """The ids with their whole lists, a piece at a time, each cached as it comes."""
        query, left = _whole_lists(kind, size), iter(ids)
        kept = self._model.settings.cache.size
        for rankings in answer_in_pieces(self._model, query, ids, hide=False):
            piece = list(zip(islice(left, len(rankings)), rankings, strict=True))
            rows = owners(self._model, query, [id_ for id_, _ in piece]).tolist()
            # Anyone can ask about any id, so the unknown ones share one list, if they have any.
            lists = {
                id_ if row != UNKNOWN else ANYONE: ranking
                for (id_, ranking), row in zip(piece, rows, strict=True)
                if row != UNKNOWN or not query.needs_known_owner
            }
            packed = {
                id_: cache.pack(ranking if size == kept else ranking.page(0, kept), kept)
                for id_, ranking in lists.items()
            }
            with suppress(Overloaded):  # a full Redis still gets the answer
                self._link.run(self._replica.cache.store(kind, packed, self._replica.sizes))
            yield piece

    def _is_plain(self, query: ListQuery) -> bool:
        """Whether it is answered from whole lists, which are cached on the way."""
        is_few = len(query.ids) * self._model.settings.cache.size <= _MOST_CACHED
        return query.cached_as is not None and is_few and not query.options


@lru_cache(maxsize=64)
def _whole_lists(kind: str, size: int) -> ListQuery:
    return PER_ID[kind].given(((), size), {}) if kind in PER_ID else Trending.of(n=size)
