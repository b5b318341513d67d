import pytest
from rq.suspension import resume, suspend

from gpucf import JobFailed, UnknownId
from gpucf.store.recomputes import describe_scores
from gpucf.store.submitting import BULK, INTERACTIVE
from tests.oracle import EXAMPLE
from tests.services import wait_until, work_off
from tests.timeline import fads


def test_with_no_worker_it_is_unhealthy_and_counts_what_waits(server, lone):
    lone.rate_many(EXAMPLE)
    lone.rate("Bob", "Up", 3)
    lone.in_namespace("other").rate("a", "x", 1)
    lone.recompute()
    status = lone.status()
    assert (status.version, status.lag, status.namespaces) == (2, 2, ["other", "default"])
    assert [(queue.name, queue.depth) for queue in status.queues] == [(INTERACTIVE, 2), (BULK, 1)]
    assert not status.healthy
    assert status.problems == [f"no worker serves the queue {q}" for q in (INTERACTIVE, BULK)]
    assert status.server.persistence == "none"
    assert "appendonly yes" in status.warnings[0]


def test_it_shows_the_last_recompute_and_failures_and_queries_are_no_lag(server, lone):
    lone.rate_many(EXAMPLE)
    unknown, broken = lone.submit.similar_users("Eve"), lone.in_namespace("b").rate("a", "x", 1).job
    server.redis.delete("gpucf:ns:b:log")
    lone.recompute()
    work_off(server.url)
    lone.submit.recommend("Bob")
    status = lone.status()
    last = status.last_recompute
    assert (status.lag, status.running_recompute) == (0, None)
    assert (last.version, last.users, last.items) == (1, 3, 5)
    assert [(failure.job, failure.description) for failure in status.failures] == [
        (broken.id, "update in b")
    ]
    assert "missing from Redis" in status.failures[0].error
    with pytest.raises(JobFailed, match="missing from Redis"):
        broken.result(0)
    with pytest.raises(UnknownId, match="'Eve'"):
        unknown.result(0)


def test_a_suspension_is_a_problem(server, lone):
    suspend(server.redis)
    assert "RQ is suspended, so workers take no jobs; run `rq resume`" in lone.status().problems
    resume(server.redis)
    assert not lone.status().suspended


def test_a_lag_that_keeps_growing_is_a_problem_in_every_namespace(server, lone):
    def age():
        server.redis.zincrby("gpucf:lagging", -30, "gpucf:ns:busy:")

    busy = lone.in_namespace("busy")
    busy.rate("a", "x", 1)
    assert not lone.status().growing_lags
    age()
    busy.rate("a", "x", 2)
    assert "the lag of 'busy' keeps growing: 2 writes wait, the oldest for 30 s" in (
        lone.status().problems
    )
    server.redis.hincrbyfloat("gpucf:ns:busy:meta", "written_at", -20)
    assert not lone.status().growing_lags
    work_off(server.url)
    busy.rate("a", "x", 3)
    assert not lone.status().growing_lags


def test_with_workers_it_is_healthy_and_lists_them(client):
    client.rate_many(EXAMPLE).job.result()
    wait_until(lambda: any(w.versions.get(client.namespace) for w in client.status().workers))
    status = client.status()
    assert (status.healthy, status.lag, len(status.workers)) == (True, 0, 2)
    assert all(worker.device and worker.backend for worker in status.workers)


def test_a_long_wait_and_an_evicting_server_are_problems(server, lone):
    job = lone.rate_many(EXAMPLE).job
    server.redis.hincrbyfloat(f"rq:job:{job.id}", "queued_at", -1000)
    server.redis.config_set("maxmemory-policy", "allkeys-lfu")
    worker = dict.fromkeys(["device", "backend", "name", "metrics"], "") | {
        "queues": [INTERACTIVE, BULK],
        "state": "busy",
        "memory_bytes": 0,
        "versions": {},
    }
    status = lone.status()
    waited, evicts = status.model_validate(status.model_dump() | {"workers": [worker]}).problems
    assert waited.startswith("a query has waited 10")
    assert "noeviction" in evicts


def test_recent_recomputes_are_remembered_with_their_scores(server, lone):
    def recomputed():
        lone.recompute()
        assert lone.status().waiting_recompute
        work_off(server.url)
        status = lone.status()
        assert not status.waiting_recompute
        assert status.recomputes[0].published_at == status.last_recompute.published_at < status.now
        return status

    lone.rate_many(EXAMPLE)
    assert describe_scores(recomputed().recomputes) == "none, since there was too little data"
    lone.replace_all(fads(4000))
    choice = (status := recomputed()).choice
    assert status.recomputes[0].choice == choice
    assert choice.lately_ndcg > choice.most_rated_ndcg
    assert describe_scores(status.recomputes) == (
        f"nDCG@10 {choice.ndcg:.4f} (most used lately {choice.lately_ndcg:.4f}, "
        f"most rated {choice.most_rated_ndcg:.4f}); before that none"
    )
    key = "gpucf:ns:default:recomputes"
    server.redis.rpush(key, *[server.redis.lindex(key, 0)] * 30)
    lone.configure({"recommend.method": "user"})
    history = recomputed().recomputes
    assert describe_scores(history) == "none, since the method was fixed to user"
    assert [each.method for each in history] == ["user", *["auto"] * 19]
