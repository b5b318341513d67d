"""What the clients of each namespace do, and what they were told."""

import random
import time
from collections import Counter, defaultdict
from collections.abc import Callable
from functools import partial
from threading import Event
from typing import Any

from gpucf import Client, JobFailed, NotFound, Overloaded, Ranking, Unavailable
from tests.oracle import Oracle, assert_matches, random_ratings, ranked

USERS, ITEMS = [f"u{n}" for n in range(120)], [f"i{n}" for n in range(60)]
WRITERS = 2
_PAUSE_S = 0.15

Task = Callable[[random.Random], None]


class State(Oracle):
    """The oracle, with the rest of the writes."""

    def __init__(self) -> None:
        super().__init__()
        self.hidden: set[str] = set()

    def rate_many(self, rows: Any) -> None:
        self.ratings |= Oracle(rows).ratings

    def replace_all(self, rows: Any) -> None:
        self.ratings = Oracle(rows).ratings

    def merge_users(self, source: str, into: str) -> None:
        self.ratings = {(into if u == source else u, i): v for (u, i), v in self.ratings.items()}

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


class Ratings:
    """Named writes of every kind, queries and recomputes."""

    def __init__(self, url: str, namespace: str, done: Event) -> None:
        self.client = Client(url, namespace, retry=0.2, timeout=300)
        self.done = done
        self.writes: dict[int, tuple[Any, ...]] = {}  # by version
        self.acknowledged = 0
        self.checks: defaultdict[int, list[Callable[[State], None]]] = defaultdict(list)
        self.jobs: list[Any] = []
        self.counts: Counter[str] = Counter()
        self.client.configure(feedback="explicit", similar_items={"centre": "mean"})
        self.client.schedule(every=10)
        self.write("first", "rate_many", random_ratings(0, len(USERS), len(ITEMS)))

    def tasks(self) -> list[Task]:
        return [
            *(partial(self.keep_writing, writer=f"writer{n}") for n in range(WRITERS)),
            lambda rng: self.keep_calling(rng, self.ask_ratings, self.ask_neighbours),
            lambda rng: self.keep_calling(rng, self.read_recommendations, self.read_generation),
            lambda rng: self.keep_calling(rng, self.recompute),
        ]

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
        self.counts["acknowledged writes"] += 1
        return int(receipt.version)

    def keep_writing(self, rng: random.Random, writer: str) -> None:
        last = 0
        while not self.done.wait(_PAUSE_S):
            user, item, seed = rng.choice(USERS), rng.choice(ITEMS), rng.randrange(1 << 30)
            calls = {
                ("rate", user, item, rng.randint(1, 10) / 2): 400,
                ("increment", writer, "clicks", 1): 400,
                ("unrate", user, item): 60,
                ("delete_user", user): 10,
                ("delete_item", item): 5,
                ("merge_users", user, f"account{seed}"): 10,  # new, as the oracle has no times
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
        while not self.done.wait(_PAUSE_S):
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
        self.client.recompute().result(300)
        self.counts["recomputes"] += 1
        self.done.wait(3)

    def replay(self) -> None:
        for job in self.jobs:
            try:
                job.result(120)
            except JobFailed:
                self.counts["writes whose job failed, and which a later one applied"] += 1
        versions = sorted(self.writes)
        assert versions == list(range(2, self.client.status().version + 1)), "lost or doubled"
        state = State()
        for version in versions:
            call, *arguments = self.writes[version]
            getattr(state, call)(*arguments)
            for check in self.checks[version]:
                check(state)
        self._state = state

    def check_alone(self) -> list[Any]:
        """Returns the jobs that were asked."""
        users = self._state.ids("user")
        jobs = [self.client.submit.user_ratings(user, 100) for user in users]
        neighbours = self.client.submit.similar_users_many(users)
        for user, job, similar in zip(users, jobs, neighbours.result(120), strict=True):
            _check_ratings(self._state, user, job.result(120))
            assert_matches(similar, self._state.neighbours(user), 10)
        return [*jobs, neighbours]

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


class Stream:
    """Events with no names of their own, which only the client's retries keep from doubling."""

    def __init__(self, url: str, namespace: str, done: Event) -> None:
        self.client = Client(url, namespace, retry=120, timeout=300)
        self.done, self.floods = done, Event()
        self.counts: Counter[str] = Counter()
        self._totals: Counter[tuple[str, str]] = Counter()

    def tasks(self) -> list[Task]:
        return [self._keep_recording, self._keep_asking]

    def replay(self) -> None:
        assert self.client.status().version == self.counts["acknowledged writes"], "lost or doubled"

    def check_alone(self) -> list[Any]:
        jobs = [self.client.submit.user_ratings(user, 100) for user in USERS]
        for user, job in zip(USERS, jobs, strict=True):
            found = job.result(120)
            assert dict(zip(found.ids, found.scores, strict=True)) == {
                item: self._totals[user, item] for item in ITEMS if self._totals[user, item]
            }
        return jobs

    def _keep_recording(self, rng: random.Random) -> None:
        while not self.done.wait(0 if self.floods.is_set() else _PAUSE_S):
            count = rng.choice([1, 1, 1, 200])
            pairs = list(zip(rng.choices(USERS, k=count), rng.choices(ITEMS, k=count), strict=True))
            try:
                self.client.record_many([(*pair, rng.choice(["view", "play"])) for pair in pairs])
            except Overloaded:
                self.counts["writes refused for want of room"] += 1
            else:
                self._totals.update(pairs)
                self.counts.update({"acknowledged writes": 1, "events": count})

    def _keep_asking(self, rng: random.Random) -> None:
        while not self.done.wait(_PAUSE_S):
            earliest = self.counts["acknowledged writes"]
            try:
                found = self.client.recommend(rng.choice(USERS), fresh=True, include_seen=True)
            except (Unavailable, NotFound, JobFailed) as error:
                self.counts[f"reads that raised {type(error).__name__}"] += 1
            else:
                assert found.version >= earliest, "an answer missed an acknowledged write"
                self.counts["computed answers"] += 1
