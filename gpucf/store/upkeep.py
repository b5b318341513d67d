"""The work that nobody asks for: compactions, making room, and erasing deleted users."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from gpucf.errors import UnsupportedFormat
from gpucf.store import log, namespaces, room
from gpucf.store.keys import Namespace
from gpucf.store.operations import Operation, Script, send
from gpucf.store.submitting import BULK, INTERACTIVE, new_job

ERASE_WITHIN_S = 4 * 3600  # and as long again for each attempt that fails
_NEARLY_FULL = 0.8
_MOST_RELIEVED = 100  # of the most recently written namespaces

_SCRIPT = Script("room", "jobs", "marks", "upkeep")


def request_compaction(
    namespace: Namespace, worker: str | None = None, waiting: Sequence[str] = ()
) -> Operation[None]:
    """Enqueue one, unless one is on its way or has just been. The worker's jobs wait for it."""
    yield from _call("request_compaction", namespace, *waiting, worker=worker)


def tend() -> Operation[None]:
    """For any worker to run every second or so."""
    filled = yield from room.measure()
    yield from log.trim_overdue(at_once=filled > _NEARLY_FULL)
    yield from namespaces.go_on_dropping()
    for name in (yield from _SCRIPT.call("erasures_due")):
        namespace = Namespace(name.decode())
        job = new_job("recompute", BULK, namespace)
        with suppress(UnsupportedFormat):  # left for a newer gpucf's workers
            yield from _call("erase", namespace, recompute=job, erase_within_s=ERASE_WITHIN_S)
    if filled > _NEARLY_FULL:
        for name in (yield from send("ZREVRANGE", "gpucf:namespaces", 0, _MOST_RELIEVED - 1)):
            with suppress(UnsupportedFormat):
                yield from _call("relieve", Namespace(name.decode()), is_full=filled > 0.95)


def _call(function: str, namespace: Namespace, *bulk: str, **options: Any) -> Operation[Any]:
    return _SCRIPT.call(
        function,
        *bulk,
        prefix=namespace.prefix,
        namespace=namespace.name,
        compaction=new_job("compact", BULK, namespace),
        other_queue=INTERACTIVE,
        **options,
    )
