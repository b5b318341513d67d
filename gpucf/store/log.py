"""Append writes to a namespace's log, and read them back."""

import hashlib
import json
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from typing import Any, NamedTuple

from gpucf.data.interactions import Interactions
from gpucf.errors import GpucfError, InvalidInput, ServerUnreachable
from gpucf.settings import Settings
from gpucf.store import blobs, catalogue
from gpucf.store.jobs import INTERACTIVE, new_job
from gpucf.store.keys import Namespace
from gpucf.store.operations import Operation, Script, send, to_json
from gpucf.validation import SEPARATOR
from gpucf.writes import Write

SMALL_WRITE = 1000  # ratings; up to here, the users' cached lists stay usable and are refreshed
MOST_MARKED_IDS = 200_000  # marking more would block Redis for long, so all lists are voided
TRIM_GRACE_S = 10
_RECEIPT_TTL_S = 600  # a write is not repeated after this
_NAMED_RECEIPT_TTL_S = 86_400
_ENTRIES_PER_READ = 1000
_COMPACTION_SHARE = 0.25  # of the snapshot's size that the log may reach
_SMALLEST_COMPACTION_BYTES = 1 << 18

_SCRIPT = Script("jobs", "log")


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


class Appended(NamedTuple):
    version: int
    job_id: str


class Page(NamedTuple):
    """What follows a position. `entries` is None where the reader must begin again."""

    entries: list[tuple[Position, bytes | str]] | None  # a packed write, or a blob's name
    is_last: bool
    settings: Settings
    snapshot: tuple[Position, str] | None
    compaction_due: bool


def append(
    namespace: Namespace, write: Write, max_queue: int, once: str | None = None
) -> Operation[Appended]:
    """Of the writes that share the name `once`, only the first applies."""

    def check(settings: Settings) -> dict[str, Any]:
        write.check_scale(settings.scale)
        return {}

    return _append(namespace, write, check, max_queue, once)


def configure(
    namespace: Namespace, change: Callable[[Settings], Settings], max_queue: int
) -> Operation[Appended]:
    def changed(settings: Settings) -> dict[str, Any]:
        new = change(settings)
        return {"new_settings": to_json(new.chosen()), "max_age_s": new.cache.max_age_s}

    return _append(namespace, Write("configure"), changed, max_queue, None)


def settings(namespace: Namespace) -> Operation[Settings]:
    """Also refuses a server that may evict ratings."""
    return _parsed((yield from _stored_settings(namespace))[0])


def read(namespace: Namespace, after: Position, last: Position | None) -> Operation[Page]:
    meta_text, found = yield from _SCRIPT.call(
        "read",
        prefix=namespace.prefix,
        position=after.stream_id,
        entry_id=after.entry_id,
        last=last.stream_id if last else "+",
        most=_ENTRIES_PER_READ,
    )
    meta, entries, snapshot = json.loads(meta_text), None, None
    if found is not None:
        entries = [
            (Position.parse(at.decode(), id_.decode()), body if form == b"data" else body.decode())
            for at, (_, id_, form, body, *_) in found
        ]
    if "snapshot" in meta:
        snapshot = (
            Position.parse(meta["snapshot_position"], meta["snapshot_entry"]),
            meta["snapshot"],
        )
    unfolded = int(meta["logged_bytes"]) - int(meta.get("folded_bytes", 0))
    allowed = max(
        _COMPACTION_SHARE * int(meta.get("snapshot_bytes", 0)), _SMALLEST_COMPACTION_BYTES
    )
    is_last = len(found or ()) < _ENTRIES_PER_READ
    return Page(entries, is_last, _parsed(meta.get("settings", "{}")), snapshot, unfolded > allowed)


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


def trim_overdue() -> Operation[None]:
    yield from _SCRIPT.call("trim_overdue", grace_s=TRIM_GRACE_S)


def _append(
    namespace: Namespace,
    write: Write,
    check: Callable[[Settings], dict[str, Any]],
    max_queue: int,
    once: str | None,
) -> Operation[Appended]:
    rated = write.ratings
    refreshed = list(rated.users) if rated is not None and len(rated) <= SMALL_WRITE else []
    job = new_job("update", INTERACTIVE, namespace, refreshed)
    digest = _digest(write) if once else "-"
    uploaded = blob = described = receipt = None
    try:
        while receipt is None:
            if described:
                yield from catalogue.merge(namespace)
            stored, now = yield from _stored_settings(namespace)
            options = check(_parsed(stored))
            if uploaded is None:
                uploaded = yield from blobs.upload(namespace, write, write.kind == "replace")
                blob = uploaded.blob
                if len(write.items) > catalogue.ITEMS_PER_CALL:
                    described = yield from catalogue.upload(namespace, write.items)
                if blob or described:
                    continue  # that may have taken long
            receipt = yield from _commit(
                uploaded.inline,
                prefix=namespace.prefix,
                namespace=namespace.name,
                kind=write.kind,
                blob=blob,
                settings=stored,
                prepared_at=now,
                job=job,
                most=max_queue,
                once=hashlib.sha256(once.encode()).hexdigest() if once else job["id"],
                digest=digest,
                receipt_ttl=_NAMED_RECEIPT_TTL_S if once else _RECEIPT_TTL_S,
                **({"described": described} if described else _effects_on_cache(write)),
                **options,
            )
    except GpucfError as error:
        if not isinstance(error, ServerUnreachable):
            yield from blobs.discard(namespace, blob, described)
        raise
    version, job_id, first_digest = receipt.decode().split()
    if job_id != job["id"]:
        yield from blobs.discard(namespace, blob, described)
    elif described:
        with suppress(GpucfError):  # readers find them either way
            yield from catalogue.merge(namespace)
    if first_digest != digest:
        raise InvalidInput(f"the name {once!r} was already used for a different write")
    return Appended(int(version), job_id)


def _commit(packed: bytes, **options: Any) -> Operation[Any]:
    try:
        return (yield from _SCRIPT.call("append", packed, **options))
    except ServerUnreachable as error:
        raise ServerUnreachable(f"the write may or may not have been applied: {error}") from None


def _effects_on_cache(write: Write) -> dict[str, Any]:
    if write.kind == "describe":
        return {"descriptions": catalogue.descriptions(write.items)}
    ratings = write.ratings
    if ratings is None:
        return {"ids": write.ids}
    if write.kind == "replace" or len(ratings.users) + len(ratings.items) > MOST_MARKED_IDS:
        return {"voids_all": True}
    seen = _items_by_user(ratings) if len(ratings) <= SMALL_WRITE else None
    if write.kind == "unrate":
        seen = [""] * len(ratings.users)
    return {"users": list(ratings.users), "items": list(ratings.items), "seen": seen}


def _items_by_user(ratings: Interactions) -> list[str]:
    items = dict.fromkeys(ratings.users, "")
    for user, item, _ in ratings:
        items[user] += item + SEPARATOR
    return list(items.values())


def _digest(write: Write) -> str:
    digest = hashlib.blake2b(digest_size=8)
    for piece in write.pack():
        digest.update(piece)
    return digest.hexdigest()


def _stored_settings(namespace: Namespace) -> Operation[tuple[str, int]]:
    """With the server's time."""
    stored, now = yield from _SCRIPT.call("settings", prefix=namespace.prefix)
    return stored.decode(), now


@lru_cache(maxsize=256)
def _parsed(stored: str) -> Settings:
    return Settings.of(**json.loads(stored))
