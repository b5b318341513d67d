import random

import numpy as np
import pytest
import torch
from pytest import approx

from gpucf import Client, InvalidInput, Recommender
from gpucf.engine import ridge
from gpucf.engine.choosing.choice import prepare_refit
from gpucf.engine.methods import ease
from tests.oracle import Oracle, assert_matches, random_ratings, ranked
from tests.services import fork_worker

ROWS = random_ratings(2, users=40, items=24)
EASE = {"method": "ease", "regularisation": 5, "neutral": 0.5}


def closed_form(rows, regularisation, neutral, k=None, idf=False):
    """Per user, the unseen items with a positive score. One ridge regression per item."""
    oracle = Oracle(rows)
    known = ~np.isnan(oracle.dense())
    likings = np.nan_to_num(oracle.dense() - neutral)
    fitted = likings * np.sqrt(np.log1p(known.shape[1] / known.sum(1)))[:, None] if idf else likings
    fitted = fitted / np.sqrt((fitted[known] ** 2).mean())
    weights = np.zeros((known.shape[1],) * 2)
    for item in range(len(weights)):
        others = np.arange(len(weights)) != item
        gram = fitted[:, others].T @ fitted[:, others] + regularisation * np.eye(others.sum())
        weights[others, item] = np.linalg.solve(gram, fitted[:, others].T @ fitted[:, item])
    if k:
        weights *= np.abs(weights) >= np.sort(np.abs(weights))[:, [-k]]
    items = oracle.ids("item")
    return {
        user: ranked([(items[at], row[at]) for at in np.flatnonzero((row > 1e-9) & ~seen)])
        for user, row, seen in zip(oracle.ids("user"), likings @ weights, known, strict=True)
    }


def personal(ranking):
    return [entry for entry in ranking if not entry.popular]


def clusters(users=300, size=30, count=4):
    """Each user clicks within one cluster of items, some of which are far more popular."""
    rng, shares = np.random.default_rng(0), 1 / np.arange(1, size + 1)
    return [
        (f"u{user}", f"{user % count}-{item}")
        for user in range(users)
        for item in rng.choice(size, 6, replace=False, p=shares / shares.sum())
    ]


@pytest.mark.parametrize(("k", "weighting"), [(300, "none"), (5, "none"), (300, "idf")])
def test_scores_match_the_closed_form(build, k, weighting):
    model = build(ROWS, recommend={**EASE, "k": k, "weighting": weighting})
    expected = closed_form(ROWS, 5, 2.75, k if k < 24 else None, weighting == "idf")
    users = list(expected)[:12]
    for user, found in zip(users, model.recommend_many(users, 6), strict=True):
        assert_matches(personal(found), expected[user], 6)


def test_tiles_change_nothing():
    """This budget holds the 24 items, and one row of each tile."""
    tight = Recommender(ROWS, memory_bytes=2800, recommend=EASE)
    for user, expected in closed_form(ROWS, 5, 2.75).items():
        assert_matches(personal(tight.recommend(user, 6)), expected, 6)


@pytest.mark.parametrize("solved", [1000, 41])
def test_the_table_does_not_depend_on_how_ids_are_numbered(solved):
    rows = [(*row, 1.0) for row in clusters(60)] + [("u1", f"twin{n}", 1.0) for n in range(9)]
    options = {"recommend": {**EASE, "ease_items": solved, "k": 4, "weighting": "idf"}}
    grown = Recommender(**options)
    for part in np.array_split(np.array(random.Random(0).sample(rows, len(rows)), object), 9):
        grown.rate_many(part.tolist())
    tables = (
        prepare_refit(model._model, 0, False).tables["ease"]
        for model in (grown, Recommender(rows, **options))
    )
    first, second = (
        {(ids[a], ids[b]): w for a, b, w in zip(*rows, strict=True)} for ids, *rows in tables
    )
    assert len(first) > 100
    assert first == approx(second, rel=1e-6)


def test_items_beyond_the_solve_are_linked_by_neighbours(monkeypatch):
    sizes, invert = [], ridge.invert
    monkeypatch.setattr(ridge, "invert", lambda matrix: sizes.append(len(matrix)) or invert(matrix))
    rows, settings = clusters(), {"method": "ease", "regularisation": 50}
    tight = Recommender(rows, recommend=settings | {"ease_items": 41})
    whole = Recommender(rows, recommend=settings)
    for basket in (["1-0"], ["1-29"]):  # the most and the least popular
        found, exact = (model.recommend_for(basket, 200) for model in (tight, whole))
        assert {entry.id[0] for entry in personal(found)} == {"1"}
        assert 0.3 < sum(found.scores) / sum(exact.scores) < 2
    assert len(personal(tight.recommend_for(["1-0"], 200))) == 29
    assert sizes == [41, 120]


def test_too_little_memory_is_an_error_and_never_another_answer(monkeypatch):
    roomy = Recommender(ROWS, recommend=EASE).recommend("u1")
    tight = Recommender(ROWS, memory_bytes=500, recommend=EASE).recommend("u1")
    assert (tight.ids, tight.scores) == (roomy.ids, approx(roomy.scores, abs=1e-5))
    monkeypatch.setattr(ridge, "ALWAYS_SOLVABLE", 10)
    with pytest.raises(InvalidInput, match=r"EASE for 24 items needs .* recommend.ease_items"):
        Recommender(ROWS, memory_bytes=500, recommend=EASE).recommend("u1")


def test_items_with_one_rater_stay_out_of_a_large_solve_but_are_recommended(monkeypatch):
    monkeypatch.setattr(ease, "_ALWAYS_SOLVED", 1)
    model = Recommender([*clusters(), ("u1", "rare")], recommend={"method": "ease"})
    assert ease.solved_count(model._model.matrix, 1000) == 120
    mine = model.user_ratings("u1").ids
    assert sorted(e.id for e in personal(model.recommend_for(["rare"]))) == sorted(
        set(mine) - {"rare"}
    )


@pytest.mark.skipif(torch.cuda.is_available(), reason="measures the CPU's allocations")
def test_the_solve_allocates_no_second_matrix():
    budget, settings = 2_000_000, {**EASE, "k": 10, "ease_items": 650}
    model = Recommender(clusters(2000, 200), memory_bytes=budget, recommend=settings)
    with torch.profiler.profile(profile_memory=True) as profile:
        model.recommend("u1")
    large = [e.self_cpu_memory_usage for e in profile.events() if e.self_cpu_memory_usage > 500_000]
    assert len(large) == 1
    assert budget / 2 < large[0] < budget


@pytest.mark.parametrize(
    "rows",
    [[], [("a", "x", 3)], [("a", "x", 3), ("b", "y", 3)], [(u, i, 5) for u in "ab" for i in "xyz"]],
)
@pytest.mark.parametrize("scale", [None, (1, 5)])
def test_degenerate_data_gets_popular_items(rows, scale):
    model = Recommender(rows, scale=scale, recommend={**EASE, "regularisation": 1e-9})
    assert not personal(model.recommend("a"))
    assert len(model.recommend("nobody")) == len({row[1] for row in rows})


def test_explanations_histories_and_saved_copies_agree(tmp_path):
    model = Recommender(ROWS, recommend=EASE)
    found = model.recommend("u1", 3)
    history = {entry.id: entry.score for entry in model.user_ratings("u1", 99)}
    assert model.recommend_for(history, 3) == found
    for entry in found:
        terms = model.explain("u1", entry.id).contributions
        assert sum(term.contribution for term in terms) == approx(entry.score, rel=1e-5)
        assert {term.id: term.rating for term in terms}.items() <= history.items()
    model.save(tmp_path / "model")
    assert Recommender.load(tmp_path / "model").recommend("u1", 3) == found


def test_a_new_rating_counts_before_the_next_fit():
    model = Recommender(clusters(), recommend={"method": "ease"})
    model.recommend("u0")
    model.rate("new", "2-3", 1)
    assert {entry.id[0] for entry in personal(model.recommend("new"))} == {"2"}


NOTE_EACH_SOLVE = """
import os
from gpucf.engine import ridge
def solve(*arguments, solve=ridge.solve):
    with open({path!r}, "a") as file:
        print(os.getpid(), file=file)
    return solve(*arguments)
ridge.solve = solve
"""


def test_workers_share_the_table_of_a_recompute(server, tmp_path):
    solves, rows, settings = tmp_path / "solves", clusters(), {"method": "ease"}
    expected = Recommender(rows, recommend=settings).recommend("u1")
    prelude = NOTE_EACH_SOLVE.format(path=str(solves))
    workers = {w.pid: w for w in (fork_worker(server.url, prelude) for _ in range(2))}
    try:
        with Client(server.url, timeout=120) as client:
            client.rate_many(rows).job.result()
            client.configure(recommend=settings)
            client.recommend("u1")
            solves.write_text("")
            client.recompute().result()
            [solver] = solves.read_text().split()
            workers[int(solver)].terminate()
            workers[int(solver)].join()
            for found in (client.cached.recommend("u1"), client.recommend("u1", fresh=True)):
                assert found.ids == expected.ids
                assert found.scores == approx(expected.scores, abs=1e-5)
            assert solves.read_text().split() == [solver]
    finally:
        for worker in workers.values():
            worker.kill()
            worker.join()
