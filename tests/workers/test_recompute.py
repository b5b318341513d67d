"""Recomputes in many shards, while the namespace changes under them."""

import pytest
from rq import Queue

from gpucf import JobFailed, Overloaded
from gpucf.engine.methods import user
from gpucf.kernels.cpu import cost_model, preparing
from gpucf.store import appending, runs, upkeep
from gpucf.store.keys import Namespace
from gpucf.store.link import Link
from gpucf.store.submitting import BULK
from gpucf_workers.executor import Executor
from gpucf_workers.shards import ShardRun
from gpucf_workers.worker_options import WorkerOptions
from tests.faults import Proxy, step_of
from tests.oracle import random_ratings
from tests.services import work_off
from tests.workers.lanes import Lanes
from tests.workers.lists import ITEMS, PREFIX, ROWS, assert_published, leftovers

pytestmark = pytest.mark.usefixtures("many_shards")

OTHERS = random_ratings(1, users=35, items=30, density=0.3)


class Stepped:
    """A worker's claim, execute and finish, one batch at a time."""

    def __init__(self, url):
        self._link, self._options = Link(url), WorkerOptions()
        self._executor = Executor(self._link, self._options)
        self.kinds = []

    def step(self):
        claims = self._options.claims()
        batch = self._link.run(claims.claim(0, *[self._options.queues] * 2))
        for kind, outcomes in self._executor.execute(batch):
            self._link.run(claims.finish(outcomes, []))
            self.kinds.append(kind)
        return bool(batch)


@pytest.fixture
def planned(server, lone):
    """A recompute of version 1 with one of its shards done."""
    lone.rate_many(ROWS)
    job, worker = lone.recompute(), Stepped(server.url)
    while "shard" not in worker.kinds:
        worker.step()
    return job


@pytest.mark.parametrize("method", ["user", "item", "ease"])
def test_two_workers_compute_one_version_while_writes_go_on(server, lone, method):
    lone.configure(recommend={"method": method})
    lone.rate_many(ROWS)
    job, workers = lone.recompute(), [Stepped(server.url), Stepped(server.url)]
    while "recompute" not in workers[0].kinds:
        workers[0].step()
    for turn in range(100):
        if turn in (0, 5, 11):  # one worker's copy moves on with each
            lone.rate(f"new{turn}", "new", 5)
        if turn == 8:
            lone.configure(similar_users={"centre": "none"}, recommend={"k": 2})
        assert lone.cached.similar_items(ITEMS[0]) is None or job.status() == "finished"
        workers[turn % 2].step()
    assert all(worker.kinds.count("shard") >= 5 for worker in workers)
    assert job.result(0)[:3] == (2, 40, 30)
    assert_published(lone, ROWS, 2, recommend={"method": method})
    assert not leftovers(server)


@pytest.mark.parametrize("is_full", [False, True])
def test_the_first_shard_finds_the_neighbours_for_workers_that_number_users_otherwise(
    server, lone, monkeypatch, is_full
):
    first, second, asked = Stepped(server.url), Stepped(server.url), []
    lone.configure(recommend={"method": "user", "k": 5})
    for rows in (ROWS[200:], [("gone", "i1", 3)], ROWS[:200]):
        lone.rate_many(rows)
        first.step()
    lone.delete_user("gone")
    job, nearest, stage = lone.recompute(), user.nearest_users, runs.Run.stage

    def refusing(run, kind, *pairs):
        if is_full and kind == "neighbours":
            raise Overloaded("Redis is full")
        return stage(run, kind, *pairs)

    monkeypatch.setattr(runs.Run, "stage", refusing)
    while "shard" not in first.kinds:
        first.step()
    monkeypatch.setattr(user, "nearest_users", lambda *given: asked.append(1) or nearest(*given))
    while second.step():
        pass
    assert len(asked) == 7 * is_full
    assert_published(lone, ROWS, job.result(0).version, recommend={"method": "user", "k": 5})
    assert not leftovers(server)


@pytest.mark.parametrize("method", ["user", "item"])
def test_a_worker_prepares_each_operand_once_for_all_its_shards(server, lone, monkeypatch, method):
    copies, copy = [], preparing._copy
    monkeypatch.setattr(cost_model, "_SMALL_BATCH", 0)
    monkeypatch.setattr(cost_model, "choose_path", lambda *_: cost_model.Path.PREPARED_ROWS)
    lone.rate_many(ROWS, settings={"recommend.method": method, "cache.size": 1})
    job, worker = lone.recompute(), Lanes(server, (BULK,))
    worker.run(worker.claim())
    monkeypatch.setattr(preparing, "_copy", lambda *given: copies.append(1) or copy(*given))
    worker.work_off()
    assert job.result(0).version == 1
    assert len(copies) == 3 + (method == "user")  # a table each, and the neighbours


def test_a_shard_never_takes_the_neighbours_of_the_one_being_staged(server, lone, monkeypatch):
    settings = {"recommend": {"method": "user", "k": 5}}
    lone.rate_many(ROWS, settings=settings)
    job, worker, keep = lone.recompute(), Lanes(server, (BULK,)), runs.Run.keep_staged
    worker.run(worker.claim())

    def beginning_the_next(run, kind):
        if kind == "recommend":
            monkeypatch.setattr(runs.Run, "keep_staged", keep)
            server.redis.delete(*server.redis.keys("*:neighbours"))
            while beside := worker.claim(1):
                worker.run(beside)
        return keep(run, kind)

    monkeypatch.setattr(runs.Run, "keep_staged", beginning_the_next)
    worker.work_off()
    assert_published(lone, ROWS, job.result(0).version, **settings)


def test_status_shows_the_progress(lone, planned):
    running = lone.status().running_recompute
    assert (running.job, running.shards_done) == (planned.id, 1)
    assert running.shards == 24
    assert 1 / 24 <= running.progress < 1 / 8


def test_a_swap_of_all_ratings_starts_it_again(server, lone, planned):
    lone.replace_all(OTHERS)
    work_off(server.url)
    assert planned.result(0).version == 2
    assert_published(lone, OTHERS, 2)
    assert lone.cached.similar_users("u39") is None


def test_a_table_learned_just_before_a_swap_is_not_used(server, lone):
    lone.configure(recommend={"method": "item"})
    lone.rate_many(ROWS)
    job, steps = lone.recompute(), []

    def swap_after_the_planner_has_read(command):
        steps.append(step_of(command))
        if steps[-1] == "read" and "advance" in steps and lone.status().version == 2:
            lone.replace_all(OTHERS)

    with Proxy(server, swap_after_the_planner_has_read) as proxy:
        work_off(proxy.url)
    assert job.result(0).version == 3
    assert_published(lone, OTHERS, 3, recommend={"method": "item"})


def test_a_worker_whose_refit_was_not_logged_answers_like_any_other(server, lone, monkeypatch):
    many = random_ratings(2, users=80, items=60, density=0.3)
    lone.rate_many(many)
    worker, other = Stepped(server.url), Stepped(server.url)
    lone.rate_many([(rater, "new", 5) for rater in {row[0] for row in many[:20]}])

    def refuse(*_):
        raise Overloaded("Redis is full")

    monkeypatch.setattr(runs.Run, "pin", refuse)
    lone.recompute()
    answers = []
    for each in (worker, other):
        while each.step():
            pass
        job = lone.submit.predict(many[0][0], "new")
        each.step()
        answers.append(job.result(0).value)
    assert answers[0] == answers[1]


def test_one_that_is_overtaken_every_time_ends_in_an_error(server, lone):
    lone.rate_many(ROWS)
    job = lone.recompute()

    def swap_after_every_pin(command):
        if step_of(command) == "pin":
            lone.replace_all(ROWS)

    with Proxy(server, swap_after_every_pin) as proxy:
        work_off(proxy.url)
    with pytest.raises(JobFailed, match=f"start again {runs.MOST_ATTEMPTS} times"):
        job.result(0)
    assert not leftovers(server) + server.redis.keys("*:upload:*")


def test_huge_writes_do_not_keep_a_compaction_from_ending(server, lone, monkeypatch):
    monkeypatch.setattr(appending, "MOST_MARKED_IDS", 3)
    lone.rate_many(ROWS)
    Link(server.url).run(upkeep.request_compaction(Namespace("default")))

    def write_after_every_pin(command):
        if step_of(command) == "pin":
            lone.rate_many(OTHERS)

    with Proxy(server, write_after_every_pin) as proxy:
        work_off(proxy.url)
    assert server.redis.hget(f"{PREFIX}meta", "snapshot_position") == b"1-1"
    assert not lone.status().failures


def test_a_failing_shard_fails_it_and_the_old_lists_stay(server, lone, planned, monkeypatch):
    work_off(server.url)
    lone.configure(recommend={"k": 2})
    job, stage = lone.recompute(), ShardRun._stage
    monkeypatch.setattr(ShardRun, "_stage", lambda s, *a: 1 / 0 if s._shard.index else stage(s, *a))
    work_off(server.url)
    with pytest.raises(JobFailed, match="ZeroDivisionError"):
        job.result(0)
    assert_published(lone, ROWS, 1)
    assert not leftovers(server)


@pytest.mark.parametrize("loss", ["staged lists", "queued shards"])
def test_lost_work_is_done_again_and_never_published_in_part(server, lone, planned, loss):
    if loss == "staged lists":
        server.redis.delete(*server.redis.keys(f"{PREFIX}staged:*"))
    else:
        Queue(BULK, server.redis).empty()
    work_off(server.url)
    assert planned.result(0).version == 1
    assert_published(lone, ROWS, 1)
    assert not leftovers(server)


def test_overlapping_recomputes_take_turns_and_share_results(server, lone, planned):
    lone.rate_many(OTHERS)
    later, worker = [lone.recompute() for _ in range(3)], Stepped(server.url)
    while worker.step():
        if worker.kinds[-1] != "update":
            lone.show_item("any")
    [generation] = {job.result(0) for job in later}
    assert planned.result(0).version == 1
    assert_published(lone, ROWS + OTHERS, generation.version)
    assert not leftovers(server)


def test_what_was_deleted_or_rated_meanwhile_is_in_no_published_list(server, lone, planned):
    unseen = sorted(set(ITEMS) - {item for rater, item, _ in ROWS if rater == "u1"})
    lone.rate_many([("u1", item, 1) for item in unseen[1:]])
    lone.delete_item(unseen[0])
    lone.delete_user("u2")
    work_off(server.url, queue="bulk")
    assert planned.result(0).version == 1
    assert lone.cached.recommend("u1") == []
    assert lone.cached.recommend("u2") is None
    assert all("u2" not in lone.cached.similar_users(f"u{u}", 100).ids for u in range(3, 40))
