"""A link's connections: a bounded number, given out in turn, and closed when idle."""

import os
import threading
import time
from collections import deque
from concurrent.futures import Future
from contextlib import suppress
from queue import Empty, SimpleQueue
from weakref import WeakSet

from gpucf.store.connection import Connection
from gpucf.store.endpoint import Endpoint
from gpucf.store.waits import start_thread

_SPARE_IDLE_S = 5.0
_LAST_IDLE_S = 60.0  # a quiet app should not have to connect for each call
_TEND_EVERY_S = 1.0
_ASK_SENTINEL_EVERY_S = 0.25  # a replaced primary takes writes for seconds, and then loses them


class Pool:
    """For the threads and event loops of one process. A thread tends it while it is not empty."""

    def __init__(self, endpoint: Endpoint, size: int) -> None:
        self.pid = os.getpid()
        self._endpoint = endpoint
        self._size = size
        self._lock = threading.RLock()  # the garbage collector can end a call at any point
        self._all: WeakSet[Connection] = WeakSet()  # one that an interrupt loses frees its place
        self._idle: list[Connection] = []  # the latest last, so that the spare ones grow old
        self._turns: deque[Future[Connection]] = deque()
        self._closed_at = 0.0
        self._is_tended = False
        self._nudges: SimpleQueue[None] = SimpleQueue()
        self._sentinels = None
        if endpoint.sentinels:
            from gpucf.store.sentinels import Sentinels

            self._sentinels = Sentinels(endpoint)

    def take(self) -> Connection | Future[Connection]:
        """A connection, which may have to be opened, or else a place in the queue for one."""
        with self._lock:
            if self._idle:
                return self._idle.pop()
            if len(self._all) >= self._size:
                turn: Future[Connection] = Future()
                self._turns.append(turn)
                return turn
            connection = Connection()
            self._all.add(connection)
            self._is_tended = self._is_tended or start_thread("connections", self._tend)
            return connection

    def open(self, connection: Connection, limit_s: float) -> None:
        if self._sentinels:
            self._sentinels.connect(connection, limit_s)
        else:
            connection.open(self._endpoint.options, limit_s)

    def give_back(self, connection: Connection) -> None:
        with self._lock:
            if connection.opened_at <= self._closed_at:
                connection.close()
            while self._turns:
                turn = self._turns.popleft()
                if turn.set_running_or_notify_cancel():
                    turn.set_result(connection)
                    return
            if connection.is_open:
                connection.idle_since = time.monotonic()
                self._idle.append(connection)
            else:
                self._all.discard(connection)

    def leave_queue(self, turn: Future[Connection]) -> None:
        if not turn.cancel():
            turn.add_done_callback(lambda _: self.give_back(turn.result()))

    def close(self) -> None:
        """Those in use close when they come back. The pool can still open new ones."""
        if self.pid != os.getpid():  # the parent's lock may be held for ever
            for connection in self._idle:
                connection.close()
            return
        with self._lock:
            self._closed_at = time.monotonic()
            while self._idle:
                self._close_oldest()
            if self._is_tended:
                self._nudges.put(None)

    def _close_oldest(self) -> None:
        connection = self._idle.pop(0)
        self._all.discard(connection)
        connection.close()

    def _tend(self) -> None:
        while True:
            with suppress(Empty):
                self._nudges.get(
                    timeout=_ASK_SENTINEL_EVERY_S if self._sentinels else _TEND_EVERY_S
                )
            with self._lock:
                while self._idle and self._is_oldest_overdue():
                    self._close_oldest()
                if not self._all:
                    self._is_tended = False
                    if self._sentinels:
                        self._sentinels.close()
                    return
            self._leave_old_primary()

    def _is_oldest_overdue(self) -> bool:
        limit_s = _SPARE_IDLE_S if len(self._all) > 1 else _LAST_IDLE_S
        return time.monotonic() - self._idle[0].idle_since >= limit_s

    def _leave_old_primary(self) -> None:
        if self._sentinels and (primary := self._sentinels.primary()):
            with self._lock:
                for connection in self._all:
                    if connection.address != primary:
                        connection.interrupt()
