"""Large writes, uploaded in chunks before the one command that makes them count."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from gpucf.data.encoding import Buffer
from gpucf.errors import Overloaded, ServerUnreachable
from gpucf.store.keys import Namespace
from gpucf.store.operations import Operation, chunks, send
from gpucf.store.room import ROOM_SCRIPT
from gpucf.store.submitting import new_id
from gpucf.store.wire import Framed
from gpucf.writes import Write

LARGEST_INLINE_BYTES = 1 << 16
_CHUNK_BYTES = (4 << 20) - 64  # with its header, a chunk just fills one of jemalloc's sizes
_MEMBERS_PER_COMMAND = 10_000
_UPLOAD_TTL_S = 600  # what an interrupted upload left behind expires

Upload = dict[str, Any]  # its name, and how many fields or members it must have


class Uploaded(NamedTuple):
    """Either the packed write itself, or the blob that holds it."""

    inline: bytes
    blob: Upload | None


def upload(
    namespace: Namespace, write: Write, as_blob: bool = False, compacts: bool = False
) -> Operation[Uploaded]:
    """What `compacts` the log is taken even by a full Redis, within reason."""
    pieces = write.pack()
    size = sum(map(len, pieces))
    if size <= LARGEST_INLINE_BYTES and not as_blob:
        return Uploaded(b"".join(pieces), None)
    numbered = enumerate(_rechunked(pieces), 1)
    blob = yield from upload_hash(namespace, numbered, size if compacts else None)
    return Uploaded(b"", blob | {"bytes": size})


def upload_hash(
    namespace: Namespace, batches: Iterable[Sequence[Any]], snapshot_bytes: int | None = None
) -> Operation[Upload]:
    """Each batch is distinct fields and their values, in turn. Unless kept, the hash expires."""
    name, fields = new_id(), 0
    key = namespace.key(f"upload:{name}")
    try:
        for batch in batches:
            yield from add_expiring(key, batch, snapshot_bytes)
            fields += len(batch) // 2
    except Overloaded:  # what did fit must not keep Redis full
        yield from send("UNLINK", key)
        raise
    return {"name": name, "fields": fields}


def upload_set(namespace: Namespace, members: Sequence[str]) -> Operation[Upload]:
    """Unless kept, it expires."""
    name = new_id()
    key = namespace.key(f"upload:{name}")
    for some in chunks(members, _MEMBERS_PER_COMMAND):
        yield [("MULTI",), ("SADD", key, *some), ("EXPIRE", key, _UPLOAD_TTL_S), ("EXEC",)]
    return {"name": name, "members": len(set(members))}


def add_expiring(
    key: str, batch: Sequence[Any], snapshot_bytes: int | None = None
) -> Operation[None]:
    """Put fields and their values, in turn, into a hash that expires unless it is kept."""
    try:  # a script would copy them twice more
        yield [("MULTI",), ("HSET", key, *batch), ("EXPIRE", key, _UPLOAD_TTL_S), ("EXEC",)]
    except Overloaded:
        size = sum(len(word) for word in batch if not isinstance(word, int))
        options = {"ttl": _UPLOAD_TTL_S, "bytes": size, "snapshot_bytes": snapshot_bytes}
        yield from ROOM_SCRIPT.call("upload", *batch, key=key, **options)


def discard(namespace: Namespace, *uploads: Upload | None) -> Operation[None]:
    """Free uploads now. One that was kept has another name, and is safe from this."""
    if keys := [namespace.key(f"upload:{upload['name']}") for upload in uploads if upload]:
        with suppress(ServerUnreachable):  # then they expire
            yield from send("UNLINK", *keys)


def download(namespace: Namespace, name: str) -> Operation[bytearray | None]:
    """None if a compaction has freed the blob in the meantime."""
    key, packed = namespace.key(f"blob:{name}"), bytearray()
    for number in range(1, (yield from send("HLEN", key)) + 1):
        chunk = yield from send("HGET", key, number)
        if chunk is None:
            return None
        packed += chunk
    return packed or None


def _rechunked(pieces: list[Buffer]) -> Iterator[Framed]:
    parts: list[memoryview] = []
    room = _CHUNK_BYTES
    for whole in pieces:
        piece = memoryview(whole)
        while len(piece) >= room:
            yield Framed.word(*parts, piece[:room])
            parts, piece, room = [], piece[room:], _CHUNK_BYTES
        parts.append(piece)
        room -= len(piece)
    if room < _CHUNK_BYTES:
        yield Framed.word(*parts)
