"""Round trips on redis-py's pools, blocking and asyncio. Only silence times out, not a transfer."""

import asyncio
import inspect
import os
import threading
import time
import types
from collections.abc import Coroutine, Generator
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import Any

import redis
from redis import exceptions

from gpucf.store.endpoint import Endpoint
from gpucf.store.exchanges import Exchanges
from gpucf.store.faults import CLUSTER_PROBE, is_passing
from gpucf.store.operations import Command
from gpucf.store.sentinels import Sentinels, blocking_pool
from gpucf.store.wire import packed

_CLOSE_IDLE_EVERY_S = 30.0
_GRACE_S = 0.05  # a loop that was held up may see a timer before the bytes that came in time
# Before 5.3, redis-py's pools demand a command's name, which they ignore. Later ones warn of it.
_NAME = inspect.signature(redis.ConnectionPool.get_connection).parameters.get("command_name")
_ANY_COMMAND = ("PING",) if _NAME and _NAME.default is _NAME.empty else ()


class BlockingExchanges(Exchanges):
    def __init__(self, endpoint: Endpoint, retry_s: float, max_connections: int) -> None:
        super().__init__(endpoint, retry_s, max_connections)
        self.pid = os.getpid()
        limits = dict.fromkeys(("socket_timeout", "socket_connect_timeout"), self._patience.busy_s)
        options = limits | {"redis_connect_func": self._greet}
        self._pool = blocking_pool(endpoint, self._sentinels, **options)
        self._turns: SimpleQueue[None] = SimpleQueue()  # a tenth of a Semaphore's cost
        for _ in range(max_connections):
            self._turns.put(None)
        self._timer: threading.Timer | None = None

    def close(self) -> None:
        if self.pid == os.getpid():  # in a forked child, the parent's locks may be held for ever
            timer, self._timer = self._timer, None
            if timer:
                timer.cancel()
            self._pool.disconnect(inuse_connections=False)
            if self._sentinels:
                self._sentinels.close_idle()

    def _greet(self, connection: Any) -> None:
        with self._patience.greeting(connection):
            connection.on_connect()
            connection.send_command(*CLUSTER_PROBE)
            with suppress(exceptions.NoPermissionError):
                connection.read_response()

    async def _take_turn(self, since: float | None) -> bool:
        try:
            self._turns.get(timeout=self._patience.queue_s(since) if self._turns.empty() else 0)
        except Empty:
            return False
        return True

    def _end_turn(self) -> None:
        self._turns.put(None)
        if not self._timer:
            timer = self._timer = threading.Timer(_CLOSE_IDLE_EVERY_S, self.close)
            timer.daemon = True
            with suppress(RuntimeError):  # Python is exiting
                timer.start()

    async def _round_trip(self, commands: list[Command], silence_s: float) -> list[Any]:
        connection = self._pool.get_connection(*_ANY_COMMAND)
        replies: list[Any] = []
        try:
            pieces, upload_s = packed(commands)
            connection.send_packed_command(pieces, check_health=False)
            for _ in commands:
                try:
                    replies.append(_reply(connection, silence_s + upload_s - self._patience.busy_s))
                except exceptions.ResponseError as error:
                    if is_passing(error):
                        raise
                    replies.append(error)
        except BaseException:
            connection.disconnect()  # unread replies must not reach the next caller
            raise
        finally:
            self._pool.release(connection)
        return replies

    async def _close_idle(self) -> None:
        self._pool.disconnect(inuse_connections=False)

    async def _pause(self, seconds: float) -> None:
        time.sleep(seconds)


class AsyncExchanges(Exchanges):
    def __init__(self, endpoint: Endpoint, retry_s: float, max_connections: int) -> None:
        super().__init__(endpoint, retry_s, max_connections)
        options = endpoint.pool_options(redis.asyncio) | {"redis_connect_func": self._greet}
        self._pool: Any = _AsyncPool(self._sentinels, **options | {"socket_timeout": None})
        self._turns = asyncio.Semaphore(max_connections)
        self._timer: asyncio.TimerHandle | None = None

    async def close(self) -> None:
        try:
            with suppress(exceptions.RedisError):  # this way waits for TLS to take its leave
                await self._pool.disconnect(inuse_connections=False)
        finally:  # a loop that is ending may cancel that
            await self._close_idle()

    def _end_period(self) -> None:
        self._timer, self._closing = None, asyncio.create_task(self._close_idle())

    async def _greet(self, connection: Any) -> None:
        with self._patience.greeting(connection):
            await redis.asyncio.Connection.on_connect(connection)  # see _UnixConnection
            await connection.send_command(*CLUSTER_PROBE)
            with suppress(exceptions.NoPermissionError):
                await connection.read_response()

    async def _take_turn(self, since: float | None) -> bool:
        if not self._turns.locked():
            return await self._turns.acquire()
        with suppress(TimeoutError):
            async with asyncio.timeout(self._patience.queue_s(since)):
                return await self._turns.acquire()
        return False

    def _end_turn(self) -> None:
        self._turns.release()
        if not self._timer:
            loop = asyncio.get_running_loop()
            self._timer = loop.call_later(_CLOSE_IDLE_EVERY_S, self._end_period)

    async def _round_trip(self, commands: list[Command], silence_s: float) -> list[Any]:
        busy_s, connection, replies = self._patience.busy_s, None, []
        try:
            async with asyncio.timeout(None) as limit:
                connection = await _watched(self._pool.get_connection(*_ANY_COMMAND), limit, busy_s)
                pieces, upload_s = packed(commands)
                for piece in pieces:
                    await _watched(connection.send_packed_command([piece], False), limit, busy_s)
                for _ in commands:
                    try:
                        reading = connection.read_response()
                        replies.append(await _watched(reading, limit, silence_s + upload_s))
                    except exceptions.ResponseError as error:
                        if is_passing(error):
                            raise
                        replies.append(error)
        except BaseException:
            if connection:
                await connection.disconnect(nowait=True)
            raise
        finally:
            if connection:
                await self._pool.release(connection)
        return replies

    async def _close_idle(self) -> None:
        while self._pool.idle:
            await self._pool.idle.pop().disconnect(nowait=True)
        if self._sentinels:
            self._sentinels.close_idle()

    async def _pause(self, seconds: float) -> None:
        await asyncio.sleep(seconds)


class _UnixConnection(redis.asyncio.UnixDomainSocketConnection):
    async def on_connect(self) -> None:
        """Left to `_greet`. Before 6.0, redis-py calls it earlier too, and garbles its errors."""


class _AsyncPool(redis.asyncio.ConnectionPool):
    """Follows the primary, and lists idle connections, as `disconnect` can hit one just taken."""

    def __init__(self, sentinels: Sentinels | None, **options: Any) -> None:
        if "path" in options:
            options["connection_class"] = _UnixConnection
        super().__init__(**options)
        self.idle: set[Any] = set()
        self._sentinels = sentinels

    async def ensure_connection(self, connection: Any) -> None:
        self.idle.discard(connection)
        if sentinels := self._sentinels:
            primary = sentinels.recent() or await asyncio.to_thread(sentinels.discover_master)
            if primary != (connection.host, connection.port):
                await connection.disconnect(nowait=True)
                connection.host, connection.port = primary
        await super().ensure_connection(connection)

    async def release(self, connection: Any) -> None:
        self.idle.add(connection)
        await super().release(connection)


def _reply(connection: Any, further_s: float) -> Any:
    """A reply may begin up to `further_s` after the socket's own time limit."""
    try:
        return connection.read_response(disconnect_on_error=False)
    except exceptions.TimeoutError:
        if further_s > 0 and connection.can_read(further_s):
            return connection.read_response()
        raise


@types.coroutine
def _watched(
    work: Coroutine[Any, Any, Any], limit: asyncio.Timeout, silence_s: float
) -> Generator[Any, Any, Any]:
    """Await `work`, and make `limit` expire if any one of its waits lasts `silence_s`."""
    error: BaseException | None = None
    while True:
        try:
            awaited = work.throw(error) if error else work.send(None)
        except StopIteration as stop:
            return stop.value
        loop, error = asyncio.get_running_loop(), None
        timer = loop.call_later(silence_s, _move, limit, _GRACE_S)
        try:
            yield awaited
        except BaseException as thrown:
            error = thrown
        timer.cancel()
        _move(limit, None)


def _move(limit: asyncio.Timeout, delay_s: float | None) -> None:
    if not limit.expired():
        limit.reschedule(delay_s and asyncio.get_running_loop().time() + delay_s)
