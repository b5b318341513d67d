from gpucf.store.jobs import BULK, INTERACTIVE
from tests.oracle import EXAMPLE
from tests.services import wait_until, work_off


def test_with_no_worker_it_is_unhealthy_and_counts_what_waits(server, lone):
    lone.rate_many(EXAMPLE)
    lone.rate("Bob", "Up", 3)
    lone.in_namespace("other").rate("a", "x", 1)
    lone.recompute()
    status = lone.status()
    assert (status.version, status.lag, status.namespaces) == (2, 2, ["other", "default"])
    assert [(queue.name, queue.depth) for queue in status.queues] == [(INTERACTIVE, 3), (BULK, 1)]
    assert not status.healthy
    assert status.problems == [f"no worker serves the queue {q}" for q in (INTERACTIVE, BULK)]
    assert status.server.persistence == "none"
    assert "appendonly yes" in status.warnings[0]


def test_it_shows_the_last_recompute_and_failures_and_queries_are_no_lag(server, lone):
    lone.rate_many(EXAMPLE)
    bad = lone.submit.similar_users("Eve")
    lone.recompute()
    work_off(server.url)
    lone.submit.recommend("Bob")
    status = lone.status()
    last = status.last_recompute
    assert (status.lag, status.running_recompute) == (0, None)
    assert (last.version, last.users, last.items) == (1, 3, 5)
    assert [(failure.job, failure.description) for failure in status.failures] == [
        (bad.id, "query in default")
    ]
    assert "'Eve'" in status.failures[0].error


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
