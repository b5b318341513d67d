"""Print the tables of docs/quality.md and draw its chart, from the data in $GPUCF_TEST_DATA.

python -m benchmarks.quality                  everything, with the peers run on the same splits
python -m benchmarks.quality --parts next     one table
python -m benchmarks.quality --full-ease      EASE on all of Gowalla's items, in 8 GB of memory
"""

import argparse
import os
import sys
import time
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from statistics import fmean, geometric_mean

import pandas as pd

from benchmarks import logs, rivals
from benchmarks.rivals import Contenders
from gpucf import Recommender, evaluate, tune

PARTS = ("next", "last", "again", "random", "rmse")
OURS = "gpucf"

Contest = Callable[[pd.DataFrame, list[str], bool], Contenders]
Table = dict[str, dict[str, float]]  # per data set and row


def ours(methods: Sequence[str]) -> Contest:
    def contenders(past: pd.DataFrame, users: list[str], repeats: bool) -> Contenders:
        for method in methods:
            model = Recommender(past, recommend={"method": method})
            started = time.perf_counter()
            model.recompute()
            if model.choice:
                seconds = time.perf_counter() - started
                print(f"  {seconds:.1f} s: {model.choice.describe()}", file=sys.stderr)
            lists = (
                [model.recommend_again(user) for user in users]
                if repeats
                else model.recommend_many(users)
            )
            row = OURS if method == "auto" else f"{OURS}, `{method}`"
            yield row, "", {user: found.ids for user, found in zip(users, lists, strict=True)}

    return contenders


def judged(
    rounds: Iterable[logs.Round], contests: Sequence[Contest], repeats: bool = False
) -> dict[str, float]:
    marks = defaultdict(list)
    for past, wanted in rounds:
        for contest in contests:
            for row, variant, lists in contest(past, list(wanted), repeats):
                marks[row, variant] += logs.ndcg(lists, wanted)
    found: dict[str, float] = {}
    for (row, _), values in marks.items():
        found[row] = max(found.get(row, 0), fmean(values))
    print(f"  {len(values):,} lists: {found}", file=sys.stderr)
    return found


def measure(part: str, seed: int, peers: bool) -> Table:
    others = [rivals.counted, *[rivals.implicit] * peers]
    if part == "next":
        contests = [*others, ours(["user", "nearby", "auto"])]
        return {name: judged(logs.rolling(logs.read(name)), contests) for name in logs.TIMED}
    if part == "last":
        rounds = logs.last_item(logs.read("Amazon Beauty"))
        return {"Amazon Beauty": judged(rounds, [*others, ours(["user", "nearby", "auto"])])}
    if part == "again":
        rounds = logs.rolling(logs.read("Online Retail"), repeats=True)
        return {"Online Retail": judged(rounds, [*others, ours(["auto"])], repeats=True)}
    table = {}
    for name in logs.UNTIMED:
        is_large = name == "Gowalla"
        contests = [*others, *[rivals.lenskit] * (peers and not is_large)]
        contests.append(ours(["user", "item", "ease", "auto"] if peers else ["auto"]))
        table[name] = judged(logs.at_random(logs.read(name), seed), contests)
    return table


def errors(seed: int) -> Table:
    table = {}
    for name in ("MovieLens", "MovieTweetings"):
        ratings, options = logs.read(name), {"split": "random", "seed": seed}
        default = evaluate(ratings, **options)
        tuned = evaluate(ratings, settings=tune(ratings, **options).settings, **options)
        found = (default.average, default.model, tuned.model)
        table[name] = dict(
            zip(("each item's mean", OURS, f"{OURS}, tuned"), (f.rmse for f in found), strict=True)
        )
    return table


def best_other(found: dict[str, float]) -> float:
    return max(value for row, value in found.items() if not row.startswith(OURS))


def print_table(title: str, table: Table, compared: bool) -> None:
    header = [title, *table, *["against the best other: geometric mean", "worst"] * compared]
    print(f"\n| {' | '.join(header)} |\n|---{'|--:' * (len(header) - 1)}|")
    for row in next(iter(table.values())):
        cells = [f"{found[row]:.4f}" if row in found else "" for found in table.values()]
        if compared and row.startswith(OURS):
            ratios = [found[row] / best_other(found) for found in table.values()]
            cells += [f"{geometric_mean(ratios):.2f}", f"{min(ratios):.2f}"]
        print(f"| {' | '.join([row, *cells])} |", flush=True)


def chart(table: Table, path: Path) -> None:
    import matplotlib.pyplot as plt

    colours = {"implicit": "#cbd5e1", "most used lately": "#64748b", OURS: "#2563eb"}
    figure, axes = plt.subplots(figsize=(8, 3.2), layout="constrained")
    for number, (row, colour) in enumerate(colours.items()):
        places = [at + 0.27 * (number - 1) for at in range(len(table))]
        bars = axes.bar(
            places, [found[row] for found in table.values()], 0.25, color=colour, label=row
        )
        axes.bar_label(bars, fmt="%.3f", padding=2, fontsize=9)
    axes.set_xticks(range(len(table)), table)
    axes.set(ylabel="nDCG@10 on what people did next")
    axes.margins(y=0.25)
    axes.legend(frameon=False, ncols=3, loc="upper left")
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=100)


def full_ease() -> None:
    check_ins, ease = logs.read("Gowalla"), {"method": "ease", "regularisation": 80, "k": 1000}
    parts = (check_ins.loc[part].reset_index(drop=True) for part in ("train", "test"))
    ease["ease_items"] = 46_000
    found = evaluate(*parts, n=20, memory_bytes=8 << 30, recommend=ease).model
    print(f"Recall@20 {found.recall:.4f}, nDCG@20 {found.ndcg:.4f}, in {found.seconds:.0f} s")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--seed", type=int, default=0, help="for the random splits")
    parser.add_argument("--no-peers", action="store_true")
    parser.add_argument("--chart", type=Path, default=Path("benchmark-results/quality.png"))
    parser.add_argument("--full-ease", action="store_true")
    options = parser.parse_args()
    if not os.environ.get("GPUCF_TEST_DATA"):
        parser.error("set GPUCF_TEST_DATA to the folder of public rating data")
    warnings.simplefilter("ignore")  # the peers'
    if options.full_ease:
        full_ease()
        return
    for part in options.parts:
        if part == "rmse":
            print_table("RMSE", errors(options.seed), compared=False)
            continue
        table = measure(part, options.seed, not options.no_peers)
        print_table(f"nDCG@10, {part}", table, compared=len(table) > 1)
        if part == "next" and not options.no_peers:
            options.chart.parent.mkdir(parents=True, exist_ok=True)
            chart(table, options.chart)


if __name__ == "__main__":
    main()
