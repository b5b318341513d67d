"""A redis-server process on a data folder: only its owner can reach it."""

import logging
import os
import shutil
import signal
import sys
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gpucf.errors import Unavailable
from gpucf.store.address import socket_path
from gpucf_workers.child import Child, wait_for

if TYPE_CHECKING:
    from redis import Redis

logger = logging.getLogger(__name__)

HIDDEN_SOCKET = "start.sock"  # as long as the public one's name, so it fits where that does

_ANSWER_WAIT_S = 1.0  # a busy server is asked again later
_STOP_WAIT_S = 60.0
_CONFIGURATION = {
    "port": "0",
    "unixsocketperm": "600",
    "appendonly": "yes",
    "appendfsync": "always",
    "save": "",
    "maxmemory-policy": "noeviction",
    "loglevel": "warning",
    "auto-aof-rewrite-percentage": "0",  # `Rewriter` sees to it, and minds the room on the disk
    # A node keeps the bytes of its trimmed entries, and Redis copies whole nodes into its files.
    "stream-node-max-entries": "1",
    "aof-use-rdb-preamble": "no",  # for nodes from a dump, or from another configuration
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


class ServerProcess:
    def __init__(self, program: str, folder: Path, lock: int) -> None:
        self.child = Child("Redis", lambda line: logger.debug("%s", line))
        self._program, self._folder, self._lock = program, folder, lock
        self._public_socket = self._socket = socket_path(folder)
        self._hidden_socket = self._public_socket.with_name(HIDDEN_SOCKET)
        self._redis: Redis | None = None

    @property
    def redis(self) -> "Redis":
        """For its owner's commands, which are not repeated when they fail."""
        from redis import Redis  # not before the server has started: the import is slow
        from redis.backoff import NoBackoff
        from redis.retry import Retry

        if self._redis is None:
            path, never = str(self._socket), Retry(NoBackoff(), 0)
            self._redis = Redis(unix_socket_path=path, socket_timeout=_ANSWER_WAIT_S, retry=never)
        return self._redis

    def start(self, hidden: bool = False, **changes: str) -> None:
        """No client finds a `hidden` server until `reveal`."""
        self._move(self._hidden_socket if hidden else self._public_socket)
        places = {"dir": str(self._folder), "unixsocket": str(self._socket)}
        settings = (_CONFIGURATION | places | changes).items()
        arguments = [word for key, value in settings for word in (f"--{key}", value)]
        # The server shares the lock, so two can never append to one file, whatever befalls `up`.
        self.child.start([self._program, *arguments], pass_fds=[self._lock], umask=0o077)

    def reveal(self) -> None:
        if self._socket != self._public_socket:
            self._socket.replace(self._public_socket)
            self._move(self._public_socket)

    def persistence(self) -> dict[str, Any] | None:
        """That part of INFO, or None unless the server has read its data and answers."""
        from redis import RedisError

        try:
            found = self.redis.info("persistence")
        except RedisError:
            return None
        return None if found["loading"] else found

    def stop(self) -> None:
        self._move(self._public_socket)
        self.child.send(signal.SIGTERM)
        wait_for([self.child], _STOP_WAIT_S)
        for socket in (self._public_socket, self._hidden_socket):
            with suppress(OSError):  # Redis leaves one that was renamed, or if it failed
                socket.unlink()

    def _move(self, socket: Path) -> None:
        if self._redis is not None:
            self._redis.close()
        self._socket, self._redis = socket, None
