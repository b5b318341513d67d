"""Cached recommendations over HTTP, beside a bare FastAPI route that does one Redis GET.

Run it with `python -m benchmarks.http_rate`. It needs wrk.
"""

import re
import statistics
import subprocess
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import NamedTuple

import httpx
import numpy as np

from gpucf import Client
from tests.http.servers import serving
from tests.services import Server, stop, work_off

# The same uvicorn set-up as `gpucf serve`, and the least that a route can do.
_BARE_SERVER = """
import logging, sys
from typing import Annotated
import redis.asyncio
from fastapi import FastAPI, Query, Response
from gpucf.calls.rankings import Recommend
from gpucf.http.server_options import ServerOptions
from gpucf.http.server import serve

logging.basicConfig(level=logging.INFO, stream=sys.stdout, format="%(message)s")
Recommend.model_config["defer_build"] = False
app, store = FastAPI(), redis.asyncio.Redis.from_url(sys.argv[1])

@app.get("/bare")
async def bare(user: str):
    return Response(await store.get(user), media_type="application/json")

@app.get("/parsed")
async def parsed(query: Annotated[Recommend, Query()]):
    return Response(await store.get(query.user), media_type="application/json")

serve(app, ServerOptions(port=0))
"""


class Rates(NamedTuple):
    """Requests a second."""

    cached: float
    bare: float
    parsed: float  # the bare route, with FastAPI parsing the options of `recommend`


def rates(seconds: int = 2, rounds: int = 3) -> Rates:
    """The medians of rounds that take turns. All routes send the same ten recommendations."""
    with closing(Server()) as server, Client(server.url) as client:
        client.rate_many(np.random.default_rng(0).integers(1, (500, 1000, 6), (20_000, 3)).tolist())
        client.recompute()
        work_off(server.url, device="cpu")
        with serving(server.url) as api, _bare_server(server.url) as bare_url:
            routes = (f"{api.url}/v1/default/recommend", f"{bare_url}/bare", f"{bare_url}/parsed")
            urls = [f"{route}?user=1&n=10" for route in routes]
            reply = httpx.get(urls[0]).raise_for_status()
            assert reply.json()["cached"]
            server.redis.set("1", reply.content)
            assert httpx.get(urls[1]).content == reply.content
            found = [[_wrk(url, seconds) for url in urls] for _ in range(rounds)]
    return Rates(*map(statistics.median, zip(*found, strict=True)))


@contextmanager
def _bare_server(url: str) -> Iterator[str]:
    command = [sys.executable, "-c", _BARE_SERVER, url]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process.stdout.readline().split()[-1]
        finally:
            stop(process)


def _wrk(url: str, seconds: int) -> float:
    command = ["wrk", "--threads", "1", "--connections", "32", "--duration", f"{seconds}s", url]
    report = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    assert "Non-2xx" not in report, report
    return float(re.search(r"Requests/sec:\s*([\d.]+)", report)[1])


if __name__ == "__main__":
    print(", ".join(f"{name} {rate:,.0f}/s" for name, rate in rates()._asdict().items()))
