"""What each call of a client does, as operations that either kind of link can run."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from gpucf.admission import Proposal
from gpucf.queries import ListQuery, Page, PairsQuery, PredictQuery, Query, query_to_json
from gpucf.results import Ranking
from gpucf.store import cache, jobs, state, waiting
from gpucf.store.appending import Appended, Appender
from gpucf.store.keys import Namespace
from gpucf.store.operations import Operation
from gpucf.store.payloads import check_size, packed_bytes

_LARGEST_INTERACTIVE = 100_000
_AWAITED_RESULT_TTL_S = 60  # nobody else knows the id of a job that a call waits for


def is_large(query: Query) -> bool:
    """Whether the query would hold others up."""
    return _work(query) > _LARGEST_INTERACTIVE


def _work(query: Query) -> int:
    """In entries of lists. Any list counts for 100, and a prediction for 10."""
    if isinstance(query, Page):
        named = (query.only or (), query.exclude, getattr(query, "items", ()))
        lists = len(query.ids) if isinstance(query, ListQuery) else 1
        return max(sum(map(len, named)), lists * max(query.depth, 100))
    if isinstance(query, PredictQuery):
        return 10 * len(query.users)
    return _LARGEST_INTERACTIVE + 1 if isinstance(query, PairsQuery) else 100


@dataclass(frozen=True)
class Calls:
    namespace: Namespace
    timeout_s: float | None
    retry_s: float
    max_queue: int
    cache_reads: Counter[str] = field(default_factory=Counter)  # "hit" and "miss"

    def ask(self, query: Query, fresh: bool) -> Operation[object]:
        """Use the cached lists that are good, and compute the rest."""
        if fresh or not isinstance(query, ListQuery):
            return (yield from self._compute(query))
        found = yield from cache.read(self.namespace, query)
        current = [hit if hit and hit.is_current else None for hit in found]
        lists = self._counted([hit.ranking if hit and hit.is_good else None for hit in found])
        if query.offset and (
            short := [at for at, hit in enumerate(current) if hit and not hit.is_whole]
        ):
            pages = yield from self._continued(query, tuple(query.ids[at] for at in short))
            for at, page in zip(short, pages, strict=True):
                lists[at] = page
        if missing := [at for at, ranking in enumerate(lists) if ranking is None]:
            ids = tuple(query.ids[at] for at in missing)
            computed = yield from self._compute(
                query.model_copy(update={"ids": ids, "single": False})
            )
            for at, ranking in zip(missing, computed, strict=True):
                lists[at] = ranking
        return lists[0] if query.single else lists

    def cached(self, query: Query) -> Operation[object]:
        assert isinstance(query, ListQuery)
        found = yield from cache.read(self.namespace, query)
        lists = self._counted([hit.ranking if hit else None for hit in found])
        return lists[0] if query.single else lists

    def submit(self, query: Query) -> Operation[str]:
        return (
            yield from jobs.submit(self.namespace, (yield from self._job(query)), self.max_queue)
        )

    def recompute(self) -> Operation[str]:
        job = jobs.new_job("recompute", jobs.BULK, self.namespace)
        return (yield from jobs.submit(self.namespace, job, self.max_queue))

    def write(self, build: Callable[[], Proposal], once: str | None) -> Operation[Appended]:
        return (yield from self._appender.append(build(), once))

    @cached_property
    def _appender(self) -> Appender:
        return Appender(self.namespace, self.max_queue, self.retry_s)

    def _continued(self, query: ListQuery, ids: tuple[str, ...]) -> Operation[list[Ranking | None]]:
        """Pages past the end of cached lists, with none of what their earlier pages have shown."""
        from_start = query.model_copy(update={"ids": ids, "offset": 0, "n": query.depth})
        heads = {
            at: found.ranking
            for at, found in enumerate((yield from cache.read(self.namespace, from_start)))
            # Otherwise the first page was computed too, or the list has just been replaced.
            if found is not None and query.n <= len(found.ranking) < query.depth
        }
        pages: list[Ranking | None] = [None] * len(ids)
        if heads:
            wanted = {"ids": tuple(ids[at] for at in heads), "single": False, "continues": True}
            computed = yield from self._compute(from_start.model_copy(update=wanted))
            for (at, cached), whole in zip(heads.items(), computed, strict=True):
                head, skipped = cached.page(query.offset, query.n), query.offset - len(cached)
                tail = whole.page(max(skipped, 0), query.n - len(head), set(cached.ids))
                pages[at] = _joined(head, tail)
        return pages

    def _compute(self, query: Query) -> Operation[Any]:
        job = (yield from self._job(query)) | {"result_ttl": _AWAITED_RESULT_TTL_S}
        job_id = yield from jobs.submit(self.namespace, job, self.max_queue, must_exist=True)
        return (
            yield from waiting.result(self.namespace, job_id, self.timeout_s, needs_worker=True)
        )

    def _job(self, query: Query) -> Operation[dict[str, Any]]:
        if isinstance(query, ListQuery) and query.kind == "recommend" and is_large(query):
            yield from self._check_size(query)
        queue = jobs.BULK if is_large(query) else jobs.INTERACTIVE
        job = jobs.new_job("query", queue, self.namespace, query_to_json(query))
        return job | {"work": _work(query)}

    def _check_size(self, query: ListQuery) -> Operation[None]:
        """Such lists are filled up, so their size is known without waiting for a worker."""
        if not query.tags and query.only is None:
            items = (yield from state.sizes(self.namespace)).items
            entries = len(query.ids) * max(min(query.n, items - query.offset), 0)
            check_size(packed_bytes(len(query.ids), entries), "answer")

    def _counted(self, lists: list[Ranking | None]) -> list[Ranking | None]:
        misses = sum(ranking is None for ranking in lists)
        self.cache_reads["miss"] += misses
        self.cache_reads["hit"] += len(lists) - misses
        return lists


def _joined(head: Ranking, tail: Ranking) -> Ranking:
    """A page that begins in the cache has the cached list's version."""
    if not head:
        return tail
    personal = head.personal if head.personal < len(head) else len(head) + tail.personal
    ids, scores = [*head.ids, *tail.ids], [*head.scores, *tail.scores]
    return replace(head, ids=ids, scores=scores, personal=personal)
