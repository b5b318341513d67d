"""Bounds on what a connection may hold, and for how long. uvicorn's protocol sets almost none."""

import asyncio
import resource
import sys
from collections.abc import Iterable
from contextlib import suppress
from time import monotonic
from typing import Any, cast

from starlette.exceptions import HTTPException
from uvicorn.protocols.http.httptools_impl import STATUS_LINE, HttpToolsProtocol

from gpucf.errors import Overloaded
from gpucf.http.failures import failure

KEEP_ALIVE_S = 620  # a load balancer must be the one to close, and Google's waits 600 s

_LARGEST_HEAD_BYTES = 1 << 20
_ALL_HEADS_BYTES = 32 << 20
_SMALL_HEAD_BYTES = 1 << 14  # these are let off the total
_MOST_PIPELINED = 1024
_WANTED_FILES = 20_000
_SPARE_FILES = 64


def most_connections() -> int:
    """Raises this process's limit on open files. A request may need a second one, for Redis."""
    soft, hard = (
        sys.maxsize if limit == resource.RLIM_INFINITY else limit
        for limit in resource.getrlimit(resource.RLIMIT_NOFILE)
    )
    if soft < (wanted := min(hard, _WANTED_FILES)):
        with suppress(OSError, ValueError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, wanted))
            soft = wanted
    return max(1, (min(soft, _WANTED_FILES) - _SPARE_FILES) // 2)


class Connection(HttpToolsProtocol):
    """Requests only note the time, and `sweep` judges it: timers of their own would slow them.

    While a request is being answered, its body is left to `Bodies`.
    """

    def __init__(self, *, most: int, patience_s: float, **others: Any) -> None:
        super().__init__(**others)
        self._most, self._patience_s = most, patience_s
        self._answered_at = self._taken_at = monotonic()
        self._begun_at: float | None = self._answered_at  # None between requests
        self._in_body = False
        self._head_bytes = 0  # trailers too
        self._unsent_bytes = 0

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        if len(self.connections) > self._most and not self._close_the_longest_idle():
            self._refuse(Overloaded(f"all {self._most:,} connections are in use; try again"))

    def data_received(self, data: bytes | memoryview) -> None:
        if self._begun_at is None:
            self._begun_at = monotonic()
        self._head_bytes += len(data)
        super().data_received(data)
        if self._head_bytes > _LARGEST_HEAD_BYTES and not self.transport.is_closing():
            self.send_400_response("The request's headers are too large.")
        elif len(self.pipeline) > _MOST_PIPELINED:
            self.transport.abort()

    def on_headers_complete(self) -> None:
        self._in_body, self._head_bytes = True, 0
        super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._head_bytes = 0
        super().on_body(body)

    def on_message_complete(self) -> None:
        self._in_body, self._head_bytes, self._begun_at = False, 0, None
        super().on_message_complete()

    def on_response_complete(self) -> None:
        self._answered_at = monotonic()
        super().on_response_complete()

    def resume_writing(self) -> None:
        self._taken_at = monotonic()
        super().resume_writing()

    @staticmethod
    def sweep(connections: Iterable["Connection"]) -> None:
        """Close those that have kept the server waiting, or hold too much between them."""
        now, head_bytes = monotonic(), 0
        for connection in list(connections):
            connection._close_if_overdue(now)
            if connection._head_bytes > _SMALL_HEAD_BYTES and connection._is_idle():
                head_bytes += connection._head_bytes
                if head_bytes > _ALL_HEADS_BYTES:
                    connection._refuse(Overloaded("too many large headers are arriving; try again"))

    def _close_if_overdue(self, now: float) -> None:
        unsent = self.transport.get_write_buffer_size()
        if not self._unsent_bytes or unsent < self._unsent_bytes:
            self._taken_at = now
        self._unsent_bytes = unsent
        if now - self._taken_at > self._patience_s:
            self.transport.abort()  # `close` would wait for the reader
        elif self._is_idle():
            allowed_s = KEEP_ALIVE_S if self._begun_at is None else self._patience_s
            if now - max(self._answered_at, self._begun_at or 0) <= allowed_s:
                return
            if self._head_bytes and not self._in_body:
                message = f"the request's headers did not arrive in {self._patience_s:g} s"
                self._refuse(HTTPException(408, message))
            else:  # nothing was asked, or this is the rest of a body that has had its answer
                self.transport.close()

    def _is_idle(self) -> bool:
        """Whether it is open, and owed nothing."""
        is_answered = self.cycle is None or self.cycle.response_complete
        transport = self.transport
        return is_answered and not (transport.is_closing() or transport.get_write_buffer_size())

    def _close_the_longest_idle(self) -> bool:
        """Several at once, so that the search is rare."""
        others = cast(set[Connection], self.connections - {self})
        idle = sorted(filter(Connection._is_idle, others), key=lambda other: other._answered_at)
        for connection in idle[: 1 + self._most // 32]:
            connection.transport.close()
            self.connections.discard(connection)
        return bool(idle)

    def _refuse(self, error: Exception) -> None:
        reply = failure(error)
        headers = [*reply.raw_headers, (b"connection", b"close")]
        head = STATUS_LINE[reply.status_code] + b"".join(b"%s: %s\r\n" % pair for pair in headers)
        self.transport.write(head + b"\r\n" + reply.body)
        self.transport.close()
