"""One connection, which any thread or event loop can use in its turn.

redis-py opens the socket. Its own reads and writes are not used, since they belong to one event
loop, and time a whole transfer where only silence should count.
"""

import os
import socket
import ssl
import time
from contextlib import suppress
from typing import Any

import hiredis
import redis
from redis import exceptions
from redis.connection import DefaultParser

from gpucf.store.endpoint import Address, Options, unconnected
from gpucf.store.faults import Silence, is_passing, refuse_cluster
from gpucf.store.operations import Command
from gpucf.store.waits import Ready, Steps, run_blocking

_CONNECT_S = 5.0
_READ_BYTES = 1 << 16  # more than a TLS record, so that none is left half read
_MOST_UNSENT_BYTES = 1 << 17
_SERVER_BYTES_PER_S = 16 << 20  # Redis is silent while it stores a large command
_WOULD_BLOCK = (BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError)
# Every cluster node refuses keys of two slots. INFO, HELLO and CLUSTER may be denied or missing.
_CLUSTER_PROBE = ("EXISTS", "gpucf:a", "gpucf:b")


class Connection:
    """It begins closed, closes itself on any fault, and can be opened again."""

    def __init__(self) -> None:
        self.address: Address | None = None  # if it was given apart from the options
        self.opened_at = self.idle_since = 0.0
        self._socket: socket.socket | None = None

    def __del__(self) -> None:
        if self._socket is not None:
            self._socket.close()

    @property
    def is_open(self) -> bool:
        return self._socket is not None

    def is_usable(self) -> bool:
        """Between exchanges, there is something to read only if the server has hung up."""
        return self._socket is not None and not Ready(self._socket.fileno(), 0).block()

    def open(self, options: Options, limit_s: float, address: Address | None = None) -> None:
        """Connect and log in. This blocks."""
        self.close()
        self.address, self.opened_at = address, time.monotonic()
        self._opener = opener = unconnected(
            {**options, "host": address[0], "port": address[1]} if address else options,
            socket_connect_timeout=min(options.get("socket_connect_timeout", _CONNECT_S), limit_s),
            redis_connect_func=lambda _: None,  # `_greet` takes the place of its handshake
        )
        opener.connect()  # type: ignore[no-untyped-call]
        self._reader = hiredis.Reader(exceptions.InvalidResponse, DefaultParser.parse_error)
        self._buffer = bytearray(_READ_BYTES)
        self._socket = _tuned(opener)
        try:
            self._greet(options, max(self.opened_at + limit_s - time.monotonic(), limit_s / 4))
        except BaseException:
            self.close()
            raise

    def exchange(
        self, commands: list[Command], limit_s: float, block_s: float = 0
    ) -> Steps[list[Any]]:
        """The replies, with lasting refusals among them. `limit_s` bounds each silence."""
        assert self._socket is not None
        try:
            packed = b"".join(map(self._packed, commands))
            yield from _send(self._socket, packed, limit_s)
            wait_s = limit_s + block_s + len(packed) / _SERVER_BYTES_PER_S
            readable, replies = Ready(self._socket.fileno(), wait_s), []
            for _ in commands:
                while (reply := self._reader.gets()) is False:
                    if not (yield readable):
                        raise Silence(limit_s)
                    self._receive(self._socket)
                if isinstance(reply, Exception) and not _is_lasting_refusal(reply):
                    raise reply
                replies.append(reply)
        except BaseException:
            self.close()  # unread replies must not reach the next caller
            raise
        return replies

    def interrupt(self) -> None:
        """From any thread: make the exchange in progress, or the next, find the server gone."""
        if (held := self._socket) is not None:
            with suppress(OSError):  # SSLSocket's own would take TLS off under the other thread
                socket.socket.shutdown(held, socket.SHUT_RDWR)

    def close(self) -> None:
        if (held := self._socket) is not None:
            if self._opener.pid == os.getpid():  # a forked child may hold the socket open
                self.interrupt()
            self._socket = None
            held.close()

    def _greet(self, options: Options, limit_s: float) -> None:
        """In one write, since a full server says so and hangs up, which would fail a second."""
        user, password = options.get("username"), options.get("password") or ""
        commands: list[Command] = []
        if user or password:
            commands.append(("AUTH", user, password) if user else ("AUTH", password))
        if db := options.get("db"):
            commands.append(("SELECT", db))
        if name := options.get("client_name"):
            commands.append(("CLIENT", "SETNAME", name))
        *replies, probed = run_blocking(self.exchange([*commands, _CLUSTER_PROBE], limit_s))
        refuse_cluster(probed)
        for command, reply in zip(commands, replies, strict=True):
            if isinstance(reply, Exception):
                if "unknown command" in str(reply):  # Redis quotes the arguments
                    reply = exceptions.ResponseError(f"it does not know the command {command[0]}")
                raise reply

    def _packed(self, command: Any) -> Any:
        try:
            return hiredis.pack_command(command)
        except TypeError:  # as for a bytearray
            return b"".join(self._opener.pack_command(*command))  # type: ignore[no-untyped-call]

    def _receive(self, held: socket.socket) -> None:
        try:
            size = held.recv_into(self._buffer)
        except _WOULD_BLOCK:  # part of a TLS record
            return
        if not size:
            raise exceptions.ConnectionError("the server closed the connection")
        self._reader.feed(self._buffer, 0, size)  # type: ignore[arg-type]


def _tuned(opener: redis.Connection) -> socket.socket:
    held: socket.socket | None = opener._sock
    assert held is not None
    opener._sock = None
    held.setblocking(False)
    # Otherwise megabytes would wait in the kernel, and a slow upload would look like silence.
    with suppress(OSError, AttributeError):
        held.setsockopt(socket.IPPROTO_TCP, socket.TCP_NOTSENT_LOWAT, _MOST_UNSENT_BYTES)
    return held


def _send(held: socket.socket, packed: bytes, limit_s: float) -> Steps[None]:
    unsent = memoryview(packed)
    while unsent:
        try:
            unsent = unsent[held.send(unsent) :]
        except _WOULD_BLOCK as error:
            to_write = not isinstance(error, ssl.SSLWantReadError)
            if not (yield Ready(held.fileno(), limit_s, to_write)):
                raise Silence(limit_s) from None
        except ConnectionError:
            return  # the server may have said why it hung up


def _is_lasting_refusal(error: Exception) -> bool:
    return isinstance(error, exceptions.ResponseError) and not is_passing(error)
