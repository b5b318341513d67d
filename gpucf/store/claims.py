"""A worker's side of the queues: claim jobs, settle them, and keep a lease on them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from gpucf.errors import GpucfError, InvalidInput, JobFailed, NotFound, Overloaded
from gpucf.store.log import Position
from gpucf.store.operations import Operation, Script, send
from gpucf.store.payloads import (
    FAILED,
    LARGEST_PAYLOAD_BYTES,
    SUCCESSFUL,
    pack_error,
    pack_result,
    unpack_error,
)
from gpucf.store.submitting import BULK, QUEUES, rq_now

LARGEST_BATCH = 256
MOST_CRASHES = 4  # the first may be a batch-mate's fault
LANES = 3  # the batches that a worker runs at once
_LARGEST_BATCH_BYTES = 1 << 20
_LARGEST_BATCH_WORK = 100_000  # entries of lists, or the like
_REFUSED = 3  # failed by the caller's fault, and so not listed among the service's failures

_SCRIPT = Script("room", "jobs", "settling", "claims")
_CRASH_ERROR = pack_error(JobFailed(f"{MOST_CRASHES} workers died while running this job")).decode()
_NO_ROOM_ERROR = pack_error(
    Overloaded("Redis has no room for the answer; ask in smaller batches, or raise its maxmemory")
).decode()


class Claimed(NamedTuple):
    id: str
    data: bytes
    queue: str
    waited_s: float
    has_hooks: bool  # callbacks or webhooks, which gpucf's own jobs never have
    version: int | None  # of the last write before it
    was_parked: bool
    awaited_error: GpucfError | None  # of the job that it was parked behind
    head: Position | None  # the end of its namespace's log when it was claimed


class Finished(NamedTuple):
    with_dependents: list[str]  # the jobs that other RQ jobs depend on
    has_backlog: bool


@dataclass(frozen=True)
class Claims:
    worker: str
    lease_s: float
    result_ttl_s: int
    failure_ttl_s: int

    def wait(self, queues: Sequence[str], wait_s: float) -> Operation[bool]:
        """Returns whether a bell says that there may be a job to claim."""
        bells = (f"gpucf:bell:{name}{own}" for name in queues for own in ("", f":{self.worker}"))
        return bool((yield from send("BLPOP", *bells, wait_s)))

    def claim(
        self,
        lane: int,
        queues: Sequence[str],
        served: Sequence[str],
        overdue_s: float | None = None,
    ) -> Operation[list[Claimed]]:
        """A batch of one namespace, from the first queue that has one. The worker serves `served`.

        A bulk job that has waited for `overdue_s` goes first, even if a lane is at its namespace.
        """
        limits: list[dict[str, Any]] = [
            {"name": name, "most": 1 if name == BULK else LARGEST_BATCH} for name in queues
        ]
        if overdue_s is not None:
            limits.insert(0, {"name": BULK, "most": 1, "overdue_s": overdue_s})
        jobs = yield from self._call(
            "claim",
            lane=str(lane),
            bulk_queue=BULK,
            queues=limits,
            served=served,
            most_bytes=_LARGEST_BATCH_BYTES,
            most_work=_LARGEST_BATCH_WORK,
        )
        return [
            Claimed(
                id_.decode(),
                data,
                queue.decode(),
                float(waited_s),
                bool(hooks),
                version,
                awaited is not None,
                unpack_error(awaited) if awaited else None,
                head and Position.parse(*head.decode().split()),
            )
            for id_, data, queue, waited_s, hooks, version, awaited, head in jobs
        ]

    def finish(self, outcomes: Mapping[str, object], served: Sequence[str]) -> Operation[Finished]:
        """Record results, packed or not, and errors, unless the jobs were taken away meanwhile."""
        bulk: list[object] = []
        with_dependents, has_backlog, size = [], True, 0
        for count, (job_id, outcome) in enumerate(outcomes.items(), 1):
            state, payload = _packed(outcome)
            bulk += (job_id, state, payload)
            size += len(payload)
            if count == len(outcomes) or size > LARGEST_PAYLOAD_BYTES:
                has_backlog, *some = yield from self._call(
                    "finish", *bulk, served=served, no_room_error=_NO_ROOM_ERROR
                )
                with_dependents += some
                if size > _LARGEST_BATCH_BYTES:
                    yield from self._call("collect")
                bulk, size = [], 0
        return Finished([job_id.decode() for job_id in with_dependents], bool(has_backlog))

    def heartbeat(self, queues: Sequence[str], record: Mapping[str, Any]) -> Operation[list[str]]:
        """Returns the workers that were found dead. Their jobs are queued again."""
        dead = yield from self._dismissing("heartbeat", queues=queues, record=record)
        return [name.decode() for name in dead]

    def dismiss(self, crashed: bool) -> Operation[None]:
        """Hand back the worker's jobs now, without waiting for its lease to end."""
        yield from self._dismissing("dismiss", crashed=crashed)

    def _dismissing(self, function: str, **options: Any) -> Operation[Any]:
        return self._call(
            function,
            all_queues=QUEUES,
            most_crashes=MOST_CRASHES,
            crash_error=_CRASH_ERROR,
            **options,
        )

    def _call(self, function: str, *bulk: Any, **options: Any) -> Operation[Any]:
        return _SCRIPT.call(
            function,
            *bulk,
            worker=self.worker,
            now=rq_now(),
            lease_s=self.lease_s,
            result_ttl=self.result_ttl_s,
            failure_ttl=self.failure_ttl_s,
            **options,
        )


def is_callers_fault(outcome: object) -> bool:
    return isinstance(outcome, InvalidInput | NotFound)


def _packed(outcome: object) -> tuple[int, bytes]:
    if not isinstance(outcome, Exception):
        try:
            return SUCCESSFUL, outcome if isinstance(outcome, bytes) else pack_result(outcome)
        except ValueError as error:  # too large, or not finite
            outcome = error
    return _REFUSED if is_callers_fault(outcome) else FAILED, pack_error(outcome)
