"""What a Redis URL says."""

import re
from types import ModuleType
from typing import Any
from urllib.parse import unquote, urlsplit

import redis
from redis.connection import parse_url, to_bool

from gpucf.errors import InvalidInput
from gpucf.store.address import resolve_url

Address = tuple[str, int]

_SENTINEL_PORT = 26379
_SENTINEL_URL = r"(?i)(rediss?)\+sentinel://([^/?#]*@)?([^/?#@]+)/([^/?#@]+)(/\d*)?(\?[^#]*)?"
# An app's URL may hold these, but operations parse RESP2 bytes, and links do the retrying.
_IGNORED = ("protocol", "decode_responses", "retry_on_timeout", "retry_on_error")
# CLIENT SETINFO would be a second write, which loses what a full server says as it hangs up.
_UNNAMED = ("driver_info",) if hasattr(redis, "DriverInfo") else ("lib_name", "lib_version")
_BAD_URL = (
    "the Redis URL must look like redis://[user:password@]host:port/db, rediss://..., "
    "unix:///path or redis+sentinel://[user:password@]host:port,host:port/name/db, with special "
    "characters in the password percent-encoded"
)


class Endpoint:
    """One server, or else the `primary_name` to ask the `sentinels` for."""

    def __init__(self, url: str | None) -> None:
        self.sentinels: list[Address] = []
        self.primary_name = ""
        self.sentinel_options: dict[str, Any] = {}
        try:
            self.options = self._parse(resolve_url(url))
            self.max_connections: int | None = self.options.pop("max_connections", None)
            if self.max_connections is not None and self.max_connections < 1:
                raise ValueError
            redis.ConnectionPool(**self.pool_options(redis)).make_connection()  # checks the query
        except (ValueError, TypeError, AttributeError, redis.RedisError):
            raise InvalidInput(_BAD_URL) from None

    def __str__(self) -> str:
        """Never with a password."""
        own = self.options.get("host", "localhost"), self.options.get("port", 6379)
        hosts = ",".join(f"{host}:{port}" for host, port in self.sentinels or [own])
        return self.options.get("path") or f"{hosts}/{self.primary_name}".removesuffix("/")

    def pool_options(self, library: ModuleType) -> dict[str, Any]:
        """For `redis` or `redis.asyncio`. The links keep to their own cap on connections."""
        kind = getattr(library, self.options.get("connection_class", redis.Connection).__name__)
        fixed = {"connection_class": kind, "protocol": 2, "max_connections": 1 << 30}
        return self.options | fixed | dict.fromkeys(_UNNAMED)

    def _parse(self, url: str) -> dict[str, Any]:
        if "+sentinel" not in url.partition(":")[0].lower():
            return _options(url)
        if not (parts := re.fullmatch(_SENTINEL_URL, url)):
            raise ValueError
        scheme, login, hosts, name, db, query = parts.groups("")
        self.primary_name = unquote(name)
        self.sentinels = [_address(host) for host in hosts.split(",")]
        options = _options(f"{scheme}://{login}{db}{query}")
        own = {key: options.pop(f"sentinel_{key}", None) for key in ("username", "password")}
        if to_bool(options.pop("sentinel_ssl", scheme.lower() == "rediss")):
            tls = {key: value for key, value in options.items() if key.startswith("ssl_")}
            own |= _checking_host(tls) | {"ssl": True}
        self.sentinel_options = own
        return options


def _options(url: str) -> dict[str, Any]:
    parts = urlsplit(url)
    # Past an unencoded / ? or #, part of a password would be taken for the host, and shown.
    is_bare_path = parts.scheme == "unix" and not parts.netloc
    if not is_bare_path and "@" in parts.path + parts.query + parts.fragment:
        raise ValueError
    options = {key: value for key, value in parse_url(url).items() if key not in _IGNORED}
    return _checking_host(options) if parts.scheme == "rediss" else options


def _checking_host(tls: dict[str, Any]) -> dict[str, Any]:
    """Before 6.0, redis-py accepts another host's certificate unless it is told not to."""
    checks = tls.get("ssl_cert_reqs") != "none" and tls.get("ssl_check_hostname", True)
    return tls | {"ssl_check_hostname": checks}


def _address(text: str) -> Address:
    parts = urlsplit(f"//{text}")
    if not parts.hostname:
        raise ValueError
    return parts.hostname, parts.port or _SENTINEL_PORT
