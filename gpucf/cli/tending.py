"""Looking after the service: `status` and `recompute`."""

import time
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Annotated

from gpucf.cli.options import AsJson, Service, option
from gpucf.cli.terminal import print_json, progress, say, table
from gpucf.errors import InvalidInput, ResultTimeout, Unavailable

if TYPE_CHECKING:
    from gpucf.client import Client, Job
    from gpucf.results import Generation
    from gpucf.store.recomputes import LastRecompute
    from gpucf.store.status import Status

_NO_WORKER_S = 10.0  # long enough for a `gpucf up` that has only just been started
_LOOK_EVERY_S = 0.25


def status(service: Service, as_json: AsJson = False) -> None:
    """Show the server, workers, queues and recomputes. Fails if the service is unhealthy."""
    with service.client() as client:
        found = client.status()
    if as_json:
        print_json(found.model_dump(mode="json", exclude={"workers": {"__all__": {"metrics"}}}))
    else:
        say(*_report(found))
    if not found.healthy:
        raise Unavailable(f"unhealthy: {'; '.join(found.problems)}")


def recompute(
    service: Service,
    no_wait: Annotated[bool, option("Return once the job is queued.", "--no-wait")] = False,
    every: Annotated[
        str | None, option("Schedule it instead, such as every 15m.", metavar="INTERVAL")
    ] = None,
    cron: Annotated[
        str | None, option("Schedule it by a cron expression, in UTC.", metavar="EXPRESSION")
    ] = None,
    unschedule: Annotated[bool, option("Remove the schedule.", "--unschedule")] = False,
    as_json: AsJson = False,
) -> None:
    """Compute and cache every list, now or on a schedule."""
    scheduling = (every is not None, cron is not None, unschedule)
    if sum(scheduling) > 1:
        raise InvalidInput("give only one of --every, --cron and --unschedule")
    with service.client() as client:
        if any(scheduling):
            if unschedule:
                client.unschedule()
            else:
                client.schedule(every, cron)
            found = client.status()
            document = found.model_dump(mode="json", include={"schedule", "next_recompute"})
            line = f"next recompute: {_next(found)}"
        elif no_wait:
            job = client.recompute()
            document, line = {"job": job.id}, f"queued the job {job.id}"
        else:
            generation = wait_for_recompute(client, client.recompute())
            document, line = generation._asdict(), f"recomputed {_extent(generation)}"
    if as_json:
        print_json(document)
    else:
        say(line)


def wait_for_recompute(client: "Client", job: "Job[Generation]") -> "Generation":
    from gpucf.store.submitting import BULK

    served_at = time.monotonic()
    with progress("recomputing") as report:
        while time.monotonic() - served_at < _NO_WORKER_S:
            with suppress(ResultTimeout):
                return job.result(_LOOK_EVERY_S)
            found = client.status()
            if running := found.running_recompute:
                report(int(100 * running.progress), 100 if running.shards else 0)
            if any(BULK in worker.queues for worker in found.workers):
                served_at = time.monotonic()
    raise ResultTimeout(
        f"the job {job.id} stays queued, but no worker is running for it; "
        "start one with `gpucf up` or `gpucf worker`"
    )


def _report(found: "Status") -> Iterator[str]:
    server = found.server
    limit = f" of {_size(server.max_bytes)}" if server.max_bytes else ""
    yield f"server: {server.software or 'unknown'}, using {_size(server.used_bytes)}{limit}"
    yield f"persistence: {server.persistence or 'unknown'}"
    yield f"eviction: {server.eviction_policy or 'unknown'}"
    yield f"namespace: {found.namespace}, version {found.version}, lag {found.lag:,}"
    yield f"data: {found.describe_size()}"
    if found.feedback and found.feedback_source:
        from gpucf.data.meaning import Meaning

        yield f"feedback: {Meaning(found.feedback, found.feedback_source).describe()}"
    yield f"method: {found.method}"
    if found.choice:
        from gpucf.results import Choice

        yield f"chosen: {Choice(**found.choice.model_dump()).describe()}"
    if others := [name for name in found.namespaces if name != found.namespace]:
        yield f"other namespaces: {', '.join(others[:10])}{', ...' if others[10:] else ''}"
    last = found.last_recompute
    yield "last recompute: " + (f"{_time(last.published_at)}, {_extent(last)}" if last else "none")
    if found.recomputes:
        from gpucf.store.recomputes import describe_scores

        yield f"its score: {describe_scores(found.recomputes)}"
    if running := found.running_recompute:
        shards = f"{running.shards_done} of {running.shards} shards done"
        yield f"running recompute: {shards}, {running.progress:.0%} of the work"
    yield f"next recompute: {'waiting' if found.waiting_recompute else _next(found)}"
    workers = [
        [
            w.name,
            w.state,
            w.device or "",
            w.backend or "",
            _size(w.memory_bytes),
            " ".join(w.queues),
        ]
        for w in found.workers
    ]
    queues = [[q.name, f"{q.depth:,}", f"{q.oldest_wait_s:.1f}"] for q in found.queues]
    failures = [[f.ended_at, f.job, f.description, f.error] for f in found.failures]
    for lines in (
        table(["worker", "state", "device", "back end", "memory", "queues"], workers),
        table(["queue", "depth", "longest wait (s)"], queues),
        table(["failed at", "job", "what", "error"], failures),
    ):
        yield from ["", *lines] if lines else ()
    yield ""
    yield from (f"warning: {warning}" for warning in found.warnings)
    yield from (f"problem: {problem}" for problem in found.problems)
    if found.healthy:
        yield "healthy"


def _next(found: "Status") -> str:
    if not (found.schedule and found.next_recompute):
        return "none scheduled"
    every = found.schedule.every
    rule = f"every {timedelta(seconds=every)}" if every else f"cron {found.schedule.cron}"
    return f"{_time(found.next_recompute)} ({rule})"


def _extent(run: "Generation | LastRecompute") -> str:
    size = f"{run.users:,} users and {run.items:,} items"
    return f"{size} in {run.seconds:.1f} s (version {run.version})"


def _time(moment: datetime) -> str:
    return f"{moment.astimezone():%Y-%m-%d %H:%M:%S %Z}"


def _size(count: int | None) -> str:
    return "unknown" if count is None else f"{count / 1e6:,.0f} MB"
