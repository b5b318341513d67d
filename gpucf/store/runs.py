"""The steps of a recompute or a compaction, each refused once its attempt is superseded."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from gpucf.errors import GpucfError, JobFailed, Overloaded, UnknownNamespace
from gpucf.results import Generation
from gpucf.store import blobs
from gpucf.store.keys import Namespace
from gpucf.store.log import Position
from gpucf.store.operations import Operation, Script, to_json
from gpucf.store.payloads import unpack_error
from gpucf.store.state import Sizes
from gpucf.store.submitting import BULK, new_job
from gpucf.store.wire import Framed
from gpucf.writes import Write

MOST_ATTEMPTS = 10
_MOST_MARKS = 100_000

RUNS_SCRIPT = Script("room", "jobs", "marks", "log", "runs")


class Superseded(Exception):
    """Another attempt took the run over, or the data set was swapped under it."""


@dataclass(frozen=True)
class Run:
    """One attempt by one worker. `job_id` is the job that the worker has claimed."""

    namespace: Namespace
    token: str
    worker: str
    job_id: str

    def advance(
        self, lists: bool
    ) -> Operation[Literal["start", "waiting"] | Generation | GpucfError]:
        """Take the run, wait behind another, or end this one: publish it, or say why it failed."""
        state, *detail = yield from self._call("advance", lists=lists)
        if state == b"done":
            return generation_from(detail[0])
        if state == b"failed":
            return unpack_error(detail[0])
        if state == b"waiting":
            return "waiting"
        if detail[0] > MOST_ATTEMPTS:
            return JobFailed(
                f"the job had to start again {MOST_ATTEMPTS} times; the ratings are being "
                "replaced, or Redis is failing, more often than it can finish"
            )
        return "start"

    def pin(self, refit: Write, version: int, sizes: Sizes) -> Operation[Position]:
        """Log the refit at which all of the run's work is done.

        Its choice and tables, made at `version`, are of no use if the ratings were replaced since.
        """
        uploaded = yield from blobs.upload(self.namespace, refit, compacts=True)
        learned_at = version if refit.tables or refit.choice else None
        choice = refit.choice and to_json(refit.choice._asdict())
        stream_id = yield from self._keeping(
            "pin", uploaded, learned_at=learned_at, choice=choice, sizes=sizes
        )
        return Position.parse(stream_id.decode(), self.token)

    def snapshot(self, whole: Write) -> Operation[None]:
        uploaded = yield from blobs.upload(self.namespace, whole, as_blob=True, compacts=True)
        yield from self._keeping("snapshot", uploaded)

    def fan_out(
        self, shards: Sequence[tuple[Mapping[str, Any], bool]], users: int, items: int
    ) -> Operation[None]:
        """Enqueue a job per shard, and park this one until they have all ended.

        Each comes with whether it is long, and so waits for a worker that computes no other.
        """
        jobs = [
            new_job("shard", BULK, self.namespace, shard) | {"is_long": is_long}
            for shard, is_long in shards
        ]
        kinds = " ".join({shard["kind"] for shard, _ in shards})
        yield from self._required("fan_out", shards=jobs, kinds=kinds, users=users, items=items)

    def report(self, share: float, is_computed: bool = False) -> Operation[None]:
        """How much of the run's work this shard has done. Once computed, it has only to stage."""
        yield from self._required("report", share=share, computed=is_computed or None, queue=BULK)

    def stage(self, kind: str, *pairs: int | Framed) -> Operation[None]:
        """Fields and their values, in turn. They expire unless they are kept."""
        yield from blobs.add_expiring(self._staged(kind), pairs)

    def keep_staged(self, kind: str) -> Operation[None]:
        yield from self._required("keep_staged", kind=kind)

    def take_neighbours(self, index: int) -> Operation[bytes | None]:
        """What another shard has staged as `neighbours` for this one, if it has."""
        key = self._staged("neighbours")
        packed: bytes | None = (yield [("HGET", key, index), ("HDEL", key, index)])[0]
        return packed

    def release(self, pause_s: float | None = None, wakes: bool = False) -> Operation[None]:
        """The next compaction may wait for `pause_s`. `wakes` the jobs that wait for this one."""
        yield from self._call("release", pause_s=pause_s, wakes=wakes, most_marks=_MOST_MARKS)

    def _staged(self, kind: str) -> str:
        return self.namespace.key(f"staged:{self.token}:{kind}")

    def _keeping(self, function: str, uploaded: blobs.Uploaded, **options: Any) -> Operation[Any]:
        inline, blob = uploaded
        try:
            return (yield from self._required(function, inline, blob=blob, **options))
        except (Superseded, Overloaded, UnknownNamespace):
            yield from blobs.discard(self.namespace, blob)
            raise

    def _required(self, function: str, *bulk: Any, **options: Any) -> Operation[Any]:
        reply = yield from self._call(function, *bulk, **options)
        if reply is None:
            raise Superseded
        return reply

    def _call(self, function: str, *bulk: Any, **options: Any) -> Operation[Any]:
        owner = {"token": self.token, "worker": self.worker, "job_id": self.job_id}
        return RUNS_SCRIPT.call(function, *bulk, prefix=self.namespace.prefix, **owner, **options)


def bulk_devices() -> Operation[list[str]]:
    """The kind of device of each live bulk worker that has started."""
    records = yield from RUNS_SCRIPT.call("workers", queue=BULK)
    devices = (json.loads(record)["device"] for record in records)
    return [device.partition(":")[0] for device in devices if device]


def generation_from(stored: bytes | str) -> Generation:
    fields = json.loads(stored)
    return Generation(*(fields[name] for name in Generation._fields))
