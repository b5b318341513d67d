"""What the two clients share. They differ only in how they run an operation."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import Annotated, Any, Generic, Self, TypeVar, cast

from pydantic import Field

from gpucf.admission import Proposal
from gpucf.archive import File
from gpucf.calls.declaring import Query
from gpucf.calls.queries import Asker, CachedQueries, Queries
from gpucf.client import backups
from gpucf.client.requests import Requests
from gpucf.loads import Writes
from gpucf.results import Receipt
from gpucf.store import namespaces, schedule, state, status, waiting
from gpucf.store.appending import Appended
from gpucf.store.keys import Namespace
from gpucf.store.operations import Operation
from gpucf.validation import Checked, Id, as_id

JobT = TypeVar("JobT", covariant=True)
ReceiptT = TypeVar("ReceiptT")
FoundJobT = TypeVar("FoundJobT")
SettingsT = TypeVar("SettingsT")
StatusT = TypeVar("StatusT")
NoneT = TypeVar("NoneT")
SavedT = TypeVar("SavedT")
NamesT = TypeVar("NamesT")
RowsT = TypeVar("RowsT")

DEFAULT_TIMEOUT_S = 120.0

Seconds = Annotated[float, Field(ge=0)]


class _Limits(Checked):
    timeout: Seconds | None = None
    retry: Seconds = 0
    max_queue: Annotated[int, Field(ge=1)] = 1


@dataclass(frozen=True)
class JobReceipt(Receipt, Generic[JobT]):
    """The write is in Redis. Its job ends once a worker has applied it and refreshed the lists."""

    job: JobT


class _Asking(Asker[Any]):
    def __init__(self, ask: Callable[[Query], object]) -> None:
        self._answer = ask

    def _ask(self, query: Query) -> object:
        return self._answer(query)


class _SubmitForm(_Asking, Queries[Any]):
    pass


class _CachedForm(_Asking, CachedQueries[Any]):
    pass


class BaseClient(
    Writes[ReceiptT],
    ABC,
    Generic[ReceiptT, FoundJobT, SettingsT, StatusT, NoneT, SavedT, NamesT, RowsT],
):
    def __init__(self, namespace: str, timeout: float | None, retry: float, max_queue: int) -> None:
        checked = _Limits.of(timeout=timeout, retry=retry, max_queue=max_queue)
        self._requests = Requests(
            Namespace.of(namespace), checked.timeout, checked.retry, checked.max_queue
        )
        self._once: str | None = None

    @abstractmethod
    def _run(self, operation: Operation[Any], is_long: bool = False) -> Any:
        """The operation's value, or an awaitable of it. `is_long` if it may compute for long."""

    @abstractmethod
    def _handle(self, job_id: str) -> Any: ...

    @property
    def namespace(self) -> str:
        return self._requests.namespace.name

    @property
    def cache_reads(self) -> Mapping[str, int]:
        """How many lists this client and its views found in the cache ("hit") or not ("miss")."""
        return self._requests.cache_reads

    def in_namespace(self, namespace: str) -> Self:
        """A view of another namespace, on the same connections."""
        view = copy.copy(self)
        view._requests = replace(self._requests, namespace=Namespace.of(namespace))
        return view

    def once(self, name: str) -> Writes[ReceiptT]:
        """Name a write, so that repeating it within a day returns the first receipt."""
        view = copy.copy(self)
        view._once = as_id(name, "the name of a write")
        return view

    def settings(self) -> SettingsT:
        return cast(SettingsT, self._run(state.settings(self._requests.namespace)))

    def recompute(self) -> FoundJobT:
        """Refit, compute every list and publish them at once. The result is a `Generation`."""
        return cast(FoundJobT, self._run(self._job(self._requests.recompute())))

    def job(self, job_id: str) -> FoundJobT:
        """A job of this namespace, whichever process submitted it."""
        return cast(FoundJobT, self._run(self._job(waiting.find(self._requests.namespace, job_id))))

    def schedule(
        self, every: str | float | timedelta | None = None, cron: str | None = None
    ) -> NoneT:
        """Recompute at an interval ("15m", or seconds) or by a cron expression in UTC."""
        wanted = schedule.Schedule.of(every=every, cron=cron)
        return cast(NoneT, self._run(schedule.store(self._requests.namespace, wanted)))

    def unschedule(self) -> NoneT:
        return cast(NoneT, self._run(schedule.store(self._requests.namespace, None)))

    def status(self) -> StatusT:
        return cast(StatusT, self._run(status.read(self._requests.namespace)))

    def namespaces(self) -> NamesT:
        """The names of all that were written to, in order."""
        return cast(NamesT, self._run(namespaces.names()))

    def drop_namespace(self) -> NoneT:
        """Remove this namespace for good, with its schedule, its jobs and their results."""
        return cast(NoneT, self._run(namespaces.drop(self._requests.namespace)))

    def save(self, path: File) -> SavedT:
        """Back up one version of the namespace, in a file that only its owner can read."""
        return cast(SavedT, self._run(backups.save(self._requests.namespace, path), is_long=True))

    def restore(self, path: File, *, replace: bool = True) -> ReceiptT:
        """Make the namespace what a backup or a saved `Recommender` holds, in one write.

        Unless `replace`, a namespace that was ever written to is refused.
        """
        restoring = backups.restore(self._requests, path, replace, self._once)
        return cast(ReceiptT, self._run(self._receipt(restoring), is_long=True))

    def interactions(self, user: Id | None = None) -> RowsT:
        """All that is stored, or all of one user's with the newest first. See its `rows()`."""
        return cast(RowsT, self._run(backups.interactions(self._requests, user), is_long=True))

    def _ask(self, query: Query) -> object:
        return self._run(self._requests.ask(query), query.is_bulk)

    def _cached_form(self) -> _CachedForm:
        return _CachedForm(lambda query: self._run(self._requests.cached(query), query.is_bulk))

    def _submit_form(self) -> _SubmitForm:
        return _SubmitForm(
            lambda query: self._run(self._job(self._requests.submit(query)), query.is_bulk)
        )

    def _write(self, build: Callable[[], Proposal]) -> ReceiptT:
        appending = self._requests.write(build, self._once)
        return cast(ReceiptT, self._run(self._receipt(appending), is_long=True))

    def _job(self, submitting: Operation[str]) -> Operation[Any]:
        return self._handle((yield from submitting))

    def _receipt(self, appending: Operation[Appended]) -> Operation[JobReceipt[Any]]:
        version, job_id, report = yield from appending
        return JobReceipt(version, self._handle(job_id), report=report)


def waiting_for(namespace: Namespace, job_id: str, timeout: float | None) -> Operation[Any]:
    """With no timeout, wait for as long as a worker is alive."""
    return waiting.result(
        namespace, job_id, _Limits.of(timeout=timeout).timeout, needs_worker=timeout is None
    )
