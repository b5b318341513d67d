"""Other ways to make lists, each at its defaults: simple counts, implicit and LensKit."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pandas as pd
from scipy.sparse import csr_matrix

from benchmarks.logs import N

Lists = Mapping[str, Sequence[str]]
# Each contender comes with its row of the tables, where the best of those that share one counts.
Contenders = Iterator[tuple[str, str, Lists]]


def counted(past: pd.DataFrame, users: list[str], repeats: bool) -> Contenders:
    own = past[past.user.isin(users)].groupby("user").item
    had = {} if repeats else own.agg(set)
    windows = [("most used", past)]
    if "timestamp" in past:
        ordered = past.sort_values("timestamp", kind="stable")
        windows += [
            ("most used lately", ordered.tail(int(len(past) * s))) for s in (0.05, 0.01, 0.002)
        ]
    for number, (row, window) in enumerate(windows):
        top, lists = window.item.value_counts().index.tolist(), {}
        for user in users:
            seen = had.get(user, ())
            lists[user] = [item for item in top[: N + len(seen)] if item not in seen]
        yield row, str(number), lists
    if repeats:
        yield (
            "own most bought",
            "",
            own.agg(lambda items: [*items.value_counts().index[:N]]).to_dict(),
        )


def implicit(past: pd.DataFrame, users: list[str], repeats: bool) -> Contenders:
    from implicit.als import AlternatingLeastSquares
    from implicit.nearest_neighbours import BM25Recommender, CosineRecommender

    pairs = past.drop_duplicates(["user", "item"], keep="last")
    (rows, user_ids), (columns, item_ids) = pairs.user.factorize(), pairs.item.factorize()
    values = pairs.rating.to_numpy(float) if "rating" in pairs else np.ones(len(pairs))
    matrix, asked = csr_matrix((values, (rows, columns))), user_ids.get_indexer(users)
    for model in (CosineRecommender(), BM25Recommender(), AlternatingLeastSquares(random_state=0)):
        model.fit(matrix, show_progress=False)
        found, _ = model.recommend(asked, matrix[asked], N, filter_already_liked_items=not repeats)
        lists = {u: item_ids[row[row >= 0]].tolist() for u, row in zip(users, found, strict=True)}
        yield "implicit", type(model).__name__, lists


def lenskit(past: pd.DataFrame, users: list[str], repeats: bool) -> Contenders:
    """In its implicit mode, which ranks better than its predictions of ratings."""
    from lenskit import batch, topn_pipeline
    from lenskit.data import from_interactions_df
    from lenskit.knn import ItemKNNScorer, UserKNNScorer

    data = from_interactions_df(past[["user", "item"]].set_axis(["user_id", "item_id"], axis=1))
    for scorer in (UserKNNScorer(feedback="implicit"), ItemKNNScorer(feedback="implicit")):
        pipeline = topn_pipeline(scorer, n=N)
        pipeline.train(data)
        found = batch.recommend(pipeline, users, N, n_jobs=1)
        yield (
            "LensKit",
            type(scorer).__name__,
            {key[0]: items.ids().tolist() for key, items in found},
        )
