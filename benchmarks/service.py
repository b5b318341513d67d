"""The service's own costs, beside stock RQ and a bare GET.

Redis keeps no file here: syncing each command would slow stock RQ, which sends many, far more.
"""

import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv
from rq import Queue
from rq.serializers import JSONSerializer
from rq.suspension import resume, suspend

from benchmarks.measuring import Row, best_time, latencies, matrix, median_s
from gpucf import Client
from tests.services import Server, start_worker, stop, wait_until, wait_until_ready

_JOBS = 3000
_STOCK_WORKER = """
import sys, redis, rq
connection = redis.Redis.from_url(sys.argv[1])
rq.SimpleWorker(["stock"], connection=connection, serializer="json").work(logging_level="ERROR")
"""


def measure(
    what: str, value: float, unit: str, against: str = "", other: float | None = None
) -> Row:
    return {"what": what, "value": value, "unit": unit, "against": against, "other": other}


@contextmanager
def workers(server: Server, *options: dict[str, Any]) -> Iterator[list[subprocess.Popen[bytes]]]:
    processes = [start_worker(server.url, **{"threads": None, **each}) for each in options]
    try:
        wait_until_ready(server.url, *processes)
        yield processes
    finally:
        stop(*processes)


def timed_table(shape: str) -> pa.Table:
    entries = matrix(shape).tocoo()
    times = np.random.default_rng(0).integers(8e8, 1.6e9, entries.nnz)
    columns = {"userId": entries.row, "movieId": entries.col, "rating": entries.data}
    return pa.table({**columns, "timestamp": times})


def write_csv(shape: str, path: Path) -> None:
    pyarrow.csv.write_csv(timed_table(shape), path)


def command(*arguments: object) -> None:
    subprocess.run([sys.executable, *map(str, arguments)], check=True, capture_output=True)


def run(device: str, shape: str = "movies-100k") -> Iterator[Row]:
    ratings = matrix(shape)
    users = [str(user) for user in range(ratings.shape[0])]
    with closing(Server()) as server, Client(server.url) as client:
        stock_rate, stock_s = _stock_rq(server)
        client.rate_many(ratings)
        with workers(server, {"device": device}):
            client.recompute().result()
            suspend(server.redis)
            jobs = [client.submit.recommend(users[at % len(users)]) for at in range(_JOBS)]
            started = time.perf_counter()
            resume(server.redis)
            jobs[-1].result()
            rate = _JOBS / (time.perf_counter() - started)
            yield measure(
                "recommend jobs, one worker", rate, "/s", "stock RQ no-op jobs", stock_rate
            )
            seconds = _idle_s(lambda at: client.recommend(users[at], fresh=True))
            yield measure("idle round trip", seconds, "s", "stock RQ no-op job", stock_s)

        server.redis.set("bare", bytes(1000))
        client.hide_item("1")
        client.rate_many([(user, "2", 4) for user in users[::10]])
        bare_s = median_s(lambda _: server.redis.get("bare"), 5000)
        one_s = median_s(lambda at: client.cached.recommend(users[at % len(users)]), 5000)
        yield measure("cached top 10", one_s, "s", "redis-py GET", bare_s)
        batch_s = median_s(lambda _: client.cached.recommend_many(users[:500]), 100) / 500
        yield measure("cached top 10 in a batch, per user", batch_s, "s", "one at a time", one_s)

    with tempfile.TemporaryDirectory() as folder:
        write_csv(shape, file := Path(folder) / "ratings.csv")
        torch_s, _ = best_time(lambda: command("-c", "import torch"))
        query_s, _ = best_time(lambda: command("-m", "gpucf", "recommend", 1, "--ratings", file))
        yield measure("`gpucf recommend --ratings`", query_s, "s", "importing torch", torch_s)


def _stock_rq(server: Server) -> tuple[float, float]:
    """No-op jobs per second, and the seconds of one idle round trip."""
    queue = Queue("stock", server.redis, serializer=JSONSerializer)
    worker = subprocess.Popen([sys.executable, "-c", _STOCK_WORKER, server.url])
    try:
        queue.enqueue("os.getpid").latest_result(timeout=4)
        seconds = _idle_s(lambda _: queue.enqueue("os.getpid").latest_result(timeout=4))
        jobs = queue.enqueue_many([Queue.prepare_data("os.getpid") for _ in range(_JOBS // 3)])
        started = time.perf_counter()
        done_before = len(jobs) - queue.count
        wait_until(lambda: jobs[-1].latest_result(timeout=4), 300)
        return (len(jobs) - done_before) / (time.perf_counter() - started), seconds
    finally:
        worker.kill()
        worker.wait()


def _idle_s(call: Callable[[int], object]) -> float:
    """The median time of a call that finds the worker waiting."""
    seconds = []
    for at in range(300):
        time.sleep(0.01)
        seconds += latencies(lambda _, at=at: call(at), 1)
    return statistics.median(seconds)
