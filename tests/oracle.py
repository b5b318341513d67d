"""The documented maths in dense float64 numpy, sharing no code with the product."""

import numpy as np
import pytest

FILMS = ["Batman", "X-Men", "Star Wars", "Notebook", "Titanic"]
TASTES = {
    "Alice": [5, 4.5, 5, 2, 1],
    "Bob": [4.5, 4, None, 2, 2],
    "Carol": [2, 3, 1, 5, 5],
}
EXAMPLE = [
    (user, film, rating)
    for user, ratings in TASTES.items()
    for film, rating in zip(FILMS, ratings, strict=True)
    if rating is not None
]


def random_ratings(seed, users=30, items=20, density=0.3):
    """Half stars, as rows in random order."""
    rng = np.random.default_rng(seed)
    pairs = rng.permutation(np.argwhere(rng.random((users, items)) < density))
    return [(f"u{u}", f"i{i}", int(rng.integers(1, 11)) / 2) for u, i in pairs]


class Oracle:
    """Follows writes in a plain dict, and works every answer out from scratch."""

    def __init__(self, rows=()):
        self.ratings = {(str(user), str(item)): value for user, item, value in rows}

    def rate(self, user, item, value):
        self.ratings[user, item] = value

    def increment(self, user, item, by):
        self.ratings[user, item] = self.ratings.get((user, item), 0) + by

    def unrate(self, user, item):
        self.ratings.pop((user, item), None)

    def delete_user(self, user):
        self.ratings = {pair: v for pair, v in self.ratings.items() if pair[0] != user}

    def delete_item(self, item):
        self.ratings = {pair: v for pair, v in self.ratings.items() if pair[1] != item}

    def rows(self):
        return sorted((*pair, value) for pair, value in self.ratings.items())

    def ids(self, side):
        return sorted({pair[side == "item"] for pair in self.ratings})

    def dense(self, side="user"):
        """Blanks are NaN."""
        users, items = ({id_: at for at, id_ in enumerate(self.ids(s))} for s in ("user", "item"))
        table = np.full((len(users), len(items)), np.nan)
        for (user, item), value in self.ratings.items():
            table[users[user], items[item]] = value
        return table if side == "user" else table.T

    def cosines(self, side, centre, shrink=0.0, weighting="none", norm_power=1.0, table=None):
        table = self.dense(side) if table is None else table
        known = ~np.isnan(table)
        if centre == "mean":
            table = table - np.nanmean(table, 1, keepdims=True)
        vectors = known * 1.0 if centre == "binary" else np.nan_to_num(table)
        rows, raters = len(table), known.sum(0)
        if weighting == "idf":
            vectors = vectors * np.sqrt(np.log(1 + rows / raters))
        if weighting == "bm25":
            vectors = vectors * np.sqrt(np.log(1 + (rows - raters + 0.5) / (raters + 0.5)))
        lengths = np.linalg.norm(vectors, axis=1)
        sizes = np.outer(lengths, lengths**norm_power)
        return np.where(sizes > 1e-9, vectors @ vectors.T / np.maximum(sizes + shrink, 1e-30), 0)

    def similar(self, side, centre, least=False, **settings):
        """Per id, its whole list of (id, score)."""
        ids, cosines = self.ids(side), self.cosines(side, centre, **settings)
        return {
            id_: ranked(
                [(o, s) for o, s in zip(ids, row, strict=True) if o != id_ and (least or s > 1e-6)],
                least,
            )
            for id_, row in zip(ids, cosines, strict=True)
        }

    def biases(self, regularisation=5.0):
        table = self.dense()
        mean, known = np.nanmean(table), ~np.isnan(table)
        of_users = np.zeros((len(table), 1))
        for _ in range(5):
            of_items = np.nansum(table - mean - of_users, 0) / (known.sum(0) + regularisation)
            sums = np.nansum(table - mean - of_items, 1) / (known.sum(1) + regularisation)
            of_users = sums[:, None]
        return mean + of_users + of_items

    def predictions(self, method, k, negatives=False, damping=0.25):
        """Per (user, item) with neighbours: the unclipped value and their number."""
        side = "user" if method in ("weighted", "user") else "item"
        table = self.dense(side)
        if method == "baseline":
            base = self.biases().T
            cosines = self.cosines(side, "none", table=table - base)
        else:
            base = np.nanmean(table, 1, keepdims=True) * np.full(table.shape, method != "weighted")
            cosines, damping = self.cosines(side, "mean"), 0
        found, users, items = {}, self.ids("user"), self.ids("item")
        for row, subject in np.ndindex(table.shape):
            sizes = np.abs(cosines[row]) if negatives else cosines[row]
            counts = ~np.isnan(table[:, subject]) & (sizes > 1e-6) & (np.arange(len(table)) != row)
            if counts.any():
                counts &= sizes >= np.sort(sizes[counts])[::-1][:k][-1] - 1e-6
                votes = cosines[row, counts] @ (table - base)[counts, subject]
                value = base[row, subject] + votes / (sizes[counts].sum() + damping)
                user, item = (row, subject) if side == "user" else (subject, row)
                found[users[user], items[item]] = value, counts.sum()
        return found

    def recommendations(self, method, k, power, neutral=0.0, **settings):
        """Per user, the unseen items with a positive score."""
        ids, cosines = self.ids(method), self.cosines(method, **settings)
        weights = np.zeros_like(cosines)
        for at, row in enumerate(cosines):
            others = [(o, s) for o, s in enumerate(row) if o != at and s > 1e-6]
            for other, similarity in ranked(others)[:k]:
                weights[at, other] = similarity**power
        likings = np.nan_to_num(self.dense() - neutral)
        assert len(ids) == len(weights)
        scores = weights @ likings if method == "user" else likings @ weights
        return {
            user: ranked(
                [
                    (item, score)
                    for item, score in zip(self.ids("item"), row, strict=True)
                    if score > 1e-12 and (user, item) not in self.ratings
                ]
            )
            for user, row in zip(self.ids("user"), scores, strict=True)
        }


def ranked(entries, least=False):
    return sorted(entries, key=lambda entry: (round(entry[1], 9) * (1 if least else -1), entry[0]))


def assert_matches(entries, whole, n):
    """`entries` are the first n of `whole`, except that scores within 1e-5 may have swapped."""
    entries, scores = list(entries), dict(whole)
    near = {"rel": 1e-5, "abs": 1e-5}
    assert [entry[1] for entry in entries] == pytest.approx([s for _, s in whole[:n]], **near)
    assert [entry[1] for entry in entries] == pytest.approx([scores[e[0]] for e in entries], **near)
    assert len({entry[0] for entry in entries}) == len(entries)
