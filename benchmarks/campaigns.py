"""Whom to tell about an item: `python -m benchmarks.campaigns`.

At each rolling cut, every known item that someone new goes on to take is offered to N users who do
not have it. The figure is the share of those users who take it before the next cut.
"""

from collections import defaultdict
from itertools import islice

import numpy as np

from benchmarks import logs
from gpucf import Recommender

N = 20
WAYS = ("`recommend_users`", "most active", "most active lately")
_LATELY = 0.1  # of the log


def rates(name: str) -> dict[str, list[float]]:
    """Per way of choosing, a rate for each item at each cut."""
    found = defaultdict(list)
    for past, wanted in logs.rolling(logs.read(name)):
        model, had = Recommender(past), past.groupby("item").user.agg(set)
        takers = defaultdict(set)
        for user, items in wanted.items():
            for item in items:
                takers[item].add(user)
        recent = past[past.timestamp >= past.timestamp.quantile(1 - _LATELY)]
        actives = [part.user.value_counts().index.tolist() for part in (past, recent)]
        for item in sorted(takers.keys() & set(had.index)):
            owners = had[item]
            others = (islice((u for u in users if u not in owners), N) for users in actives)
            for way, users in zip(WAYS, [model.recommend_users(item, N).ids, *others], strict=True):
                found[way].append(len(takers[item].intersection(users)) / N)
    return found


if __name__ == "__main__":
    print(f"| Log | Campaigns | {' | '.join(WAYS)} | Lead over most active |\n|---|{'--:|' * 5}")
    for log in logs.TIMED:
        of_way = {way: np.array(each) for way, each in rates(log).items()}
        lead = of_way[WAYS[0]] - of_way[WAYS[1]]
        margin = 1.96 * lead.std(ddof=1) / len(lead) ** 0.5
        means = " | ".join(f"{each.mean():.2%}" for each in of_way.values())
        print(f"| {log} | {len(lead):,} | {means} | {lead.mean():.2%} ± {margin:.2%} |", flush=True)
