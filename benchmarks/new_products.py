"""How near a new item's neighbours are to its true ones: python -m benchmarks.new_products."""

import os
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.sparse import csr_matrix

from benchmarks import logs
from gpucf import Recommender

RATINGS = (0, 1, 2, 5, 10, 20, 30)
_FEWEST_RATERS, _MOST_HELD, _TRUE = 50, 150, 20
_SHRINK = 25  # shared top ratings, as by default


def descriptions(name: str) -> Path | list[tuple[str, str]]:
    folder = Path(os.environ["GPUCF_TEST_DATA"])
    if name == "MovieLens":
        return folder / "ml-latest-small-2016/movies.csv"
    if name == "MovieTweetings":
        lines = (folder / "movietweetings-100K/movies.dat").read_text().splitlines()
        return [(str(int(id_)), *rest) for id_, *rest in (line.split("::") for line in lines)]
    lines = pd.read_csv(folder / "online-retail/online-retail.csv.gz")
    titles = lines.dropna(subset=["CustomerID", "Description"]).groupby("StockCode").Description
    return list(titles.first().items())


def true_similarities(pairs: pd.DataFrame, held: pd.DataFrame, rest: pd.DataFrame) -> pd.DataFrame:
    """[held items, other items], in float64 and with no code of gpucf's."""
    users = pd.Index(pairs.user.unique())

    def vectors(part: pd.DataFrame) -> tuple[pd.Index, csr_matrix, np.ndarray]:
        rows, items = pd.factorize(part.item)
        cells = part.rating.astype(float), (rows, users.get_indexer(part.user))
        found = csr_matrix(cells, shape=(len(items), len(users)))
        return items, found, np.sqrt(found.multiply(found).sum(1).A1)

    (these, a, a_lengths), (others, b, b_lengths) = vectors(held), vectors(rest)
    divisors = np.outer(a_lengths, b_lengths) + _SHRINK * pairs.rating.max() ** 2
    return pd.DataFrame((a @ b.T).toarray() / divisors, these, others)


def run(name: str, seed: int = 0) -> None:
    """Each held item keeps its first few raters. The truth comes from those it never shows."""
    log = logs.read(name).drop(columns="timestamp").drop_duplicates(["user", "item"])
    pairs = log.sample(frac=1, random_state=seed)
    pairs = pairs if "rating" in log else pairs.assign(rating=1)
    counts = pairs.item.value_counts().sort_index()
    eligible = counts[counts >= _FEWEST_RATERS]
    held = eligible.sample(min(_MOST_HELD, len(eligible) // 4), random_state=seed).index.tolist()
    is_held, turn = pairs.item.isin(held), pairs.groupby("item").cumcount()
    truth = true_similarities(pairs, pairs[is_held & (turn >= max(RATINGS))], pairs[~is_held])
    nearest = {item: set(truth.loc[item].nlargest(_TRUE).index) for item in held}

    def judged(lists: list) -> str:
        hits = [len(nearest[i].intersection(ids)) for i, ids in zip(held, lists, strict=True)]
        return f"{np.mean(hits) / logs.N:.2f}"

    figures: dict[str, list[str]] = {"described": [], "ratings alone": []}
    for shown in RATINGS:
        model = Recommender(pairs[~is_held | (turn < shown)][log.columns], "cpu")
        for way in ("ratings alone", "described"):
            if way == "described":
                model.describe_items(descriptions(name))
            found = model.similar_items_many(held, logs.N, exclude=held)
            figures[way].append(judged([each.ids for each in found]))
    popular = judged([counts.drop(held).nlargest(logs.N).index] * len(held))
    for way, row in figures.items():
        print(f"| {name} ({len(held)}) | {popular} | {way} | {' | '.join(row)} |", flush=True)


if __name__ == "__main__":
    print(f"| Data (items) | Popular items | gpucf | {' | '.join(map(str, RATINGS))} |")
    for each in ("MovieLens", "Online Retail", "MovieTweetings"):
        run(each)
