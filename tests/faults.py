"""Faults for a worker's prelude, and a proxy that loses replies."""

import os
import random
import socket
import threading
from contextlib import suppress
from pathlib import Path

import hiredis
import redis

from gpucf.store.link import Link
from gpucf.store.pools import BlockingExchanges

MANY_SHARDS = "import gpucf_workers.planning as p, tests.faults as f; p.cuts = f.many_cuts\n"
_HANDSHAKE = (b"AUTH", b"CLIENT", b"EXISTS", b"HELLO")


def many_cuts(work, _):
    return {kind: (8, bool(each.neighbours)) for kind, each in work.items()}


def step_of(command):
    """The Lua function that a command calls, or else the command's own name."""
    step = command[3] if command[0] in ("EVALSHA", b"EVALSHA") else command[0]
    return step.decode() if isinstance(step, bytes) else step


def signal_after(step, number, nth=1):
    """A prelude. The worker signals itself on the n-th reply to that step that is not empty."""
    return f"from tests.faults import plant; plant({step!r}, {int(number)}, {nth})\n"


def plant(step, number, nth):
    exchange, count = Link._exchange, 0

    def watched(link, commands):
        nonlocal count
        replies = exchange(link, commands)
        is_empty = isinstance(replies[-1], Exception) or (step == "claim" and not replies[-1])
        if step_of(commands[-1]) == step and not is_empty:
            count += 1
            if count == nth:
                os.kill(os.getpid(), number)
        return replies

    Link._exchange = watched


def lose_replies_while(path):
    """While the file exists, three replies in ten never reach this process's blocking links."""
    round_trip = BlockingExchanges._round_trip

    async def lossy(*arguments):
        replies = await round_trip(*arguments)
        if random.random() < 0.3 and Path(path).exists():
            raise redis.ConnectionError("the reply was lost")
        return replies

    BlockingExchanges._round_trip = lossy


class Proxy:
    """Passes commands to a server. Where `cuts(command)` says so, it hangs up before the reply."""

    def __init__(self, server, cuts):
        path = server.folder / f"proxy-{id(self)}.sock"
        self.url = f"unix://{path}"
        self.cuts = cuts
        self._server = server
        self._listener = socket.create_server(str(path), family=socket.AF_UNIX)
        threading.Thread(target=self._accept, daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                near, _ = self._listener.accept()
                threading.Thread(target=self._relay, args=(near,), daemon=True).start()

    def _relay(self, near):
        with suppress(OSError), near, socket.socket(socket.AF_UNIX) as far:
            far.connect(str(self._server.socket))
            replies = _messages(far)
            for command, _ in _messages(near):
                far.sendall(hiredis.pack_command(tuple(command)))
                _, reply = next(replies, (None, None))
                if reply is None or (command[0] not in _HANDSHAKE and self.cuts(command)):
                    return
                near.sendall(reply)


def _messages(connection):
    """Each parsed message, with the bytes that came since the last."""
    reader, raw = hiredis.Reader(), b""
    while received := connection.recv(1 << 20):
        reader.feed(received)
        raw += received
        while (message := reader.gets()) is not False:
            yield message, raw
            raw = b""


class EveryRoundTripOnce:
    """For `Proxy`: lose every reply the first time, so that Redis runs everything twice."""

    def __init__(self):
        self.commands = []
        self._repeating = set()

    def __call__(self, command):
        self.commands.append(command)
        if command[0] in (b"MULTI", b"HSET", b"EXPIRE"):  # their round trip ends with EXEC
            return False
        self._repeating ^= {tuple(command)}
        return tuple(command) in self._repeating
