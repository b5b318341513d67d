"""Read a namespace's log of writes."""

import json
from typing import Any, NamedTuple

from gpucf.data.encoding import Buffer
from gpucf.data.meaning import Meaning
from gpucf.data.times import NO_TIME
from gpucf.settings import Settings
from gpucf.store.keys import Namespace
from gpucf.store.operations import Operation, Script, send
from gpucf.store.state import Sizes, parse_meaning, parse_settings
from gpucf.writes import Write

TRIM_GRACE_S = 10
_BYTES_PER_READ = 1 << 20  # an entry counts for at least 1,000
_COMPACTION_SHARE = 0.25  # of the snapshot's size that the log may reach
_SMALLEST_COMPACTION_BYTES = 1 << 18

_SCRIPT = Script("room", "log")


class Position(NamedTuple):
    """A place in the log. The entry's id tells this log from one that was flushed or restored."""

    version: int = 0
    step: int = 0
    entry_id: str = ""

    @classmethod
    def parse(cls, stream_id: str, entry_id: str) -> "Position":
        version, step = stream_id.split("-")
        return cls(int(version), int(step), entry_id)

    @property
    def stream_id(self) -> str:
        return f"{self.version}-{self.step}"


class Entry(NamedTuple):
    """It holds either a packed write or the name of a blob that does."""

    position: Position
    packed: bytes
    blob: str
    time: int
    settings: Settings | None  # from here on; None where they stay as they are
    meaning: Meaning | None

    def write(self, packed: Buffer) -> Write:
        return Write.unpack(packed, time=self.time, settings=self.settings, meaning=self.meaning)


class Stretch(NamedTuple):
    """What follows a position. Where that is gone, the reader starts anew from the snapshot."""

    entries: list[Entry]
    starts_anew: bool  # then the only entry, if there is one, is the snapshot
    is_last: bool
    format: int
    version: int  # of the latest write
    pairs: int  # in the data set, as last known
    reported: int  # the version up to which a worker has told the cache what removals did
    snapshot_version: int
    compaction_due: bool


def read(namespace: Namespace, after: Position, last: Position | None) -> Operation[Stretch]:
    meta_text, starts_anew, found, is_last = yield from _SCRIPT.call(
        "read",
        prefix=namespace.prefix,
        position=after.stream_id,
        entry_id=after.entry_id,
        last=last.stream_id if last else "+",
        most_bytes=_BYTES_PER_READ,
    )
    meta = json.loads(meta_text)
    entries = [_entry(meta, *fields) for fields in found]
    if starts_anew:
        entries = [entry._replace(packed=b"", blob=meta["snapshot"]) for entry in entries]
    unfolded = int(meta["logged_bytes"]) - int(meta.get("folded_bytes", 0))
    allowed = max(
        _COMPACTION_SHARE * int(meta.get("snapshot_bytes", 0)), _SMALLEST_COMPACTION_BYTES
    )
    return Stretch(
        entries,
        bool(starts_anew),
        is_last=bool(is_last),
        format=int(meta["format"]),
        version=meta["version"],
        pairs=int(meta.get("pairs", 0)),
        reported=int(meta.get("reported", 0)),
        snapshot_version=int(meta.get("snapshot_position", "0").partition("-")[0]),
        compaction_due=unfolded > allowed,
    )


def note_counts(namespace: Namespace, at: Position, counts: Sizes) -> Operation[None]:
    """For `status`, unless later ones are there."""
    yield from _SCRIPT.call(
        "count",
        prefix=namespace.prefix,
        position=at.stream_id,
        entry_id=at.entry_id,
        counts=" ".join(map(str, counts)),
    )


def latest_namespace(most_bytes: int) -> Operation[Namespace | None]:
    """The most recently written one, unless its snapshot and log take more than that."""
    for name in (yield from send("ZREVRANGE", "gpucf:namespaces", 0, 0)):
        namespace = Namespace(name.decode())
        sizes = yield from send(
            "HMGET", namespace.key("meta"), "snapshot_bytes", "logged_bytes", "folded_bytes"
        )
        snapshot, logged, folded = (int(size or 0) for size in sizes)
        if snapshot + logged - folded <= most_bytes:
            return namespace
    return None


def trim_overdue(at_once: bool = False) -> Operation[None]:
    yield from _SCRIPT.call("trim_overdue", grace_s=0 if at_once else TRIM_GRACE_S)


def _entry(meta: dict[str, Any], stream_id: bytes, flat: list[bytes]) -> Entry:
    fields = dict(zip(flat[::2], flat[1::2], strict=True))
    # Entries of format 1 lack the last three, and are read under those of the upgrade.
    settings = fields.get(b"settings", meta.get("upgrade_settings"))
    meaning = fields.get(b"meaning", meta.get("upgrade_meaning"))
    return Entry(
        Position.parse(stream_id.decode(), fields[b"id"].decode()),
        fields.get(b"data", b""),
        fields.get(b"blob", b"").decode(),
        int(fields.get(b"time", NO_TIME)),
        parse_settings(settings) if settings else None,
        parse_meaning(meaning) if meaning else None,
    )
