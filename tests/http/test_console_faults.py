"""What the console says while parts of the service are away, busy or on a GPU."""

import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from gpucf import Client
from gpucf.store.keys import Namespace
from gpucf.store.submitting import new_id
from gpucf_workers.worker import Worker
from gpucf_workers.worker_options import WorkerOptions
from tests.http.browsing import NARROW
from tests.http.servers import serving
from tests.oracle import EXAMPLE
from tests.pretend_cuda import pretend_cuda
from tests.services import Server, ready_workers, wait_until, work_off


@pytest.fixture(scope="module")
def own():
    """A Redis, an API that waits only briefly for workers, and a client. No worker runs."""
    with (
        Server() as server,
        serving(server.url, timeout_s=0.5) as api,
        Client(server.url) as client,
    ):
        client.rate_many(EXAMPLE)
        yield server, api, client


def test_a_suspended_server_or_redis_shows_within_seconds(page, server):
    with serving(server.url) as api:
        page.open(api.url, view="service")
        for process, cause in ((api.process, "The server"), (server.process, "Redis")):
            page.shows("#health", "Unhealthy")
            process.send_signal(signal.SIGSTOP)
            try:  # a request would wait 30 s, which is longer than this does
                page.shows_at_both_widths("#notices", f"{cause} does not answer")
                assert page.texts("#health") == ["No answer"]
            finally:
                process.send_signal(signal.SIGCONT)


def test_panels_fill_in_once_a_worker_starts(page, own):
    server, api, _ = own
    page.open(api.url, user="Bob")
    page.shows_at_both_widths(".recommended", "This will fill in by itself")
    worker = Worker(server.url, WorkerOptions())
    with ThreadPoolExecutor(1) as thread:
        thread.submit(worker.work)
        try:
            for panel in (".recommended", ".history", ".neighbours"):
                page.one(f"{panel} td a")
        finally:
            worker.stop()
    assert not page.all(".panel .notice")


def test_a_recompute_waits_and_then_runs(page, own):
    server, api, client = own
    first = client.recompute()
    page.open(api.url, view="service")
    page.shows_at_both_widths(".figure:last-child", "Waiting")
    run = {"job": first.id, "token": new_id(), "shards": 8, "done:a": 0.375}
    server.redis.hset(Namespace("default").key("run"), mapping=run)
    server.redis.hset(f"rq:job:{first.id}", "pending", 5)
    client.recompute()
    page.browser.refresh()
    page.shows_at_both_widths(".figure:last-child", "3 of 8 shards; another is waiting")
    assert page.run("return document.querySelector('progress').position") == 3 / 8
    server.redis.delete(Namespace("default").key("run"))
    work_off(server.url)
    page.browser.refresh()
    page.shows(".figure:last-child", "Not scheduled")


def test_a_gpu_workers_row(page, own):
    server, api, client = own
    with pretend_cuda(), ThreadPoolExecutor(1) as thread:
        worker = Worker(server.url, WorkerOptions(name="gpu-1", device="cuda:1", backend="torch"))
        thread.submit(worker.work)
        try:
            version = client.recommend("Bob", fresh=True).version
            wait_until(lambda: [w for w in ready_workers(client) if w.versions])
            page.open(api.url, view="service")
            page.shows(".workers", "idle")
            row = page.texts(".workers td")
        finally:
            worker.stop()
    assert row[:5] == ["gpu-1", "idle", "cuda:1", "torch", "interactive, bulk"]
    assert row[5].endswith(" MiB")
    assert row[6] == str(version)
    page.resize(NARROW)
    assert page.fits()
