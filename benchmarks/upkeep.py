"""Back up and restore a namespace, with no worker: `python -m benchmarks.upkeep URL [SHAPE]`."""

import os
import sys
import tempfile
import time
import uuid
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from multiprocessing import get_context
from pathlib import Path

import numpy as np

from benchmarks import shapes
from benchmarks.measuring import peak_bytes
from gpucf import Client
from gpucf.files import as_ratings

_WRITES = 2000  # in the log after the snapshot


def main(url: str, shape: str = "movies-100k") -> None:
    with Client(url, uuid.uuid4().hex) as client, tempfile.TemporaryDirectory() as folder:
        rows, path = as_ratings(shapes.ratings(shape)), Path(folder, "backup")
        seconds = np.random.default_rng(0).integers(10**9, 17 * 10**8, len(rows))
        client.replace_all(replace(rows, times=seconds * 10**6))
        for number in range(_WRITES):
            client.rate(number % 500, number, 3)
        client.delete_user(1)
        print(f"{shape}: {len(rows):,} timed ratings, and {_WRITES:,} writes after them")
        del rows, seconds
        for call, *arguments in (("save", path), ("restore", path), ("drop_namespace",)):
            with ProcessPoolExecutor(1, get_context("spawn")) as process:
                took_s, peak = process.submit(
                    _measured, url, client.namespace, call, *arguments
                ).result()
            print(f"{call}: {took_s:.2f} s, {peak / 1e6:,.0f} MB more at the peak")
        print(f"file: {path.stat().st_size / 1e6:,.1f} MB")


def _measured(url: str, namespace: str, call: str, *arguments: Path) -> tuple[float, float]:
    with Client(url, namespace) as client:
        client.status()
        before, started = peak_bytes(os.getpid()), time.perf_counter()
        getattr(client, call)(*arguments)
        return time.perf_counter() - started, peak_bytes(os.getpid()) - before


if __name__ == "__main__":
    main(*sys.argv[1:])
