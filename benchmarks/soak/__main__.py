"""Write and query while faults strike. It starts its own Redis servers, Sentinel and workers."""

import argparse
import random
import statistics
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from signal import SIGKILL
from threading import Event

import psutil

from benchmarks.soak.faults import PATIENT_S, QUIET, Faults
from benchmarks.soak.tenants import Ratings, Stream
from gpucf import Client
from tests.faults import signal_after
from tests.sentinel import Replicated
from tests.services import DURABLE, Server, fork_worker

_MOST_GROWTH = 1.25  # from the second quarter of the run to the last
_LONGEST_RECOVERY_S = 10


def seconds_to_recover() -> float:
    """From a worker's death to its job's result, with the default lease."""
    with Server() as server, Client(server.url) as client:
        job = client.rate("a", "x", 1).job
        fork_worker(server.url, QUIET + signal_after("claim", SIGKILL)).join()
        died, survivor = time.monotonic(), fork_worker(server.url, QUIET)
        job.result(120)
        survivor.kill()
        return time.monotonic() - died


def soak(fault_count: int, minutes: float, seed: int) -> Counter[str]:
    rng, deadline, done = random.Random(seed), time.monotonic() + 60 * minutes, Event()
    memory: dict[str, list[int]] = {"Redis": [], "the oldest worker": []}
    with Replicated(*DURABLE, down_after_s=PATIENT_S) as servers:
        stream = Stream(servers.url, "events", done)
        tenants = [Ratings(servers.url, "films", done), Ratings(servers.url, "books", done), stream]
        faults = Faults(servers, stream.floods, rng)
        tasks = [task for tenant in tenants for task in tenant.tasks()]
        try:
            with ThreadPoolExecutor(len(tasks)) as pool:
                running = [pool.submit(task, random.Random(rng.random())) for task in tasks]
                try:
                    while faults.counts.total() < fault_count and time.monotonic() < deadline:
                        time.sleep(rng.random() / 5)
                        faults.strike()
                        memory["Redis"].append(servers.primary.redis.info()["used_memory"])
                        oldest = psutil.Process(faults.workers[0].pid)
                        memory["the oldest worker"].append(oldest.memory_info().rss)
                        if any(thread.done() for thread in running):
                            break
                finally:
                    done.set()
                for thread in running:
                    thread.result()
            for tenant in tenants:
                tenant.replay()
            for worker in faults.each_alone():
                for job in (job for tenant in tenants for job in tenant.check_alone()):
                    name = servers.primary.redis.hget(f"rq:job:{job.id}", "worker_name")
                    assert name == worker.name.encode()
        finally:
            for worker in faults.workers:
                worker.kill()
    counts = Counter({"faults": faults.counts.total()}) + faults.counts
    return sum((tenant.counts for tenant in tenants), counts) + _levels(memory)


def _levels(memory: dict[str, list[int]]) -> Counter[str]:
    levels: Counter[str] = Counter()
    for what, sizes in memory.items():
        quarter = len(sizes) // 4
        for when, some in (("second", sizes[quarter : 2 * quarter]), ("last", sizes[-quarter:])):
            levels[f"MB in {what}, in the {when} quarter"] = int(statistics.median(some) / 1e6)
    return levels


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.soak", description=__doc__)
    parser.add_argument("--faults", type=int, default=1000)
    parser.add_argument("--minutes", type=float, default=40, help="stop striking after this long")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    started = time.monotonic()
    counts = soak(options.faults, options.minutes, options.seed)
    for what, count in counts.items():
        print(f"{count:>10,}  {what}")
    print(f"no difference, in {time.monotonic() - started:.0f} s")
    print(f"a dead worker's job was done after {(recovery_s := seconds_to_recover()):.1f} s")
    assert recovery_s <= _LONGEST_RECOVERY_S
    for what in filter(lambda what: "second quarter" in what, counts):
        assert counts[what.replace("second", "last")] <= _MOST_GROWTH * counts[what] + 10, what


if __name__ == "__main__":
    main()
