"""Run operations on a Redis server, with blocking I/O or with asyncio."""

import asyncio
import re
import time
from typing import Any, Generic, NamedTuple, TypeVar, cast
from urllib.parse import urlsplit

import redis
import redis.asyncio
from redis.exceptions import NoScriptError, RedisError, ResponseError

from gpucf.errors import GpucfError, InvalidInput
from gpucf.store.address import resolve_url
from gpucf.store.faults import Patience, is_passing, translated
from gpucf.store.operations import Command, MayFail, Operation, Script

T = TypeVar("T")

RETRY_S = 15.0
# Operations parse RESP2 replies. redis-py's own retries are off: the links do that.
_CONNECTION = {
    "protocol": 2,
    "socket_timeout": 30.0,
    "socket_connect_timeout": 5.0,
    "max_connections": 10_000,
}
_OTHER_REPLY_FORMS = re.compile(r"(?<=[?&])(?:protocol|decode_responses)=[^&]*")
_BAD_URL = (
    "the Redis URL must look like redis://[user:password@]host:port/db, rediss://... or "
    "unix:///path, with special characters in the password percent-encoded"
)


class _Done(NamedTuple, Generic[T]):
    value: T


def _step(operation: Operation[T], replies: Any) -> list[Command] | _Done[T]:
    try:
        if isinstance(replies, GpucfError):
            return operation.throw(replies)
        return operation.send(replies)
    except StopIteration as stop:
        return _Done(stop.value)


def _scripts_to_load(commands: list[Command], replies: list[Any]) -> list[Command]:
    """Raise the first refusal, unless it is only that the server has yet to see a script."""
    for command, reply in zip(commands, replies, strict=True):
        if isinstance(reply, NoScriptError):
            return [("SCRIPT", "LOAD", Script.sources[command[1]])]
        if isinstance(reply, ResponseError) and not isinstance(command, MayFail):
            raise translated(reply) from None
    return []


def _pool(pool_class: Any, url: str | None) -> Any:
    url = resolve_url(url)
    try:
        parts = urlsplit(url)
        # Past an unencoded / ? or #, part of a password would be taken for the host, and shown.
        is_bare_path = parts.scheme == "unix" and not parts.netloc
        if not is_bare_path and "@" in parts.path + parts.query + parts.fragment:
            raise ValueError
        pool = pool_class.from_url(_OTHER_REPLY_FORMS.sub("", url), **_CONNECTION)
        pool.connection_class(**pool.connection_kwargs)  # rejects unknown options in the query
    except (ValueError, TypeError, AttributeError, RedisError):
        raise InvalidInput(_BAD_URL) from None
    return pool


class Link:
    """Safe to share between threads."""

    def __init__(self, url: str | None, retry_s: float = RETRY_S) -> None:
        self.pool = _pool(redis.ConnectionPool, url)
        self._patience = Patience(self.pool.connection_kwargs, retry_s)

    def run(self, operation: Operation[T]) -> T:
        step = _step(operation, None)
        while not isinstance(step, _Done):
            try:
                replies: object = self._replies(step)
            except GpucfError as error:
                replies = error
            step = _step(operation, replies)
        return cast(T, step.value)

    def close(self) -> None:
        self.pool.disconnect()

    def _replies(self, commands: list[Command]) -> list[Any]:
        failing_since = None
        while True:
            try:
                replies = self._exchange(commands)
            except (RedisError, OSError) as error:
                failing_since = failing_since or time.monotonic()
                time.sleep(self._patience.pause_after(error, failing_since))
                continue
            if not (missing := _scripts_to_load(commands, replies)):
                return replies
            self._replies(missing)

    def _exchange(self, commands: list[Command]) -> list[Any]:
        connection = self.pool.get_connection()
        self._patience.has_connected = True
        replies = []
        try:
            connection.send_packed_command(connection.pack_commands(commands))
            for _ in commands:
                try:
                    replies.append(connection.read_response())
                except ResponseError as error:
                    if is_passing(error):
                        raise
                    replies.append(error)
        except BaseException:
            connection.disconnect()  # unread replies must not reach the next caller
            raise
        finally:
            self.pool.release(connection)
        return replies


class AsyncLink:
    """For use on one event loop."""

    def __init__(self, url: str | None, retry_s: float = RETRY_S) -> None:
        self._pool = _pool(redis.asyncio.ConnectionPool, url)
        self._patience = Patience(self._pool.connection_kwargs, retry_s)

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
                replies = await self._replies(step)
            except GpucfError as error:
                replies = error

    async def close(self) -> None:
        await self._pool.disconnect()

    async def _replies(self, commands: list[Command]) -> list[Any]:
        failing_since = None
        while True:
            try:
                replies = await self._exchange(commands)
            except (RedisError, OSError) as error:
                failing_since = failing_since or time.monotonic()
                await asyncio.sleep(self._patience.pause_after(error, failing_since))
                continue
            if not (missing := _scripts_to_load(commands, replies)):
                return replies
            await self._replies(missing)

    async def _exchange(self, commands: list[Command]) -> list[Any]:
        connection = await self._pool.get_connection()
        self._patience.has_connected = True
        replies = []
        try:
            await connection.send_packed_command(connection.pack_commands(commands))
            for _ in commands:
                try:
                    replies.append(await connection.read_response())
                except ResponseError as error:
                    if is_passing(error):
                        raise
                    replies.append(error)
        except BaseException:
            await connection.disconnect(nowait=True)
            raise
        finally:
            await self._pool.release(connection)
        return replies
