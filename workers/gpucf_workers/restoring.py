"""Make a dump the data of a folder that has none. Redis would pass it over, and start empty."""

import logging
import os
import shutil
import time
from pathlib import Path

from gpucf.errors import InvalidInput
from gpucf_workers.server_process import ServerProcess

logger = logging.getLogger(__name__)

DUMP = "dump.rdb"
LOG, LOG_FOLDER = "appendonly.aof", "appendonlydir"  # up to Redis 6.2, and since

_PARTIAL = "temp-restoring.aof"


def has_log(folder: Path) -> bool:
    return (folder / LOG).exists() or any(folder.glob(f"{LOG_FOLDER}/*"))


def restore(folder: Path, server: ServerProcess) -> None:
    """A dump is a valid start of an append-only file, so one rename commits the restore."""
    dump, partial = folder / DUMP, folder / _PARTIAL
    if has_log(folder) or not os.path.lexists(dump):
        return
    logger.info("restoring %s", dump)
    _check(dump, server)
    try:
        partial.touch(0o600)
        shutil.copyfile(dump, partial)
        _sync(partial)
        partial.rename(folder / LOG)
        _sync(folder)
    except OSError as error:
        raise _refusal(dump, str(error.strerror or error)) from None
    finally:
        partial.unlink(missing_ok=True)


def _check(dump: Path, server: ServerProcess) -> None:
    """Have the server read it, with no file to write to."""
    server.start(hidden=True, appendonly="no")
    try:
        while not server.persistence():
            if server.child.poll() is not None:
                lines = (line.partition(" # ")[2] or line for line in server.child.last_lines)
                said = " | ".join(line for line in lines if not line.startswith("WARNING"))
                raise _refusal(dump, f"it is damaged, or from another or a newer server ({said})")
            time.sleep(0.02)
    finally:
        server.stop()


def _refusal(dump: Path, cause: str) -> InvalidInput:
    return InvalidInput(f"cannot restore {dump}, and nothing was changed: {cause}")


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
