"""Time each feature through each interface: `python -m benchmarks.interfaces [SHAPE...]`."""

import asyncio
import sys
from contextlib import closing
from itertools import cycle
from typing import Any

import httpx
import numpy as np
import pyarrow as pa

from benchmarks import shapes
from benchmarks.measuring import median_s
from benchmarks.merchandising import made_up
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

_SHOPPING = {"exclude_tags": "kind3", "boost": "common=2", "max_per_tag": 3, "titles": True}
_FLAGS = "--exclude-tags kind3 --boost common=2 --max-per-tag 3"

# Per feature, its arguments in order. Only the lists that are the same for all are cached.
FEATURES = {
    "recommend": ("user",),
    "recommend, merchandised": ("user",),
    "recommend, a visitor": ("visitor",),
    "recommend_for": ("history",),
    "recommend_again": ("user",),
    "recommend_users": ("item",),
    "rank_items": ("user", "items"),
    "trending": (),
    "similar_users": ("user",),
    "similar_items": ("item",),
    "similar_items, a new one": ("new",),
    "search_items": ("text",),
    "user_history": ("user",),
    "predict": ("user", "item"),
    "explain": ("user", "item"),
    "user_similarity": ("a", "b"),
    "rate": ("user", "item", "rating"),
    "record": ("user", "item", "event"),
    "hide_items": ("ids",),
    "merge_users": ("source", "into"),
    "delete_user": ("user",),
}
_NAMES = {"visitor": "user", "new": "item"}


def run(shape: str) -> None:
    ratings, rng = shapes.ratings(shape, _SEED), np.random.default_rng(_SEED)
    users = map(str, rng.permutation(np.flatnonzero(np.diff(ratings.indptr))))
    popular = rng.choice(ratings.indices, 100_000)
    items = cycle(map(str, dict.fromkeys(popular.tolist())))
    new = [f"new{n}" for n in range(500)]
    catalogue = made_up([*map(str, range(ratings.shape[1])), *new])
    draw = {
        "item": lambda: next(items),
        "history": lambda: [next(items)],
        "items": lambda: list(map(str, rng.choice(popular, 100))),
        "ids": lambda: list(map(str, rng.choice(popular, 10))),
        "visitor": lambda: f"visitor{next(users)}",
        "new": new.pop,
        "text": lambda: " ".join(catalogue[int(next(items))].title.split()[:2]),
        "rating": lambda: 4,
        "event": lambda: "view",
    }

    def given(feature: str) -> tuple[str, dict[str, Any], dict[str, Any]]:
        """The call, its arguments and its options."""
        body = {_NAMES.get(n, n): draw.get(n, lambda: next(users))() for n in FEATURES[feature]}
        return feature.partition(",")[0], body, _SHOPPING if "merchandised" in feature else {}

    entries = ratings.tocoo()
    times = rng.integers(8e8, 1.6e9, entries.nnz)
    log = as_ratings(pa.table({"user": entries.row, "item": entries.col, "timestamp": times}))
    model = Recommender(log, recommend=WHOLE_BLEND)
    model.describe_items(catalogue)
    with closing(Server()) as server, Client(server.url) as client, asyncio.Runner() as loop:
        client.rate_many(log, items=catalogue, settings={"recommend": WHOLE_BLEND})
        later = AsyncClient(server.url)
        with workers(server, {}), serving(server.url) as api, httpx.Client(timeout=60) as web:
            client.recompute().result()  # so that no worker is choosing meanwhile
            client.configure(cache={"size": 99})  # and so that no list is cached

            def post(call: str, body: dict[str, Any], options: dict[str, Any]) -> None:
                route = f"{api.url}/v1/default/{call.replace('_', '-')}"
                web.post(route, json=body | options).raise_for_status()

            def typed(call: str, body: dict[str, Any], options: dict[str, Any]) -> None:
                words = [*np.hstack([[], *body.values()]), *_FLAGS.split() * bool(options)]
                command("-m", "gpucf", call.replace("_", "-"), *words, "--url", server.url)

            ways = {
                "Recommender": lambda f, body, more: getattr(model, f)(*body.values(), **more),
                "Client": lambda f, body, more: getattr(client, f)(*body.values(), **more),
                "AsyncClient": lambda f, body, more: loop.run(
                    getattr(later, f)(*body.values(), **more)
                ),
                "HTTP": post,
                "CLI": typed,
            }
            print(f"\n| {shape} | {' | '.join(ways)} |\n|---|{'--:|' * len(ways)}")
            for feature in FEATURES:
                cells = [
                    median_s(
                        lambda _, way=way, feature=feature: way(*given(feature)),
                        _COMMANDS if name == "CLI" else _CALLS,
                    )
                    for name, way in ways.items()
                ]
                call, comma, variant = feature.partition(",")
                row = " | ".join(amount(seconds, "s") for seconds in cells)
                print(f"| `{call}`{comma}{variant} | {row} |", flush=True)
        loop.run(later.close())


if __name__ == "__main__":
    for name in sys.argv[1:] or ("movies-1m", "shop-10m"):
        run(name)
