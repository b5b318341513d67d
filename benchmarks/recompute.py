"""A recompute beside the library's time for the same tables, on one worker and on two."""

import os
import time
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from functools import partial
from typing import Any
from unittest.mock import patch

import numpy as np

from benchmarks.measuring import Row, latencies, matrix, timed
from benchmarks.scale import WHOLE_BLEND
from benchmarks.service import measure, timed_table, workers
from gpucf import Client, Recommender, ResultTimeout
from gpucf.results import RankingTable
from gpucf_workers import shards
from gpucf_workers.worker import Worker
from gpucf_workers.worker_options import WorkerOptions
from tests.services import DURABLE, Server, wait_until

_METHODS = {"user": {"method": "user"}, "auto": WHOLE_BLEND}
_CALLS = {
    "recommend": "all_recommendations",
    "similar_users": "all_similar_users",
    "similar_items": "all_similar_items",
}


def run(device: str) -> Iterator[Row]:
    for shape, method in (("movies-25m", "user"), ("movies-25m", "auto"), ("shop-10m", "user")):
        yield from alone(device, shape, method)
    for shape in ["movies-5m"] + ["gowalla"] * ("GPUCF_TEST_DATA" in os.environ):
        yield from shared(shape)


def alone(device: str, shape: str, method: str) -> Iterator[Row]:
    """Both sides hold the data already, and learn and choose again after one more rating."""
    what = f"recompute of {shape}, `{method}`"
    model = Recommender(timed_table(shape), device, recommend=_METHODS[method])
    model.rate(0, 0, 5)
    library_s, tables = timed(partial(_tables, model))
    del model
    with closing(Server(*DURABLE)) as server, Client(server.url, timeout=600) as client:
        client.rate_many(timed_table(shape), settings={"recommend": _METHODS[method]})
        with workers(server, {"device": device}):
            _settle(client)
            seconds, waits = _recompute_while_asking(client)
        yield measure(what, seconds, "s", "the library", library_s)
        yield measure("  that worker's queries meanwhile, p99", np.quantile(waits, 0.99), "s")
        if (shape, method) == ("movies-25m", "user"):
            server.redis.config_set("appendonly", "no")  # or this would time the disk
            yield measure("  with the tables given", _host_s(server, client, device, tables), "s")


def shared(shape: str) -> Iterator[Row]:
    """On CPU workers of one thread each."""
    with closing(Server(*DURABLE)) as server, Client(server.url, timeout=600) as client:
        client.rate_many(matrix(shape), settings={"recommend.method": "user"})
        seconds = []
        for count in (1, 2):
            with workers(server, *[{"device": "cpu", "threads": 1}] * count):
                _settle(client)
                seconds.append(min(timed(lambda: client.recompute().result())[0] for _ in range(2)))
    yield measure(f"recompute of {shape}, two workers", seconds[1], "s", "one worker", seconds[0])


def _tables(model: Recommender) -> dict[str, RankingTable]:
    model.recompute()
    return {kind: getattr(model, call)(100) for kind, call in _CALLS.items()}


def _settle(client: Client) -> None:
    """Until the workers hold the data, and have done what follows from loading it."""

    def is_idle() -> bool:
        status = client.status()
        all_idle = all(each.versions and each.state == "idle" for each in status.workers)
        return all_idle and not (status.running_recompute or any(q.depth for q in status.queues))

    client.rate(0, 0, 5).job.result()
    wait_until(is_idle, 600)
    client.rate(0, 0, 4).job.result()


def _recompute_while_asking(client: Client) -> tuple[float, list[float]]:
    def timed_query(user: int) -> float:
        return latencies(lambda _: client.recommend(user, fresh=True), 1)[0]

    started, job, waits = time.perf_counter(), client.recompute(), []
    while True:
        with suppress(ResultTimeout):
            job.result(0.25)
            return time.perf_counter() - started, waits
        if (running := client.status().running_recompute) and running.shards:
            waits.append(timed_query(len(waits)))


def _host_s(
    server: Server, client: Client, device: str, tables: Mapping[str, RankingTable]
) -> float:
    """All that a recompute does besides computing lists: what would keep a GPU waiting."""

    def given(_: object, kind: str, *__: Any, **___: Any) -> RankingTable:
        return tables[kind]

    options = WorkerOptions(device=device, memory_bytes=1 << 40)  # so that no table is split
    worker = Worker(server.url, options)
    with patch.object(shards, "answer_all", given), ThreadPoolExecutor(1) as thread:
        thread.submit(worker.work)
        try:
            _settle(client)
            return timed(lambda: client.recompute().result())[0]
        finally:
            worker.stop()
