"""Make RQ jobs and submit them."""

import json
import os
import re
import zlib
from datetime import UTC, datetime
from typing import Any, Literal, NamedTuple

from gpucf.errors import InvalidInput
from gpucf.store import room
from gpucf.store.keys import Namespace
from gpucf.store.operations import Operation, Script, to_json
from gpucf.store.payloads import LARGEST_PAYLOAD_BYTES, check_size

INTERACTIVE, BULK = "gpucf-interactive", "gpucf-bulk"
QUEUES = (INTERACTIVE, BULK)
MAX_QUEUE_LENGTH = 250_000
JOBS_MODULE = "gpucf_workers.jobs"

JobKind = Literal["query", "update", "recompute", "compact", "shard"]

JOBS_SCRIPT = Script("room", "jobs")

_JOB_OF_WRITES = re.compile(r"w(\d{1,15})-([0-9a-f]{8})[0-9a-f]{8}", re.ASCII)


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


def new_job_of_writes(namespace: Namespace) -> dict[str, Any]:
    """appending.lua puts "w", the first write's version and "-" before its id."""
    job = new_job("update", INTERACTIVE, namespace)
    return job | {"id": _checksum(namespace) + job["id"][:8]}


def first_version_of(namespace: Namespace, job_id: str) -> int:
    """Of a job of that namespace's writes. For any other job, 0."""
    parts = _JOB_OF_WRITES.fullmatch(job_id)
    return int(parts[1]) if parts and parts[2] == _checksum(namespace) else 0


def submit(
    namespace: Namespace, job: dict[str, Any], max_queue: int, must_exist: bool = False
) -> Operation[str]:
    options = {"job": job, "most": max_queue, "must_exist": must_exist, "all_queues": QUEUES}
    while not (yield from JOBS_SCRIPT.call("submit", prefix=namespace.prefix, **options)):
        yield from room.measure()
    return str(job["id"])


def _checksum(namespace: Namespace) -> str:
    return f"{zlib.crc32(namespace.prefix.encode()):08x}"
