"""Listen, and run an application until a signal stops it."""

import logging
import signal
import socket
from contextlib import suppress
from functools import partial
from typing import Any, cast

import uvicorn
from starlette.types import ASGIApp

from gpucf.errors import InvalidInput
from gpucf.http.connections import KEEP_ALIVE_S, Connection, most_connections
from gpucf.http.server_options import ServerOptions

logger = logging.getLogger(__name__)

_BACKLOG = 2048
_GRACE_S = 20  # for requests in flight at a stop
_TICKS_PER_SWEEP = 10  # uvicorn ticks ten times a second
_KERNEL_UNSENT_BYTES = 1 << 17


class _Server(uvicorn.Server):
    async def on_tick(self, counter: int) -> bool:
        if counter % _TICKS_PER_SWEEP == 0:
            Connection.sweep(cast(set[Connection], self.server_state.connections))
        return await super().on_tick(counter)


def serve(app: ASGIApp, options: ServerOptions) -> None:
    is_v6 = ":" in options.host
    host = f"[{options.host}]" if is_v6 else options.host
    family = socket.AF_INET6 if is_v6 else socket.AF_INET
    try:
        listener = socket.create_server((options.host, options.port), family=family)
    except OSError as error:
        raise InvalidInput(f"cannot listen on {host}:{options.port}: {error.strerror}") from None
    # The kernel would take megabytes of a reply at a time, and a slow reader would look stalled.
    with suppress(OSError):
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NOTSENT_LOWAT, _KERNEL_UNSENT_BYTES)
    protocol: Any = partial(Connection, most=most_connections(), patience_s=options.read_timeout_s)
    config = uvicorn.Config(
        app,
        http=protocol,
        log_config=None,
        log_level="warning",
        access_log=False,  # URLs hold users' ids
        proxy_headers=False,
        server_header=False,
        ws="none",
        backlog=_BACKLOG,
        timeout_keep_alive=KEEP_ALIVE_S,
        timeout_graceful_shutdown=_GRACE_S,
    )
    logger.info("the console and the API are at http://%s:%d", host, listener.getsockname()[1])
    server = _Server(config)
    # Once it has stopped, uvicorn raises the signal again for the handler that it found.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, server.handle_exit)
    with listener:
        server.run([listener])
