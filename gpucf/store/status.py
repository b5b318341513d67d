"""The health of the service, as seen from one namespace."""

import json
from datetime import UTC, datetime
from typing import Any, Literal

from pydantic import computed_field

from gpucf.data.meaning import Source
from gpucf.settings import Feedback
from gpucf.store import state, upgrade
from gpucf.store.keys import Namespace
from gpucf.store.operations import Operation, Script
from gpucf.store.payloads import unpack_outcome
from gpucf.store.recomputes import (
    ChoiceStatus,
    LastRecompute,
    PastRecompute,
    Report,
    RunningRecompute,
)
from gpucf.store.schedule import Schedule
from gpucf.store.schedule import parse as parse_schedule
from gpucf.store.server_info import ALL_INFO, ServerStatus
from gpucf.store.submitting import INTERACTIVE, QUEUES

LONGEST_HEALTHY_WAIT_S = 60
LONGEST_HEALTHY_LAG_S = 10  # while writes keep coming
_MOST_FAILURES = 10
_MOST_NAMESPACES = 1000

_SCRIPT = Script("room", "jobs", "status")


class WorkerStatus(Report):
    name: str
    queues: list[str]
    state: Literal["starting", "idle", "busy"]
    device: str | None
    backend: str | None
    fallback: str | None = None  # why it does not use Triton on its GPU
    memory_bytes: int  # in use on its device
    versions: dict[str, int]  # per namespace that it holds
    metrics: str  # in Prometheus' text format


class QueueStatus(Report):
    name: str
    depth: int
    oldest_wait_s: float


class Lag(Report):
    namespace: str
    writes: int
    seconds: float  # for which the oldest of them has waited


class Failure(Report):
    job: str
    description: str
    ended_at: str
    error: str


class Status(Report):
    now: datetime  # by Redis' clock, as all the times here are
    server: ServerStatus
    workers: list[WorkerStatus]
    queues: list[QueueStatus]
    suspended: bool  # by `rq suspend`
    growing_lags: list[Lag]  # of all namespaces
    failures: list[Failure]  # the service's own, of all namespaces, the latest first
    namespaces: list[str]  # the most recently written first
    namespace: str
    version: int
    # As of the latest write that a worker has applied, and None until one has.
    ratings: int | None  # pairs of a user and an item, however many events each has
    users: int | None
    items: int | None
    feedback: Feedback | None  # what the values are taken for; None while there are none
    feedback_source: Source | None
    feedback_doubted: bool  # it was guessed, and later values contradict it
    method: str  # of recommending
    choice: ChoiceStatus | None  # what that method last chose by itself
    lag: int  # writes since the latest one whose job has finished
    last_recompute: LastRecompute | None
    recomputes: list[PastRecompute]  # the recent ones with their scores, the latest first
    running_recompute: RunningRecompute | None
    waiting_recompute: bool  # whether one is queued, besides any that runs
    schedule: Schedule | None
    schedule_warning: str | None  # why a stored one does not run
    next_recompute: datetime | None

    def describe_size(self) -> str:
        if self.ratings is None:
            return "ratings that no worker has counted yet"
        return f"{self.ratings:,} ratings by {self.users:,} users of {self.items:,} items"

    @computed_field  # type: ignore[prop-decorator]
    @property
    def problems(self) -> list[str]:
        """What makes the service unhealthy."""
        if self.server.persistence_failing:  # then workers cannot say that they are alive
            return self.server.problems()
        found = []
        for queue in self.queues:
            if not any(queue.name in worker.queues for worker in self.workers):
                found.append(f"no worker serves the queue {queue.name}")
            elif queue.name == INTERACTIVE and queue.oldest_wait_s > LONGEST_HEALTHY_WAIT_S:
                found.append(f"a query has waited {queue.oldest_wait_s:.0f} s")
        if self.suspended:
            found.append("RQ is suspended, so workers take no jobs; run `rq resume`")
        found += (
            f"the lag of {lag.namespace!r} keeps growing: {lag.writes:,} writes wait, "
            f"the oldest for {lag.seconds:.0f} s"
            for lag in self.growing_lags
        )
        return found + self.server.problems()

    @computed_field  # type: ignore[prop-decorator]
    @property
    def warnings(self) -> list[str]:
        found = [self.schedule_warning] if self.schedule_warning else []
        found += (
            f"the worker {each.name} uses {each.backend} on {each.device}: {each.fallback}"
            for each in self.workers
            if each.fallback
        )
        if self.feedback_doubted:
            found.append(
                f"feedback was guessed to be {self.feedback}, but later values say otherwise; "
                "set feedback to explicit for ratings, or to implicit for counts"
            )
        return found + self.server.warnings()

    @computed_field  # type: ignore[prop-decorator]
    @property
    def healthy(self) -> bool:
        return not self.problems


def read(namespace: Namespace) -> Operation[Status]:
    asking = _SCRIPT.command(
        "status",
        prefix=namespace.prefix,
        namespace=namespace.name,
        queues=QUEUES,
        query_queue=INTERACTIVE,
        most_failures=_MOST_FAILURES,
        most_namespaces=_MOST_NAMESPACES,
        longest_lag_s=LONGEST_HEALTHY_LAG_S,
    )
    info, (*reply, now, recomputes, is_waiting) = yield [ALL_INFO, asking]
    meta_text, reports, queues, failures, running, schedule, due, names, suspended, lags = reply
    meta = json.loads(meta_text)
    if meta.get("format") == "1":  # it holds no meaning yet
        yield from upgrade.from_format_1(namespace)
        return (yield from read(namespace))
    stored = state.parse(meta["settings"], meta["meaning"])
    meaning = stored.reading()
    workers = sorted(map(WorkerStatus.model_validate_json, reports), key=lambda w: w.name)
    recommend = stored.settings.recommend
    schedule, schedule_warning = parse_schedule(schedule)
    uncounted = [None if meta["version"] else 0] * 3
    ratings, users, items = meta.get("counts", "").split()[1:] or uncounted
    return Status(
        now=datetime.fromtimestamp(float(now), UTC),
        server=ServerStatus.of(info),
        workers=workers,
        queues=[
            QueueStatus(name=name, depth=depth, oldest_wait_s=float(waited))
            for name, (depth, waited) in zip(QUEUES, queues, strict=True)
        ],
        suspended=suspended,
        growing_lags=[
            Lag(namespace=Namespace.of_prefix(prefix.decode()).name, writes=writes, seconds=seconds)
            for prefix, writes, seconds in lags
        ],
        failures=list(map(_failure, failures)),
        namespaces=[name.decode() for name in names],
        namespace=namespace.name,
        version=meta["version"],
        ratings=ratings,
        users=users,
        items=items,
        feedback=meaning.feedback,
        feedback_source=meaning.source if meaning.feedback else None,
        feedback_doubted=meaning.doubted,
        method=recommend.method,
        choice=json.loads(meta.get("choice", "null")) if recommend.is_automatic else None,
        lag=meta["version"] - int(meta.get("applied", 0)),
        last_recompute=LastRecompute.model_validate_json(meta["generation"])
        if "generation" in meta
        else None,
        recomputes=list(map(PastRecompute.model_validate_json, recomputes)),
        running_recompute=running
        and RunningRecompute(
            job=running[0],
            shards=running[1],
            shards_done=running[1] - running[2],
            progress=running[3],
            is_compaction=running[0].decode() == meta.get("compaction"),
        ),
        waiting_recompute=bool(is_waiting),
        schedule=schedule,
        schedule_warning=schedule_warning,
        next_recompute=datetime.fromtimestamp(float(due), UTC) if schedule and due else None,
    )


def _failure(reply: list[Any]) -> Failure:
    job, description, ended_at, entry = reply
    return Failure(
        job=job, description=description, ended_at=ended_at, error=str(unpack_outcome(entry))
    )
