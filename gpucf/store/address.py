"""Where the server is."""

import hashlib
import os
from pathlib import Path
from urllib.parse import quote

_LONGEST_SOCKET_PATH = 100  # bytes; sockaddr_un holds 104 on macOS and 108 on Linux


def data_dir(chosen: str | None = None) -> Path:
    """Where `gpucf up` keeps its data."""
    if chosen := chosen or os.environ.get("GPUCF_DATA_DIR"):
        return Path(chosen).expanduser()
    return Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local" / "share") / "gpucf"


def socket_path(folder: Path) -> Path:
    """The private server's socket: inside its data folder, if that path is not too long."""
    inside = folder.resolve() / "redis.sock"
    if len(bytes(inside)) <= _LONGEST_SOCKET_PATH:
        return inside
    digest = hashlib.sha256(bytes(inside)).hexdigest()[:16]
    return Path.home() / ".cache" / "gpucf" / digest / "redis.sock"


def private_url(folder: Path) -> str:
    return f"unix://{quote(str(socket_path(folder)))}"


def resolve_url(url: str | None) -> str:
    return url or os.environ.get("GPUCF_URL") or private_url(data_dir())
