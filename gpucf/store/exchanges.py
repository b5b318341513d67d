"""Get the replies to commands, through queues, lost connections and passing refusals."""

import math
import time
from abc import ABC, abstractmethod
from collections.abc import Coroutine
from typing import Any

from redis.exceptions import NoScriptError, RedisError, ResponseError

from gpucf.store.endpoint import Endpoint
from gpucf.store.faults import Patience, translated
from gpucf.store.operations import Command, MayFail, Script
from gpucf.store.sentinels import Sentinels

_SHORTEST_POLL_S = 0.005
_POLL_PER_CALL_S = 100e-6  # more calls poll less often, which bounds the cost


class Exchanges(ABC):
    """For one process or event loop. With blocking I/O, these coroutines never suspend."""

    def __init__(self, endpoint: Endpoint, retry_s: float, max_connections: int) -> None:
        self._patience = Patience(str(endpoint), retry_s, endpoint.options.get("socket_timeout", 0))
        self._sentinels = Sentinels(endpoint) if endpoint.sentinels else None
        # Calls that wait for jobs may block on half of the connections. A list needs no lock.
        self._seats = [None] * (max_connections // 2)
        self._polls: dict[Command, Any] = {}  # of the other waiting calls, with the latest replies
        self._poll_at = 0.0

    def replies(self, commands: list[Command]) -> Coroutine[Any, Any, list[Any]]:
        match commands:
            case [("XREAD", "BLOCK", block_ms, *_)]:
                return self._awaited(commands[0], block_ms / 1000)
            case [("BLPOP", *_, block_s)]:
                return self._retried(commands, block_s)
        return self._retried(commands)

    async def _awaited(self, read: Command, block_s: float) -> list[Any]:
        try:
            self._seats.pop()
        except IndexError:
            pass
        else:
            try:
                return await self._retried([read], block_s)
            finally:
                self._seats.append(None)
        return await self._polled(MayFail(("XREAD", *read[3:])), block_s)

    async def _polled(self, read: Command, block_s: float) -> list[Any]:
        """Wait without a connection. Whichever call wakes when a poll is due makes it for all."""
        deadline, polls = time.monotonic() + block_s, self._polls
        try:
            while not (found := polls.setdefault(read)) and (now := time.monotonic()) < deadline:
                pause_s = max(_SHORTEST_POLL_S, len(polls) * _POLL_PER_CALL_S)
                if now < self._poll_at:
                    await self._pause(min(pause_s, deadline - now))
                    continue
                self._poll_at, reads = math.inf, [one for one in list(polls) if not polls.get(one)]
                try:
                    replies = zip(reads, await self._retried(reads), strict=True)
                    polls.update({one: reply for one, reply in replies if reply and one in polls})
                finally:
                    self._poll_at = time.monotonic() + pause_s
        finally:
            polls.pop(read, None)
        # Only its own read can tell the call that there is nothing, or what is wrong.
        return [found] if isinstance(found, list) else await self._retried([tuple(read)])

    async def _retried(self, commands: list[Command], block_s: float = 0) -> list[Any]:
        patience, since = self._patience, None
        while True:
            began = time.monotonic()
            if not await self._take_turn(since):
                since = patience.after_queueing(began, since)
                continue
            try:
                since = patience.after_queueing(began, since)
                replies = await self._round_trip(commands, patience.silence_s(since) + block_s)
            except (RedisError, OSError) as error:
                await self._close_idle()  # they lead to the same dead or demoted server
                if self._sentinels:
                    patience.has_connected |= self._sentinels.doubt()
                since = since or patience.start_of(error, began)
                pause_s = patience.pause_after(error, since)
            else:
                patience.fault = None
                break
            finally:
                self._end_turn()
            await self._pause(pause_s)
        for command, reply in zip(commands, replies, strict=True):
            if isinstance(reply, NoScriptError):
                await self._retried([("SCRIPT", "LOAD", Script.sources[command[1]])])
                return await self._retried(commands, block_s)
            if isinstance(reply, ResponseError) and not isinstance(command, MayFail):
                raise translated(reply) from None
        return replies

    @abstractmethod
    async def _take_turn(self, since: float | None) -> bool:
        """Wait until a connection is free. False if the call's time for retries passes first."""

    @abstractmethod
    def _end_turn(self) -> None: ...

    @abstractmethod
    async def _round_trip(self, commands: list[Command], silence_s: float) -> list[Any]:
        """The replies, with lasting refusals among them."""

    @abstractmethod
    async def _close_idle(self) -> None: ...

    @abstractmethod
    async def _pause(self, seconds: float) -> None: ...
