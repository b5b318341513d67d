"""Fit on four fifths of a million ratings and predict the rest, starting from a data frame."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from benchmarks.measuring import Row, best_time, matrix
from gpucf import Recommender

K = 30


def run(device: str, shape: str = "movies-1m") -> Iterator[Row]:
    entries = matrix(shape).tocoo()
    frame = pd.DataFrame({"user_id": entries.row, "item_id": entries.col, "rating": entries.data})
    held_out = np.random.default_rng(0).random(len(frame)) < 0.2
    train, test = frame[~held_out], frame[held_out]
    pairs = list(zip(test.user_id.tolist(), test.item_id.tolist(), strict=True))

    def ours(method: str) -> float:
        model = Recommender(train, device, predict={"method": method, "k": K})
        return _rmse([p.value for p in model.predict_many(pairs)], test.rating)

    def surprise() -> float:
        import surprise

        data = surprise.Dataset.load_from_df(train, surprise.Reader(rating_scale=(0.5, 5)))
        similarity = {"name": "pearson_baseline", "user_based": False}
        model = surprise.KNNBaseline(K, sim_options=similarity, verbose=False)
        model.fit(data.build_full_trainset())
        return _rmse([model.predict(*pair).est for pair in pairs], test.rating)

    def lenskit() -> float:
        from lenskit.data import ItemList, RecQuery, from_interactions_df
        from lenskit.knn import ItemKNNScorer

        data, scorer = from_interactions_df(train), ItemKNNScorer(max_nbrs=K)
        scorer.train(data)
        # The scorer itself: LensKit's batch pipeline only adds to this.
        predicted, actual = [], []
        for user, wanted in test.groupby("user_id"):
            query = RecQuery(user_id=user, user_items=data.user_row(user))
            predicted.append(scorer(query, ItemList(item_ids=wanted.item_id.to_numpy())).scores())
            actual.append(wanted.rating.to_numpy())
        return _rmse(np.concatenate(predicted), np.concatenate(actual))

    for method, peer in (("baseline", surprise), ("item", lenskit)):
        seconds, rmse = best_time(lambda method=method: ours(method))
        peer_s, peer_rmse = best_time(peer)
        yield {
            "shape": shape,
            "work": f"fit and predict, `{method}`",
            "seconds": seconds,
            "peers": {peer.__name__: peer_s},
            "rmse": rmse,
            "peer_rmse": peer_rmse,
        }


def _rmse(predicted: object, actual: object) -> float:
    return float(np.sqrt(np.nanmean((np.asarray(predicted) - np.asarray(actual)) ** 2)))
