"""Keep the private server answering reads while its disk is full.

A server that syncs every write exits when one fails. So writes are fenced off while a little room
is left. If one gets there first, nothing acknowledged is lost, and the server restarts fenced.
"""

import logging
import os
import re
import shutil
import tempfile
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from gpucf_workers.server_process import ServerProcess

logger = logging.getLogger(__name__)

SPARE = "up.spare"  # holds room for a start, at which Redis may write its list of files anew

_SPARE_BYTES = 64 << 10
_RESERVE_BYTES = 64 << 20
_RESERVE_SHARE = 0.02  # of a disk too small for that
_PROBE_BYTES = 4096
_FAILED_SIZE = re.compile(r"expected=(\d+)")

# Only the ACL stops scripts on Redis 6.2. It is never set at the start, where it could make Redis
# skip the transactions in its own file. The count of replicas shows in INFO, for `ServerStatus`.
# Keys still expire, and with `always` a failure to log that would end the server.
_FENCE = (
    "ACL SETUSER default -@write",
    "CONFIG SET min-replicas-to-write 1",
    "CONFIG SET appendfsync no",
)
_UNFENCE = (
    "CONFIG SET appendfsync always",
    "CONFIG SET min-replicas-to-write 0",
    "ACL SETUSER default +@all",
)


def is_failed_write(last_words: str) -> bool:
    """Whether Redis said, as it exited, that it could not write its file."""
    return "from AOF write error" in last_words or "AOF for fsync error" in last_words


class DiskGuard:
    def __init__(self, folder: Path, server: ServerProcess) -> None:
        self.is_full = False
        self._folder, self._server = folder, server
        self._applied: bool | None = False  # whether the server is fenced; None if in part
        self._failed_bytes = 0

    def start_server(self) -> None:
        self._note_failed_write(self._server.child.last_lines)
        if self.is_full or not self._has_room(reserves=1):
            self._set_full(True)
            with suppress(OSError):
                (self._folder / SPARE).unlink()
            self._server.start(hidden=True, appendfsync="no")
            self._applied = None
        else:
            self._server.start()
            self._applied = False

    def tend(self, persistence: dict[str, Any]) -> None:
        """Raises RedisError where the server does not answer. The next call carries on."""
        if not self.is_full:
            self._set_full(not self._has_room(reserves=1))
        elif self._applied and persistence["aof_last_write_status"] == "ok":
            self._set_full(not (self._has_room(reserves=2) and self._takes_a_write()))
        if self._applied != self.is_full:
            self._applied = None
            for command in _FENCE if self.is_full else _UNFENCE:
                self._server.redis.execute_command(*command.split())
            self._applied = self.is_full
        self._server.reveal()
        with suppress(OSError):
            self._hold_spare()

    def _hold_spare(self) -> None:
        spare = self._folder / SPARE
        if not spare.exists() or spare.stat().st_size < _SPARE_BYTES:
            spare.touch(0o600)
            spare.write_bytes(os.urandom(_SPARE_BYTES))  # zeros take no room on some disks

    def _note_failed_write(self, last_lines: Iterable[str]) -> None:
        """The same write will come again, so it takes room for that to lift the fence."""
        if is_failed_write(said := " ".join(last_lines)):
            self._failed_bytes = int(size[1]) if (size := _FAILED_SIZE.search(said)) else 0
            self._set_full(True)

    def _set_full(self, is_full: bool) -> None:
        if is_full and not self.is_full:
            message = "the disk of %s is full; only cached reads work until it has %.1f MB free"
            logger.error(message, self._folder, self._needed_bytes(reserves=2) / 1e6)
        elif self.is_full and not is_full:
            logger.info("the disk of %s has room again", self._folder)
            self._failed_bytes = 0
        self.is_full = is_full

    def _needed_bytes(self, reserves: int) -> float:
        reserve = min(_RESERVE_BYTES, _RESERVE_SHARE * shutil.disk_usage(self._folder).total)
        return reserves * reserve + self._failed_bytes

    def _has_room(self, reserves: int) -> bool:
        return shutil.disk_usage(self._folder).free >= self._needed_bytes(reserves)

    def _takes_a_write(self) -> bool:
        """The free space says nothing of a quota, or of a failing disk."""
        try:
            with tempfile.TemporaryFile(dir=self._folder, prefix="temp-") as probe:
                probe.write(bytes(self._failed_bytes + _PROBE_BYTES))
                probe.flush()
                os.fsync(probe.fileno())
        except OSError:
            return False
        return True
