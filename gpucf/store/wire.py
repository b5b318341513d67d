"""Commands as the bytes that a connection sends."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, groupby
from typing import Any

import redis

from gpucf.store.operations import Command, chunks

Bytes = bytes | memoryview

_PIECE_BYTES = 1 << 18  # each has its own time limit
_JOINED_BYTES = 1 << 16  # copying fewer is quicker than sending them apart
_UPLOAD_BYTES_PER_S = 4 << 20  # Redis is silent while buffers drain and it stores a large command

pack_command: Callable[[Command], bytes]
try:  # redis-py's own way would add a twentieth to a cached read
    from hiredis import pack_command
except ImportError:  # it is optional in gpucf-client
    _NEVER_CONNECTED = redis.Connection()

    def pack_command(command: Command) -> bytes:
        return b"".join(_NEVER_CONNECTED.pack_command(*command))


@dataclass(frozen=True)
class Framed:
    """Stands in a command for `words` arguments, already as bulk strings of Redis's protocol.

    They go to the socket from where they lie. Packing would copy them three times.
    """

    words: int
    pieces: Sequence[Bytes]

    @classmethod
    def word(cls, *parts: Bytes) -> "Framed":
        """The one argument that those parts make up."""
        return cls(1, [b"$%d\r\n" % sum(map(len, parts)), *parts, b"\r\n"])

    def __len__(self) -> int:
        """In bytes."""
        return sum(map(len, self.pieces))


def packed(commands: list[Command]) -> tuple[list[Any], float]:
    """The pieces to send, and the further time that their size allows for the reply."""
    parts: list[Bytes]
    try:
        parts = [b"".join(map(pack_command, commands))]
        if len(parts[0]) <= _PIECE_BYTES:
            return parts, 0
    except (TypeError, redis.DataError):
        parts, loose = [], chain.from_iterable(map(_parts_of, commands))
        for is_small, group in groupby(loose, lambda part: len(part) < _JOINED_BYTES):
            some = list(group)
            parts += [b"".join(some)] if is_small else some
    pieces = [piece for part in parts for piece in chunks(memoryview(part), _PIECE_BYTES)]
    return pieces, sum(map(len, parts)) / _UPLOAD_BYTES_PER_S


def _parts_of(command: Command) -> Iterator[Bytes]:
    """Of one with words that `pack_command` does not take."""
    words = [Framed.word(memoryview(w)) if isinstance(w, bytearray) else w for w in command]
    yield b"*%d\r\n" % sum(word.words if isinstance(word, Framed) else 1 for word in words)
    for is_framed, some in groupby(words, lambda word: isinstance(word, Framed)):
        if is_framed:
            yield from chain.from_iterable(word.pieces for word in some)
        else:  # packed as the arguments of a command, whose count and name are then cut off
            yield pack_command(("X", *some)).partition(b"X\r\n")[2]
