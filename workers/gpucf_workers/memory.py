"""How a worker's memory is shared out."""

import os
from pathlib import Path
from typing import NamedTuple, Self

_CGROUP_LIMITS = (
    Path("/sys/fs/cgroup/memory.max"),
    Path("/sys/fs/cgroup/memory/memory.limit_in_bytes"),  # cgroup v1
)
_MOST_HOST_SCRATCH = 1 << 30  # more makes a CPU no quicker
_COPIES_OF_AN_ANSWER = 4  # as JSON, in base64, and on its way out


class Memory(NamedTuple):
    """In bytes."""

    largest_copy: int  # of one namespace, on the device
    copies: int  # past this, the least recently used are dropped
    scratch: int | None  # None leaves it to a GPU's back end, which looks at what is free
    largest_answer: int

    @classmethod
    def of(cls, given: int | None, gpu_bytes: int | None) -> Self:
        if given:
            return cls(given, given // 2, given // 2, given // 2 // _COPIES_OF_AN_ANSWER)
        total = gpu_bytes or host_bytes()
        on_host = min(host_bytes() // 4, _MOST_HOST_SCRATCH)
        return cls(
            total, total // 4, None if gpu_bytes else on_host, on_host // _COPIES_OF_AN_ANSWER
        )


def host_bytes() -> int:
    """The host's memory, or less under a container's limit."""
    limits = (path.read_text().strip() for path in _CGROUP_LIMITS if path.exists())
    physical = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    return min([physical, *(int(limit) for limit in limits if limit != "max")])
