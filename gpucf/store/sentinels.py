"""Find the primary through Sentinel."""

import threading
import time
from typing import Any

import redis
from redis import exceptions
from redis.sentinel import Sentinel, SentinelConnectionPool

from gpucf.store.endpoint import Address, Endpoint

_ANSWER_S = 0.5  # then the next Sentinel is asked
_ASK_EVERY_S = 0.25  # a replaced primary takes writes for seconds, and then loses them


class Sentinels(Sentinel):
    """Cheap enough to ask before every command, and safe to share between threads."""

    def __init__(self, endpoint: Endpoint) -> None:
        limits = {"socket_timeout": _ANSWER_S, "socket_connect_timeout": _ANSWER_S, "protocol": 2}
        super().__init__(endpoint.sentinels, sentinel_kwargs=endpoint.sentinel_options | limits)
        self._name, self._lock = endpoint.primary_name, threading.Lock()
        self._primary: Address | None = None
        self._ask_at, self._is_doubted = 0.0, False

    def recent(self) -> Address | None:
        return self._primary if time.monotonic() < self._ask_at else None

    def discover_master(self, service_name: str = "") -> Address:
        """The last known primary serves while no Sentinel answers."""
        with self._lock:
            if (began := time.monotonic()) >= self._ask_at:
                pause_s = _ASK_EVERY_S
                try:
                    self._primary = self._ask()
                except exceptions.RedisError as error:
                    self._error = error
                    if self._primary:  # silent Sentinels must not take up most of the time
                        pause_s += 4 * (time.monotonic() - began)
                self._ask_at = time.monotonic() + pause_s
        if not self._primary:
            raise self._error
        return self._primary

    def doubt(self) -> bool:
        """Ask another next, as this one may be out of date. Says whether any has ever answered."""
        self._is_doubted = True
        self._ask_at -= _ASK_EVERY_S  # a replaced primary may be back at once, and take writes
        return self._primary is not None

    def close_idle(self) -> None:
        for sentinel in self.sentinels:
            sentinel.connection_pool.disconnect(inuse_connections=False)

    def _ask(self) -> Address:
        """Not by SENTINEL MASTERS, which names the old primary until all replicas have followed."""
        order, first, self._is_doubted = self.sentinels, int(self._is_doubted), False
        failures: list[Exception] = []
        for at in range(first, first + len(order)):
            self.sentinels = order[at:] + order[:at]
            try:
                command = "SENTINEL", "GET-MASTER-ADDR-BY-NAME", self._name
                if named := self.sentinels[0].execute_command(*command):
                    return named[0].decode(), int(named[1])
                raise exceptions.ResponseError(f"it knows no primary named {self._name!r}")
            except exceptions.RedisError as error:
                failures.append(error)
        causes = "; ".join(f"Sentinel: {str(error).rstrip('.')}" for error in failures)
        if all(isinstance(error, exceptions.AuthenticationError) for error in failures):
            raise exceptions.AuthenticationError(f"{causes}; see sentinel_password in the URL")
        raise exceptions.ConnectionError(causes)


class _PrimaryPool(SentinelConnectionPool):
    """Its base asks the Sentinels only for a new connection. A change closes the idle ones."""

    def get_connection(self, *args: Any, **options: Any) -> Any:
        self.get_master_address()  # type: ignore[no-untyped-call]
        return super().get_connection(*args, **options)


def blocking_pool(
    endpoint: Endpoint, sentinels: Sentinels | None, **changes: Any
) -> redis.ConnectionPool:
    options = endpoint.pool_options(redis) | changes
    if not sentinels:
        return redis.ConnectionPool(**options)
    is_tls = options.pop("connection_class") is redis.SSLConnection
    return _PrimaryPool(endpoint.primary_name, sentinels, ssl=is_tls, **options)  # type: ignore[no-untyped-call]
