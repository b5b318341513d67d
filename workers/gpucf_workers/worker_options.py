"""How a worker is set up. Every command imports this, so the store is imported where it is used."""

import os
import socket
from typing import TYPE_CHECKING, Annotated, Literal

from pydantic import BeforeValidator, ByteSize, ConfigDict, Field, TypeAdapter

from gpucf.validation import Checked

if TYPE_CHECKING:
    from gpucf.store.claims import Claims


def new_worker_name() -> str:
    """Unique even where a restarted container has the same host name and process id."""
    return f"{socket.gethostname()}-{os.getpid()}-{os.urandom(3).hex()}"


def _bytes(size: object) -> object:
    if not isinstance(size, str):
        return size
    unit = "B" if size[-1:] in "kKmMgGtT" else ""  # 4G, as containers write it
    try:
        return int(TypeAdapter(ByteSize).validate_python(size + unit))
    except ValueError:
        raise ValueError(f"expected a size such as 512MB or 4GB, not {size!r}") from None


class WorkerOptions(Checked):
    """The aliases are the names on the command line."""

    model_config = ConfigDict(populate_by_name=True)

    name: str = Field(
        default_factory=new_worker_name,
        pattern=r"^[A-Za-z0-9_.-]+$",
        max_length=300,
        description="Unique among the workers",
    )
    queue: Literal["all", "interactive", "bulk"] = Field(
        default="all", description="Which jobs it takes"
    )
    device: str = "auto"
    backend: str = "auto"
    threads: int | None = Field(default=None, ge=1, description="CPU threads")
    memory_bytes: Annotated[int, Field(ge=1 << 20), BeforeValidator(_bytes)] | None = Field(
        default=None,
        validation_alias="memory",
        description="Half for matrices and half for scratch space, such as 4GB",
    )
    lease_s: float = Field(
        default=7.0,
        ge=1,
        validation_alias="lease",
        description="Seconds of silence after which its jobs go to others",
    )
    job_timeout_s: float = Field(
        default=3600.0,
        ge=1,
        validation_alias="job_timeout",
        description="Seconds after which a job with no progress ends the worker",
    )
    result_ttl_s: int = Field(
        default=600, ge=1, validation_alias="result_ttl", description="Seconds that results stay"
    )
    failure_ttl_s: int = Field(
        default=3600, ge=1, validation_alias="failure_ttl", description="Seconds that failures stay"
    )

    @property
    def queues(self) -> tuple[str, ...]:
        from gpucf.store.submitting import BULK, INTERACTIVE, QUEUES

        return {"all": QUEUES, "interactive": (INTERACTIVE,), "bulk": (BULK,)}[self.queue]

    def claims(self) -> "Claims":
        from gpucf.store.claims import Claims

        return Claims(self.name, self.lease_s, self.result_ttl_s, self.failure_ttl_s)
