"""What each call of a client does, as operations that either kind of link can run."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from gpucf.admission import Proposal
from gpucf.calls.declaring import Query
from gpucf.calls.queries import query_to_json
from gpucf.calls.rankings import Filtered, ListQuery, RecommendMany
from gpucf.results import Ranking
from gpucf.store import state, submitting, waiting
from gpucf.store.appending import Appended, Appender
from gpucf.store.keys import Namespace
from gpucf.store.operations import Operation
from gpucf.store.payloads import check_size, packed_bytes
from gpucf.store.unaided import cached_lists, found_lists, stored_answer, titled, within_cap

_AWAITED_RESULT_TTL_S = 60  # nobody else knows the id of a job that a call waits for


@dataclass(frozen=True)
class Requests:
    namespace: Namespace
    timeout_s: float | None
    retry_s: float
    max_queue: int
    cache_reads: Counter[str] = field(default_factory=Counter)  # "hit" and "miss"

    def ask(self, query: Query) -> Operation[object]:
        if isinstance(query, Filtered) and query.cached_as and not query.fresh:
            return self._from_cache_if_good(query)
        return stored_answer(query, self.namespace) or self._compute(query)

    def cached(self, query: Query) -> Operation[object]:
        assert isinstance(query, ListQuery)
        lists = self._counted((yield from cached_lists(self.namespace, query, however_old=True)))
        return lists if query.is_batch else lists[0]

    def submit(self, query: Query) -> Operation[str]:
        return (
            yield from submitting.submit(
                self.namespace, (yield from self._job(query)), self.max_queue
            )
        )

    def recompute(self) -> Operation[str]:
        job = submitting.new_job("recompute", submitting.BULK, self.namespace) | {
            "is_recompute": True
        }
        return (yield from submitting.submit(self.namespace, job, self.max_queue))

    def write(
        self, build: Callable[[], Proposal], once: str | None, restore: dict[str, Any] | None = None
    ) -> Operation[Appended]:
        return (yield from self._appender.append(build(), once, restore))

    @cached_property
    def _appender(self) -> Appender:
        return Appender(self.namespace, self.max_queue, self.retry_s)

    def _from_cache_if_good(self, query: ListQuery) -> Operation[object]:
        """Use the cached lists that are good, and compute the rest."""
        found, ids = (yield from found_lists(self.namespace, query)), query.ids
        lists = self._counted([hit.ranking if hit and hit.is_good else None for hit in found])
        if query.offset and (
            short := [at for at, h in enumerate(found) if h and h.is_current and not h.is_whole]
        ):
            pages = yield from self._continued(query.for_ids([ids[at] for at in short]))
            for at, page in zip(short, pages, strict=True):
                lists[at] = page
        if query.wants_titles:
            yield from titled(self.namespace, lists)
        if missing := [at for at, ranking in enumerate(lists) if ranking is None]:
            computed = yield from self._compute_lists(query.for_ids([ids[at] for at in missing]))
            for at, ranking in zip(missing, computed, strict=True):
                lists[at] = ranking
        return lists if query.is_batch else lists[0]

    def _continued(self, query: ListQuery) -> Operation[list[Ranking | None]]:
        """Pages past the end of cached lists, with none of what their earlier pages have shown."""
        from_start, ids = query.model_copy(update={"offset": 0, "n": query.depth}), query.ids
        heads = {
            at: found.ranking
            for at, found in enumerate((yield from found_lists(self.namespace, from_start)))
            # Otherwise the first page was computed too, or the list has just been replaced.
            if found is not None and query.n <= len(found.ranking) < query.depth
        }
        pages: list[Ranking | None] = [None] * len(ids)
        if heads:
            wanted = from_start.for_ids([ids[at] for at in heads])
            computed = yield from self._compute_lists(wanted.model_copy(update={"continues": True}))
            joined = list(map(_joined, heads.values(), computed))
            # Each part keeps within `max_per_tag`, but they may be of different versions.
            joined = yield from within_cap(self.namespace, query, joined)
            for (at, cached), later, whole in zip(heads.items(), computed, joined, strict=True):
                # A page that begins in the cache has the cached list's version.
                source = cached if query.offset < len(cached) else later
                page = whole.page(query.offset, query.n)
                pages[at] = replace(
                    source, ids=page.ids, scores=page.scores, personal=page.personal
                )
        return pages

    def _compute_lists(self, query: ListQuery) -> Operation[list[Ranking]]:
        computed = yield from self._compute(query)
        return list(computed) if query.is_batch else [computed]

    def _compute(self, query: Query) -> Operation[Any]:
        job = (yield from self._job(query)) | {"result_ttl": _AWAITED_RESULT_TTL_S}
        job_id = yield from submitting.submit(self.namespace, job, self.max_queue, must_exist=True)
        return (
            yield from waiting.result(self.namespace, job_id, self.timeout_s, needs_worker=True)
        )

    def _job(self, query: Query) -> Operation[dict[str, Any]]:
        if isinstance(query, RecommendMany) and query.is_bulk:
            yield from self._check_size(query)
        queue = submitting.BULK if query.is_bulk else submitting.INTERACTIVE
        job = submitting.new_job("query", queue, self.namespace, query_to_json(query))
        return job | {"work": query.work}

    def _check_size(self, query: ListQuery) -> Operation[None]:
        """Such lists are filled up, so their size is known without waiting for a worker."""
        if query.options.keys() <= {"exclude", "include_seen"}:
            items = (yield from state.sizes(self.namespace)).items
            entries = len(query.ids) * max(min(query.n, items - query.offset), 0)
            check_size(packed_bytes(len(query.ids), entries), "answer")

    def _counted(self, lists: list[Ranking | None]) -> list[Ranking | None]:
        misses = sum(ranking is None for ranking in lists)
        self.cache_reads["miss"] += misses
        self.cache_reads["hit"] += len(lists) - misses
        return lists


def _joined(head: Ranking, later: Ranking) -> Ranking:
    """The first list, and then what else the second holds."""
    tail = later.page(0, len(later), set(head.ids))
    personal = head.personal if head.personal < len(head) else len(head) + tail.personal
    ids, scores = [*head.ids, *tail.ids], [*head.scores, *tail.scores]
    return replace(head, ids=ids, scores=scores, personal=personal)
