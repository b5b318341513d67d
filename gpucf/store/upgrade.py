"""Bring a namespace of format 1 up to date. Its snapshot and log are read as they are."""

from gpucf.data.format_1 import Reading
from gpucf.errors import JobFailed
from gpucf.store import blobs, log, state
from gpucf.store.keys import Namespace
from gpucf.store.operations import Operation, Script
from gpucf.writes import split

_MOST_ATTEMPTS = 10

_SCRIPT = Script("room", "log")


def from_format_1(namespace: Namespace) -> Operation[None]:
    """Store the meaning that the values were being read with. Whoever comes first does it."""
    for _ in range(_MOST_ATTEMPTS):
        stored = yield from state.read(namespace)
        if stored.format != 1:
            return
        if replayed := (yield from _replay(namespace)):
            reading, position = replayed
            meaning, evidence = reading.outcome(stored.state().settings)
            yield from _SCRIPT.call(
                "upgrade",
                evidence.astype("<f4").tobytes(),
                prefix=namespace.prefix,
                version=position.version,
                settings=stored.settings,
                pairs=reading.pairs,
                new_meaning=state.meaning_text(meaning),
            )
    raise JobFailed(
        f"the namespace {namespace.name!r} cannot be upgraded: an older gpucf keeps writing to it, "
        "or parts of it are missing from Redis"
    )


def _replay(namespace: Namespace) -> Operation[tuple[Reading, log.Position] | None]:
    """None if the log moved on meanwhile."""
    reading, position = Reading(), log.Position()
    while True:
        page = yield from log.read(namespace, position, None)
        if page.format != 1 or (page.starts_anew and position != log.Position()):
            return None
        for entry in page.entries:
            packed = entry.packed or (yield from blobs.download(namespace, entry.blob))
            if not packed:
                return None
            header, body = split(packed)
            reading.follow(header | {"kind": "replace"} if page.starts_anew else header, body)
            position = entry.position
        if page.is_last:
            return reading, position
        if not page.entries:
            return None
