"""Answer many waiting queries with few computations, and cache the lists."""

from collections import defaultdict, deque
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import accumulate, chain, islice, pairwise
from typing import Any, cast

from gpucf.data.numbering import UNKNOWN
from gpucf.engine.answers import answer, answer_in_pieces, answer_lists
from gpucf.engine.prediction import predict
from gpucf.errors import GpucfError, Overloaded, Unavailable
from gpucf.queries import SIDES, ListKind, ListQuery, PredictQuery, Query
from gpucf.results import Ranking
from gpucf.store import cache
from gpucf.store.link import Link
from gpucf.store.payloads import pack_pieces
from gpucf_workers.replica import Replica

_MOST_ENTRIES = 100_000  # that are held as objects
_MOST_CACHED = 2_000_000  # entries; caching the lists of a larger batch would push out all others


class Answering:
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
        known, size = self._known("recommend", list(users)), self._model.settings.cache.size
        skipped = ("similar_items", "recommend" if self._model.awaits_tables() else None)
        for kind in self._model.settings.cache.kinds if known else ():
            if kind not in skipped:
                deque(self._cached(kind, known, size), maxlen=0)

    def _entries(self, query: Query) -> int:
        if isinstance(query, ListQuery):
            return len(query.ids) * self._size(query)
        return len(query.users) if isinstance(query, PredictQuery) else 0

    def _size(self, query: ListQuery) -> int:
        """Of the lists that are computed for it."""
        return max(query.depth, self._model.settings.cache.size * self._is_plain(query))

    def _group_of(self, query: Query) -> Hashable:
        """Equal for queries that one computation can answer."""
        if isinstance(query, ListQuery):
            if self._is_plain(query):
                return query.kind, self._size(query)
            return query.model_copy(update={"ids": (), "single": False})
        return PredictQuery if isinstance(query, PredictQuery) else None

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
        if isinstance(first, PredictQuery):
            users = list(chain.from_iterable(query.users for query in queries))
            items = list(chain.from_iterable(query.items for query in queries))
            bounds = pairwise(accumulate((len(query.users) for query in queries), initial=0))
            predictions = predict(self._model, users, items)
            parts: list[list[Any]] = [predictions[start:end] for start, end in bounds]
        elif self._entries(first) > _MOST_ENTRIES:
            return [pack_pieces(self._in_pieces(first))]
        elif isinstance(first, ListQuery):
            parts = self._lists(queries)
        else:
            return [answer(self._model, first)]
        return [part[0] if q.single else part for q, part in zip(queries, parts, strict=True)]

    def _lists(self, queries: Sequence[ListQuery]) -> list[list[Ranking]]:
        first = queries[0]
        ids = tuple(dict.fromkeys(chain.from_iterable(query.ids for query in queries)))
        if not self._is_plain(first):
            lists = answer_lists(self._model, first.model_copy(update={"ids": ids}))
            by_id = dict(zip(ids, lists, strict=True))
            return [[by_id[id_] for id_ in query.ids] for query in queries]
        size = self._size(first)
        by_id = dict(chain.from_iterable(self._cached(first.kind, ids, size)))
        return [self._pages(query, by_id, size) for query in queries]

    def _in_pieces(self, query: ListQuery) -> Iterator[list[Ranking]]:
        if not self._is_plain(query):
            yield from answer_in_pieces(self._model, query)
            return
        size = self._size(query)
        for piece in self._cached(query.kind, query.ids, size):
            ids = tuple(id_ for id_, _ in piece)
            yield self._pages(query.model_copy(update={"ids": ids}), dict(piece), size)

    def _pages(self, query: ListQuery, whole: Mapping[str, Ranking], size: int) -> list[Ranking]:
        hidden = self._model.catalogue.hidden if SIDES[query.kind][1] == "item" else frozenset()
        pages = [whole[id_].page(query.offset, query.n, hidden) for id_ in query.ids]
        cut_short = (
            len(p) < query.n and len(whole[i]) == size
            for i, p in zip(query.ids, pages, strict=True)
        )
        return answer_lists(self._model, query) if any(cut_short) else pages

    def _cached(
        self, kind: ListKind, ids: Sequence[str], size: int
    ) -> Iterator[list[tuple[str, Ranking]]]:
        """The ids with their whole lists, a piece at a time, each cached as it comes."""
        query, left = ListQuery.model_construct(kind=kind, ids=tuple(ids), n=size), iter(ids)
        kept = self._model.settings.cache.size
        for rankings in answer_in_pieces(self._model, query, hide=False):
            piece = list(zip(islice(left, len(rankings)), rankings, strict=True))
            lists = dict(piece)
            # Anyone can ask about any id, so only lists of known ones take room.
            packed = {
                id_: cache.pack(lists[id_] if size == kept else lists[id_].page(0, kept), kept)
                for id_ in self._known(kind, list(lists))
            }
            with suppress(Overloaded):  # a full Redis still gets the answer
                self._link.run(self._replica.cache.store(kind, packed, self._replica.sizes))
            yield piece

    def _known(self, kind: ListKind, ids: Sequence[str]) -> list[str]:
        positions = cast(list[int], self._model.matrix.find(SIDES[kind][0], ids).tolist())
        return [id_ for id_, at in zip(ids, positions, strict=True) if at != UNKNOWN]

    def _is_plain(self, query: ListQuery) -> bool:
        """Whether it is answered from whole lists, which are cached on the way."""
        if query.tags or query.exclude or query.only is not None:
            return False
        return query.cacheable and len(query.ids) * self._model.settings.cache.size <= _MOST_CACHED
