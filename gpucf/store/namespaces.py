"""List namespaces, and drop one. lua/dropping.lua says how."""

from collections.abc import Sequence
from typing import Any

from gpucf.store.keys import Namespace
from gpucf.store.operations import Operation, Script, send
from gpucf.store.submitting import QUEUES

_ALL, _DROPPING = "gpucf:namespaces", "gpucf:dropping"
_STEPS_PER_TURN = 50  # a worker's heartbeat waits for them

_SCRIPT = Script("room", "jobs", "marks", "log", "schedules", "settling", "claims", "dropping")


def names() -> Operation[list[str]]:
    """Of those that were written to, in order."""
    return sorted(map(bytes.decode, (yield from send("ZRANGE", _ALL, 0, -1))))


def missing(among: Sequence[Namespace]) -> Operation[list[Namespace]]:
    if not among:
        return []
    written_at = yield from send("ZMSCORE", _ALL, *(each.name for each in among))
    return [each for each, time in zip(among, written_at, strict=True) if time is None]


def drop(namespace: Namespace) -> Operation[None]:
    yield from _call("drop", namespace)
    while (yield from _call("sweep_dropped", namespace)):
        pass


def go_on_dropping() -> Operation[None]:
    """For workers, in case whoever began it has gone."""
    for name in (yield from send("ZRANGE", _DROPPING, 0, 0)):
        for _ in range(_STEPS_PER_TURN):
            if not (yield from _call("sweep_dropped", Namespace(name.decode()))):
                break


def _call(function: str, namespace: Namespace) -> Operation[Any]:
    queues = dict.fromkeys(QUEUES, True)
    return _SCRIPT.call(
        function, prefix=namespace.prefix, namespace=namespace.name, is_queue=queues
    )
