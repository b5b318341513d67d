"""Receive request bodies, within bounds on the size of each, on their total and on their pace."""

import asyncio

from starlette.exceptions import HTTPException
from starlette.requests import Request

from gpucf.errors import InvalidInput, Overloaded
from gpucf.http.replies import JSON
from gpucf.http.server_options import ServerOptions

_LARGEST_AT_ONCE = 4  # the total, in bodies of the largest size
_SMALL_BYTES = 1 << 16  # never refused for the total; uvicorn buffers this much unasked
_SLOWEST_BYTES_PER_S = 1 << 14


class Bodies:
    def __init__(self, options: ServerOptions) -> None:
        self._most_mib = options.max_body_mib
        self._patience_s = options.read_timeout_s
        self._held_bytes = 0

    async def read(self, request: Request, kind: str = JSON) -> bytearray:
        """The body counts until `release`."""
        if kind == JSON and request.scope["query_string"]:
            raise InvalidInput("a POST takes its arguments in a JSON body, not in the URL")
        body = bytearray()
        try:
            await self._receive(request, body, kind)
        except BaseException:
            self.release(body)
            raise
        return body

    def release(self, body: bytearray) -> None:
        self._held_bytes -= _counted(len(body))
        body.clear()  # a traceback may keep it until the next garbage collection

    async def _receive(self, request: Request, body: bytearray, kind: str) -> None:
        headers = dict(request.scope["headers"])
        self._check_size(int(headers.get(b"content-length", 0)))
        media_type = headers.get(b"content-type", b"").partition(b";")[0].strip().lower()
        clock = asyncio.get_running_loop().time
        due = clock() + self._patience_s
        try:
            while True:
                async with asyncio.timeout_at(due):
                    message = await request.receive()
                if message["type"] == "http.disconnect":
                    raise HTTPException(400, "the body was cut short")
                chunk = message.get("body", b"")
                # Another site's page can send a form or plain text with no question asked.
                if (chunk or media_type) and media_type != kind.encode():
                    raise HTTPException(415, f"send the header `Content-Type: {kind}`")
                self._add(body, chunk)
                if not message.get("more_body"):
                    return
                # Bytes buy time, so a drip runs out of it. A fast start cannot save any up.
                due = min(due + len(chunk) / _SLOWEST_BYTES_PER_S, clock() + self._patience_s)
        except TimeoutError:
            cause = (
                f"the body stalled for {self._patience_s:g} s, "
                f"or came at under {_SLOWEST_BYTES_PER_S >> 10} KiB a second"
            )
            raise HTTPException(408, cause, {"Connection": "close"}) from None

    def _add(self, body: bytearray, chunk: bytes) -> None:
        size = len(body) + len(chunk)
        self._check_size(size)
        added, total_mib = _counted(size) - _counted(len(body)), _LARGEST_AT_ONCE * self._most_mib
        if self._held_bytes + added > total_mib << 20:
            raise Overloaded(
                f"the server has no room for this body among the {total_mib} MiB that it holds "
                f"at once; try again, or send parts of up to {_SMALL_BYTES >> 10} KiB"
            )
        body += chunk
        self._held_bytes += added

    def _check_size(self, size: int) -> None:
        if size > self._most_mib << 20:
            advice = "send it in parts, or raise --max-body-mib"
            raise HTTPException(413, f"the body is over {self._most_mib} MiB; {advice}")


def _counted(size: int) -> int:
    return size if size > _SMALL_BYTES else 0
