"""Public logs as they are published, with no options."""

import numpy as np
import pandas as pd
import pytest

from gpucf import Recommender, evaluate
from gpucf.files import as_ratings

RETAIL = "online-retail/online-retail.csv.gz"


@pytest.mark.parametrize("split", ["random", "time"])
def test_raw_order_lines_score_as_the_cleaned_ones_do(real_data, split):
    lines = pd.read_csv(real_data / RETAIL).dropna(subset="CustomerID").query("Quantity > 0")
    cleaned = evaluate(lines[["CustomerID", "StockCode", "InvoiceDate"]], split=split)
    raw = evaluate(real_data / RETAIL, split=split)
    assert raw.feedback == "implicit"
    assert raw.model.ndcg > 0.9 * cleaned.model.ndcg > raw.popularity.ndcg


def test_a_cake_stand_goes_with_its_tea_set(real_data):
    model = Recommender(real_data / RETAIL)
    assert model.items(["22423"])[0].title == "REGENCY CAKESTAND 3 TIER"
    titles = [item.title for item in model.items(model.similar_items("22423", 5).ids)]
    assert all("REGENCY" in title for title in titles)
    assert [sum(word in title for title in titles) for word in ("TEACUP", "TEAPOT")] == [3, 1]


def test_each_kind_of_event_is_kept(real_data):
    model = Recommender(real_data / "deskdrop/users_interactions.csv.gz")
    stored = model.interactions()
    assert (len(stored), len(stored.events), model.feedback) == (72_312, 5, "implicit")


def test_small_counts_keep_most_of_their_worth_whatever_they_are_taken_for(real_data):
    pairs = [row[:2] for row in as_ratings(real_data / "lastfm-2k/user_artists.dat")]
    held, rng = np.random.default_rng(0).random(len(pairs)) < 0.2, np.random.default_rng(1)
    train = [pair for pair, is_held in zip(pairs, held, strict=True) if not is_held]
    test = [(*pair, 5) for pair, is_held in zip(pairs, held, strict=True) if is_held]
    options = {"sample": 500, "recommend": {"method": "user"}}
    best = evaluate(train, test, **options).model.ndcg
    for ones in (0.35, 0.49, 0.55, 0.9):
        counts = rng.choice([1, 2, 3, 4, 5], len(train), p=[ones, *[(1 - ones) / 4] * 4]).tolist()
        rows = [(*pair, count) for pair, count in zip(train, counts, strict=True)]
        assert evaluate(rows, test, **options).model.ndcg > 0.8 * best
