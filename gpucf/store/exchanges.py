"""Get the replies to commands, through queues, lost connections and passing refusals."""

import time
from concurrent.futures import Future
from typing import Any

from redis.exceptions import NoScriptError, RedisError, ResponseError

from gpucf.store.connection import Connection
from gpucf.store.endpoint import Endpoint
from gpucf.store.faults import Patience, Silence, translated
from gpucf.store.lookout import Lookout
from gpucf.store.operations import Command, MayFail, Script
from gpucf.store.pool import Pool
from gpucf.store.waits import Aside, Done, Pause, Steps

_QUEUE_CHECK_S = 1.0
_TIMEOUT_LAST = frozenset({"BLPOP", "BRPOP", "BLMOVE", "BZPOPMIN", "BZPOPMAX"})


class Exchanges:
    """All that a link holds in one process."""

    def __init__(self, endpoint: Endpoint, retry_s: float, max_connections: int) -> None:
        self.pool = Pool(endpoint, max_connections)
        self._patience = Patience(str(endpoint), retry_s, endpoint.options.get("socket_timeout", 0))
        # Calls that wait for jobs may block on half of the connections. A list needs no lock.
        self._seats = [None] * (max_connections // 2)
        self._lookout = Lookout()

    def replies(self, commands: list[Command]) -> Steps[list[Any]]:
        match commands:
            case [("XREAD", "BLOCK", _, "STREAMS", str(key), after)]:
                return self._awaited(commands, key, after)
        return self._accepted(commands)

    def _awaited(self, commands: list[Command], key: str, after: bytes) -> Steps[list[Any]]:
        try:
            self._seats.pop()
        except IndexError:
            pass
        else:
            try:
                return (yield from self._accepted(commands))
            finally:
                self._seats.append(None)
        return (yield from self._lookout.read(key, after, _block_s(commands[0]), self._accepted))

    def _accepted(self, commands: list[Command]) -> Steps[list[Any]]:
        while True:
            replies = yield from self._retried(commands)
            if not (missing := _scripts_to_load(commands, replies)):
                return replies
            yield from self._accepted(missing)

    def _retried(self, commands: list[Command]) -> Steps[list[Any]]:
        pool, patience, block_s = self.pool, self._patience, sum(map(_block_s, commands))
        since: float | None = None
        while True:
            connection = pool.take()
            if isinstance(connection, Future):
                connection, since = yield from self._turn(connection, since)
            opening, began = None, time.monotonic()
            try:
                if not connection.is_usable():
                    opening = self._opening(connection, patience.silence_s(since))
                    yield opening
                    opening.outcome.result()
                    opening = None
                replies = yield from connection.exchange(
                    commands, patience.silence_s(since), block_s
                )
            except (RedisError, OSError) as error:
                if not opening:
                    pool.close()  # the others lead to the same dead or demoted server
                    began = time.monotonic() - (error.seconds if isinstance(error, Silence) else 0)
                since = since or began
                pause_s = patience.pause_after(error, since)
            else:
                patience.note_answer()
                return replies
            finally:
                self._give_back(connection, opening)
            yield Pause(pause_s)

    def _turn(
        self, turn: Future[Connection], since: float | None
    ) -> Steps[tuple[Connection, float | None]]:
        """Wait for as long as the server answers the calls ahead."""
        queued_at, patience = time.monotonic(), self._patience
        try:
            while True:
                failing_since = patience.while_queued(queued_at, since)
                if turn.done():
                    return turn.result(), failing_since
                left_s = patience.left_s(failing_since)
                yield Done(turn, left_s if 0 < left_s < _QUEUE_CHECK_S else _QUEUE_CHECK_S)
        except BaseException:
            self.pool.leave_queue(turn)
            raise

    def _opening(self, connection: Connection, limit_s: float) -> Aside:
        def work() -> None:
            self.pool.open(connection, limit_s)
            self._patience.note_connection()

        return Aside(work)

    def _give_back(self, connection: Connection, opening: Aside | None) -> None:
        if opening:  # a cancelled call leaves it running
            opening.outcome.add_done_callback(lambda _: self.pool.give_back(connection))
        else:
            self.pool.give_back(connection)


def _block_s(command: Command) -> float:
    """How long the command asks the server to wait."""
    if command[0] == "XREAD" and "BLOCK" in (options := command[: command.index("STREAMS")]):
        return float(options[options.index("BLOCK") + 1]) / 1000
    return float(command[-1]) if command[0] in _TIMEOUT_LAST else 0


def _scripts_to_load(commands: list[Command], replies: list[Any]) -> list[Command]:
    """Raise the first refusal, unless it is only that the server has yet to see a script."""
    for command, reply in zip(commands, replies, strict=True):
        if isinstance(reply, NoScriptError):
            return [("SCRIPT", "LOAD", Script.sources[command[1]])]
        if isinstance(reply, ResponseError) and not isinstance(command, MayFail):
            raise translated(reply) from None
    return []
