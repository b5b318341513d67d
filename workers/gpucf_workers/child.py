"""A supervised process: how it starts, what it says, and when it may start again."""

import ctypes
import os
import signal
import subprocess
import sys
import time
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any

_FIRST_PAUSE_S = 0.1
_LONGEST_PAUSE_S = 30.0
_STEADY_AFTER_S = 30.0  # a run this long ends the back-off
_PR_SET_PDEATHSIG = 1


def _dying_with_parent() -> Callable[[], None] | None:
    """What a child runs first, so that it cannot outlive even a kill -9 of this process."""
    if sys.platform != "linux":
        return None
    prctl, parent = ctypes.CDLL(None).prctl, os.getpid()

    def bind() -> None:
        prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
        if os.getppid() != parent:
            os._exit(1)

    return bind


class Child:
    """Each line that the process prints goes to `relay`, whenever `poll` is called."""

    def __init__(self, role: str, relay: Callable[[str], None]) -> None:
        self.role = role
        self.early_exits = 0  # in a row
        self.last_lines: deque[str] = deque(maxlen=3)
        self._relay = relay
        self._process: subprocess.Popen[bytes] | None = None
        self._unfinished_line = b""
        self._started_at = self._due_at = 0.0

    @property
    def is_running(self) -> bool:
        return self._process is not None

    @property
    def is_due(self) -> bool:
        return not self.is_running and time.monotonic() >= self._due_at

    def start(self, command: Sequence[str], **options: Any) -> None:
        self._process = subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,  # Ctrl-C reaches the supervisor alone, which stops all in order
            preexec_fn=_dying_with_parent(),
            **options,
        )
        assert self._process.stdout
        os.set_blocking(self._process.stdout.fileno(), False)
        self._started_at = time.monotonic()
        self.last_lines.clear()

    def poll(self) -> int | None:
        """The exit status, once, if the process has ended. A signal's number is negative."""
        if self._process is None:
            return None
        status, pipe = self._process.poll(), self._process.stdout
        assert pipe
        said = self._unfinished_line + (pipe.read() or b"") + (b"" if status is None else b"\n")
        *lines, self._unfinished_line = said.split(b"\n")
        for line in filter(None, (line.decode(errors="replace").rstrip() for line in lines)):
            self.last_lines.append(line)
            self._relay(line)
        if status is not None:
            pipe.close()
            self._process, now = None, time.monotonic()
            was_steady = now - self._started_at >= _STEADY_AFTER_S
            self.early_exits = 0 if was_steady else self.early_exits + 1
            pause_s = _FIRST_PAUSE_S * 2 ** min(self.early_exits, 16)
            self._due_at = now + min(pause_s, _LONGEST_PAUSE_S)
        return status

    def send(self, number: signal.Signals) -> None:
        if self._process is not None:
            self._process.send_signal(number)


def wait_for(children: Sequence[Child], timeout_s: float) -> None:
    """Wait until all have ended, and kill those that are left at a timeout or an interrupt."""
    deadline = time.monotonic() + timeout_s
    try:
        while _any_running(children) and time.monotonic() < deadline:
            time.sleep(0.02)
    finally:
        for child in children:
            child.send(signal.SIGKILL)
        while _any_running(children):
            time.sleep(0.02)


def _any_running(children: Sequence[Child]) -> bool:
    for child in children:
        child.poll()
    return any(child.is_running for child in children)
