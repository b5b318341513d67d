"""The documented formulas that use time, in dense float64, sharing no code with the product."""

import numpy as np

LATEST = 30
# Per signed distance in a user's order, the weight of the link to that item.
LINKS = {step: 0.28 + 0.27 * (step <= 5) + 0.45 * (step == 1) for step in range(1, 21)}
LINKS |= {-step: 0.08 + 0.1 * (step <= 3) for step in range(1, 21)}


def random_log(seed, users=40, items=45, density=0.3):
    """(user, item, 1, time, "view") rows with distinct pairs and times, in time order."""
    rng = np.random.default_rng(seed)
    shares = np.append(0.9, np.full(users - 1, density))[:, None]  # one history is long
    pairs = rng.permutation(np.argwhere(rng.random((users, items)) < shares))
    return [(f"u{u}", f"i{i}", 1, 10**9 + 3600 * at, "view") for at, (u, i) in enumerate(pairs)]


def fads(events=12_000):
    """A new item every 25 events, which is forgotten within 50."""
    rng = np.random.default_rng(0)
    items = np.arange(events) // 25 + rng.integers(2, size=events)
    users = rng.integers(1500, size=events)
    return [
        (f"u{u}", f"i{i}", 1, 10**9 + at, "view")
        for at, (u, i) in enumerate(zip(users, items, strict=True))
    ]


class Timeline:
    """For rows as `random_log` makes them."""

    def __init__(self, rows):
        self.users, self.items = (sorted({row[side] for row in rows}) for side in (0, 1))
        self.used = [self.items.index(row[1]) for row in rows]
        self.histories = {user: [] for user in self.users}
        self.matrix = np.zeros((len(self.users), len(self.items)))
        for row, item in zip(rows, self.used, strict=True):
            self.histories[row[0]].append(item)
            self.matrix[self.users.index(row[0]), item] = 1
        self.counts = self.matrix.sum(0)

    def lately(self, half_life):
        """`half_life` is in uses."""
        ages = np.arange(len(self.used))[::-1] / half_life
        weights = 0.5**ages * (ages < 10)
        return np.bincount(self.used, weights, len(self.items)) * len(self.used) / weights.sum()

    def recent(self, history, recency):
        weights = np.zeros(len(self.items))
        for step, item in enumerate(history[::-1][:LATEST], 1):
            weights[item] = step**-recency
        return weights

    def nearby(self, history, recency):
        table = np.zeros((len(self.items),) * 2)
        for items in self.histories.values():
            for a, source in enumerate(items):
                for b, target in enumerate(items):
                    table[source, target] += LINKS.get(b - a, 0)
        return self.recent(history, recency) @ (
            table / np.outer(self.counts**0.5, self.counts**0.25)
        )

    def blend(self, history, user, nearby_share, recency, power, trend, popularity, half_life):
        """With `shrink` at 0."""
        idf, own = np.log1p(len(self.users) / self.counts), self.recent(history, recency / 2)
        cosines = (self.matrix @ (own * idf)) / (
            np.sqrt(own**2 @ idf) * (self.matrix @ idf) ** 0.45
        )
        weights = cosines**power * np.array([other != user for other in self.users])
        scores = weights @ self.matrix / weights.sum()
        scores += nearby_share * self.nearby(history, recency) / self.recent(history, recency).sum()
        rise = (self.lately(half_life) + 1) / (self.counts + 1)
        return scores * rise**trend * self.counts**popularity

    def ranked(self, scores, without=()):
        listed = [(self.items[at], s) for at, s in enumerate(scores) if s > 0 and at not in without]
        return sorted(listed, key=lambda entry: (-entry[1], entry[0]))
