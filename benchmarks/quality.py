"""Print the tables of docs/quality.md, from the public data in $GPUCF_TEST_DATA.

python benchmarks/quality.py                 every method's defaults, and tuned settings
python benchmarks/quality.py --seed 1        the same on another split
python benchmarks/quality.py --full-ease     EASE on all of Gowalla's items, in 8 GB of memory
"""

import argparse
import os
import sys
from pathlib import Path
from statistics import geometric_mean

from gpucf import evaluate, tune
from gpucf.data.interactions import Interactions
from gpucf.files import as_ratings

FILES = {
    "MovieLens": "ml-latest-small-2016/ratings.csv",
    "MovieTweetings": "movietweetings-100K/ratings.dat",
    "Last.fm": "lastfm-2k/user_artists.dat",
}
# nDCG@10 of the best peer's defaults on the split of seed 0. Not measured here.
BEST_PEER = {"MovieLens": 0.226, "MovieTweetings": 0.131, "Last.fm": 0.214, "Gowalla": 0.074}


def load(folder: Path, name: str) -> tuple[Interactions, Interactions | None]:
    """The ratings, and the test ratings where the set comes with its own."""
    if name in FILES:
        return as_ratings(folder / FILES[name]), None

    def check_ins(*files: str) -> Interactions:
        lines = (line for file in files for line in (folder / file).read_text().splitlines())
        return as_ratings(
            [(user, item) for user, *items in map(str.split, lines) for item in items]
        )

    return check_ins("gowalla/train.txt", "gowalla/valid.txt"), check_ins("gowalla/test.txt")


def measure(
    train: Interactions, test: Interactions | None, seed: int, budget_s: float
) -> dict[tuple, float]:
    """Per (metric, row of its table), the figure."""
    found = {
        method: evaluate(train, test, seed=seed, recommend={"method": method})
        for method in ("user", "item", "ease")
    }
    tuning = tune(train, seed=seed, budget_s=budget_s)
    print(f"  tuned in {tuning.seconds:.0f} s: {tuning.settings.chosen()}", file=sys.stderr)
    found["tuned"] = evaluate(train, test, seed=seed, settings=tuning.settings)
    default = found["user"]
    figures = {("nDCG@10", "most rated"): default.popularity.ndcg}
    figures |= {("nDCG@10", row): result.model.ndcg for row, result in found.items()}
    if default.average:
        figures["RMSE", "item average"] = default.average.rmse
        figures["RMSE", "default"] = default.model.rmse
        figures["RMSE", "tuned"] = found["tuned"].model.rmse
    print(f"  {figures}", file=sys.stderr)
    return figures


def print_tables(by_set: dict[str, dict[tuple, float]], against_peers: bool) -> None:
    for metric in ("nDCG@10", "RMSE"):
        names = [name for name, found in by_set.items() if any(m == metric for m, _ in found)]
        if not names:
            continue
        compared = against_peers and metric != "RMSE"
        header = [metric, *names, *["against the best peer"] * compared]
        print(f"\n| {' | '.join(header)} |\n{'|---' * len(header)}|")
        for key in (key for key in by_set[names[0]] if key[0] == metric):
            cells = [f"{by_set[name][key]:.4f}" for name in names]
            if compared:
                ratio = geometric_mean(by_set[name][key] / BEST_PEER[name] for name in names)
                cells.append(f"{ratio - 1:+.0%}")
            print(f"| {' | '.join([key[1], *cells])} |")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--sets", nargs="+", choices=BEST_PEER, default=list(BEST_PEER))
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--budget", type=float, default=60.0, help="seconds of tuning per set")
    parser.add_argument("--full-ease", action="store_true")
    options = parser.parse_args()
    if not os.environ.get("GPUCF_TEST_DATA"):
        parser.error("set GPUCF_TEST_DATA to the folder of public rating data")
    folder = Path(os.environ["GPUCF_TEST_DATA"])

    if options.full_ease:
        ease = {"method": "ease", "regularisation": 80, "k": 1000}
        found = evaluate(*load(folder, "Gowalla"), n=20, memory_bytes=8 << 30, recommend=ease).model
        print(f"Recall@20 {found.recall:.4f}, nDCG@20 {found.ndcg:.4f}, in {found.seconds:.0f} s")
        return
    by_set = {}
    for name in options.sets:
        print(name, file=sys.stderr)
        by_set[name] = measure(*load(folder, name), options.seed, options.budget)
    print_tables(by_set, against_peers=options.seed == 0)


if __name__ == "__main__":
    main()
