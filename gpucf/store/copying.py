"""Copy all that Redis holds of a namespace, as of one version, while writes go on."""

import json
from typing import NamedTuple

from gpucf.admission import State
from gpucf.data.encoding import Buffer
from gpucf.data.format_1 import Reading
from gpucf.errors import InvalidInput, Unavailable
from gpucf.store import blobs, descriptions, log, schedule, state
from gpucf.store.keys import Namespace
from gpucf.store.operations import Operation, Script
from gpucf.writes import Write, split

_MOST_ATTEMPTS = 10  # each takes a compaction that overtakes the reader

_SCRIPT = Script("room", "log")


class Logged(NamedTuple):
    entry: log.Entry
    packed: Buffer
    is_snapshot: bool


class Copy(NamedTuple):
    version: int
    state: State
    schedule: schedule.Schedule | None
    catalogue: list[Write]  # read bit by bit, so only replaying the log over it makes it exact
    log: list[Logged]


class _Head(NamedTuple):
    position: log.Position
    format: int
    size_bytes: int
    state: State
    schedule: schedule.Schedule | None


def copy_of(namespace: Namespace, most_bytes: float) -> Operation[Copy]:
    """Nothing is written, so a namespace of format 1 stays one."""
    for _ in range(_MOST_ATTEMPTS):
        logged: list[Logged] = []
        head = yield from _head(namespace)
        if head.size_bytes > most_bytes:
            raise InvalidInput(
                f"the namespace takes {head.size_bytes / 2**20:,.1f} MiB, and the limit here is "
                f"{most_bytes / 2**20:,.0f}; use `gpucf backup`, or raise --max-body-mib"
            )
        if not (yield from _read_on(namespace, logged, head.position)):
            continue
        described = yield from descriptions.read_all(namespace)
        head = yield from _head(namespace)
        if (yield from _read_on(namespace, logged, head.position)):
            found = head.state if head.format > 1 else _as_format_1_read(logged, head.state)
            return Copy(head.position.version, found, head.schedule, described, logged)
    raise Unavailable(
        f"the namespace {namespace.name!r} cannot be copied: it is replaced faster than it can be "
        "read, or parts of it are missing from Redis"
    )


def _head(namespace: Namespace) -> Operation[_Head]:
    text, stream_id, evidence, stored_schedule = yield from _SCRIPT.call(
        "head", prefix=namespace.prefix, namespace=namespace.name
    )
    meta = json.loads(text)
    snapshot, logged, folded = (
        int(meta.get(f"{name}_bytes", 0)) for name in ("snapshot", "logged", "folded")
    )
    return _Head(
        log.Position.parse(stream_id.decode(), ""),
        int(meta["format"]),
        snapshot + logged - folded,
        state.parse(meta["settings"], meta["meaning"], evidence),
        schedule.parse(stored_schedule)[0],
    )


def _read_on(namespace: Namespace, logged: list[Logged], last: log.Position) -> Operation[bool]:
    """Add the entries up to `last`. False if some that are needed have gone meanwhile."""
    while True:
        page = yield from log.read(
            namespace, logged[-1].entry.position if logged else log.Position(), last
        )
        if page.starts_anew and (logged or not page.entries):
            return False
        for entry in page.entries:
            if not (packed := entry.packed or (yield from blobs.download(namespace, entry.blob))):
                return False
            logged.append(Logged(entry, packed, page.starts_anew))
        if page.is_last:
            return bool(logged)


def _as_format_1_read(logged: list[Logged], stored: State) -> State:
    reading = Reading()
    for _, packed, is_snapshot in logged:
        header, body = split(packed)
        reading.follow(header | {"kind": "replace"} if is_snapshot else header, body)
    return State(stored.settings, *reading.outcome(stored.settings))
