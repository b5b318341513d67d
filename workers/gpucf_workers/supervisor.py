"""Keep Redis, the workers and the HTTP API running, and stop them in order."""

import logging
import os
import signal
import socket
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import NoReturn, Self

from gpucf.errors import GpucfError, Unavailable
from gpucf.store import state, status
from gpucf.store.keys import Namespace
from gpucf.store.link import Link
from gpucf.store.server_info import DISK_IS_FULL
from gpucf.store.status import WorkerStatus
from gpucf_workers.child import Child, wait_for
from gpucf_workers.disk_guard import is_failed_write
from gpucf_workers.placement import Place
from gpucf_workers.private_server import PrivateServer
from gpucf_workers.worker_options import WorkerOptions, new_worker_name

logger = logging.getLogger(__name__)

_TICK_S = 0.1
_BATCH_WAIT_S = 120.0  # for a worker to finish its batch
_MOST_EARLY_KILLS = 3
_ERROR_PREFIX = "gpucf: "  # of the line with which a command fails
_ANY_NAMESPACE = Namespace("")


class Supervisor:
    """Leaving the `with` block stops the workers and the API. The server's owner closes it."""

    def __init__(self, url: str, server: PrivateServer | None = None) -> None:
        self._url = url
        self._server = server
        self._link = Link(url, retry_s=0)
        self._starters: dict[Child, Callable[[], None]] = {}
        self._worker_names: dict[Child, str] = {}
        self._api: tuple[str, int] | None = None
        self._dead: list[str] = []  # workers whose jobs have yet to be handed back
        self._was_ready = False
        if server:
            self._starters[server.child] = server.start

    def __enter__(self) -> Self:
        """Wait for the server, and refuse one that could lose ratings."""
        while self._server and self._workers() is None:  # it may be reading a long file
            self._tend()
        link = Link(self._url)
        try:
            link.run(state.settings(_ANY_NAMESPACE))
        finally:
            link.close()
        return self

    def __exit__(self, *_: object) -> None:
        children = [c for c in self._starters if not self._server or c is not self._server.child]
        try:
            ready = {worker.name for worker in self._ready_workers()}
            for child in children:
                name = self._worker_names.get(child)
                # A worker that is compiling kernels, or has no server, has no batch to finish.
                child.send(signal.SIGKILL if name and name not in ready else signal.SIGTERM)
            wait_for(children, _BATCH_WAIT_S)
        finally:
            self._dead += self._worker_names.values()
            self._hand_back(crashed=False)
            self._link.close()

    def add_worker(self, place: Place, arguments: Sequence[str]) -> None:
        child = Child("a worker", self._relay_from_worker)
        placed = [f"--{key}={value}" for key, value in place._asdict().items()]

        def start() -> None:
            name = self._worker_names[child] = new_worker_name()
            self._launch(child, ["worker", f"--name={name}", *placed, *arguments], place.threads)

        self._starters[child] = start
        start()

    def add_api(self, host: str, port: int, arguments: Sequence[str]) -> None:
        child, command = (
            Child("the HTTP API", _relay),
            ["serve", f"--host={host}", f"--port={port}"],
        )
        self._starters[child] = lambda: self._launch(child, [*command, *arguments], threads=1)
        self._starters[child]()
        self._api = (host, port)

    def wait_until_ready(self) -> list[WorkerStatus]:
        """Raises the cause if something cannot start."""
        while True:
            self._tend()
            ready = self._ready_workers()
            if len(ready) == len(self._worker_names) and self._api_listens():
                self._was_ready = True
                return ready

    def run(self) -> NoReturn:
        """Until an interrupt."""
        while True:
            self._tend()

    def _tend(self) -> None:
        for child, start in self._starters.items():
            if (exit_status := child.poll()) is not None:
                self._note_exit(child, exit_status)
            elif child.is_due and not self._awaits_room(child):
                start()
        if self._server:
            self._server.tend()
        self._hand_back(crashed=True)
        time.sleep(_TICK_S)

    def _awaits_room(self, child: Child) -> bool:
        """A worker cannot start on a full disk, but the others can serve cached reads."""
        return bool(self._server and self._server.disk_is_full and child in self._worker_names)

    def _note_exit(self, child: Child, exit_status: int) -> None:
        cause = _cause(child, exit_status)
        is_hopeless = exit_status > 0 or child.early_exits >= _MOST_EARLY_KILLS
        lacks_room = self._awaits_room(child) or is_failed_write(cause)
        if is_hopeless and not (self._was_ready or lacks_room):
            raise Unavailable(f"{child.role} could not start: {cause}")
        logger.warning("%s ended (%s); starting it again", child.role, cause)
        if child in self._worker_names:
            self._dead.append(self._worker_names[child])

    def _relay_from_worker(self, line: str) -> None:
        if not (self._server and DISK_IS_FULL in line):  # said once already, not every second
            _relay(line)

    def _hand_back(self, crashed: bool) -> None:
        with suppress(GpucfError):  # then at the next tick, or when the leases run out
            while self._dead:
                self._link.run(WorkerOptions(name=self._dead[-1]).claims().dismiss(crashed))
                self._dead.pop()

    def _launch(self, child: Child, arguments: Sequence[str], threads: int) -> None:
        # Any user can read a process's arguments, so the URL goes in its environment.
        added = {"GPUCF_URL": self._url, "OMP_NUM_THREADS": str(threads)}
        # -P keeps the current folder, with whatever modules it holds, off the import path.
        child.start([sys.executable, "-P", "-m", "gpucf", *arguments], env=os.environ | added)

    def _workers(self) -> list[WorkerStatus] | None:
        """None while the server does not answer."""
        try:
            return self._link.run(status.read(_ANY_NAMESPACE)).workers
        except Unavailable:
            return None

    def _ready_workers(self) -> list[WorkerStatus]:
        names = self._worker_names.values()
        return [w for w in self._workers() or () if w.name in names and w.state != "starting"]

    def _api_listens(self) -> bool:
        try:
            if self._api:
                socket.create_connection(self._api, timeout=1).close()
        except OSError:
            return False
        return True


def _relay(line: str) -> None:
    if not line.startswith(_ERROR_PREFIX):  # that line is reported as the cause of the exit
        with suppress(OSError):  # a closed terminal must not upset an orderly stop
            print(line, file=sys.stderr, flush=True)


def _cause(child: Child, exit_status: int) -> str:
    if exit_status < 0:
        return signal.strsignal(-exit_status) or f"signal {-exit_status}"
    if exit_status == 0 or not child.last_lines:
        return f"exit status {exit_status}"
    if child.last_lines[-1].startswith(_ERROR_PREFIX):
        return child.last_lines[-1].removeprefix(_ERROR_PREFIX)
    return " | ".join(child.last_lines)
