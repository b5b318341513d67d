"""A worker's side of the queues: claim jobs, settle them, and keep a lease on them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from gpucf.errors import JobFailed
from gpucf.store.jobs import BULK, QUEUES, rq_now
from gpucf.store.operations import Operation, Script
from gpucf.store.payloads import FAILED, LARGEST_PAYLOAD_BYTES, SUCCESSFUL, pack_error, pack_result

LARGEST_BATCH = 256
MOST_CRASHES = 4  # the first may be a batch-mate's fault
_LARGEST_BATCH_BYTES = 1 << 20

_SCRIPT = Script("jobs", "claims")
_CRASH_ERROR = pack_error(JobFailed(f"{MOST_CRASHES} workers died while running this job")).decode()


class Claimed(NamedTuple):
    id: str
    data: bytes
    queue: str
    waited_s: float
    has_hooks: bool  # callbacks or webhooks, which gpucf's own jobs never have


@dataclass(frozen=True)
class Claims:
    worker: str
    lease_s: float
    result_ttl_s: int
    failure_ttl_s: int

    def claim(self, queues: Sequence[str], wait_s: float) -> Operation[list[Claimed]]:
        """A batch from the first queue that has jobs, after waiting for the bell of any."""
        limits = [{"name": name, "most": 1 if name == BULK else LARGEST_BATCH} for name in queues]
        if wait_s:
            yield [("BLPOP", *(f"gpucf:bell:{name}" for name in queues), wait_s)]
        jobs = yield from self._call("claim", queues=limits, most_bytes=_LARGEST_BATCH_BYTES)
        return [
            Claimed(id_.decode(), data, queue.decode(), float(waited_s), bool(hooks))
            for id_, data, queue, waited_s, hooks in jobs
        ]

    def finish(self, outcomes: Mapping[str, object]) -> Operation[list[str]]:
        """Record results and errors, unless the jobs were taken away in the meantime.

        Returns the jobs that other RQ jobs depend on.
        """
        bulk: list[object] = []
        with_dependents, size = [], 0
        for count, (job_id, outcome) in enumerate(outcomes.items(), 1):
            state, payload = _packed(outcome)
            bulk += (job_id, state, payload)
            size += len(payload)
            if count == len(outcomes) or size > LARGEST_PAYLOAD_BYTES:
                with_dependents += yield from self._call("finish", *bulk)
                bulk, size = [], 0
        return [job_id.decode() for job_id in with_dependents]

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


def _packed(outcome: object) -> tuple[int, bytes]:
    if isinstance(outcome, Exception):
        return FAILED, pack_error(outcome)
    try:
        return SUCCESSFUL, pack_result(outcome)
    except ValueError as error:  # too large, or not finite
        return FAILED, pack_error(error)
