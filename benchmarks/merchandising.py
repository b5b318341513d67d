"""What a filter, a boost or a cap costs beside a plain list: python -m benchmarks.merchandising."""

import argparse
import statistics
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from benchmarks.measuring import matrix, timed
from gpucf import Item, Recommender

OPTIONS: dict[str, dict[str, Any]] = {
    "plain": {},
    "tags": {"tags": ["kind3"]},
    "all_tags": {"all_tags": ["kind3", "common"]},
    "exclude_tags": {"exclude_tags": ["common"]},
    "boost": {"boost": {"kind3": 2, "common": 0.8}},
    "max_per_tag": {"max_per_tag": 2},
}
_KINDS, _BRANDS, _WORDS = 20, 500, 20_000
_NEW_SHARE = 0.01  # of the items, described beside them with no ratings


def made_up(ids: list[str]) -> list[Item]:
    """Four words of skewed frequency, a kind and a brand each. Half of them share a third tag."""
    rng = np.random.default_rng(0)
    words = (_WORDS ** rng.random((len(ids), 4))).astype(int).tolist()
    tags = rng.integers((_KINDS, _BRANDS, 2), size=(len(ids), 3)).tolist()
    return [
        Item(id_, " ".join(f"w{w}" for w in own), (f"kind{k}", f"brand{b}", *["common"] * c))
        for id_, own, (k, b, c) in zip(ids, words, tags, strict=True)
    ]


def medians(ask: Callable[..., object], before: Callable[[], object], count: int) -> list[float]:
    """Per option. They take turns, and so share whatever else the machine does."""
    seconds: list[list[float]] = [[] for _ in OPTIONS]
    for number in range(count):
        for turn in np.random.default_rng(number).permutation(len(OPTIONS)).tolist():
            options = list(OPTIONS.values())[turn]
            before()
            started = time.perf_counter()
            ask(number, **options)
            seconds[turn].append(time.perf_counter() - started)
    return [statistics.median(each) for each in seconds]


def run(shape: str, device: str) -> None:
    ratings, rng = matrix(shape), np.random.default_rng(0)
    model = Recommender(ratings, device)
    users, items = (rng.choice(side, 1000).astype(str).tolist() for side in ratings.nonzero())
    counts = np.bincount(ratings.indices)
    quiet, rare = (
        rng.choice(((low <= counts) & (counts <= high)).nonzero()[0], 1000).astype(str).tolist()
        for low, high in ((40, 60), (1, 20))
    )
    rated = counts.nonzero()[0].astype(str).tolist()
    new = [f"new{n}" for n in range(int(_NEW_SHARE * len(rated)))]
    model.describe_items(made_up([*rated, *new]))
    asks: dict[str, Callable[..., object]] = {
        "recommend": lambda at, **options: model.recommend(users[at], **options),
        "similar_items": lambda at, **options: model.similar_items(items[at], **options),
        "the same, 40 to 60 ratings": lambda at, **options: model.similar_items(
            quiet[at], **options
        ),
        "the same, 1 to 20 ratings": lambda at, **options: model.similar_items(rare[at], **options),
        "trending": lambda _, **options: model.trending(**options),
    }

    def write() -> None:
        model.rate(users[rng.integers(1000)], items[rng.integers(1000)], 4)

    print(f"\n| {shape} | {' | '.join(OPTIONS)} |")
    print("|---|" + "--:|" * len(OPTIONS))
    for name, ask in asks.items():
        for when, before, count in (("", lambda: None, 100), (", after a write", write, 20)):
            plain, *others = medians(ask, before, count)
            ratios = " | ".join(f"{seconds / plain:.1f}x" for seconds in others)
            print(f"| {name}{when} | {plain * 1e3:.2f} ms | {ratios} |", flush=True)


def whole_table(shape: str, device: str) -> None:
    """What descriptions add to a recompute, which is all in the similar items."""
    model = Recommender(matrix(shape), device)
    model.similar_items(model.trending(1).ids[0])
    print(f"{shape}: {timed(lambda: model.all_similar_items(100))[0]:.1f} s with no descriptions")
    model.describe_items(made_up([str(n) for n in range(matrix(shape).shape[1])]))
    for when in ("the first time", "again"):
        print(f"{timed(lambda: model.all_similar_items(100))[0]:.1f} s with them, {when}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser("python -m benchmarks.merchandising", description=__doc__)
    parser.add_argument("--shapes", nargs="+", default=["movies-1m", "shop-10m"])
    parser.add_argument("--table", action="store_true", help="time all similar items instead")
    parser.add_argument("--device", default="cpu")
    given = parser.parse_args()
    for each in given.shapes:
        whole_table(each, given.device) if given.table else run(each, given.device)
