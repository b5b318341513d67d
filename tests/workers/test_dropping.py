"""A dropped namespace leaves nothing behind, whatever was going on."""

import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from gpucf import Unavailable, UnknownNamespace
from gpucf.store import namespaces, upkeep
from gpucf.store.keys import Namespace
from gpucf.store.link import Link
from gpucf.store.submitting import QUEUES
from gpucf_workers import replicas
from tests.oracle import EXAMPLE
from tests.services import wait_until
from tests.workers.lanes import Lanes
from tests.workers.lists import ROWS, assert_published

# They belong to the workers and the queues, and name no namespace.
COMMON = ("gpucf:bell:", "gpucf:leases", "gpucf:room", "rq:queues", "rq:worker", "gpucf:waiting")


@pytest.fixture
def worker(server):
    return Lanes(server, QUEUES)


def assert_nothing_left(server):
    assert [key for key in server.redis.keys("*") if not key.decode().startswith(COMMON)] == []
    assert int(server.redis.hget("gpucf:room", "spare") or 0) == 0
    assert server.redis.hgetall("gpucf:waiting") in ({}, {b"bytes": b"0"})


def use(client, worker):
    """Leaves lists, results, errors, and jobs that wait or are claimed."""
    client.replace_all(ROWS, items=[("i1", "One")])
    client.once("named").hide_item("i2")
    client.schedule(every="1h")
    client.recompute()
    worker.work_off()
    client.delete_user("u0")
    client.submit.recommend("u1")
    client.submit.similar_users("nobody")
    worker.work_off()
    client.rate("u1", "i1", 2)
    claimed = worker.claim()
    client.recompute()
    client.submit.trending()
    return claimed


def test_no_key_and_no_member_is_left(server, lone, worker):
    claimed = use(lone, worker)
    server.redis.hset("gpucf:ns:default:some:later:kind", "a", "b")
    server.redis.zadd("gpucf:pools", {"gpucf:ns:default:fresh:expired": 500})
    server.redis.hincrby("gpucf:room", "spare", 500)
    lone.drop_namespace()
    assert_nothing_left(server)
    worker.run(claimed)
    worker.tend()
    assert_nothing_left(server)
    assert lone.namespaces() == []
    lone.drop_namespace()

    assert lone.once("named").rate_many(ROWS).version == 1
    lone.recompute()
    worker.work_off()
    assert_published(lone, ROWS, 1)
    assert (lone.items(["i1"])[0].title, lone.status().schedule) == (None, None)


def test_other_namespaces_stay_as_they_are(server, lone, worker):
    others = ["a", "a*b", "a*:", "ab", "gpucf:ns:a%2A:"]
    for name in others:
        lone.in_namespace(name).rate_many(EXAMPLE)
        lone.in_namespace(name).schedule(every="1h")
    server.redis.hset("rq:job:foreign", mapping={"origin": "mail", "description": "query in a*"})
    server.redis.set("rq:job:text", "x")
    keys = [key for key in server.redis.keys("*") if key.startswith((b"gpucf:ns:", b"rq:job:"))]
    before = list(map(server.redis.dump, keys))
    lone.in_namespace("a*").rate_many(ROWS)
    assert lone.namespaces() == sorted([*others, "a*"])
    lone.in_namespace("a*").drop_namespace()
    assert (lone.namespaces(), list(map(server.redis.dump, keys))) == (sorted(others), before)
    jobs = [lone.in_namespace(name).submit.user_ratings("Bob") for name in others]
    worker.work_off()
    assert [len(job.result(0)) for job in jobs] == [4] * 5
    assert server.redis.hlen("gpucf:schedules") == 5


def test_a_namespace_of_format_1_goes_with_its_jobs(server, lone):
    path = Path(__file__).parents[1] / "fixtures" / "format-1" / "redis.jsonl"
    for line in path.read_text().splitlines():
        server.redis.execute_command(*(word.encode("latin-1") for word in json.loads(line)))
    for name in lone.namespaces():
        lone.in_namespace(name).drop_namespace()
    assert_nothing_left(server)


def test_a_drop_at_any_moment_of_a_recompute(server, lone, worker, monkeypatch):
    """Every other time, the namespace is written to again at once."""
    exchange, left = worker._link._exchange, 0

    def dropping_in_time(commands):
        nonlocal left
        if (left := left - 1) == 0:
            lone.drop_namespace()
            if moment % 2:
                lone.rate("new", "new", 1)
        return exchange(commands)

    monkeypatch.setattr(worker._link, "_exchange", dropping_in_time)
    for moment in range(1, 200):
        lone.replace_all(EXAMPLE, settings={"cache.kinds": "similar_users"})
        lone.recompute()
        left = moment
        worker.work_off()
        if left > 0:
            break
        if moment % 2:
            worker.work_off()
            assert (lone.status().ratings, lone.cached.similar_users("Bob")) == (1, None)
            assert not server.redis.keys("*:staged:*") + server.redis.keys("*:upload:*")
            lone.drop_namespace()
        assert_nothing_left(server)
    assert 20 < moment < 199


def test_a_waiting_caller_is_told(lone):
    lone.rate_many(EXAMPLE)
    with ThreadPoolExecutor(1) as thread:
        waiting = thread.submit(lone.recommend, "Bob")
        wait_until(lambda: lone.status().queues[0].depth == 2)
        lone.drop_namespace()
        with pytest.raises(UnknownNamespace, match="dropped"):
            waiting.result()


def test_workers_finish_an_interrupted_drop(server, lone, worker):
    use(lone, worker)
    link = Link(server.url)
    link.run(namespaces._call("drop", Namespace("default")))
    for call in (lambda: lone.rate("a", "b", 1), lone.recompute, lambda: lone.schedule(every=9)):
        with pytest.raises(Unavailable, match="being dropped"):
            call()
    assert (lone.cached.recommend("u1"), lone.status().version) == (None, 0)
    worker.work_off()
    link.run(upkeep.tend())
    assert_nothing_left(server)


def test_workers_free_even_a_copy_that_they_do_not_follow(lone, worker, monkeypatch):
    monkeypatch.setattr(replicas, "_FOLLOWED", 1)
    for name in "abc":
        lone.in_namespace(name).rate_many(EXAMPLE)
        worker.work_off()
    for name in "ac":
        lone.in_namespace(name).drop_namespace()
    worker.tend()
    worker.tend()
    assert worker._executor.replicas.versions() == {"b": 1}
