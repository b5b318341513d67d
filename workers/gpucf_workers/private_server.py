"""The Redis server of `gpucf up`: only its owner can reach it, and it syncs every write."""

import fcntl
import logging
import os
import shutil
import signal
import stat
import sys
import time
from pathlib import Path

from gpucf.errors import InvalidInput, Unavailable
from gpucf.store.address import private_url, socket_path
from gpucf_workers.child import Child, wait_for

logger = logging.getLogger(__name__)

_LOCK = "up.lock"
_OWN_FILES = {_LOCK, "redis.sock", "appendonlydir", "appendonly.aof", "dump.rdb"}
_LOCK_WAIT_S = 2.0  # for the server of an `up` that was just killed
_STOP_WAIT_S = 60.0
_CONFIGURATION = {
    "port": "0",
    "unixsocketperm": "600",
    "appendonly": "yes",
    "appendfsync": "always",
    "save": "",
    "maxmemory-policy": "noeviction",
    "loglevel": "warning",
}
_INSTALL_COMMANDS = {
    "apt-get": "sudo apt-get install redis-server",
    "dnf": "sudo dnf install valkey",
    "pacman": "sudo pacman -S valkey",
    "zypper": "sudo zypper install redis",
    "apk": "sudo apk add redis",
    "brew": "brew install redis",
    "micromamba": "micromamba install -c conda-forge redis-server",
}


def server_program() -> str:
    """From PATH, or from beside this Python, where an environment that is not active has it."""
    places = os.pathsep.join([*os.get_exec_path(), str(Path(sys.executable).parent)])
    for name in ("redis-server", "valkey-server"):
        if program := shutil.which(name, path=places):
            return program
    raise Unavailable(
        f"found no redis-server or valkey-server; install one with `{_install_command()}`, "
        "or name a running server with --url"
    )


def _install_command() -> str:
    for manager, command in _INSTALL_COMMANDS.items():
        if shutil.which(manager) or shutil.which(manager, path=os.defpath):
            return command.removeprefix("sudo ") if os.geteuid() == 0 else command
    return "conda install -c conda-forge redis-server"


class PrivateServer:
    """Holds its folder from construction until `close`."""

    def __init__(self, folder: Path) -> None:
        self._program = server_program()
        self.folder = folder.resolve()
        self.url = private_url(folder)
        self.child = Child("Redis", lambda line: logger.debug("%s", line))
        try:
            for place in (self.folder, socket_path(folder).parent):
                _make_private(place)
            self._lock = _locked(self.folder)
        except OSError as error:
            raise InvalidInput(f"cannot keep data in {folder}: {error.strerror}") from None

    def start(self) -> None:
        places = {"dir": str(self.folder), "unixsocket": str(socket_path(self.folder))}
        settings = (_CONFIGURATION | places).items()
        arguments = [word for key, value in settings for word in (f"--{key}", value)]
        # The server shares the lock, so two can never append to one file, whatever befalls `up`.
        self.child.start([self._program, *arguments], pass_fds=[self._lock], umask=0o077)

    def close(self) -> None:
        try:
            self.child.send(signal.SIGTERM)
            wait_for([self.child], _STOP_WAIT_S)
        finally:
            os.close(self._lock)


def _make_private(folder: Path) -> None:
    """A folder that also holds other things keeps its mode. Our files are private either way."""
    folder.mkdir(0o700, parents=True, exist_ok=True)
    found = folder.stat()
    if found.st_uid == os.geteuid() and all(path.name in _OWN_FILES for path in folder.iterdir()):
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
