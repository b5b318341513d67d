"""Find the primary through Sentinel."""

import time
from contextlib import suppress
from typing import Any

from redis import RedisError, exceptions
from redis.sentinel import Sentinel, SentinelConnectionPool

from gpucf.store.connection import Connection
from gpucf.store.endpoint import Address, Endpoint, Options, shown
from gpucf.store.faults import NoPrimary
from gpucf.store.waits import run_blocking

_ANSWER_S = 1.0  # then the next Sentinel is asked


class Sentinels:
    """Safe to share between threads.

    redis-py's `Sentinel` has no overall time limit, and reads SENTINEL MASTERS, which names the
    old primary until the other replicas have all followed the new one.
    """

    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint
        self._order = tuple(endpoint.sentinels)
        self._kept: dict[Address, Connection] = {}
        self._named: Address | None = None

    def connect(self, connection: Connection, limit_s: float) -> None:
        """Open it to the primary, or to the last known one while no Sentinel answers."""
        deadline, asked = time.monotonic() + limit_s, self._order[0]
        try:
            asked, address = self._ask(limit_s * 3 / 4)
        except RedisError:
            if self._named is None:
                raise
            address = self._named
        try:
            left_s = max(deadline - time.monotonic(), limit_s / 4)
            connection.open(self._endpoint.options, left_s, address)
            [hello] = run_blocking(connection.exchange([("HELLO", 2)], left_s))
            if isinstance(hello, list) and hello[hello.index(b"role") + 1] != b"master":
                connection.close()
                raise NoPrimary("it is a replica")
        except (exceptions.AuthenticationError, exceptions.ResponseError):
            raise
        except (RedisError, OSError) as error:
            self._put_last(asked)  # it may be cut off from the others, and behind the times
            raise NoPrimary(f"Sentinel names {shown(address)}: {error}") from None

    def primary(self) -> Address | None:
        """None if no Sentinel answers."""
        with suppress(RedisError):
            return self._ask(2 * _ANSWER_S)[1]
        return None

    def close(self) -> None:
        with suppress(KeyError):
            while True:
                self._kept.popitem()[1].close()

    def _ask(self, limit_s: float) -> tuple[Address, Address]:
        """The first Sentinel that answers, and the primary that it names."""
        deadline, causes, are_refusals = time.monotonic() + limit_s, [], True
        for sentinel in self._order:
            if (left_s := deadline - time.monotonic()) <= 0:
                break
            try:
                named = self._named = self._ask_one(sentinel, min(left_s, _ANSWER_S, limit_s / 2))
            except (RedisError, OSError) as error:
                self._put_last(sentinel)
                causes.append(f"Sentinel {shown(sentinel)}: {str(error).rstrip('.')}")
                are_refusals &= isinstance(error, exceptions.AuthenticationError)
            else:
                return sentinel, named
        if causes and are_refusals:
            raise exceptions.AuthenticationError(f"{causes[0]}; see sentinel_password in the URL")
        raise exceptions.ConnectionError("; ".join(causes))

    def _ask_one(self, sentinel: Address, limit_s: float) -> Address:
        name = self._endpoint.primary_name
        connection = self._kept.pop(sentinel, None) or Connection()
        if not connection.is_usable():
            connection.open(self._endpoint.sentinel_options, limit_s, sentinel)
        asking = connection.exchange([("SENTINEL", "GET-MASTER-ADDR-BY-NAME", name)], limit_s)
        [reply] = run_blocking(asking)
        if self._kept.setdefault(sentinel, connection) is not connection:
            connection.close()
        if isinstance(reply, Exception):
            raise reply
        if not reply:
            raise exceptions.ResponseError(f"it knows no primary named {name!r}")
        return reply[0].decode(), int(reply[1])

    def _put_last(self, sentinel: Address) -> None:
        self._order = (*(other for other in self._order if other != sentinel), sentinel)


class PrimaryPool(SentinelConnectionPool):
    """For redis-py's own client. Its base asks the Sentinels only for a new connection."""

    def __init__(self, endpoint: Endpoint, **changes: Any) -> None:
        own = _with_ssl_flag(endpoint.sentinel_options) | {"protocol": 2}
        own["socket_timeout"] = own["socket_connect_timeout"] = _ANSWER_S
        super().__init__(  # type: ignore[no-untyped-call]
            endpoint.primary_name,
            Sentinel(endpoint.sentinels, sentinel_kwargs=own),
            **_with_ssl_flag(endpoint.options) | changes,
        )

    def get_connection(self, *_: Any, **__: Any) -> Any:
        with suppress(RedisError):  # a change closes the idle connections
            self.get_master_address()  # type: ignore[no-untyped-call]
        return super().get_connection()


def _with_ssl_flag(options: Options) -> dict[str, Any]:
    changed = dict(options)
    changed["ssl"] = changed.pop("connection_class", None) is not None
    return changed
