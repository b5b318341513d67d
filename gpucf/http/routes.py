"""The routes under /v1/{namespace}/. Each is the client's method of the same name."""

from collections.abc import Awaitable, Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

from pydantic import BaseModel

from gpucf.calls.changes import Change, Changes
from gpucf.calls.declaring import Query, declared_in
from gpucf.calls.queries import QUERIES, CachedQueries
from gpucf.client import AsyncClient
from gpucf.data.rows import from_event_rows
from gpucf.errors import GpucfError, NotFound
from gpucf.http import inputs as takes
from gpucf.http import replies as gives
from gpucf.http.archives import Archives
from gpucf.http.endpoints import Endpoint
from gpucf.http.failures import Error
from gpucf.results import Ranking
from gpucf.settings import Settings

Call = Callable[[Any, Any], Awaitable[object]]

# The client takes these rows from files and tables too, so they have no declaration.
_LOADS: dict[str, tuple[type[BaseModel], Call, str]] = {
    "ratings": (takes.Ratings, lambda c, a: c.rate_many(a.interactions()), "Set ratings"),
    "rate_many": (takes.Ratings, lambda c, a: c.rate_many(a.interactions()), "As /ratings"),
    "replace_all": (takes.Ratings, lambda c, a: c.replace_all(a.interactions()), "Swap them all"),
    "record_many": (
        takes.Events,
        lambda c, a: c.record_many(from_event_rows(a.root)),
        "Add events",
    ),
    "increment_many": (takes.Increments, lambda c, a: c.increment_many(a.rows()), "Add to counts"),
    "describe_items": (takes.Descriptions, lambda c, a: c.describe_items(a.root), "Describe items"),
}


def all_endpoints(most_body_bytes: int) -> list[Endpoint]:
    """Routes are tried in order, so the busiest come first."""
    reads = [*_queries(), *_cached_reads()]
    # Whatever a GET can ask, a POST can ask with filters too long for a URL.
    posted = [replace(read, method="POST") for read in reads if read.method == "GET"]
    return [
        *reads,
        *_writes(),
        *posted,
        *_jobs(),
        *_management(),
        *Archives(most_body_bytes).endpoints(),
    ]


def _queries() -> Iterator[Endpoint]:
    for name, query in QUERIES.items():
        result = gives.shape(query.result_type())
        yield Endpoint(_verb(name), _path(name), "Queries", query.summary(), query, result, _ask)


def _cached_reads() -> Iterator[Endpoint]:
    for query in declared_in(CachedQueries):
        path, one = f"cached/{_path(query.name)}", gives.shape(Ranking)
        result = list[one | None] if query.is_batch else one  # type: ignore[valid-type]
        yield Endpoint(
            _verb(query.name), path, "Cached only", query.summary(), query, result, _read
        )


def _writes() -> Iterator[Endpoint]:
    changes = {each.name: (each, _change, each.summary()) for each in declared_in(Changes)}
    for name, (arguments, call, summary) in (changes | _LOADS).items():
        endpoint = Endpoint("POST", _path(name), "Writes", summary, arguments, gives.Receipt, call)
        yield replace(endpoint, writes=True, once=True)


def _jobs() -> Iterator[Endpoint]:
    yield Endpoint("GET", "job", "Jobs", "Poll a job", takes.Poll, gives.Progress, _poll)
    for name, query in QUERIES.items():
        path = f"submit/{_path(name)}"
        yield Endpoint("POST", path, "Jobs", query.summary(), query, gives.Job, _submit, status=202)


def _management() -> Iterator[Endpoint]:
    def read(name: str, summary: str, result: Any) -> Endpoint:
        return Endpoint("GET", name, "Management", summary, takes.Nothing, result, _method(name))

    def change(name: str, summary: str, arguments: Any, result: Any, status: int) -> Endpoint:
        call = _method(name)
        return Endpoint(
            "POST",
            _path(name),
            "Management",
            summary,
            arguments,
            result,
            call,
            writes=True,
            status=status,
        )

    yield read("status", "Workers, queues, lag and recomputes", gives.Status)
    yield read("settings", "The settings in force", Settings)
    configure = change("configure", "Change settings", takes.Changes, gives.Receipt, 200)
    yield replace(configure, call=lambda client, changes: client.configure(changes.root))
    yield change("recompute", "Refit and publish every list", takes.Nothing, gives.Job, 202)
    yield change("schedule", "Recompute periodically", takes.Timing, None, 204)
    yield change("unschedule", "Stop recomputing periodically", takes.Nothing, None, 204)
    yield change("drop_namespace", "Remove the namespace for good", takes.Nothing, None, 204)
    yield replace(read("namespaces", "The names of all namespaces", list[str]), is_global=True)


def _path(name: str) -> str:
    return name.replace("_", "-")


def _verb(name: str) -> Any:
    return "POST" if name.endswith(("_many", "_for")) else "GET"


def _method(name: str) -> Call:
    """Call the client's method with the arguments that the request gave."""

    def call(client: AsyncClient, arguments: BaseModel) -> Any:
        return getattr(client, name)(**arguments.model_dump(exclude_unset=True))

    return call


def _ask(client: Any, query: Query) -> Any:
    return client._ask(query)


def _submit(client: AsyncClient, query: Query) -> Any:
    return _ask(client.submit, query)


async def _read(client: AsyncClient, query: Query) -> object:
    if (found := await _ask(client.cached, query)) is None:
        raise NotFound("no such list is cached; leave out /cached to have it computed")
    return found


def _change(client: Any, change: Change) -> Any:
    return client._change(lambda: change)


async def _poll(client: AsyncClient, asked: takes.Poll) -> gives.Progress:
    job = await client.job(asked.id)
    if asked.wait:
        with suppress(GpucfError):  # the status tells a failed job from one that is still going
            return gives.Progress(job.id, "finished", result=await job.result(asked.wait))
    progress = gives.Progress(job.id, await job.status())
    if progress.status == "finished":
        progress.result = await job.result()
    elif progress.status == "failed":
        try:
            await job.result()
        except GpucfError as error:
            progress.error = Error.of(error)
    return progress
