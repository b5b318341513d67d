"""Look jobs up, and wait for their results."""

import re
import reprlib
import time
from contextlib import suppress
from typing import Any, Literal, NamedTuple

from gpucf.errors import GpucfError, InvalidInput, ResultTimeout, UnknownJob, UnknownNamespace
from gpucf.results import Receipt
from gpucf.store.keys import Namespace
from gpucf.store.operations import Operation, send
from gpucf.store.payloads import unpack_outcome
from gpucf.store.submitting import JOBS_SCRIPT, Call, first_version_of

JobStatus = Literal["queued", "started", "deferred", "finished", "failed", "canceled"]

_JOB_ID = re.compile(r"[\w-]{1,64}", re.ASCII)
_SLICE_S = 1.0  # of a blocking read; between slices, the job and the workers are looked at
_NO_WORKER_S = 5.0


class _Found(NamedTuple):
    status: JobStatus
    workers: int  # that serve its queue
    data: bytes | None
    applied: int  # the version up to which the namespace's writes are
    notice: bytes  # the id of the latest notice of that


def find(namespace: Namespace, job_id: str) -> Operation[str]:
    if isinstance(job_id, str) and _JOB_ID.fullmatch(job_id):
        data = (yield from _inspect(namespace, job_id, with_data=True)).data
        with suppress(InvalidInput):  # another application's job
            if (
                first_version_of(namespace, job_id)
                or Call.parse(data or b"").namespace == namespace
            ):
                return job_id
    raise _unknown(job_id)


def status(namespace: Namespace, job_id: str) -> Operation[JobStatus]:
    return (yield from _inspect(namespace, job_id)).status


def result(
    namespace: Namespace, job_id: str, timeout_s: float | None, needs_worker: bool
) -> Operation[Any]:
    """Wait for the job's result. With `needs_worker`, give up soon if no worker could give it."""
    try:
        return (yield from _result(namespace, job_id, _Wait(job_id, timeout_s, needs_worker)))
    except UnknownJob:
        if (yield from send("HEXISTS", namespace.key("meta"), "format")):
            raise
        raise UnknownNamespace(
            f"job {job_id} is gone, and so is the namespace {namespace.name!r}; was it dropped?"
        ) from None


def _result(namespace: Namespace, job_id: str, wait: "_Wait") -> Operation[Any]:
    while first_version_of(namespace, job_id):  # such a job leaves a result only if it fails
        found = yield from _inspect(namespace, job_id)
        if found.status == "finished":
            return Receipt(found.applied)
        if found.status == "failed":
            break
        wait.check(found)
        yield from wait.read(f"gpucf:applied:{namespace.prefix}", found.notice)
    seen, failure, has_ended = b"0", None, False
    while True:
        if entries := (yield from wait.read(f"rq:results:{job_id}", seen)):
            seen, fields = entries[-1]
            if not isinstance(failure := unpack_outcome(fields), GpucfError):
                return failure
        elif has_ended:
            raise _unknown(job_id)
        found = yield from _inspect(namespace, job_id)
        if failure and found.status == "failed":  # otherwise `rq requeue` has queued it again
            raise failure
        if not (has_ended := found.status in ("finished", "failed")):
            wait.check(found)


class _Wait:
    def __init__(self, job_id: str, timeout_s: float | None, needs_worker: bool) -> None:
        self._job_id, self._timeout_s, self._needs_worker = job_id, timeout_s, needs_worker
        self._started = self._last_worker = time.monotonic()

    def read(self, stream: str, after: bytes) -> Operation[list[Any]]:
        """The stream's later entries, or none after a slice of time."""
        left_s = _SLICE_S
        if self._timeout_s is not None:
            left_s = min(self._started + self._timeout_s - time.monotonic(), _SLICE_S)
        block_ms = max(int(left_s * 1000), 1)  # 0 would block for ever
        found = yield from send("XREAD", "BLOCK", block_ms, "STREAMS", stream, after)
        return list(found[0][1]) if found else []

    def check(self, job: _Found) -> None:
        """Raises if there is no point in waiting on."""
        if job.status == "canceled":
            raise UnknownJob(f"job {self._job_id} was cancelled")
        now = time.monotonic()
        self._last_worker = now if job.workers else self._last_worker
        waited_s = now - self._started
        timed_out = self._timeout_s is not None and waited_s >= self._timeout_s
        if timed_out or (self._needs_worker and now - self._last_worker >= _NO_WORKER_S):
            cause = f"it is still {job.status}"
            if not job.workers:
                cause = "no worker is running; start one with `gpucf up` or `gpucf worker`"
            raise ResultTimeout(f"job {self._job_id} got no answer in {waited_s:.1f} s and {cause}")


def _inspect(namespace: Namespace, job_id: str, with_data: bool = False) -> Operation[_Found]:
    options = {"prefix": namespace.prefix, "id": job_id, "with_data": with_data}
    state, workers, data, applied, notice = yield from JOBS_SCRIPT.call("inspect", **options)
    if state is None:
        if not 0 < first_version_of(namespace, job_id) <= applied:
            raise _unknown(job_id)
        state = b"finished"
    return _Found(state.decode(), workers, data, applied, notice)


def _unknown(job_id: object) -> UnknownJob:
    return UnknownJob(f"no job {reprlib.repr(job_id)} in this namespace; results expire")
