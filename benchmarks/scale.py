"""The service on a large data set: loading, freshness, recomputing and memory."""

import tempfile
import time
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
from scipy.sparse import save_npz

from benchmarks.measuring import Row, latencies, matrix, median_s, peak_bytes, timed
from benchmarks.service import command, measure, timed_table, workers, write_csv
from gpucf import Client, Recommender
from gpucf.files import as_ratings
from tests.services import DURABLE, Server

_EARLIER_UPDATES = 100_000
# Generated ratings hold no tastes, so left to choose, `auto` would drop its costly sources.
WHOLE_BLEND = {"user_share": 1, "nearby_share": 0.5, "recency": 0.5, "trend": 1}
_GROWTH = """
import os, pathlib, sys, time, psutil, scipy.sparse
from benchmarks.measuring import peak_bytes
from gpucf import Recommender
folder, device = pathlib.Path(sys.argv[1]), sys.argv[2]
ratings = scipy.sparse.load_npz(folder / "ratings.npz")
Recommender(ratings[:2000], device).all_similar_items(100)
before, started = psutil.Process().memory_info().rss, time.perf_counter()
Recommender(ratings, device, similar_items={"centre": "mean"}).all_similar_items(100)
seconds = time.perf_counter() - started
(folder / "report").write_text(f"{seconds} {peak_bytes(os.getpid()) - before}")
"""


def run(device: str, shape: str = "movies-25m") -> Iterator[Row]:
    ratings, rng = matrix(shape), np.random.default_rng(1)
    users = rng.integers(ratings.shape[0], size=2 * _EARLIER_UPDATES).tolist()
    items = rng.choice(ratings.indices, len(users)).tolist()  # popular ones are rated more often

    def rate_and_recommend(at: int) -> None:
        version = client.rate(users[at], items[at], 5).version
        assert client.recommend(users[at]).version >= version

    with closing(Server(*DURABLE)) as server, Client(server.url, timeout=600) as client:
        with tempfile.TemporaryDirectory() as folder:
            write_csv(shape, file := Path(folder) / "ratings.csv")
            pandas_s = timed(lambda: len(pd.read_csv(file)))[0]
            load_s, _ = timed(lambda: command("-m", "gpucf", "load", file, "--url", server.url))
        yield measure(f"`gpucf load`, {shape}", load_s, "s", "pandas.read_csv", pandas_s)
        held = sum(server.redis.memory_usage(key, 0) or 0 for key in server.redis.scan_iter())
        yield measure(
            "Redis memory per rating, with its time, ids included", held / ratings.nnz, "B"
        )

        started = time.perf_counter()
        with workers(server, {"device": device}) as [worker]:
            client.recommend(users[-1])
            yield measure("worker start to first answer", time.perf_counter() - started, "s")
            resident = psutil.Process(worker.pid).memory_info
            yield measure("memory of the worker then", resident().rss, "B")
            client.configure(recommend=WHOLE_BLEND)
            client.recommend(users[-2])
            yield measure("rate, then recommend", median_s(rate_and_recommend, 300), "s")
            for at in range(_EARLIER_UPDATES, 2 * _EARLIER_UPDATES):
                receipt = client.rate(users[at], items[at], 4)
            receipt.job.result()
            seconds = median_s(lambda at: rate_and_recommend(300 + at), 300)
            yield measure(f"the same after {_EARLIER_UPDATES:,} updates", seconds, "s")
            yield measure("memory of the worker then", resident().rss, "B")

            with workers(server, {"device": device, "queue": "interactive", "threads": 1}):
                while sum(bool(each.versions) for each in client.status().workers) < 2:
                    time.sleep(0.1)
                started, job, waits = time.perf_counter(), client.recompute(), []
                while job.status() not in ("finished", "failed"):
                    waits += latencies(lambda _: client.recommend(users.pop(), fresh=True), 1)
                    time.sleep(0.1)
                job.result()
                yield measure("recompute, enqueue to published", time.perf_counter() - started, "s")
                yield measure("query p99 during it", float(np.quantile(waits, 0.99)), "s")
            yield measure("peak memory of the worker", peak_bytes(worker.pid), "B")
            used = server.redis.info("memory")
            yield measure("memory of Redis with all lists", used["used_memory"], "B")
            yield measure("peak memory of Redis", used["used_memory_peak"], "B")


def blending(device: str, shape: str = "movies-25m") -> Iterator[Row]:
    """`auto` beside `user`, in the library, on ratings with times."""
    ratings, rng = as_ratings(timed_table(shape)), np.random.default_rng(1)
    users, items = (
        rng.choice(ratings.users, 300),
        ratings.item_codes[rng.integers(len(ratings), size=300)],
    )

    def seconds(settings: dict[str, object]) -> tuple[float, ...]:
        model = Recommender(ratings, device, recommend=settings)

        def rate_and_recommend(at: int) -> None:
            model.rate(users[at], ratings.items[items[at]], 5)
            model.recommend(users[at])

        learning_s, _ = timed(model.recompute)
        return (
            learning_s,
            timed(lambda: model.all_recommendations(100))[0],
            median_s(rate_and_recommend, 300),
        )

    blended, plain = seconds(WHOLE_BLEND), seconds({"method": "user"})
    yield measure(f"`auto` on {shape}: choosing, and learning its table", blended[0], "s")
    for at, what in ((1, "all users' lists"), (2, "rate, then recommend")):
        yield measure(f"`auto` on {shape}: {what}", blended[at], "s", "`user`", plain[at])


def growth(
    device: str, shapes: tuple[str, ...] = ("movies-2.5m", "movies-5m", "movies-25m")
) -> Iterator[Row]:
    """A fresh process per shape finds the neighbours of all items."""
    for shape in shapes:
        with tempfile.TemporaryDirectory() as folder:
            ratings, report = matrix(shape), Path(folder) / "report"
            save_npz(Path(folder) / "ratings.npz", ratings, compressed=False)
            command("-c", _GROWTH, folder, device)
            seconds, added = map(float, report.read_text().split())
        products = float(np.square(np.diff(ratings.indptr), dtype=np.float64).sum())
        size = f"{shape} items ({ratings.nnz:.1e} ratings, {products:.1e} products)"
        yield measure(f"{size}: time", seconds, "s")
        yield measure(f"{size}: added memory", added, "B")
