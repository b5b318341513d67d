"""Who may ask. Every request passes here before its body is read."""

import re
from functools import lru_cache
from hashlib import sha256
from hmac import compare_digest

from pydantic import SecretStr
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from gpucf.http.failures import failure
from gpucf.http.links import routed_path
from gpucf.http.server_options import ServerOptions, is_loopback

MAY_WRITE = "gpucf.may_write"  # the key in the scope

_PROBES = ("/healthz", "/readyz")
_PAGES = re.compile(r"/(docs|openapi\.json|assets/.*)?")  # the same for everyone, with no data
_HOST = re.compile(r"(?:\[(.+)\]|([^:]+))(?::\d+)?")
_POLICY = (
    b"default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    b"connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    b"require-trusted-types-for 'script'"
)
_DATA_HEADERS = (
    (b"cache-control", b"no-store"),
    (b"cross-origin-resource-policy", b"same-origin"),
    (b"x-content-type-options", b"nosniff"),
)
_PAGE_HEADERS = (*_DATA_HEADERS, (b"content-security-policy", _POLICY))
# Swagger UI's style sheet holds its icons.
_DOCS_HEADERS = (
    *_DATA_HEADERS,
    (b"content-security-policy", _POLICY.replace(b"img-src 'self'", b"img-src 'self' data:")),
)


class Guard:
    def __init__(self, app: ASGIApp, options: ServerOptions) -> None:
        self._app = app
        self._writer, self._reader = _digest(options.token), _digest(options.read_token)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        path = scope["path"] = routed_path(scope)
        is_page = _PAGES.fullmatch(path) is not None

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                of_page = _DOCS_HEADERS if path == "/docs" else _PAGE_HEADERS
                added = of_page if is_page else _DATA_HEADERS
                message["headers"] = [*message["headers"], *added]
            await send(message)

        app = self._app
        try:
            scope[MAY_WRITE] = path not in _PROBES and self._admit(dict(scope["headers"]), is_page)
        except HTTPException as refusal:
            app = failure(refusal)
        return await app(scope, receive, send_with_headers)

    def _admit(self, headers: dict[bytes, bytes], is_page: bool) -> bool:
        """Refuse the caller, or say whether it may write."""
        if self._writer or self._reader:
            return not is_page and self._check_token(headers.get(b"authorization", b""))
        host = headers.get(b"host", b"")
        if not _names_this_machine(host):  # a hostile name can be pointed at 127.0.0.1
            raise HTTPException(403, "with no token set, the Host must be localhost or 127.0.0.1")
        is_own = headers.get(b"sec-fetch-site", b"none") in (b"none", b"same-origin")
        if not is_page and not (is_own and headers.get(b"origin") in (None, b"http://" + host)):
            raise HTTPException(403, "another site's page may not call this server")
        return True

    def _check_token(self, authorization: bytes) -> bool:
        scheme, _, token = authorization.partition(b" ")
        given = sha256(token.strip()).digest()  # equal lengths, so timing tells nothing
        writes, reads = compare_digest(given, self._writer), compare_digest(given, self._reader)
        if scheme.lower() != b"bearer" or not (writes or reads):
            cause = "the token is wrong" if token else "this server needs a token"
            message = f"{cause}; send the header `Authorization: Bearer TOKEN`"
            raise HTTPException(401, message, {"WWW-Authenticate": "Bearer"})
        return writes


def _digest(token: SecretStr | None) -> bytes:
    return sha256(token.get_secret_value().encode()).digest() if token else b""


@lru_cache(maxsize=16)
def _names_this_machine(host: bytes) -> bool:
    parts = _HOST.fullmatch(host.decode("latin-1"))
    return parts is not None and is_loopback(parts[1] or parts[2])
