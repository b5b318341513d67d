"""Write and query while faults strike, then hold every answer against the acknowledged writes.

Run it as `python -m benchmarks.soak`. It starts its own Redis and workers.
"""

import argparse
import os
import random
import time
from collections import Counter, defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from signal import SIGCONT, SIGKILL, SIGSTOP, SIGTERM
from threading import Event
from typing import Any

from gpucf import Client, JobFailed, NotFound, Overloaded, Ranking, Unavailable
from tests.faults import MANY_SHARDS, Proxy, signal_after
from tests.oracle import Oracle, assert_matches, random_ratings, ranked
from tests.services import DURABLE, Server, fork_worker, wait_until

USERS, ITEMS = [f"u{n}" for n in range(120)], [f"i{n}" for n in range(60)]
WRITERS = 3
LEASE_S = 2
STEPS = ["claim", "read", "store", "finish", "advance", "pin", "EXEC", "snapshot", "fan_out"]
STEPS += ["stage", "sweep"]
QUIET = "logging.disable(logging.ERROR); sys.stderr = open('/dev/null', 'w')\n"
CUDA_ERROR = """
from gpucf_workers.answering import Answering
def fail(*_): raise RuntimeError("CUDA error: an illegal memory access was encountered")
Answering.answer = fail
"""


class State(Oracle):
    """The oracle, with the rest of the writes."""

    def __init__(self) -> None:
        super().__init__()
        self.hidden: set[str] = set()

    def rate_many(self, rows: Any) -> None:
        self.ratings |= Oracle(rows).ratings

    def replace_all(self, rows: Any) -> None:
        self.ratings = Oracle(rows).ratings

    def hide_item(self, item: str) -> None:
        self.hidden.add(item)

    def show_item(self, item: str) -> None:
        self.hidden.discard(item)

    def ratings_of(self, user: str) -> dict[str, float]:
        return {item: value for (owner, item), value in self.ratings.items() if owner == user}

    def neighbours(self, user: str) -> list[tuple[str, float]]:
        users = self.ids("user")
        cosines = zip(users, self.cosines("user", "mean")[users.index(user)].tolist(), strict=True)
        return ranked([(other, s) for other, s in cosines if other != user and s > 1e-6])

    def may_recommend(self, user: str) -> set[str]:
        return set(self.ids("item")) - self.hidden - self.ratings_of(user).keys()


class Traffic:
    """What the clients do, and what they were told."""

    def __init__(self, url: str) -> None:
        self.client = Client(url, retry=0.2, timeout=300)
        self.done = Event()
        self.writes: dict[int, tuple[Any, ...]] = {}  # by version
        self.acknowledged = 0
        self.checks: defaultdict[int, list[Callable[[State], None]]] = defaultdict(list)
        self.jobs: list[Any] = []
        self.counts: Counter[str] = Counter()
        self.client.configure(feedback="explicit", similar_items={"centre": "mean"})
        self.client.schedule(every=3)
        self.write("first", "rate_many", random_ratings(0, len(USERS), len(ITEMS)))

    def write(self, name: str, call: str, *arguments: Any) -> int:
        while True:
            try:
                receipt = getattr(self.client.once(name), call)(*arguments)
                break
            except Unavailable as error:
                self.counts["writes of unknown outcome, repeated"] += "may not" in str(error)
                time.sleep(0.05)
        assert receipt.version not in self.writes, "two writes got one version"
        self.writes[receipt.version] = (call, *arguments)
        self.acknowledged = max(self.acknowledged, receipt.version)
        self.jobs.append(receipt.job)
        return int(receipt.version)

    def keep_writing(self, rng: random.Random, writer: str) -> None:
        last = 0
        while not self.done.wait(0.05):
            user, item, seed = rng.choice(USERS), rng.choice(ITEMS), rng.randrange(1 << 30)
            calls = {
                ("rate", user, item, rng.randint(1, 10) / 2): 400,
                ("increment", writer, "clicks", 1): 400,
                ("unrate", user, item): 60,
                ("delete_user", user): 10,
                ("delete_item", item): 5,
                ("hide_item", item): 5,
                ("show_item", item): 40,
                ("rate_many",): 4,
                ("replace_all",): 1,
            }
            [call] = rng.choices(list(calls), list(calls.values()))
            if len(call) == 1:  # repeated, so that it is large enough to be uploaded in advance
                call = (*call, random_ratings(seed, len(USERS), len(ITEMS), 0.2) * 8)
            version = self.write(f"{writer} after {last}", *call)
            assert version > last, "a client's writes changed order"
            last = version

    def keep_calling(self, rng: random.Random, *calls: Callable[[str], None]) -> None:
        while not self.done.wait(0.05):
            try:
                rng.choice(calls)(rng.choice(USERS))
            except (Unavailable, NotFound, JobFailed) as error:
                self.counts[f"reads that raised {type(error).__name__}"] += 1

    def ask_ratings(self, user: str) -> None:
        found = self._current(lambda: self.client.user_ratings(user, 100))
        self.checks[found.version].append(lambda state: _check_ratings(state, user, found))

    def ask_neighbours(self, user: str) -> None:
        found = self._current(lambda: self.client.similar_users(user, fresh=True))
        self.checks[found.version].append(
            lambda state: assert_matches(found, state.neighbours(user), 10)
        )

    def read_recommendations(self, user: str) -> None:
        """Each item must have been fit to show at some version during the read."""
        earliest = self.acknowledged
        found = self.client.cached.recommend(user, 100)
        latest = self.acknowledged + WRITERS
        unproven = set(found.ids if found else ())

        def check(state: State, is_last: bool) -> None:
            if unproven:
                unproven.difference_update(state.may_recommend(user))
            assert not (is_last and unproven), f"{user} was recommended {unproven}"

        for version in range(earliest, latest + 1):
            self.checks[version].append(lambda state, at=version: check(state, at == latest))
        self.counts["cached recommendations"] += found is not None

    def read_generation(self, _: str) -> None:
        """Only recomputes make these lists, so all must be of one version."""
        lists = zip(ITEMS, self.client.cached.similar_items_many(ITEMS), strict=True)
        found = {item: ranking for item, ranking in lists if ranking is not None}
        versions = {ranking.version for ranking in found.values()}
        assert len(versions) <= 1, f"a generation mixed the versions {versions}"
        for version in versions:
            self.counts["whole generations read"] += 1
            if not any(isinstance(check, _Generation) for check in self.checks[version]):
                self.checks[version].append(_Generation(found))

    def recompute(self, _: str) -> None:
        self.jobs.append(self.client.recompute())
        self.done.wait(2)

    def replay(self) -> State:
        versions = sorted(self.writes)
        assert versions == list(range(2, self.client.status().version + 1)), "lost or doubled"
        state = State()
        for version in versions:
            call, *arguments = self.writes[version]
            getattr(state, call)(*arguments)
            for check in self.checks[version]:
                check(state)
        return state

    def _current(self, ask: Callable[[], Ranking]) -> Ranking:
        earliest = self.acknowledged
        found = ask()
        assert found.version >= earliest, "an answer missed an acknowledged write"
        self.counts["computed answers"] += 1
        return found


class _Generation:
    def __init__(self, lists: dict[str, Ranking]) -> None:
        self._lists = lists

    def __call__(self, state: State) -> None:
        expected = state.similar("item", "mean")
        for item, found in self._lists.items():
            scores = dict(expected[item])
            assert all(abs(scores.get(entry.id, 0) - entry.score) < 2e-5 for entry in found)


def _check_ratings(state: State, user: str, found: Ranking) -> None:
    expected = state.ratings_of(user)
    assert dict(zip(found.ids, found.scores, strict=True)) == expected, f"ratings of {user}"


class Faults:
    """Three workers, of which the first is never killed, so that its copy grows old."""

    def __init__(self, server: Server, proxy: Proxy, rng: random.Random) -> None:
        self._server, self._proxy, self._rng = server, proxy, rng
        self.workers = [self._worker() for _ in range(3)]
        self.counts: Counter[str] = Counter()

    def strike(self) -> None:
        weights = {
            self.kill_worker: 2,
            self.kill_worker_at_a_step: 7,
            self.stop_worker: 3,
            self.terminate_worker: 1,
            self.cuda_error: 1,
            self.kill_redis: 3,
            self.lose_replies: 3,
            self.fill_redis: 1,
            self.refuse_writes: 1,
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
        self._server.kill()
        time.sleep(self._rng.random())
        self._server.start()

    def lose_replies(self) -> None:
        self._proxy.cuts = lambda _: self._rng.random() < 0.3
        time.sleep(1)
        self._proxy.cuts = lambda _: False

    def fill_redis(self) -> None:
        self._set_a_while("maxmemory")

    def refuse_writes(self) -> None:
        self._set_a_while("min-replicas-to-write")

    def compare_each_worker(self, client: Client, state: State) -> None:
        """Each answers alone, while the others stand still."""
        users = state.ids("user")
        for worker in self.workers:
            others = [other for other in self.workers if other is not worker]
            for other in others:
                os.kill(other.pid, SIGSTOP)
            jobs = [client.submit.user_ratings(user, 100) for user in users]
            jobs.append(client.submit.similar_users_many(users))
            for user, job, similar in zip(users, jobs[:-1], jobs[-1].result(120), strict=True):
                _check_ratings(state, user, job.result(120))
                assert_matches(similar, state.neighbours(user), 10)
            names = {self._server.redis.hget(f"rq:job:{job.id}", "worker_name") for job in jobs}
            assert names == {worker.name.encode()}
            for other in others:
                os.kill(other.pid, SIGCONT)

    def _set_a_while(self, setting: str) -> None:
        self._server.redis.config_set(setting, 1)
        time.sleep(0.7)
        self._server.redis.config_set(setting, 0)

    def _worker(self, prelude: str = "") -> Any:
        name = f"soak-{self._rng.randrange(1 << 40)}"
        options = {"name": name, "lease_s": LEASE_S, "result_ttl_s": 7200, "failure_ttl_s": 7200}
        worker = fork_worker(self._proxy.url, QUIET + MANY_SHARDS + prelude, **options)
        worker.name = name
        wait_until(lambda: self._has_lease(worker) or not worker.is_alive(), 300)
        return worker

    def _has_lease(self, worker: Any) -> bool:
        return self._server.redis.zscore("gpucf:leases", worker.name) is not None

    def _replace(self, number: int, exit_code: int) -> None:
        worker = self.workers.pop(self._rng.choice([1, 2]))
        os.kill(worker.pid, number)
        worker.join()
        assert worker.exitcode == exit_code
        self.workers.append(self._worker())

    def _visit(self, prelude: str) -> int:
        """One more worker, until its fault strikes. Not every step comes its way in time."""
        worker = self._worker(prelude)
        worker.join(4)
        worker.terminate()
        worker.join()
        return int(worker.exitcode)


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
    rng, deadline = random.Random(seed), time.monotonic() + 60 * minutes
    with Server(*DURABLE) as server, Proxy(server, lambda _: False) as proxy:
        traffic, faults = Traffic(proxy.url), Faults(server, proxy, rng)
        try:
            with ThreadPoolExecutor(WRITERS + 4) as pool:
                work = [(traffic.keep_writing, f"writer{n}") for n in range(WRITERS)]
                work += [(traffic.keep_calling, traffic.ask_ratings, traffic.ask_neighbours)] * 2
                work += [
                    (traffic.keep_calling, traffic.read_recommendations, traffic.read_generation)
                ]
                work += [(traffic.keep_calling, traffic.recompute)]
                running = [pool.submit(f, random.Random(rng.random()), *rest) for f, *rest in work]
                try:
                    while faults.counts.total() < fault_count and time.monotonic() < deadline:
                        time.sleep(rng.random() / 2)
                        faults.strike()
                        if any(thread.done() for thread in running):
                            break
                finally:
                    traffic.done.set()
                for thread in running:
                    thread.result()
            for job in traffic.jobs:
                try:
                    outcome = f"gave a {type(job.result(120)).__name__}"
                except (JobFailed, Overloaded) as error:
                    outcome = f"failed: {error}"
                traffic.counts[f"jobs of writes and recomputes that {outcome}"] += 1
            faults.compare_each_worker(traffic.client, traffic.replay())
        finally:
            for worker in faults.workers:
                worker.kill()
    totals = {"faults": faults.counts.total(), "acknowledged writes": len(traffic.writes)}
    return Counter(totals) + faults.counts + traffic.counts


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.soak", description=__doc__)
    parser.add_argument("--faults", type=int, default=200)
    parser.add_argument("--minutes", type=float, default=15, help="stop striking after this long")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    started = time.monotonic()
    for what, count in soak(options.faults, options.minutes, options.seed).items():
        print(f"{count:>8,}  {what}")
    print(f"no difference, in {time.monotonic() - started:.0f} s")
    print(f"a dead worker's job was done after {seconds_to_recover():.1f} s")


if __name__ == "__main__":
    main()
