"""The client for code that may block."""

from dataclasses import dataclass, field
from typing import Any, Generic, Self, TypeVar, cast

from gpucf.calls.queries import Cached, CachedQueries, Now, Queries, Submitted
from gpucf.client.base import DEFAULT_TIMEOUT_S, BaseClient, JobReceipt, waiting_for
from gpucf.data.interactions import Interactions
from gpucf.results import Receipt
from gpucf.settings import Settings
from gpucf.store import submitting, waiting
from gpucf.store.keys import Namespace
from gpucf.store.link import MAX_CONNECTIONS, RETRY_S, Link
from gpucf.store.operations import Operation
from gpucf.store.status import Status

T = TypeVar("T", covariant=True)


@dataclass(frozen=True)
class Job(Generic[T]):
    id: str
    _namespace: Namespace = field(repr=False, compare=False)
    _link: Link = field(repr=False, compare=False)

    def status(self) -> waiting.JobStatus:
        return self._link.run(waiting.status(self._namespace, self.id))

    def result(self, timeout: float | None = None) -> T:
        """Wait for the result, or raise the job's error."""
        return cast(T, self._link.run(waiting_for(self._namespace, self.id, timeout)))


class Client(
    BaseClient[
        JobReceipt[Job[Receipt]], Job[Any], Settings, Status, None, Receipt, list[str], Interactions
    ],
    Queries[Now],
):
    """Queries use a good cached list, or else wait for a worker. Safe to share between threads."""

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
        """`timeout` is the seconds to wait for an answer, and `retry` for a lost server."""
        super().__init__(namespace, timeout, retry, max_queue)
        self._link = Link(url, float(retry), max_connections)

    @property
    def cached(self) -> CachedQueries[Cached]:
        """The latest list however old, or None. One round trip, and no worker."""
        return self._cached_form()

    @property
    def submit(self) -> Queries[Submitted]:
        """Enqueue the query and return its job. It is always computed."""
        return self._submit_form()

    def close(self) -> None:
        self._link.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _run(self, operation: Operation[Any], is_long: bool = False) -> Any:
        return self._link.run(operation)

    def _handle(self, job_id: str) -> Job[Any]:
        return Job(job_id, self._requests.namespace, self._link)
