import math
from collections import Counter
from dataclasses import astuple, replace
from itertools import pairwise
from statistics import fmean

import numpy as np
import pyarrow as pa
import pytest
from pytest import approx

from gpucf import InvalidInput, Recommender, evaluate
from gpucf.data.rows import from_rows
from gpucf.engine.choosing.splits import Protocol, rounds
from gpucf.files import as_ratings
from tests.oracle import random_ratings
from tests.timeline import fads, random_log

ROWS = random_ratings(0, users=50, items=60, density=0.08)
HELD = np.random.default_rng(0).random(len(ROWS)) < 0.2
TRAIN = [row for row, held in zip(ROWS, HELD, strict=True) if not held]
TEST = [row for row, held in zip(ROWS, HELD, strict=True) if held]


def judged(train, test, list_of, n, relevant):
    """nDCG, recall and coverage, one user at a time."""
    ndcgs, recalls, listed = [], [], set()
    for user in {row[0] for row in train}:
        if wanted := {item for who, item, value in test if who == user and value >= relevant}:
            ids = list_of(user)[:n]
            gain = sum(1 / math.log2(rank + 1) for rank, id_ in enumerate(ids, 1) if id_ in wanted)
            ideal = sum(1 / math.log2(rank + 1) for rank in range(1, min(len(wanted), n) + 1))
            ndcgs.append(gain / ideal)
            recalls.append(len(wanted.intersection(ids)) / len(wanted))
            listed.update(ids)
    return fmean(ndcgs), fmean(recalls), len(listed) / len({row[1] for row in train})


def errors(model, test):
    misses = [model.predict(user, item).value - value for user, item, value in test]
    return math.sqrt(fmean(miss**2 for miss in misses)), fmean(map(abs, misses))


@pytest.mark.parametrize(("n", "memory_bytes"), [(1, None), (10, 5000), (100, None)])
def test_figures_match_an_independent_count(n, memory_bytes):
    test = [*TEST, ("u1", "unheard of", 5), ("newcomer", "i1", 5)]
    found, model = evaluate(TRAIN, test, n=n, memory_bytes=memory_bytes), Recommender(TRAIN)
    counts = Counter(item for _, item, _ in TRAIN)

    def most_rated(user):
        unseen = set(counts) - {item for who, item, _ in TRAIN if who == user}
        return sorted(unseen, key=lambda item: (-counts[item], item))

    lists = judged(TRAIN, test, lambda user: model.recommend(user, n).ids, n, 3.65)
    assert astuple(found.model)[:5] == approx((*errors(model, test), *lists))
    assert astuple(found.popularity)[2:5] == approx(judged(TRAIN, test, most_rated, n, 3.65))
    means = Recommender(TRAIN, predict={"method": "average"})
    assert astuple(found.average)[:2] == approx(errors(means, test))
    assert (found.relevant, found.split, found.test_ratings) == (3.65, "given", len(test))


def test_the_default_split_is_numpys_in_file_order():
    expected = astuple(evaluate(TRAIN, TEST).model)[:5]
    assert astuple(evaluate(ROWS).model)[:5] == approx(expected)
    assert astuple(evaluate(ROWS, seed=1).model)[:5] != approx(expected)


def test_every_click_is_relevant_and_none_is_predicted():
    train, test = ([(*row[:2], 1) for row in rows] for rows in (TRAIN, TEST))
    found, model = evaluate(train, test), Recommender(train)
    assert (found.relevant, found.average, found.model.rmse) == (None, None, None)
    expected = judged(train, test, lambda user: model.recommend(user).ids, 10, 0)
    assert astuple(found.model)[2:5] == approx(expected)


def test_no_pair_is_both_trained_and_tested_on():
    assert evaluate(TRAIN, TEST + TRAIN[:50]).model.rmse == approx(evaluate(TRAIN, TEST).model.rmse)
    repeated = evaluate([(user, item, 0.5) for user, item, _ in ROWS] + ROWS)
    assert repeated.model.rmse == approx(evaluate(ROWS).model.rmse)


def test_a_sample_and_a_threshold_choose_the_users():
    assert evaluate(ROWS, sample=5).users == 5 < evaluate(ROWS).users
    assert evaluate(ROWS, relevant=0).users == len({r[0] for r in TEST} & {r[0] for r in TRAIN})


def protocol(split):
    return Protocol(split=split, test_share=0.2, seed=0, n=10, relevant=None)


def test_a_split_by_user_takes_a_share_of_each_and_leaves_each_something():
    sizes = {"one": 1, "two": 2, "ten": 10, "many": 48}
    rows = [(user, item) for user, size in sizes.items() for item in range(size)]
    [(_, held)] = rounds(from_rows(rows), protocol("user"))
    assert Counter(row[0] for row in held) == {"two": 1, "ten": 2, "many": 10}


@pytest.mark.parametrize("split", ["random", "user"])
def test_folds_share_no_rating(split):
    rows = [(str(user), str(item), 1) for user in range(9) for item in range(10)]
    folds = [next(rounds(from_rows(rows), protocol(split), fold))[1] for fold in range(5)]
    assert sorted(row for fold in folds for row in fold) == rows


def timed(times):
    columns = [*map(list, zip(*ROWS, strict=True)), times]
    return pa.table(columns, ["user", "item", "rating", "timestamp"])


def test_a_split_by_time_tests_on_the_latest():
    found, count = evaluate(timed(range(len(ROWS), 0, -1)), split="time"), round(len(ROWS) / 5)
    assert found.model.rmse == approx(evaluate(ROWS[count:], ROWS[:count]).model.rmse)


@pytest.mark.parametrize(
    ("ratings", "options", "cause"),
    [
        ([], {}, "too few ratings"),
        ([], {"split": "user"}, "too few ratings"),
        (ROWS[:1], {}, "too few ratings"),
        (ROWS, {"split": "time"}, "needs timestamps"),
        (timed([7] * len(ROWS)), {"split": "time"}, "timestamps that differ"),
        (ROWS, {"split": "odd"}, "split: "),
        (ROWS, {"test_share": 20}, "test_share: "),
        (ROWS, {"seed": -1}, "seed: "),
        (ROWS, {"sample": 0}, "sample: "),
        (ROWS, {"relevant": 6}, "no user in training has a new test rating of 6 or more"),
        (ROWS, {"test": ROWS}, "no user in training has a new test rating"),
        ([], {"test": ROWS}, "no user in training"),
        (ROWS, {"test": []}, "no user in training"),
        (ROWS, {"scale": (1, 5)}, "outside the scale"),
        (ROWS, {"predikt": {}}, "unknown key"),
    ],
)
def test_bad_input_is_named(ratings, options, cause):
    with pytest.raises(InvalidInput, match=cause):
        evaluate(ratings, **options)


@pytest.mark.parametrize(
    ("file", "ndcg", "rmse"),
    [
        ("ml-latest-small-2016/ratings.csv", 0.226, 0.879),
        ("movietweetings-100K/ratings.dat", 0.131, 1.585),
        ("lastfm-2k/user_artists.dat", 0.214, None),
    ],
)
def test_the_defaults_beat_the_best_peers(real_data, file, ndcg, rmse):
    found = evaluate(replace(as_ratings(real_data / file), times=None)).model
    assert found.ndcg > ndcg
    assert found.rmse is None if rmse is None else found.rmse < rmse


LOG = random_log(3, users=60, items=50, density=0.2)


def test_rolling_cuts_are_the_default_with_times_and_match_an_independent_count():
    found, ndcgs, lately = evaluate(LOG, cuts=4, recommend={"method": "user"}), [], []
    starts = [len(LOG) - round(len(LOG) * share) for share in (0.2, 0.15, 0.1, 0.05, 0)]
    for start, end in pairwise(starts):
        train, test = ([row[:3] for row in part] for part in (LOG[:start], LOG[start:end]))
        model, latest = Recommender(train), Counter(row[1] for row in train[-int(start * 0.05) :])

        def most_used(user, train=train, latest=latest):
            unseen = set(latest) - {item for who, item, _ in train if who == user}
            return sorted(unseen, key=lambda item: (-latest[item], item))

        count = len({row[0] for row in test} & {row[0] for row in train})
        ndcgs += [judged(train, test, lambda u, m=model: m.recommend(u).ids, 10, 0)[0]] * count
        lately += [judged(train, test, most_used, 10, 0)[0]] * count
    assert (found.split, found.users) == ("rolling", len(ndcgs))
    assert (found.model.ndcg, found.lately.ndcg) == approx((fmean(ndcgs), fmean(lately)))
    assert 0 < found.model.ndcg_margin < found.model.ndcg


def test_events_are_split_and_a_repeat_is_a_hit_only_if_asked_for():
    again = [(*row[:3], LOG[-1][3] + 1 + at, "view") for at, row in enumerate(LOG[: len(LOG) // 4])]
    with pytest.raises(InvalidInput, match="nothing to judge"):
        evaluate(LOG + again, split="time")
    found = evaluate(LOG + again, split="time", repeats=True)
    assert found.train_ratings == len(LOG)
    assert found.again.ndcg > found.popularity.ndcg


def test_each_users_last_item_is_held_out_unless_it_is_their_only_one():
    rows = [
        ("a", "z", 1, 9),
        ("a", "x", 1, 5),
        ("b", "x", 1, 7),
        ("c", "x", 1, 1),
        ("c", "y", 1, 1),
    ]
    [(_, held)] = rounds(from_rows(rows), protocol("last"))
    assert sorted(held) == [("a", "z", 1), ("c", "y", 1)]


def test_it_says_when_a_baseline_wins_and_judges_new_users_apart():
    found = evaluate(fads(4000), recommend={"method": "user"})
    assert found.verdict.startswith("A baseline wins: listing what was most used lately beats")
    assert "within noise" not in found.verdict
    blended = evaluate(fads(4000))
    assert blended.new_users == found.new_users > 50
    assert blended.newcomers.ndcg > 10 * found.newcomers.ndcg


def test_a_file_keeps_the_ratings_that_later_ones_replaced_until_it_is_split(tmp_path):
    rng = np.random.default_rng(0)
    rows = [(f"u{rng.integers(30)}", f"i{rng.integers(40)}", 5, 10**9 + at) for at in range(900)]
    rows[0] = ("u0", "i0", 1, 10**9)
    file = tmp_path / "ratings.csv"
    file.write_text("user,item,rating,time\n" + "".join(",".join(map(str, r)) + "\n" for r in rows))
    found = evaluate(file, split="time")
    assert found.train_ratings == len({row[:2] for row in rows[:720]})
    assert found.model.ndcg == approx(evaluate(rows, split="time").model.ndcg)


def test_a_last_event_can_be_a_repeat_and_a_random_pair_cannot():
    rows = [
        (f"u{n}", item, 1, 10**9 + at, "view") for n in range(9) for at, item in enumerate("aba")
    ]
    assert evaluate(rows, split="last", repeats=True).again.recall == 1
    with pytest.raises(InvalidInput, match="no repeats to count"):
        evaluate(rows, split="random", repeats=True)


def test_rows_with_no_time_are_trained_on():
    assert evaluate([("u1", "undated", 1, None), *LOG], cuts=2).split == "rolling"
