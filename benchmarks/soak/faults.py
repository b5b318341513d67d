"""The workers and the servers, and what befalls them."""

import os
import random
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from signal import SIGCONT, SIGKILL, SIGSTOP, SIGTERM
from threading import Event
from typing import Any

from tests.faults import MANY_SHARDS, lose_replies_while, signal_after
from tests.sentinel import NAME, Replicated
from tests.services import fork_worker, wait_until

PATIENT_S = 60  # of Sentinel, so that a restart is no failover
LEASE_S = 2
_WHILE_S = 0.5
STEPS = ["claim", "read", "store", "finish", "advance", "pin", "EXEC", "snapshot", "fan_out"]
STEPS += ["keep_staged", "sweep", "report", "request_compaction", "release"]
QUIET = "logging.disable(logging.ERROR); sys.stderr = open('/dev/null', 'w')\n"
CUDA_ERROR = """
from gpucf_workers.batching import Batcher
def fail(*_): raise RuntimeError("CUDA error: an illegal memory access was encountered")
Batcher.answer = fail
"""


class Faults:
    """Three workers, of which the first is never killed, so that its copy grows old."""

    def __init__(self, servers: Replicated, floods: Event, rng: random.Random) -> None:
        self._servers, self._floods, self._rng = servers, floods, rng
        self._losing = Path(servers.sentinels[0].folder) / "losing"
        lose_replies_while(str(self._losing))
        self.workers = [self._worker() for _ in range(3)]
        self.counts: Counter[str] = Counter()

    def strike(self) -> None:
        weights = {
            self.kill_worker: 6,
            self.kill_worker_at_a_step: 6,
            self.stop_worker: 2,
            self.terminate_worker: 2,
            self.cuda_error: 1,
            self.kill_redis: 3,
            self.fail_over: 1,
            self.fail_over_by_killing: 1,
            self.lose_replies: 5,
            self.flood_of_writes: 3,
            self.fill_redis: 4,
            self.refuse_writes: 2,
        }
        [fault] = self._rng.choices(list(weights), list(weights.values()))
        self.counts[fault.__name__.replace("_", " ")] += fault() is not False
        assert all(worker.is_alive() for worker in self.workers), "a worker died by itself"

    def kill_worker(self) -> None:
        self._replace(SIGKILL, -SIGKILL)

    def terminate_worker(self) -> None:
        self._replace(SIGTERM, 0)

    def kill_worker_at_a_step(self) -> bool:
        return self._visit(signal_after(self._rng.choice(STEPS), SIGKILL)) == -SIGKILL

    def cuda_error(self) -> bool:
        return self._visit(CUDA_ERROR) == 1

    def stop_worker(self) -> None:
        worker = self._rng.choice(self.workers)
        os.kill(worker.pid, SIGSTOP)
        wait_until(lambda: not self._has_lease(worker))
        os.kill(worker.pid, SIGCONT)

    def kill_redis(self) -> None:
        self._servers.primary.kill()
        time.sleep(self._rng.random() / 2)
        self._servers.primary.start()

    def fail_over(self) -> None:
        self._servers.fail_over()

    def fail_over_by_killing(self) -> None:
        [sentinel] = self._servers.sentinels
        self._servers.wait_until_able()
        self._servers.hold_writes()
        sentinel.ask("SET", NAME, "down-after-milliseconds", 1000)
        self._servers.promote(kill=True)
        sentinel.ask("SET", NAME, "down-after-milliseconds", PATIENT_S * 1000)
        self._servers.rejoin()

    def lose_replies(self) -> None:
        self._losing.touch()
        time.sleep(_WHILE_S)
        self._losing.unlink()

    def flood_of_writes(self) -> None:
        self._floods.set()
        time.sleep(_WHILE_S)
        self._floods.clear()

    def fill_redis(self) -> None:
        used = self._servers.primary.redis.info("memory")["used_memory"]
        self._set_a_while("maxmemory", int(used * self._rng.choice([0.1, 0.95, 1.01])))

    def refuse_writes(self) -> None:
        self._set_a_while("min-replicas-to-write", 99)

    def each_alone(self) -> Iterator[Any]:
        """Each worker in turn, while the others stand still."""
        for worker in self.workers:
            others = [other for other in self.workers if other is not worker]
            for other in others:
                os.kill(other.pid, SIGSTOP)
            yield worker
            for other in others:
                os.kill(other.pid, SIGCONT)

    def _set_a_while(self, setting: str, value: int) -> None:
        self._servers.primary.redis.config_set(setting, value)
        time.sleep(_WHILE_S)
        self._servers.primary.redis.config_set(setting, 0)

    def _worker(self, prelude: str = "") -> Any:
        name = f"soak-{self._rng.randrange(1 << 40)}"
        options = {"name": name, "lease_s": LEASE_S, "result_ttl_s": 60, "failure_ttl_s": 3600}
        lossy = f"from tests import faults; faults.lose_replies_while({str(self._losing)!r})\n"
        worker = fork_worker(self._servers.url, QUIET + MANY_SHARDS + lossy + prelude, **options)
        worker.name = name
        wait_until(lambda: self._has_lease(worker) or not worker.is_alive(), 300)
        return worker

    def _has_lease(self, worker: Any) -> bool:
        return self._servers.primary.redis.zscore("gpucf:leases", worker.name) is not None

    def _replace(self, number: int, exit_code: int) -> None:
        worker = self.workers.pop(self._rng.choice([1, 2]))
        os.kill(worker.pid, number)
        worker.join()
        assert worker.exitcode == exit_code
        self.workers.append(self._worker())

    def _visit(self, prelude: str) -> int:
        """One more worker, until its fault strikes. Not every step comes its way in time."""
        worker = self._worker(prelude)
        worker.join(1.5)
        worker.terminate()
        worker.join()
        return int(worker.exitcode)
