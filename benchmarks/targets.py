"""All neighbours beside the H100 targets, and single queries. It needs no peer and no server."""

import argparse
from functools import partial

import numpy as np

from benchmarks.bulk import LARGEST_ERROR, N
from benchmarks.measuring import best_time, matrix, median_s
from benchmarks.report import amount
from gpucf import RankingTable, Recommender

TARGETS_S = {"movies-25m": {"user": 0.45, "item": 0.15}, "shop-10m": {"user": 1.3, "item": 0.18}}
_CHECKED_ROWS = 32
_QUERIES = 200


def report(shape: str, device: str, memory_bytes: int | None) -> None:
    ratings = matrix(shape)
    centre = {"centre": "none" if ratings.data.min() == ratings.data.max() else "mean"}
    build = partial(Recommender, ratings, similar_users=centre, similar_items=centre)
    on_device = partial(build, device, memory_bytes=memory_bytes)
    model, reference = on_device(), build("cpu", backend="torch")
    print(f"{shape}, {model.backend} on {model.device}")
    for side in ("user", "item"):
        seconds, table = best_time(lambda s=side: getattr(on_device(), f"all_similar_{s}s")(N))
        error, target_s = _error(table, reference, side), TARGETS_S.get(shape, {}).get(side)
        target = f" (target {amount(target_s, 's')})" if target_s else ""
        print(f"  all {side}s' neighbours: {amount(seconds, 's')}{target}, error {error:.0e}")
        if not error <= LARGEST_ERROR:
            raise SystemExit(f"{shape} {side}s: an error of {error:.1e} against float64")
    seconds, _ = best_time(lambda: model.all_recommendations(N))
    print(f"  all recommendations: {amount(seconds, 's')}")
    for what, call in {
        "recommend": model.recommend,
        "rate, then recommend": lambda user: (model.rate(user, 0, 1), model.recommend(user)),
    }.items():
        print(f"  {what}: {amount(median_s(call, _QUERIES), 's')}")


def _error(table: RankingTable, reference: Recommender, side: str) -> float:
    """The largest by rank, in some rows."""
    rows = np.random.default_rng(0).choice(len(table), _CHECKED_ROWS)
    exact = getattr(reference, f"similar_{side}s_many")(table.ids[rows].tolist(), N)
    padded = [np.pad(ranking.scores, (0, N - len(ranking))) for ranking in exact]
    return float(np.abs(table.scores[rows] - padded).max())


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.targets", description=__doc__)
    parser.add_argument("shape")
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--memory-gb", type=float, help="the scratch budget")
    options = parser.parse_args()
    report(options.shape, options.device, options.memory_gb and int(options.memory_gb * 1e9))


if __name__ == "__main__":
    main()
