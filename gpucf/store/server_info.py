"""What the server says of itself. INFO goes as a command, since hosts forbid it in scripts."""

import re
from typing import Literal

from pydantic import BaseModel, ConfigDict

from gpucf.errors import Overloaded, UnsafeServer
from gpucf.store.operations import MayFail

MEMORY_INFO = MayFail(("INFO", "memory"))
ALL_INFO = MayFail(("INFO",))
DISK_IS_FULL = "the disk of Redis is full"

_DISK_FAULT = f"{DISK_IS_FULL} or failing"
_MISCONF = re.compile(r"\bMISCONF ")
# On a full disk, `gpucf up` forbids the default user to write. Redis 6.2 names no user.
_FENCED = re.compile(
    r"(?:User default|this user) has no permissions to run|the script can't run this command"
)


class ServerStatus(BaseModel):
    """Fields are None where the Redis user may not run INFO."""

    model_config = ConfigDict(frozen=True, defer_build=True)

    software: str | None
    persistence: Literal["aof", "none"] | None
    persistence_failing: bool
    eviction_policy: str | None
    used_bytes: int | None
    max_bytes: int | None

    @classmethod
    def of(cls, info: bytes | Exception) -> "ServerStatus":
        found = fields_of(info)
        name = "valkey" if "valkey_version" in found else "redis"
        version = found.get(f"{name}_version")
        return cls.model_validate(
            {
                "software": version and f"{name} {version}",
                "persistence": {"1": "aof", "0": "none"}.get(found.get("aof_enabled", "")),
                "persistence_failing": _cannot_persist(found),
                "eviction_policy": found.get("maxmemory_policy"),
                "used_bytes": found.get("used_memory"),
                "max_bytes": found.get("maxmemory"),
            }
        )

    def problems(self) -> list[str]:
        found = []
        if (self.eviction_policy or "").startswith("allkeys"):
            found.append("Redis can evict ratings; set maxmemory-policy to noeviction")
        if self.max_bytes and (self.used_bytes or 0) >= self.max_bytes:
            found.append("Redis is full; raise its maxmemory")
        if self.persistence_failing:
            found.append(f"{_DISK_FAULT}, so writes cannot be kept; make room on it")
        return found

    def warnings(self) -> list[str]:
        found = []
        if self.persistence == "none":
            found.append(
                "a crash of Redis loses recent writes; set appendonly yes, appendfsync always"
            )
        if (self.eviction_policy or "").startswith("volatile"):
            found.append("Redis can evict job results; set maxmemory-policy to noeviction")
        return found


def fields_of(info: bytes | Exception) -> dict[str, str]:
    """None at all if INFO was refused."""
    lines = info.decode(errors="replace").splitlines() if isinstance(info, bytes) else ()
    return dict(line.split(":", 1) for line in lines if ":" in line)


def _cannot_persist(found: dict[str, str]) -> bool:
    # `gpucf up` shows a full disk by asking for replicas, which could not reach it with no port.
    is_fenced = found.get("tcp_port") == found.get("min_slaves_good_slaves") == "0"
    statuses = (found.get("aof_last_write_status"), found.get("rdb_last_bgsave_status"))
    return is_fenced or "err" in statuses


def disk_fault(refusal: str) -> Overloaded | None:
    """The error, if Redis refused a write because of its disk."""
    if _MISCONF.search(refusal):
        return Overloaded(f"{_DISK_FAULT}, and nothing was written; make room on it")
    if _FENCED.search(refusal):
        return Overloaded(
            f"{DISK_IS_FULL}, and nothing was written; make room on it "
            "(if `gpucf up` does not run this server, check its ACL instead)"
        )
    return None


def refuse_eviction(info: bytes | Exception) -> None:
    if isinstance(info, bytes) and b"maxmemory_policy:allkeys" in info:
        raise UnsafeServer(
            f"Redis has maxmemory-policy {fields_of(info)['maxmemory_policy']}, which can drop "
            "ratings; set maxmemory-policy to noeviction"
        )
