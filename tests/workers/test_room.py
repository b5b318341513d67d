"""Reads cannot fill Redis or take the room of writes, and a full Redis finds its way out."""

import numpy as np
import pytest

from gpucf import Client, InvalidInput, JobFailed, Overloaded, UnknownJob
from gpucf.data.interactions import Interactions
from gpucf.store import room, upkeep
from gpucf.store.claims import MOST_CRASHES
from gpucf.store.link import Link
from gpucf.store.submitting import QUEUES
from gpucf_workers import sizing
from gpucf_workers.batching import Batcher
from tests.services import wait_until, work_off
from tests.workers.lanes import Lanes
from tests.workers.lists import PREFIX, ROWS, USERS, ask, assert_answers, assert_published

MIB = 1 << 20
MANY = [str(user) for user in range(3000)]


def ratings(count=30_000, seed=0):
    rng, items = np.random.default_rng(seed), [f"item-number-{i}" for i in range(500)]
    codes = (rng.permutation(count).astype(np.int32) % len(ids) for ids in (MANY, items))
    return Interactions(MANY, items, *codes, rng.random(count, np.float32) + 1)


def used(server):
    wait_until(lambda: not server.redis.info()["lazyfree_pending_objects"])
    return server.redis.info()["used_memory"]


def leave_free(server, free_bytes):
    server.redis.config_set("maxmemory", most := used(server) + free_bytes)
    return most


def spare(server):
    return int(server.redis.hget("gpucf:room", "spare") or 0)


@pytest.fixture
def loaded(server, lone):
    lone.rate_many(ratings(), settings={"recommend.method": "user"})
    work_off(server.url)
    return lone


def test_an_applied_write_leaves_little_besides_its_data(server, lone, fork):
    def besides_the_log():
        keys = set(server.redis.keys()) - {f"{PREFIX}log".encode()}
        return sum(server.redis.memory_usage(key, 0) or 0 for key in keys)

    lone.rate_many(ROWS)
    fork()
    for count in (50, 300):
        before = besides_the_log()
        for n in range(count):
            lone.rate(*ROWS[n % 3]).job.result(60)
    assert (besides_the_log() - before) / count < 600
    assert not server.redis.keys("rq:job:*") + server.redis.keys("rq:results:*")


def test_a_write_s_job_can_be_looked_up_after_its_record_is_gone(server, lone):
    first, second = (lone.rate("a", "x", value).job for value in (1, 2))
    assert (first.id, first.status()) == (second.id, "queued")
    work_off(server.url)
    third = lone.rate("a", "x", 3).job
    assert (lone.job(first.id).status(), lone.job(first.id).result(0).version) == ("finished", 2)
    assert third.status() == "queued"
    lone.in_namespace("other").rate("a", "x", 1)
    work_off(server.url)
    with pytest.raises(UnknownJob):
        lone.in_namespace("other").job(first.id)


def test_reads_and_writes_and_namespaces_have_queues_of_their_own(server):
    client = Client(server.url, max_queue=2)
    other = client.in_namespace("other")
    for each in (client, other):
        each.submit.recommend("u1"), each.submit.recommend("u1")
        each.rate_many(ROWS), each.rate(*ROWS[0])
    before = set(server.redis.keys())
    with pytest.raises(Overloaded, match="2 jobs of this namespace are waiting"):
        client.submit.recommend("u1")
    with pytest.raises(Overloaded, match="2 writes to this namespace are waiting"):
        client.rate_many(ROWS * 30)
    assert set(server.redis.keys()) == before
    work_off(server.url)
    assert client.rate("u1", "i1", 3).version == 3
    assert client.submit.recommend("u1").status() == "queued"


def test_jobs_that_rq_has_deleted_stop_counting(server):
    client = Client(server.url, max_queue=1)
    server.redis.delete(f"rq:job:{client.submit.trending().id}", "rq:queue:gpucf-interactive")
    assert client.submit.trending().status() == "queued"


def test_waiting_queries_leave_room_for_writes_and_for_other_namespaces(server, lone):
    lone.rate_many(ROWS)
    most = leave_free(server, 16 * MIB)
    with pytest.raises(Overloaded, match="waiting already"):
        [lone.submit.recommend_many(MANY * 5) for _ in range(1000)]
    assert used(server) < most - 8 * MIB
    assert lone.rate(*ROWS[0]).version == 2
    assert lone.in_namespace("other").submit.trending().status() == "queued"


def test_results_and_fresh_lists_keep_to_half_of_what_is_free(server, loaded):
    quiet = loaded.in_namespace("quiet")
    quiet.rate_many(ROWS)
    small = ask(quiet, ROWS)
    most = leave_free(server, 12 * MIB)
    Link(server.url).run(room.measure())
    jobs = [loaded.submit.recommend_many(MANY[n::10], 100) for n in range(10)]
    work_off(server.url)
    assert 2 * MIB < spare(server) <= 6 * MIB
    assert used(server) < most - 3 * MIB
    assert len(jobs[-1].result(0)) == 300
    with pytest.raises(UnknownJob):
        jobs[0].result(0)
    assert_answers(small, ROWS)
    loaded.replace_all(ROWS)
    assert spare(server) == sum(bytes_ for _, bytes_ in pools(server)) < 6 * MIB
    assert f"{PREFIX}fresh:recommend".encode() not in dict(pools(server))


def pools(server):
    return server.redis.zrange("gpucf:pools", 0, -1, withscores=True)


@pytest.mark.parametrize("rows", [1, 100_000])
def test_they_give_way_to_a_write(server, loaded, rows):
    loaded.submit.recommend_many(MANY, 1)
    loaded.submit.similar_users_many(MANY[:1000], 100)
    work_off(server.url)
    before = spare(server)
    leave_free(server, -20_000)
    write = ratings(30_000).take(slice(1)) if rows == 1 else ratings(rows)
    assert loaded.rate_many(write).version == 2
    assert spare(server) < before


@pytest.mark.parametrize(
    ("limit", "error", "cause"),
    [
        ("Redis", Overloaded, "Redis has room for 2;"),
        ("worker", InvalidInput, "memory has room for 2; .* --memory"),
        ("payload", InvalidInput, "the limit is 2;"),
    ],
)
def test_an_answer_that_cannot_fit_is_not_computed(
    server, loaded, monkeypatch, limit, error, cause
):
    job, options = loaded.submit.recommend_many(MANY, 100), {}
    if limit == "Redis":
        leave_free(server, 4 * MIB)
        Link(server.url).run(room.measure())
    elif limit == "worker":
        options["memory_bytes"] = 16 * MIB
    else:
        monkeypatch.setattr(sizing.payloads, "LARGEST_PAYLOAD_BYTES", 2 * MIB)
    monkeypatch.delattr(Batcher, "_together")
    work_off(server.url, **options)
    with pytest.raises(error, match=cause):
        job.result(0)


def test_one_that_is_plainly_too_large_needs_no_worker_to_be_refused(server, loaded):
    loaded.submit.recommend("1")
    work_off(server.url)
    assert loaded.submit.recommend_many(MANY[:1000], 10_000).status() == "queued"  # of 500 items
    with pytest.raises(InvalidInput, match="more than 256 MiB; ask in smaller batches"):
        loaded.recommend_many(MANY * 6, 500)


def test_the_size_of_an_answer_is_foreseen_closely(server, loaded, monkeypatch):
    sizes, foresee = [], sizing._answer_bytes
    monkeypatch.setattr(sizing, "_answer_bytes", lambda *a: sizes.append(foresee(*a)) or sizes[-1])
    jobs = [
        loaded.submit.recommend_many(MANY, 50),
        loaded.submit.recommend_many(MANY[:101], 10_000),
        loaded.submit.predict_many([(user, "item-number-1") for user in MANY * 4]),
    ]
    work_off(server.url)
    for job, size in zip(jobs, sizes, strict=True):
        [(_, fields)] = server.redis.xrange(f"rq:results:{job.id}")
        assert 0.7 < size / len(fields[b"return_value"]) < 1.5


def test_a_full_redis_takes_only_removals_while_workers_drain_and_lists_are_read(server, lone):
    lone.rate_many([*ROWS, ("gone", "gone", 1), ("gone too", "gone too", 1), ("u1", "unrated", 1)])
    lone.recompute()
    work_off(server.url)
    write, query, recompute = lone.rate(*ROWS[0]), ask(lone, ROWS), lone.recompute()
    server.redis.config_set("maxmemory", 1)
    server.redis.script_flush()
    before = set(server.redis.keys())
    for call in [
        lambda: lone.rate("u1", "i1", 3),
        lambda: lone.replace_all(ROWS),
        lambda: lone.submit.recommend("u1"),
        lambda: lone.schedule(every=60),
    ]:
        with pytest.raises(Overloaded, match="Redis is full"):
            call()
    assert set(server.redis.keys()) == before
    assert "Redis is full; raise its maxmemory" in lone.status().problems
    lone.delete_user("gone"), lone.delete_item("gone too"), lone.unrate("u1", "unrated")
    lone.configure(cache={"size": 100})

    work_off(server.url)
    assert write.job.result(0).version == lone.status().version == 6
    assert_answers(query, ROWS)
    with pytest.raises(Overloaded):
        recompute.result(0)
    assert all(lone.cached.recommend_many(USERS))

    server.redis.config_set("maxmemory", 0)
    lone.recompute()
    work_off(server.url)
    assert_published(lone, ROWS, 6)


def test_a_redis_that_its_log_has_filled_gets_out_by_itself(server, loaded):
    for _ in range(20):
        loaded.rate_many(ratings())
    leave_free(server, -MIB)
    with pytest.raises(Overloaded):
        loaded.rate("1", "new", 1)
    work_off(server.url)
    Link(server.url).run(upkeep.tend())
    assert used(server) < server.redis.info()["maxmemory"] - MIB
    assert loaded.rate("1", "new", 1).version == 22


def test_a_nearly_full_redis_has_short_logs_folded_too(server, lone):
    lone.rate_many(ROWS)
    work_off(server.url)
    Link(server.url).run(upkeep.tend())
    assert lone.status().queues[1].depth == 0
    leave_free(server, 0)
    Link(server.url).run(upkeep.tend())
    assert lone.status().queues[1].depth == 1


def test_a_large_query_s_failure_is_recorded_whatever_the_budget(server, lone):
    job = lone.submit.recommend_many([f"{n:0100}" for n in range(30_000)], 1)
    leave_free(server, 2 * MIB)
    Link(server.url).run(room.measure())
    worker = Lanes(server, QUEUES)
    for _ in range(MOST_CRASHES):
        worker.claim(), worker.leave()
    with pytest.raises(JobFailed, match="workers died"):
        job.result(0)


def test_results_stop_counting_when_they_expire_behind_a_failure(server, lone):
    def measured():
        Link(server.url).run(room.measure())
        return spare(server)

    lone.rate_many(ROWS)
    lone.submit.similar_users("nobody")
    work_off(server.url)
    before = measured()
    for _ in range(20):
        lone.submit.trending()
    work_off(server.url, result_ttl_s=1)
    assert spare(server) > before
    wait_until(lambda: measured() <= before, 10)


def test_a_user_keeps_a_cached_list_when_the_fresh_one_gives_way(server, lone):
    lone.rate_many(ROWS), lone.recompute()
    work_off(server.url)
    lone.rate("u1", rated := lone.cached.recommend("u1").ids[0], 5)
    work_off(server.url)
    server.redis.hset("gpucf:room", "budget", 0)
    lone.submit.trending()
    Lanes(server, QUEUES).work_off()
    assert not server.redis.exists(f"{PREFIX}fresh:recommend")
    assert rated not in lone.cached.recommend("u1").ids
