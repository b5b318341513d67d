"""Rewrite the private server's files, so that they stay small and forget what was deleted.

The times that this goes by are those of empty files, so they outlast a restart.
"""

import logging
import re
import shutil
import time
from contextlib import suppress
from os import utime
from pathlib import Path
from typing import Any

from gpucf_workers.restoring import DUMP, LOG_FOLDER, has_log
from gpucf_workers.server_process import ServerProcess

logger = logging.getLogger(__name__)

REWRITTEN, DUMP_SEEN = "up.rewritten", "up.dump-seen"
LONGEST_KEPT_S = 5 * 3600  # of the six hours promised, one is left for slow and failed rewrites
TEMPORARY = re.compile(
    r"temp-(?:\d+\.rdb|(?:rewriteaof-(?:bg-)?\d+|restoring)\.aof|appendonly\..*)"
)

_RETRY_S = 600
_SMALLEST_GROWN_BYTES = 64 << 20  # as in Redis's own rule
_FINISH_WAIT_S = 60


class Rewriter:
    def __init__(self, folder: Path, server: ServerProcess) -> None:
        self._folder, self._server = folder, server
        self._begun_at: float | None = None  # of the rewrite that is running
        self._retry_at = 0.0

    def before_start(self) -> None:
        self._begun_at = None
        with suppress(OSError):  # the server says why, if it matters
            self._remove_leftovers()
            if not has_log(self._folder):
                self._mark(REWRITTEN, time.time())

    def tend(self, persistence: dict[str, Any], disk_is_full: bool) -> None:
        """Raises RedisError where the server does not answer."""
        if _is_writing(persistence) or time.monotonic() < self._retry_at:
            return
        try:
            if self._begun_at is not None:
                self._note_end(persistence)
            elif self._is_old(REWRITTEN) or _has_grown(persistence, disk_is_full):
                self._begin(persistence)
            elif self._has_old_dump() and self._has_room(persistence):
                self._server.redis.bgsave()
                if persistence["rdb_last_bgsave_status"] != "ok":
                    self._put_off("Redis could not save dump.rdb; look at its disk and memory")
        except OSError as error:
            self._put_off(str(error))

    def finish(self) -> None:
        """Wait for a rewrite in hand. Runs that are all shorter than one would never end any."""
        deadline = time.monotonic() + _FINISH_WAIT_S
        while (persistence := self._server.persistence()) and time.monotonic() < deadline:
            if not _is_writing(persistence):
                if self._begun_at is not None:
                    with suppress(OSError):
                        self._note_end(persistence)
                return
            time.sleep(0.02)

    def _has_room(self, persistence: dict[str, Any]) -> bool:
        """A file that cannot fit would fill the disk, and stop all writes meanwhile."""
        self._remove_leftovers()
        memory_bytes = self._server.redis.info("memory")["used_memory"]
        size = min(persistence["aof_current_size"], memory_bytes)
        if not (has_room := shutil.disk_usage(self._folder).free >= size):
            self._put_off(f"that takes {size:,} bytes of free space")
        return bool(has_room)

    def _begin(self, persistence: dict[str, Any]) -> None:
        from redis import ConnectionError, ResponseError

        if not self._has_room(persistence):
            return
        self._begun_at = time.time()  # it stands after a timeout: a large server is slow to fork
        try:
            self._server.redis.bgrewriteaof()
        except (ConnectionError, ResponseError) as error:
            self._begun_at = None
            self._put_off(str(error))

    def _note_end(self, persistence: dict[str, Any]) -> None:
        begun_at, self._begun_at = self._begun_at, None
        if begun_at and persistence["aof_last_bgrewrite_status"] == "ok":
            self._mark(REWRITTEN, begun_at)
        else:
            self._put_off("Redis failed; look at its disk and memory")

    def _put_off(self, cause: str) -> None:
        logger.warning(
            "cannot rewrite the files in %s, so deleted data stays: %s", self._folder, cause
        )
        self._retry_at = time.monotonic() + _RETRY_S

    def _has_old_dump(self) -> bool:
        """It is timed from this warning, so a dump that was just brought here is never lost."""
        dump, seen = self._folder / DUMP, self._folder / DUMP_SEEN
        if not dump.exists():
            seen.unlink(missing_ok=True)
        elif not seen.exists() or dump.lstat().st_ctime > seen.stat().st_ctime:
            logger.warning(
                "%s will be saved anew in %d hours, since it would keep deleted users; move it to "
                "keep it as it is. A dump is restored only from a folder with no append-only file",
                dump,
                LONGEST_KEPT_S // 3600,
            )
            self._mark(DUMP_SEEN, time.time())
        return seen.exists() and self._is_old(DUMP_SEEN)

    def _remove_leftovers(self) -> None:
        """Of saves that were killed. None may be running."""
        for path in [*self._folder.iterdir(), *self._folder.glob(f"{LOG_FOLDER}/*")]:
            if TEMPORARY.fullmatch(path.name):
                path.unlink(missing_ok=True)

    def _is_old(self, name: str) -> bool:
        """Also if it is missing, or dated ahead by a clock that was wrong."""
        try:
            return not -60 < time.time() - (self._folder / name).stat().st_mtime < LONGEST_KEPT_S
        except FileNotFoundError:
            return True

    def _mark(self, name: str, timestamp: float) -> None:
        (self._folder / name).touch(0o600)
        utime(self._folder / name, (timestamp, timestamp))


def _is_writing(persistence: dict[str, Any]) -> bool:
    kinds = ("aof_rewrite_in_progress", "aof_rewrite_scheduled", "rdb_bgsave_in_progress")
    return any(persistence[kind] for kind in kinds)


def _has_grown(persistence: dict[str, Any], disk_is_full: bool) -> bool:
    """On a full disk, any room that a rewrite frees is worth having."""
    smallest = 0 if disk_is_full else _SMALLEST_GROWN_BYTES
    return bool(persistence["aof_current_size"] > max(2 * persistence["aof_base_size"], smallest))
