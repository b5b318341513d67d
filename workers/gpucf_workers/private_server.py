"""The Redis server of `gpucf up`, with its folder. It syncs every write that it takes."""

import fcntl
import os
import stat
import time
from contextlib import ExitStack, suppress
from pathlib import Path

from gpucf.errors import InvalidInput, Unavailable
from gpucf.store.address import private_url, socket_path
from gpucf_workers.disk_guard import SPARE, DiskGuard
from gpucf_workers.restoring import DUMP, LOG, LOG_FOLDER, restore
from gpucf_workers.rewriter import DUMP_SEEN, REWRITTEN, TEMPORARY, Rewriter
from gpucf_workers.server_process import HIDDEN_SOCKET, ServerProcess, server_program

_LOCK = "up.lock"
_SERVERS_FILES = {"redis.sock", HIDDEN_SOCKET, LOG, LOG_FOLDER, DUMP}
_OWN_FILES = {_LOCK, SPARE, REWRITTEN, DUMP_SEEN, *_SERVERS_FILES}
_LOCK_WAIT_S = 2.0  # for the server of an `up` that was just killed


class PrivateServer:
    """Holds its folder from construction until `close`."""

    def __init__(self, folder: Path) -> None:
        program = server_program()
        self.folder = folder.resolve()
        self.url = private_url(folder)
        try:
            for place in (self.folder, socket_path(folder).parent):
                _make_private(place)
            self._lock = _locked(self.folder)
        except OSError as error:
            raise InvalidInput(f"cannot keep data in {folder}: {error.strerror}") from None
        self._process = ServerProcess(program, self.folder, self._lock)
        self._guard = DiskGuard(self.folder, self._process)
        self._rewriter = Rewriter(self.folder, self._process)
        self.child = self._process.child

    @property
    def disk_is_full(self) -> bool:
        return self._guard.is_full

    def start(self) -> None:
        restore(self.folder, self._process)
        self._rewriter.before_start()
        self._guard.start_server()

    def tend(self) -> None:
        """To be called several times a second."""
        from redis import RedisError

        if self.child.is_running and (persistence := self._process.persistence()):
            with suppress(RedisError, OSError):  # then at the next call
                self._guard.tend(persistence)
                self._rewriter.tend(persistence, self.disk_is_full)

    def close(self) -> None:
        with ExitStack() as stack:
            stack.callback(os.close, self._lock)
            stack.callback(self._process.stop)
            self._rewriter.finish()


def _make_private(folder: Path) -> None:
    """A folder that also holds other things keeps its mode. Our files are private either way."""
    folder.mkdir(0o700, parents=True, exist_ok=True)
    found = folder.stat()
    others = {path.name for path in folder.iterdir()} - _OWN_FILES
    if found.st_uid == os.geteuid() and all(map(TEMPORARY.fullmatch, others)):
        folder.chmod(0o700)
    elif found.st_mode & stat.S_IWOTH:
        raise InvalidInput(f"anyone can write to {folder}; give --data-dir a folder of its own")


def _locked(folder: Path) -> int:
    lock = os.open(folder / _LOCK, os.O_CREAT | os.O_RDWR, 0o600)
    deadline = time.monotonic() + _LOCK_WAIT_S
    while time.monotonic() < deadline:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return lock
        except BlockingIOError:
            time.sleep(0.05)
    os.close(lock)
    raise Unavailable(f"`gpucf up` is already running on {folder}; stop it, or use --data-dir")
