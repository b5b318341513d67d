"""Run operations on a Redis server, with blocking I/O or with asyncio."""

import asyncio
import os
import weakref
from functools import cached_property
from typing import Any, Generic, NamedTuple, TypeVar, cast

import redis

from gpucf.errors import GpucfError, InvalidInput
from gpucf.store.endpoint import Endpoint
from gpucf.store.exchanges import Exchanges
from gpucf.store.operations import Command, Operation
from gpucf.store.waits import Steps, run_async, run_blocking

T = TypeVar("T")

RETRY_S = 15.0
MAX_CONNECTIONS = 32
_REDIS_PY_OPTIONS: dict[str, Any] = {"protocol": 2, "socket_timeout": 30.0}


class _Done(NamedTuple, Generic[T]):
    value: T


def _step(operation: Operation[T], replies: Any) -> list[Command] | _Done[T]:
    try:
        if isinstance(replies, GpucfError):
            return operation.throw(replies)
        return operation.send(replies)
    except StopIteration as stop:
        return _Done(stop.value)


class _BaseLink:
    """Safe to share between threads and event loops, and to use on both sides of a fork."""

    def __init__(
        self, url: str | None, retry_s: float = RETRY_S, max_connections: int = MAX_CONNECTIONS
    ) -> None:
        if not isinstance(max_connections, int) or max_connections < 1:
            raise InvalidInput("max_connections must be a whole number, and at least 1")
        self._endpoint = Endpoint(url)
        self._limits = retry_s, self._endpoint.max_connections or max_connections
        self._start()

    def _start(self) -> None:
        self._exchanges = exchanges = Exchanges(self._endpoint, *self._limits)
        weakref.finalize(self, exchanges.pool.close)  # the pool's thread keeps the pool alive

    def _replies(self, commands: list[Command]) -> Steps[list[Any]]:
        if self._exchanges.pool.pid != os.getpid():
            self._exchanges.pool.close()
            self._start()
        return self._exchanges.replies(commands)


class Link(_BaseLink):
    @cached_property
    def pool(self) -> redis.ConnectionPool:
        """Further connections to the same primary, for redis-py's own client."""
        if self._endpoint.sentinels:
            from gpucf.store.sentinels import PrimaryPool

            return PrimaryPool(self._endpoint, **_REDIS_PY_OPTIONS)
        return redis.ConnectionPool(**_REDIS_PY_OPTIONS | dict(self._endpoint.options))

    def run(self, operation: Operation[T]) -> T:
        step = _step(operation, None)
        while not isinstance(step, _Done):
            try:
                replies: object = self._exchange(step)
            except GpucfError as error:
                replies = error
            step = _step(operation, replies)
        return cast(T, step.value)

    def close(self) -> None:
        self._exchanges.pool.close()
        if "pool" in vars(self):
            self.pool.disconnect()

    def _exchange(self, commands: list[Command]) -> list[Any]:
        return run_blocking(self._replies(commands))


class AsyncLink(_BaseLink):
    async def run(self, operation: Operation[T], in_thread: bool = False) -> T:
        """`in_thread` keeps the work between round trips off the loop, where it may be long."""
        replies: object = None
        while True:
            if in_thread:
                step = await asyncio.to_thread(_step, operation, replies)
            else:
                step = _step(operation, replies)
            if isinstance(step, _Done):
                return cast(T, step.value)
            try:
                replies = await run_async(self._replies(step))
            except GpucfError as error:
                replies = error

    async def close(self) -> None:
        self._exchanges.pool.close()
