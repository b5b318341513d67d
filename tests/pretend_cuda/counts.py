"""Counting what is asked of the pretend devices."""

import sys
from collections import Counter
from contextlib import contextmanager
from pathlib import Path

_open = []


class Counts:
    """`events` counts (kind, name, "file:line" in gpucf). Printed, it shows where they came from.

    The kinds are "op" (a torch kernel or a copy that does not wait), "triton" (a launch), "sync"
    (the host waits for the device) and "driver" (a call such as `mem_get_info`).
    """

    def __init__(self):
        self.events = Counter()
        self.peak_bytes = 0  # the most that tensors took at once, on both devices together

    @property
    def operations(self):
        """Kernels launched, by torch or by Triton."""
        return self.of("op") + self.of("triton")

    @property
    def syncs(self):
        return self.of("sync")

    def of(self, kind, name=None):
        return sum(n for key, n in self.events.items() if key[0] == kind and name in (None, key[1]))

    def __repr__(self):
        lines = [f"{n:4} {' '.join(key)}" for key, n in sorted(self.events.items())]
        return "\n".join([f"{self.operations} operations and {self.syncs} syncs", *lines])


@contextmanager
def counting():
    """Gives the Counts of what happens inside, on any thread."""
    _open.append(counts := Counts())
    try:
        yield counts
    finally:
        _open.remove(counts)


def note(kind, name):
    for counts in _open:
        counts.events[kind, name, _caller()] += 1


def note_held(size_bytes):
    for counts in _open:
        counts.peak_bytes = max(counts.peak_bytes, size_bytes)


def _caller():
    frame = sys._getframe()
    while frame and not frame.f_globals.get("__name__", "").startswith("gpucf"):
        frame = frame.f_back
    return f"{Path(frame.f_code.co_filename).name}:{frame.f_lineno}" if frame else "outside"
