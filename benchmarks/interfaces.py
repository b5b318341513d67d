"""Time each feature through each interface: `python -m benchmarks.interfaces [SHAPE...]`."""

import asyncio
import sys
from contextlib import closing
from typing import Any

import httpx
import numpy as np
import pyarrow as pa

from benchmarks import shapes
from benchmarks.measuring import median_s
from benchmarks.report import amount
from benchmarks.scale import WHOLE_BLEND
from benchmarks.service import command, workers
from gpucf import AsyncClient, Client, Recommender
from gpucf.files import as_ratings
from tests.http.servers import serving
from tests.services import Server

_SEED = 7  # data that nothing was tuned on
_CALLS = 31
_COMMANDS = 1  # each is mostly the start of Python

# Per feature, its arguments in order. Every call names other ids, so that none is cached.
FEATURES = {
    "recommend": ("user",),
    "recommend_for": ("history",),
    "recommend_again": ("user",),
    "trending": (),
    "similar_users": ("user",),
    "similar_items": ("item",),
    "predict": ("user", "item"),
    "explain": ("user", "item"),
    "user_similarity": ("a", "b"),
    "rate": ("user", "item", "rating"),
    "record": ("user", "item", "event"),
    "hide_item": ("item",),
    "merge_users": ("source", "into"),
    "delete_user": ("user",),
}


def run(shape: str) -> None:
    ratings, rng = shapes.ratings(shape, _SEED), np.random.default_rng(_SEED)
    users = map(str, rng.permutation(np.flatnonzero(np.diff(ratings.indptr))))
    popular = rng.choice(ratings.indices, 100_000)
    items = iter(map(str, dict.fromkeys(popular.tolist())))
    draw = {"item": lambda: next(items), "history": lambda: [next(items)], "rating": lambda: 4}
    draw["event"] = lambda: "view"

    def given(feature: str) -> dict[str, Any]:
        return {name: draw.get(name, lambda: next(users))() for name in FEATURES[feature]}

    entries = ratings.tocoo()
    times = rng.integers(8e8, 1.6e9, entries.nnz)
    log = as_ratings(pa.table({"user": entries.row, "item": entries.col, "timestamp": times}))
    model = Recommender(log, recommend=WHOLE_BLEND)
    with closing(Server()) as server, Client(server.url) as client, asyncio.Runner() as loop:
        client.rate_many(log, settings={"recommend": WHOLE_BLEND})
        later = AsyncClient(server.url)
        with workers(server, {}), serving(server.url) as api, httpx.Client(timeout=60) as web:
            client.recompute().result()  # so that no worker is choosing meanwhile
            client.configure(cache={"size": 99})  # and so that no list is cached

            def post(route: str, body: dict[str, Any]) -> None:
                web.post(f"{api.url}/v1/default/{route}", json=body).raise_for_status()

            def typed(words: str, body: dict[str, Any]) -> None:
                command("-m", "gpucf", words, *np.hstack([[], *body.values()]), "--url", server.url)

            ways = {
                "Recommender": lambda f, body: getattr(model, f)(*body.values()),
                "Client": lambda f, body: getattr(client, f)(*body.values()),
                "AsyncClient": lambda f, body: loop.run(getattr(later, f)(*body.values())),
                "HTTP": lambda f, body: post(f.replace("_", "-"), body),
                "CLI": lambda f, body: typed(f.replace("_", "-"), body),
            }
            print(f"\n| {shape} | {' | '.join(ways)} |\n|---|{'--:|' * len(ways)}")
            for feature in FEATURES:
                cells = [
                    median_s(
                        lambda _, way=way, feature=feature: way(feature, given(feature)),
                        _COMMANDS if name == "CLI" else _CALLS,
                    )
                    for name, way in ways.items()
                ]
                print(f"| `{feature}` | {' | '.join(amount(s, 's') for s in cells)} |", flush=True)
        loop.run(later.close())


if __name__ == "__main__":
    for name in sys.argv[1:] or ("movies-1m", "shop-10m"):
        run(name)
