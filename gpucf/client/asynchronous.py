"""The client for asyncio."""

from dataclasses import dataclass, field
from typing import Any, Generic, Self, TypeVar, cast

from gpucf.calls.queries import (
    Awaited,
    CachedAwaited,
    CachedQueries,
    Later,
    Queries,
    SubmittedAwaited,
)
from gpucf.client.base import DEFAULT_TIMEOUT_S, BaseClient, JobReceipt, waiting_for
from gpucf.data.interactions import Interactions
from gpucf.results import Receipt
from gpucf.settings import Settings
from gpucf.store import submitting, waiting
from gpucf.store.keys import Namespace
from gpucf.store.link import MAX_CONNECTIONS, RETRY_S, AsyncLink
from gpucf.store.operations import Operation
from gpucf.store.status import Status

T = TypeVar("T", covariant=True)


@dataclass(frozen=True)
class AsyncJob(Generic[T]):
    id: str
    _namespace: Namespace = field(repr=False, compare=False)
    _link: AsyncLink = field(repr=False, compare=False)

    async def status(self) -> waiting.JobStatus:
        return await self._link.run(waiting.status(self._namespace, self.id))

    async def result(self, timeout: float | None = None) -> T:
        """Wait for the result, or raise the job's error."""
        return cast(
            T, await self._link.run(waiting_for(self._namespace, self.id, timeout), in_thread=True)
        )


class AsyncClient(
    BaseClient[
        Later[JobReceipt[AsyncJob[Receipt]]],
        Later[AsyncJob[Any]],
        Later[Settings],
        Later[Status],
        Later[None],
        Later[Receipt],
        Later[list[str]],
        Later[Interactions],
    ],
    Queries[Awaited],
):
    """All of `Client`, awaited. Files and large batches are handled in a thread."""

    def __init__(
        self,
        url: str | None = None,
        namespace: str = "default",
        *,
        timeout: float | None = DEFAULT_TIMEOUT_S,
        retry: float = RETRY_S,
        max_queue: int = submitting.MAX_QUEUE_LENGTH,
        max_connections: int = MAX_CONNECTIONS,
    ) -> None:
        super().__init__(namespace, timeout, retry, max_queue)
        self._link = AsyncLink(url, float(retry), max_connections)

    @property
    def cached(self) -> CachedQueries[CachedAwaited]:
        return self._cached_form()

    @property
    def submit(self) -> Queries[SubmittedAwaited]:
        return self._submit_form()

    async def close(self) -> None:
        await self._link.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    def _run(self, operation: Operation[Any], is_long: bool = False) -> Any:
        return self._link.run(operation, in_thread=is_long)

    def _handle(self, job_id: str) -> AsyncJob[Any]:
        return AsyncJob(job_id, self._requests.namespace, self._link)
