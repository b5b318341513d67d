"""Listen, and run an application until a signal stops it."""

import logging
import signal
import socket

import uvicorn
from starlette.types import ASGIApp
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from gpucf.errors import InvalidInput
from gpucf.http.options import ServerOptions

logger = logging.getLogger(__name__)

_BACKLOG = 2048
_GRACE_S = 20  # for requests in flight at a stop
_KEEP_ALIVE_S = 75  # longer than load balancers keep an idle connection
_LARGEST_HEAD_BYTES = 1 << 20


class _BoundedProtocol(HttpToolsProtocol):
    """uvicorn's own buffers a request line and headers of any size, before a token is checked."""

    _head_bytes: int | None = 0  # None while a body is read

    def data_received(self, data: bytes) -> None:
        super().data_received(data)
        if self._head_bytes is not None and not self.transport.is_closing():
            self._head_bytes += len(data)
            if self._head_bytes > _LARGEST_HEAD_BYTES:
                self.send_400_response("The request's headers are too large.")

    def on_headers_complete(self) -> None:
        self._head_bytes = None
        super().on_headers_complete()

    def on_message_complete(self) -> None:
        self._head_bytes = 0
        super().on_message_complete()


def serve(app: ASGIApp, options: ServerOptions) -> None:
    is_v6 = ":" in options.host
    host = f"[{options.host}]" if is_v6 else options.host
    family = socket.AF_INET6 if is_v6 else socket.AF_INET
    try:
        listener = socket.create_server((options.host, options.port), family=family)
    except OSError as error:
        raise InvalidInput(f"cannot listen on {host}:{options.port}: {error.strerror}") from None
    config = uvicorn.Config(
        app,
        http=_BoundedProtocol,
        log_config=None,
        log_level="warning",
        access_log=False,  # URLs hold users' ids
        proxy_headers=False,
        server_header=False,
        ws="none",
        backlog=_BACKLOG,
        timeout_keep_alive=_KEEP_ALIVE_S,
        timeout_graceful_shutdown=_GRACE_S,
    )
    logger.info("the console and the API are at http://%s:%d", host, listener.getsockname()[1])
    server = uvicorn.Server(config)
    # Once it has stopped, uvicorn raises the signal again for the handler that it found.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, server.handle_exit)
    with listener:
        server.run([listener])
