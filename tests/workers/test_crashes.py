"""Worker processes that die, stop or are told to leave."""

import os
from signal import SIGCONT, SIGKILL, SIGSTOP, SIGTERM

import pytest

from gpucf import JobFailed
from gpucf.store import upkeep
from gpucf.store.claims import MOST_CRASHES
from gpucf.store.keys import Namespace
from gpucf.store.link import Link
from tests.faults import MANY_SHARDS, signal_after
from tests.services import wait_until, work_off
from tests.workers.lists import (
    PREFIX,
    ROWS,
    USERS,
    ask,
    assert_answers,
    assert_published,
    leftovers,
)

LATER = [(user, item, 5.5 - value) for user, item, value in ROWS[::2]]
ON_POISON = """
import os
from gpucf_workers.batching import Batcher
answer = Batcher.answer
def poisoned(self, queries):
    if any(query.ids == ("poison",) for query in queries.values()):
        {fault}
    return answer(self, queries)
Batcher.answer = poisoned
"""


def exit_code(process):
    process.join(60)
    return process.exitcode


def wait_out_lease(client):
    wait_until(lambda: not client.status().workers)


def stopped_after(step, fork, client, nth=1, prelude=""):
    """A worker that stands still just after that step, and has lost its lease."""
    worker = fork(prelude + MANY_SHARDS + signal_after(step, SIGSTOP, nth), lease_s=1)
    wait_until(lambda: client.status().workers)
    wait_out_lease(client)
    return worker


def resume_and_end(worker):
    os.kill(worker.pid, SIGCONT)
    worker.terminate()
    assert exit_code(worker) == 0


@pytest.mark.parametrize(
    ("step", "nth"),
    [
        pytest.param("claim", 1, id="just claimed"),
        pytest.param("pin", 1, id="planning"),
        pytest.param("EXEC", 1, id="uploading the snapshot"),
        pytest.param("fan_out", 1, id="shards enqueued"),
        pytest.param("finish", 1, id="mid-batch"),
        pytest.param("keep_staged", 6, id="mid-shard"),
        pytest.param("advance", 2, id="just published"),
        pytest.param("sweep", 2, id="freeing old lists"),
    ],
)
def test_a_killed_workers_jobs_are_done_by_the_next(server, lone, fork, step, nth):
    lone.rate_many(ROWS[1:])
    lone.recompute()
    work_off(server.url)
    write, query, recompute = lone.rate(*ROWS[0]), ask(lone, ROWS), lone.recompute()

    worker = fork(MANY_SHARDS + signal_after(step, SIGKILL, nth), lease_s=1)
    assert exit_code(worker) == -SIGKILL
    published = lone.status().last_recompute.version
    assert published == (2 if step in ("advance", "sweep") else 1)
    untouched = [user for user in USERS if user != ROWS[0][0]]
    assert {found.version for found in lone.cached.recommend_many(untouched)} == {published}

    wait_out_lease(lone)
    work_off(server.url)
    assert write.job.result(0).version == recompute.result(0).version == 2
    assert_answers(query, ROWS)
    assert_published(lone, ROWS, 2)
    assert not leftovers(server)


@pytest.mark.parametrize("step", ["EXEC", "snapshot"])
def test_a_kill_during_a_compaction_loses_nothing(server, lone, fork, step):
    lone.rate_many(ROWS)
    lone.rate_many(LATER)
    link = Link(server.url)
    link.run(upkeep.request_compaction(Namespace("default")))
    assert exit_code(fork(signal_after(step, SIGKILL), lease_s=1)) == -SIGKILL
    wait_out_lease(lone)
    work_off(server.url)
    query = ask(lone, ROWS)
    work_off(server.url)
    assert_answers(query, ROWS + LATER)
    assert server.redis.hget(f"{PREFIX}meta", "snapshot_position").startswith(b"2-")
    assert not leftovers(server)
    assert all(server.redis.ttl(key) > 0 for key in server.redis.keys("*:upload:*"))


def test_a_late_worker_changes_neither_a_result_nor_a_list(server, lone, fork):
    lone.rate_many(ROWS)
    work_off(server.url)
    query = ask(lone, ROWS)
    only_jobs = "from gpucf_workers.executor import Executor; Executor.tend = lambda _: None\n"
    late = stopped_after("read", fork, lone, prelude=only_jobs)
    assert query.status() == "started"
    lone.rate_many(LATER)
    work_off(server.url)
    resume_and_end(late)
    assert_answers(query, ROWS + LATER)
    assert server.redis.xlen(f"rq:results:{query.id}") == 1
    assert {found.version for found in lone.cached.similar_users_many(USERS)} == {2}


@pytest.mark.parametrize(("step", "nth"), [("advance", 1), ("pin", 1), ("keep_staged", 3)])
def test_a_late_planner_or_shard_leaves_a_newer_generation_alone(server, lone, fork, step, nth):
    lone.rate_many(ROWS)
    first = lone.recompute()
    late = stopped_after(step, fork, lone, nth)
    work_off(server.url)
    lone.rate_many(LATER)
    second = lone.recompute()
    work_off(server.url)
    meta = server.redis.hgetall(f"{PREFIX}meta")
    resume_and_end(late)
    assert (first.result(0).version, second.result(0).version) == (1, 2)
    assert server.redis.hgetall(f"{PREFIX}meta") == meta
    assert_published(lone, ROWS + LATER, 2)
    assert not leftovers(server) + server.redis.keys("*:upload:*")


def test_a_job_that_keeps_killing_workers_fails_alone(lone, fork):
    """One name for all, as a container might give, so each finds the last one's claims."""
    lone.rate_many(ROWS)
    before, poison, after = ask(lone, ROWS), lone.submit.recommend("poison"), ask(lone, ROWS)
    prelude = ON_POISON.format(fault=f"os.kill(os.getpid(), {SIGKILL})")
    for _ in range(MOST_CRASHES):
        assert exit_code(fork(prelude, name="same")) == -SIGKILL
    fork(prelude, name="same")
    with pytest.raises(JobFailed, match=f"{MOST_CRASHES} workers died"):
        poison.result(60)
    assert_answers(before, ROWS)
    assert_answers(after, ROWS)


@pytest.mark.parametrize(
    ("fault", "options"),
    [
        ("raise RuntimeError('CUDA error: device-side assert triggered')", {}),
        ("import time; time.sleep(100)", {"job_timeout_s": 1, "lease_s": 1}),
    ],
    ids=["fatal CUDA error", "stuck"],
)
def test_a_worker_that_cannot_go_on_exits_and_another_answers(server, lone, fork, fault, options):
    lone.rate_many(ROWS)
    job = lone.submit.recommend("poison")
    assert exit_code(fork(ON_POISON.format(fault=fault), **options)) == 1
    wait_out_lease(lone)
    work_off(server.url)
    assert job.result(0)[0].popular


def test_any_other_error_fails_only_its_own_job(lone, fork):
    lone.rate_many(ROWS)
    poison, other = lone.submit.recommend("poison"), ask(lone, ROWS)
    worker = fork(ON_POISON.format(fault="import torch; raise torch.OutOfMemoryError('no room')"))
    with pytest.raises(JobFailed, match="OutOfMemoryError: no room"):
        poison.result(60)
    assert_answers(other, ROWS)
    assert worker.is_alive()


def test_sigterm_finishes_the_batch_and_takes_no_more(lone, fork):
    lone.rate_many(ROWS)
    queries, recompute = [ask(lone, ROWS) for _ in range(3)], lone.recompute()
    assert exit_code(fork(signal_after("claim", SIGTERM), queue="interactive")) == 0
    assert [query.status() for query in queries] == ["finished"] * 3
    assert exit_code(fork(signal_after("claim", SIGTERM))) == 0
    assert recompute.status() == "deferred"
    assert not lone.status().workers
