"""No namespace, stream or long job holds up the others."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from gpucf import InvalidInput, Recommender
from gpucf.engine import ridge
from gpucf.engine.audience import Audience
from gpucf.engine.methods.item import Item
from gpucf.kernels.choose import choose_backend
from gpucf.store import claims, log
from gpucf.store.keys import Namespace
from gpucf.store.link import Link
from gpucf.store.submitting import BULK, INTERACTIVE, QUEUES
from gpucf_workers import following
from gpucf_workers.batching import Batcher
from gpucf_workers.replica import Replica
from tests.oracle import random_ratings
from tests.services import wait_until, work_off
from tests.workers.lanes import Lanes
from tests.workers.lists import PREFIX, ROWS, ask, assert_answers, leftovers

LARGER = random_ratings(1, users=100, items=50, density=0.5)  # too many to refit at every write
ITEM = {"recommend.method": "item"}
STUCK = """
import time
from gpucf_workers import jobs
def stuck(function):
    handler, parse = jobs.ALLOWED[function]
    def run(context, arguments):
        while context.replica.namespace.name == "slow":
            time.sleep(0.01)
        return handler(context, arguments)
    jobs.ALLOWED[function] = run, parse
stuck("gpucf_workers.jobs.query"), stuck("gpucf_workers.jobs.recompute")
"""


def test_namespaces_take_turns_and_lanes_take_one_each(server, lone, monkeypatch):
    monkeypatch.setattr(claims, "LARGEST_BATCH", 2)
    flood = [lone.submit.trending().id for _ in range(9)]
    quiet = lone.in_namespace("quiet").submit.trending().id
    first, second = Lanes(server, QUEUES), Lanes(server, QUEUES)
    assert [job.id for job in first.claim(0)] == flood[:2]
    assert [job.id for job in second.claim(0)] == [quiet]
    assert not first.claim(1)
    assert server.redis.exists(f"gpucf:bell:{INTERACTIVE}:{second.claims.worker}")
    assert [job.id for job in second.claim(1)] == flood[2:4]
    assert sum(queue.depth for queue in lone.status().queues) == 5


@pytest.mark.parametrize(("overdue_s", "first"), [(60, INTERACTIVE), (0, BULK)])
def test_only_a_bulk_job_that_is_overdue_goes_before_queries(server, lone, overdue_s, first):
    lone.rate_many(ROWS)
    lone.submit.trending(), lone.recompute()
    assert Lanes(server, QUEUES).claim(0, overdue_s)[0].queue == first


def test_a_batch_of_heavy_queries_is_short(server, lone):
    for _ in range(5):
        lone.submit.recommend_many(range(600))
    assert len(Lanes(server, QUEUES).claim()) == 2


def test_a_long_job_does_not_fail_with_one_that_kills_their_worker(server, lone):
    lone.rate_many(ROWS)
    work_off(server.url)
    long, worker = lone.recompute(), Lanes(server, QUEUES)
    worker.claim(0)
    poison = lone.in_namespace("other").submit.trending()
    for _ in range(claims.MOST_CRASHES):
        assert poison.id in [job.id for lane in (0, 1) for job in worker.claim(lane)]
        worker.leave()
    worker.work_off()
    assert (poison.status(), long.status()) == ("failed", "finished")


@pytest.mark.parametrize("call", ["recompute", "query"])
def test_a_lone_worker_serves_others_during_a_long_job(server, lone, fork, call):
    slow = lone.in_namespace("slow")
    slow.rate_many(ROWS), lone.rate_many(ROWS)
    work_off(server.url)
    job = slow.recompute() if call == "recompute" else slow.submit.trending()
    fork(STUCK)
    wait_until(lambda: job.status() == "started")
    behind = slow.submit.trending()
    assert_answers(ask(lone, ROWS), ROWS)
    assert (job.status(), behind.status()) == ("started", "queued")


def test_what_one_model_works_out_does_not_hold_up_another(monkeypatch):
    def slow_at_first(audience):
        if not begun.is_set():
            begun.set()
            assert answered.wait(10)
        return recent(audience)

    begun, answered, recent = threading.Event(), threading.Event(), Audience._recent
    rows = [(*row, 1_700_000_000 + n) for n, row in enumerate(ROWS)]
    slow, quick = Recommender(rows), Recommender(rows)
    monkeypatch.setattr(Audience, "_recent", slow_at_first)
    with ThreadPoolExecutor(1) as lane:
        held_up = lane.submit(slow.recommend, "u1")
        assert begun.wait(10)
        found = quick.recommend("u1")
        answered.set()
        assert held_up.result().ids == found.ids


def test_catching_up_does_not_chase_a_stream(server, lone, monkeypatch):
    def read_while_writing(*arguments):
        for _ in range(40):
            lone.increment("a", "x")
        return read(*arguments)

    read = log.read
    monkeypatch.setattr(log, "_BYTES_PER_READ", 1)
    monkeypatch.setattr(log, "read", read_while_writing)
    replica = Replica(Link(server.url), choose_backend("cpu"), Namespace("default"))
    replica.catch_up()
    assert 40 <= replica.position.version < 60
    replica.catch_up(version=70)
    assert 70 <= replica.position.version < 90


def test_under_a_stream_lists_are_refreshed_now_and_then_and_at_its_end(server, lone, monkeypatch):
    lone.rate_many(ROWS)
    worker, refreshes, refresh = Lanes(server, QUEUES), [], Batcher.refresh
    monkeypatch.setattr(Batcher, "refresh", lambda *a: refreshes.append(a[1]) or refresh(*a))
    monkeypatch.setattr(following, "_STREAM_GAP_S", 1e9)
    monkeypatch.setattr(following, "_REFRESH_SHARE", 1e-9)
    monkeypatch.setattr(following, "_REFRESH_BURST_S", 0)
    for user in ("u1", "u2", "u3"):
        lone.rate(user, "i1", 1), lone.rate(user, "i2", 1)
        worker.work_off()
    assert len(refreshes) == 1
    monkeypatch.setattr(following, "_STREAM_GAP_S", 0)
    worker._executor.tend()
    assert refreshes[1:] == [["u2", "u3"]]
    assert lone.cached.recommend("u3").version == 7


@pytest.fixture
def learned(monkeypatch):
    """The number of ratings that each table was learned from."""
    counts, learn = [], Item.learn
    monkeypatch.setattr(Item, "learn", lambda *a: counts.append(a[1].rating_count) or learn(*a))
    return counts


def test_a_query_waits_for_the_bulk_worker_to_learn_its_table(server, lone, learned):
    queries, bulk = Lanes(server, [INTERACTIVE]), Lanes(server, [BULK])
    rows = []
    for part in (LARGER[::2], LARGER[1::2]):  # the second outgrows the table
        lone.rate_many(part, settings=ITEM)
        rows += part
        job, other = lone.submit.recommend("u1"), lone.submit.similar_users("u1")
        learned.clear()
        queries.work_off()
        assert (job.status(), other.status(), learned) == ("deferred", "finished", [])
        assert lone.status().queues[0].depth == 1
        bulk.work_off(), queries.work_off()
        assert learned == [len(rows)]
        assert job.result(0).ids == Recommender(rows, settings=ITEM).recommend("u1").ids


def test_after_many_small_writes_the_older_table_serves_meanwhile(server, lone, learned):
    lone.rate_many(LARGER[200:], settings=ITEM)
    queries, bulk = Lanes(server, [INTERACTIVE]), Lanes(server, [BULK])
    queries.work_off(), bulk.work_off()
    server.redis.hdel(f"{PREFIX}meta", "compact_after")
    for start in range(0, 200, 20):
        lone.rate_many(LARGER[start : start + 20])
    job = lone.submit.recommend("u50")
    queries.work_off()
    assert (job.result(0).personal, len(learned)) == (10, 1)
    bulk.work_off()
    assert learned[1:] == [len(LARGER)]


@pytest.mark.parametrize("had_one", [False, True])
def test_with_no_bulk_worker_a_worker_for_queries_learns(server, lone, had_one):
    lone.rate_many(LARGER, settings=ITEM)
    job, queries = lone.submit.recommend("u1"), Lanes(server, [INTERACTIVE])
    if had_one:
        bulk = Lanes(server, [BULK])
        queries.work_off()
        bulk.leave(), queries.beat()
    queries.work_off()
    assert job.result(0).ids == Recommender(LARGER, settings=ITEM).recommend("u1").ids
    assert not leftovers(server)


def test_a_query_gets_the_error_of_the_learning_that_it_waited_for(server, lone, monkeypatch):
    monkeypatch.setattr(ridge, "ALWAYS_SOLVABLE", 0)
    monkeypatch.setattr(ridge, "_TILE_SHARE", 1 - 1e-9)
    lone.rate_many(LARGER, settings={"recommend.method": "ease"})
    job = lone.submit.recommend("u1")
    work_off(server.url)
    with pytest.raises(InvalidInput, match="EASE for 50 items needs"):
        job.result(0)


def test_a_query_waits_for_a_recompute_s_tables_and_not_for_its_lists(server, lone, learned):
    queries, bulk = Lanes(server, [INTERACTIVE]), Lanes(server, [BULK])
    lone.rate_many(LARGER, settings=ITEM)
    recompute, job = lone.recompute(), lone.submit.recommend("u1")
    queries.work_off()
    assert job.status() == "deferred"
    bulk.run(bulk.claim()), queries.work_off()
    assert (job.status(), recompute.status(), len(learned)) == ("finished", "deferred", 1)
    bulk.work_off()
    assert not leftovers(server)


@pytest.mark.parametrize("was_parked", [False, True])
def test_a_recompute_that_has_lost_its_workers_does_not_hold_up_learning(server, lone, was_parked):
    queries, bulk = Lanes(server, [INTERACTIVE]), Lanes(server, [BULK])
    lone.rate_many(ROWS)
    recompute = lone.recompute()
    bulk.run(bulk.claim())
    assert bulk.claim()  # a shard
    lone.rate_many(LARGER, settings=ITEM)
    job = lone.submit.recommend("u1")
    if was_parked:  # the compaction, behind the recompute
        queries.work_off()
        other = Lanes(server, [BULK])
        other.work_off(), other.leave()
    bulk.leave()
    queries.beat(), queries.work_off()
    assert job.status() == "finished"
    work_off(server.url)
    assert recompute.result(0).version == 2
    assert not leftovers(server)
