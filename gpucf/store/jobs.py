"""Submit RQ jobs and wait for their results."""

import json
import os
import re
import reprlib
import time
import zlib
from datetime import UTC, datetime
from typing import Any, Literal, NamedTuple

from gpucf.errors import GpucfError, InvalidInput, ResultTimeout, UnknownJob
from gpucf.store.keys import Namespace
from gpucf.store.operations import Operation, Script, send, to_json
from gpucf.store.payloads import LARGEST_PAYLOAD_BYTES, check_size, unpack_outcome

INTERACTIVE, BULK = "gpucf-interactive", "gpucf-bulk"
QUEUES = (INTERACTIVE, BULK)
MAX_QUEUE_LENGTH = 250_000
JOBS_MODULE = "gpucf_workers.jobs"

JobKind = Literal["query", "update", "recompute", "compact", "shard"]
JobStatus = Literal["queued", "started", "deferred", "finished", "failed", "canceled"]

_SCRIPT = Script("jobs")
_JOB_ID = re.compile(r"[\w-]{1,64}", re.ASCII)
_SLICE_S = 1.0  # of a blocking read; between slices, the job and the workers are looked at
_NO_WORKER_S = 5.0


class Call(NamedTuple):
    """What a job asks for."""

    function: str
    namespace: Namespace
    arguments: list[Any]

    @classmethod
    def parse(cls, data: bytes) -> "Call":
        try:
            if not data.startswith(b"["):  # RQ's own Queue compresses what it enqueues
                data = zlib.decompressobj().decompress(data, LARGEST_PAYLOAD_BYTES)
            function, instance, (namespace, *arguments), keywords = json.loads(data)
            if instance is not None or keywords:
                raise ValueError
        except (ValueError, TypeError, RecursionError, zlib.error):
            raise InvalidInput("the job is not a gpucf job in JSON") from None
        return cls(str(function), Namespace.of(namespace), arguments)


def new_id() -> str:
    return os.urandom(16).hex()


def rq_now() -> str:
    """The time as RQ's records hold it."""
    return datetime.now(UTC).isoformat(timespec="microseconds").replace("+00:00", "Z")


def new_job(kind: JobKind, queue: str, namespace: Namespace, *arguments: Any) -> dict[str, Any]:
    """The fields that jobs.lua's `enqueue` takes."""
    data = to_json([f"{JOBS_MODULE}.{kind}", None, [namespace.name, *arguments], {}])
    check_size(len(data) if data.isascii() else len(data.encode()), "query")
    return {
        "id": new_id(),
        "queue": queue,
        "data": data,
        "description": f"{kind} in {namespace.name}",
        "now": rq_now(),
    }


def submit(
    namespace: Namespace, job: dict[str, Any], max_queue: int, must_exist: bool = False
) -> Operation[str]:
    yield from _SCRIPT.call(
        "submit", prefix=namespace.prefix, job=job, most=max_queue, must_exist=must_exist or None
    )
    return str(job["id"])


def find(namespace: Namespace, job_id: str) -> Operation[str]:
    if isinstance(job_id, str) and _JOB_ID.fullmatch(job_id):
        options = {"prefix": namespace.prefix, "id": job_id, "with_data": True}
        _, _, data = yield from _SCRIPT.call("inspect", **options)
        try:
            if data and Call.parse(data).namespace == namespace:
                return job_id
        except InvalidInput:
            pass  # another application's job
    raise _unknown(job_id)


def status(job_id: str) -> Operation[JobStatus]:
    return (yield from _inspect(job_id))[0]


def result(job_id: str, timeout_s: float | None, needs_worker: bool) -> Operation[Any]:
    """Wait for the job's result. With `needs_worker`, give up soon if no worker could give it."""
    started = last_worker = time.monotonic()
    has_ended = False
    while True:
        left_s = _SLICE_S if timeout_s is None else started + timeout_s - time.monotonic()
        block_ms = max(int(min(left_s, _SLICE_S) * 1000), 1)  # 0 would block for ever
        found = yield from send("XREAD", "BLOCK", block_ms, "STREAMS", f"rq:results:{job_id}", 0)
        if found:
            outcome = unpack_outcome(found[0][1][-1][1])
            if isinstance(outcome, GpucfError):
                raise outcome
            return outcome
        if has_ended:
            raise _unknown(job_id)
        state, workers = yield from _inspect(job_id)
        if has_ended := state in ("finished", "failed"):
            continue
        if state == "canceled":
            raise UnknownJob(f"job {job_id} was cancelled")
        now = time.monotonic()
        last_worker = now if workers else last_worker
        timed_out = timeout_s is not None and now - started >= timeout_s
        if timed_out or (needs_worker and now - last_worker >= _NO_WORKER_S):
            cause = f"it is still {state}"
            if not workers:
                cause = "no worker is running; start one with `gpucf up` or `gpucf worker`"
            raise ResultTimeout(f"job {job_id} got no answer in {now - started:.1f} s and {cause}")


def _inspect(job_id: str) -> Operation[tuple[JobStatus, int]]:
    state, workers, _ = yield from _SCRIPT.call("inspect", id=job_id)
    if state is None:
        raise _unknown(job_id)
    return state.decode(), workers


def _unknown(job_id: object) -> UnknownJob:
    return UnknownJob(f"no job {reprlib.repr(job_id)} in this namespace; results expire")
