"""Run operations on a Redis server, with blocking I/O or with asyncio."""

import asyncio
import os
import weakref
from collections.abc import AsyncIterator
from functools import cached_property
from typing import Any, TypeVar

import redis

from gpucf.errors import GpucfError, InvalidInput
from gpucf.store.endpoint import Endpoint
from gpucf.store.operations import Command, Operation
from gpucf.store.pools import AsyncExchanges, BlockingExchanges
from gpucf.store.sentinels import Sentinels, blocking_pool

T = TypeVar("T")

RETRY_S = 15.0
MAX_CONNECTIONS = 32


def _step(operation: Operation[T], replies: Any) -> list[Command] | tuple[T]:
    """The next commands, or else the result."""
    try:
        if isinstance(replies, GpucfError):
            return operation.throw(replies)
        return operation.send(replies)
    except StopIteration as stop:
        return (stop.value,)


class _BaseLink:
    """Safe to share between threads and event loops, and to use on both sides of a fork.

    Each process, and each loop, has connections of its own.
    """

    def __init__(
        self, url: str | None, retry_s: float = RETRY_S, max_connections: int = MAX_CONNECTIONS
    ) -> None:
        if not isinstance(max_connections, int) or max_connections < 1:
            raise InvalidInput("max_connections must be a whole number, and at least 1")
        self._endpoint = Endpoint(url)
        self._limits = retry_s, self._endpoint.max_connections or max_connections
        self._start()

    def _start(self) -> None:
        raise NotImplementedError


class Link(_BaseLink):
    @cached_property
    def pool(self) -> redis.ConnectionPool:
        """Further connections to the same primary, for redis-py's own client."""
        sentinels = Sentinels(self._endpoint) if self._endpoint.sentinels else None
        timeout_s = self._endpoint.options.get("socket_timeout", 30.0)
        return blocking_pool(self._endpoint, sentinels, socket_timeout=timeout_s)

    def run(self, operation: Operation[T]) -> T:
        step = _step(operation, None)
        while isinstance(step, list):
            try:
                replies: object = self._exchange(step)
            except GpucfError as error:
                replies = error
            step = _step(operation, replies)
        return step[0]

    def close(self) -> None:
        self._exchanges.close()
        if "pool" in vars(self):
            self.pool.disconnect()

    def _start(self) -> None:
        self._exchanges = BlockingExchanges(self._endpoint, *self._limits)
        weakref.finalize(self, self._exchanges.close)

    def _exchange(self, commands: list[Command]) -> list[Any]:
        if self._exchanges.pid != os.getpid():
            self._start()
        try:
            self._exchanges.replies(commands).send(None)
        except StopIteration as stop:
            replies: list[Any] = stop.value
        return replies


class AsyncLink(_BaseLink):
    async def run(self, operation: Operation[T], in_thread: bool = False) -> T:
        """`in_thread` keeps the work between round trips off the loop, where it may be long."""
        replies: object = None
        while True:
            if in_thread:
                step = await asyncio.to_thread(_step, operation, replies)
            else:
                step = _step(operation, replies)
            if isinstance(step, tuple):
                return step[0]
            try:
                replies = await (await self._exchanges()).replies(step)
            except GpucfError as error:
                replies = error

    async def close(self) -> None:
        await (await self._exchanges()).close()

    def _start(self) -> None:
        self._by_loop: dict[asyncio.AbstractEventLoop, tuple[AsyncExchanges, object]] = {}

    async def _exchanges(self) -> AsyncExchanges:
        if (loop := asyncio.get_running_loop()) not in self._by_loop:
            for ended in [other for other in list(self._by_loop) if other.is_closed()]:
                self._by_loop.pop(ended, None)
            closer = _closed_with_loop(AsyncExchanges(self._endpoint, *self._limits))
            self._by_loop[loop] = await anext(closer), closer
        return self._by_loop[loop][0]


async def _closed_with_loop(exchanges: AsyncExchanges) -> AsyncIterator[AsyncExchanges]:
    """A loop ends an unfinished generator when it shuts down, or when the generator is dropped."""
    try:
        yield exchanges
    finally:
        await exchanges.close()
