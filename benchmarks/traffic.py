"""One worker under streams of events, and what another namespace's queries feel of them."""

import multiprocessing
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import psutil

from benchmarks.measuring import Row, matrix, peak_bytes
from benchmarks.service import measure, timed_table, workers
from gpucf import Client
from tests.services import Server, wait_until

_QUERY_EVERY_S = 0.02
_CALLERS = 8  # as in an app, one query does not wait for the answer to another
_BATCH, _BATCHED_RATE = 500, 50_000
_EVENTS_DRAWN = 6_000_000


def run(device: str, shape: str = "movies-25m", seconds: float = 100) -> Iterator[Row]:
    """That is long enough for several refits and a compaction under the larger stream."""
    with Server() as server, Client(server.url, timeout=600) as client:
        quiet = client.in_namespace("quiet")
        quiet.rate_many(matrix("movies-100k"))
        client.rate_many(timed_table(shape), settings={"feedback": "implicit"})
        with workers(server, {"device": device}) as [worker]:
            client.recommend(1)
            wait_until(lambda: client.status().choice and quiet.status().choice, 600)
            wait_until(lambda: not client.status().running_recompute, 600)
            idle_s = np.quantile(_ask(quiet, client, 20)[0], 0.99)
            process = psutil.Process(worker.pid)
            for name, senders, batch, length_s in (
                ("single events from two processes", 2, 1, seconds / 2),
                (f"events in batches of {_BATCH}", 1, _BATCH, seconds),
            ):
                with _Senders(server.url, shape, senders, batch, length_s):
                    first, cpu_s = client.status().version, sum(process.cpu_times()[:2])
                    waits, lags = _ask(quiet, client, length_s)
                    cpu_s = sum(process.cpu_times()[:2]) - cpu_s
                    rate = (client.status().version - first) / length_s
                yield measure(name, rate * batch, "/s")
                yield measure("  the worker's time per event", cpu_s / length_s / rate / batch, "s")
                for what, share in (("median", 0.5), ("longest", 1)):
                    yield measure(f"  {what} lag", np.quantile(lags, share) / rate, "s")
                yield measure(
                    "  another namespace's query p99", np.quantile(waits, 0.99), "s", "idle", idle_s
                )
                wait_until(lambda: not client.status().lag, 600)
            yield measure("peak memory of the worker", peak_bytes(worker.pid), "B")
            yield measure("peak memory of Redis", server.redis.info()["used_memory_peak"], "B")


def _ask(quiet: Client, busy: Client, seconds: float) -> tuple[list[float], list[int]]:
    """Waits count from when each query was due, so a stall shows in all that it holds up."""

    def wait_s(user: int, due: float) -> float:
        quiet.recommend(user, fresh=True)
        return time.perf_counter() - due

    started, waits, lags = time.perf_counter(), [], []
    with ThreadPoolExecutor(_CALLERS) as callers:
        for at in range(int(seconds / _QUERY_EVERY_S)):
            due = started + at * _QUERY_EVERY_S
            time.sleep(max(due - time.perf_counter(), 0))
            waits.append(callers.submit(wait_s, at % 600, due))
            if at % 25 == 0:
                lags.append(callers.submit(lambda: busy.status().lag))
    return [each.result() for each in waits], [each.result() for each in lags]


class _Senders:
    def __init__(self, url: str, shape: str, count: int, batch: int, seconds: float) -> None:
        context = multiprocessing.get_context("spawn")
        ready = context.Barrier(count + 1)
        self._processes = [
            context.Process(target=_send, args=(url, shape, seed, batch, seconds, ready))
            for seed in range(count)
        ]
        for process in self._processes:
            process.start()
        ready.wait()

    def __enter__(self) -> None:
        return None

    def __exit__(self, *_: object) -> None:
        for process in self._processes:
            process.join()
            assert process.exitcode == 0


def _send(url: str, shape: str, seed: int, batch: int, seconds: float, ready: Any) -> None:
    """Users and items are drawn as often as the data set has them."""
    ratings, rng = matrix(shape), np.random.default_rng(seed)
    users = ratings.indptr.searchsorted(rng.integers(ratings.nnz, size=_EVENTS_DRAWN), "right") - 1
    items = rng.choice(ratings.indices, _EVENTS_DRAWN)
    with Client(url) as client:
        ready.wait()
        started, at = time.perf_counter(), 0
        while (elapsed := time.perf_counter() - started) < seconds:
            if batch == 1:
                client.record(int(users[at]), int(items[at]), "view")
            else:
                time.sleep(max(at / _BATCHED_RATE - elapsed, 0))
                pairs = (column[at : at + batch].tolist() for column in (users, items))
                client.record_many([(*pair, "view") for pair in zip(*pairs, strict=True)])
            at += batch
