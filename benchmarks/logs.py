"""The public data in $GPUCF_TEST_DATA, the ways of parting it, and a judge that is not gpucf's."""

import os
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd

N = 10
TIMED = ("MovieLens", "MovieTweetings", "Online Retail", "Deskdrop")
UNTIMED = ("MovieLens", "MovieTweetings", "Last.fm", "Gowalla")

Wanted = dict[str, set[str]]  # per user to judge, the items that are hits
Round = tuple[pd.DataFrame, Wanted]

_DAY_S = 86_400
_DISCOUNTS = 1 / np.log2(np.arange(2, N + 2))


def read(name: str) -> pd.DataFrame:
    """In file order, with the columns user and item, and rating and timestamp where it has them."""
    folder, columns = Path(os.environ["GPUCF_TEST_DATA"]), ["user", "item", "rating", "timestamp"]
    if name == "MovieLens":
        frame = pd.read_csv(folder / "ml-latest-small-2016/ratings.csv", names=columns, header=0)
    elif name == "MovieTweetings":
        path = folder / "movietweetings-100K/ratings.dat"
        frame = pd.read_csv(path, names=columns, sep="::", engine="python")
    elif name == "Last.fm":
        path = folder / "lastfm-2k/user_artists.dat"
        frame = pd.read_csv(path, names=columns[:2], usecols=[0, 1], header=0, sep="\t")
    elif name == "Online Retail":
        lines = pd.read_csv(
            folder / "online-retail/online-retail.csv.gz", dtype={"CustomerID": str}
        )
        lines = lines[lines.CustomerID.notna() & (lines.Quantity > 0)]
        seconds = pd.to_datetime(lines.InvoiceDate).dt.as_unit("s").astype("int64")
        frame = pd.DataFrame(
            {"user": lines.CustomerID, "item": lines.StockCode, "timestamp": seconds}
        )
    elif name == "Deskdrop":
        events = pd.read_csv(folder / "deskdrop/users_interactions.csv.gz")
        frame = events[["personId", "contentId", "timestamp"]].set_axis(
            ["user", "item", "timestamp"], axis=1
        )
    elif name == "Amazon Beauty":  # only the order is known: a day apart, and all end on one day
        frame = pd.read_csv(folder / "amazon-beauty/beauty.txt.gz", names=columns[:2], sep=" ")
        frame["timestamp"] = 10**9 - _DAY_S * frame.groupby("user").cumcount(ascending=False)
    else:
        parts = [_check_ins(folder / f"gowalla/{part}.txt") for part in ("train", "valid", "test")]
        frame = pd.concat(parts, keys=["train", "train", "test"])
    return frame.astype({"user": str, "item": str})


def rolling(log: pd.DataFrame, repeats: bool = False) -> Iterator[Round]:
    """A cut at each of the last twenty percentiles, judged on what follows up to the next."""
    ascending = np.sort(log.timestamp)
    moments = ascending[np.arange(80, 100) * len(log) // 100]
    for start, end in pairwise([*moments, np.inf]):
        past, coming = log[log.timestamp < start], log.timestamp.between(start, end, "left")
        if wanted := _wanted(log, past, log[coming], repeats):
            yield past, wanted


def last_item(log: pd.DataFrame) -> Iterator[Round]:
    is_last = log.groupby("user").cumcount(ascending=False) == 0
    yield log[~is_last], _wanted(log, log[~is_last], log[is_last], repeats=True)


def at_random(log: pd.DataFrame, seed: int) -> Iterator[Round]:
    """A fifth of the rows, or Gowalla's own test set. The times are left out."""
    log, held = (
        log.drop(columns="timestamp", errors="ignore"),
        np.random.default_rng(seed).random(len(log)) < 0.2,
    )
    if log.index.nlevels > 1:
        held = log.index.get_level_values(0) == "test"
    train = log[~held].reset_index(drop=True)
    yield train, _wanted(log, train, log[held], repeats=False)


def ndcg(lists: Mapping[str, Sequence[str]], wanted: Wanted) -> list[float]:
    """Per user."""
    return [
        _DISCOUNTS[[at for at, item in enumerate(lists[user][:N]) if item in hits]].sum()
        / _DISCOUNTS[: len(hits)].sum()
        for user, hits in wanted.items()
    ]


def _wanted(log: pd.DataFrame, past: pd.DataFrame, future: pd.DataFrame, repeats: bool) -> Wanted:
    if "rating" in log:
        low, high = log.rating.min(), log.rating.max()
        future = future[future.rating >= low + 0.7 * (high - low)]
    had = past[past.user.isin(future.user)].groupby("user").item.agg(set)
    wanted = {
        user: items if repeats else items - had[user]
        for user, items in future.groupby("user").item.agg(set).items()
        if user in had
    }
    return {user: items for user, items in wanted.items() if items}


def _check_ins(path: Path) -> pd.DataFrame:
    lines = map(str.split, path.read_text().splitlines())
    return pd.DataFrame(
        [(user, item) for user, *items in lines for item in items], columns=["user", "item"]
    )
