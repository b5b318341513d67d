"""Commands as the bytes that a connection sends."""

from collections.abc import Callable
from typing import Any

import redis

from gpucf.store.operations import Command

_PIECE_BYTES = 1 << 18  # each has its own time limit
_UPLOAD_BYTES_PER_S = 4 << 20  # Redis is silent while buffers drain and it stores a large command

pack_command: Callable[[Command], bytes]
try:  # redis-py's own way would add a twentieth to a cached read
    from hiredis import pack_command
except ImportError:  # it is optional in gpucf-client
    _NEVER_CONNECTED = redis.Connection()

    def pack_command(command: Command) -> bytes:
        return b"".join(_NEVER_CONNECTED.pack_command(*command))


def packed(commands: list[Command]) -> tuple[list[Any], float]:
    """The pieces to send, and the further time that their size allows for the reply."""
    try:
        whole = b"".join(map(pack_command, commands))
    except (TypeError, redis.DataError):
        plain: list[Command] = [
            tuple(bytes(word) if isinstance(word, bytearray) else word for word in command)
            for command in commands
        ]
        whole = b"".join(map(pack_command, plain))
    if (size := len(whole)) <= _PIECE_BYTES:
        return [whole], 0
    pieces = [memoryview(whole)[at : at + _PIECE_BYTES] for at in range(0, size, _PIECE_BYTES)]
    return pieces, size / _UPLOAD_BYTES_PER_S
