"""How a worker is set up."""

import os
import socket
from typing import Annotated, Literal

from pydantic import Field

from gpucf.store.claims import Claims
from gpucf.store.jobs import BULK, INTERACTIVE, new_id
from gpucf.validation import Checked

Positive = Annotated[int, Field(ge=1)]

_QUEUES = {"all": (INTERACTIVE, BULK), "interactive": (INTERACTIVE,), "bulk": (BULK,)}


def new_worker_name() -> str:
    """Unique even where a restarted container has the same host name and process id."""
    return f"{socket.gethostname()}-{os.getpid()}-{new_id()[:6]}"


class WorkerOptions(Checked):
    name: Annotated[str, Field(pattern=r"^[A-Za-z0-9_.-]+$", max_length=300)] = Field(
        default_factory=new_worker_name
    )
    queue: Literal["all", "interactive", "bulk"] = "all"
    device: str = "auto"
    backend: str = "auto"
    threads: Positive | None = None
    memory_bytes: Annotated[int, Field(ge=1 << 20)] | None = None  # half matrices, half scratch
    lease_s: Annotated[float, Field(ge=1)] = 7.0
    job_timeout_s: Annotated[float, Field(ge=1)] = 3600.0
    result_ttl_s: Positive = 600
    failure_ttl_s: Positive = 3600

    @property
    def queues(self) -> tuple[str, ...]:
        return _QUEUES[self.queue]

    def claims(self) -> Claims:
        return Claims(self.name, self.lease_s, self.result_ttl_s, self.failure_ttl_s)
