"""When a worker's further lanes, which are threads, step in."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

_PATIENCE_S = 0.003  # one warm thread does shorter batches quicker than several would
_LOOKS = 30


class Stopping(Exception):
    """Ends long work, because the worker has been told to stop."""


class Lanes:
    def __init__(self, count: int) -> None:
        self._since: list[float | None] = [None] * count
        self._occupied = [threading.Event() for _ in range(count)]

    @contextmanager
    def occupying(self, lane: int) -> Iterator[None]:
        self._since[lane] = time.monotonic()
        if not self._occupied[lane].is_set():
            self._occupied[lane].set()
        try:
            yield
        finally:
            self._since[lane] = None

    def note_progress(self, lane: int) -> None:
        self._since[lane] = time.monotonic() - _PATIENCE_S

    def longest_s(self) -> float:
        """For how long the slowest lane has been at its work with no sign of progress, or 0."""
        now = time.monotonic()
        return now - min(filter(None, self._since), default=now)

    def is_needed(self, lane: int, wait_s: float) -> bool:
        """Whether all lanes before it are held up. If not, this takes a while."""
        if self._are_held_up(lane):
            return True
        # Looking now and then costs the lane before it less than being woken for each batch.
        if self._since[lane - 1] or self._occupied[lane - 1].wait(wait_s):
            self._occupied[lane - 1].clear()
            for _ in range(_LOOKS):
                time.sleep(_PATIENCE_S)
                if self._are_held_up(lane):
                    return True
        return False

    def _are_held_up(self, count: int) -> bool:
        latest = time.monotonic() - _PATIENCE_S
        return all(since and since <= latest for since in self._since[:count])
