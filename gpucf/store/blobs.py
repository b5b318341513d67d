"""Large writes, uploaded in chunks before the one command that makes them count."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from gpucf.store.jobs import new_id
from gpucf.store.keys import Namespace
from gpucf.store.operations import Operation, send
from gpucf.writes import Buffer, Write

LARGEST_INLINE_BYTES = 1 << 16
_CHUNK_BYTES = (4 << 20) - 64  # with its header, a chunk just fills one of jemalloc's sizes
_UPLOAD_TTL_S = 600  # what an interrupted upload left behind expires


class Uploaded(NamedTuple):
    """Either the packed write itself, or the blob that holds it."""

    inline: bytes
    blob: dict[str, Any] | None


def upload(namespace: Namespace, write: Write, as_blob: bool = False) -> Operation[Uploaded]:
    pieces = write.pack()
    size = sum(map(len, pieces))
    if size <= LARGEST_INLINE_BYTES and not as_blob:
        return Uploaded(b"".join(pieces), None)
    name, count = new_id(), 0
    key = namespace.key(f"blob:{name}")
    for count, chunk in enumerate(_rechunked(pieces), 1):
        yield [("HSET", key, count, chunk), ("EXPIRE", key, _UPLOAD_TTL_S)]
    return Uploaded(b"", {"name": name, "chunks": count, "bytes": size})


def discard_unused(namespace: Namespace, name: str) -> Operation[None]:
    """Free an upload at once, unless it was committed. That is when it stops expiring."""
    key = namespace.key(f"blob:{name}")
    if (yield from send("TTL", key)) >= 0:
        yield from send("UNLINK", key)


def download(namespace: Namespace, name: str) -> Operation[Write | None]:
    """None if a compaction has freed the blob in the meantime."""
    key, packed = namespace.key(f"blob:{name}"), bytearray()
    for number in range(1, (yield from send("HLEN", key)) + 1):
        chunk = yield from send("HGET", key, number)
        if chunk is None:
            return None
        packed += chunk
    return Write.unpack(packed) if packed else None


def _rechunked(pieces: list[Buffer]) -> Iterator[bytes]:
    parts: list[Buffer] = []
    room = _CHUNK_BYTES
    for whole in pieces:
        piece = memoryview(whole)
        while len(piece) >= room:
            yield b"".join([*parts, piece[:room]])
            parts, piece, room = [], piece[room:], _CHUNK_BYTES
        parts.append(piece)
        room -= len(piece)
    if room < _CHUNK_BYTES:
        yield b"".join(parts)
