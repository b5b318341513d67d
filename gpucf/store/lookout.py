"""Watch many streams with one command, for waiting calls that get no connection to block on."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from typing import Any

from gpucf.errors import GpucfError
from gpucf.store.operations import Command
from gpucf.store.waits import Done, Steps, run_blocking, start_thread

# It polls, because a blocked XREAD could not take in the calls that come later.
_SHORTEST_PAUSE_S = 0.005
_PAUSE_PER_STREAM_S = 20e-6  # keeps the cost of looking to about a tenth of the time


class Lookout:
    """A thread looks for as long as any call waits."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._waiting: dict[Future[Any], tuple[bytes, bytes]] = {}
        self._is_looking = False

    def read(
        self,
        key: str,
        after: bytes,
        block_s: float,
        exchange: Callable[[list[Command]], Steps[list[Any]]],
    ) -> Steps[list[Any]]:
        """The replies to `XREAD BLOCK ... STREAMS key after`."""
        found: Future[Any] = Future()
        try:
            with self._lock:
                self._waiting[found] = key.encode(), after
                if not self._is_looking:
                    self._is_looking = start_thread("lookout", lambda: self._look(exchange))
            if (yield Done(found, block_s)):
                return [[found.result()]]
        finally:
            with self._lock:
                self._waiting.pop(found, None)
        # Only its own read can tell the call that there is nothing, or what is wrong.
        return (yield from exchange([("XREAD", "STREAMS", key, after)]))

    def _look(self, exchange: Callable[[list[Command]], Steps[list[Any]]]) -> None:
        while True:
            with self._lock:
                waiting = self._waiting.copy()
                if not waiting:
                    self._is_looking = False
                    return
            keys = {key for key, _ in waiting.values()}
            with suppress(GpucfError):
                [reply] = run_blocking(exchange([("XREAD", "STREAMS", *keys, *[0] * len(keys))]))
                streams = {stream[0]: stream for stream in reply or ()}
                for found, (key, after) in waiting.items():
                    if key in streams and streams[key][1][-1][0] != after and not found.done():
                        found.set_result(streams[key])
            time.sleep(max(_SHORTEST_PAUSE_S, len(keys) * _PAUSE_PER_STREAM_S))
