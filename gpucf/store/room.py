"""The budget in Redis for results, fresh lists and waiting queries. lua/room.lua keeps to it."""

from gpucf.store import server_info
from gpucf.store.operations import Operation, Script

SMALLEST_BUDGET_BYTES = 1 << 21  # as in room.lua

ROOM_SCRIPT = Script("room")


def measure() -> Operation[float]:
    """Set the budget by what is free. Returns the share of maxmemory that nothing can give up."""
    found = server_info.fields_of((yield [server_info.MEMORY_INFO])[0])
    used, buffers, most = (
        int(found.get(name, 0))
        for name in ("used_memory", "mem_not_counted_for_evict", "maxmemory")
    )
    return float(
        (yield from ROOM_SCRIPT.call("measure", used_bytes=used - buffers, max_bytes=most))
    )


def budget_bytes() -> Operation[int]:
    return int((yield from ROOM_SCRIPT.call("budget")))
