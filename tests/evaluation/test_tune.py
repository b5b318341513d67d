from itertools import count

import numpy as np
import pytest
from pytest import approx

from gpucf import InvalidInput, Recommender, Settings, evaluate, tune
from gpucf.evaluation import search, trials
from gpucf.evaluation.holdout import Holdout
from gpucf.evaluation.splits import Protocol
from gpucf.files import as_ratings
from gpucf.kernels.choose import choose_backend
from tests.oracle import random_ratings


def chains(users=250, items=150):
    """Each user rates a run of adjacent items, and some of the hits that drown that signal."""
    rng = np.random.default_rng(0)
    return [
        (f"u{user}", item, float(np.clip(user % 3 + 3 + rng.integers(-1, 1), 1, 5)))
        for user, first in enumerate(rng.integers(items, size=users))
        for item in [
            *(f"i{(first + step) % items}" for step in range(6)),
            *(f"hit{hit}" for hit in rng.choice(40, 12, replace=False)),
        ]
    ]


ROWS = chains()


@pytest.fixture(scope="module")
def tuned():
    shown = []
    found = tune(ROWS, budget_s=600, progress=shown.append)
    assert shown == found.trials
    return found


def test_tuned_settings_are_better_on_the_untouched_ratings(tuned):
    before, after = evaluate(ROWS).model, evaluate(ROWS, settings=tuned.settings).model
    assert tuned.after["recommend"] > tuned.before["recommend"]
    assert tuned.after["predict"] < tuned.before["predict"]
    assert after.ndcg > before.ndcg
    assert after.rmse < before.rmse


def test_every_key_and_fold_is_tried(tuned):
    changes = [trial.changes for trial in tuned.trials]
    assert {keys.get("method") for keys in changes} == {None, "user", "item", "ease"}
    assert {"k", "weighting", "shrink", "power", "regularisation", "damping"} < set().union(
        *changes
    )
    assert {trial.fold for trial in tuned.trials} == set(range(5))
    assert tuned.untried == []


def test_the_saved_file_loads_everywhere_and_overrides_earlier_values(tuned, tmp_path, lone):
    path = tmp_path / "tuned.json"
    tuned.save(path)
    assert Settings.load(path) == Recommender(ROWS, settings=path).settings == tuned.settings
    lone.configure(recommend={"k": 7, "method": "item", "shrink": 7}, predict={"k": 7})
    lone.configure(path)
    assert lone.settings() == tuned.settings


def test_given_keys_stay_and_the_test_ratings_are_never_seen():
    fixed = {"method": "user", "k": 77, "power": 2, "weighting": "idf", "norm_power": 1}
    held = np.random.default_rng(0).random(len(ROWS)) < 0.2
    clicks = [row[:2] for row in ROWS]
    altered = [(f"x{at}", "y") if held[at] else row for at, row in enumerate(clicks)]
    first, second = (tune(rows, budget_s=600, recommend=fixed) for rows in (clicks, altered))
    assert first.settings.chosen()["recommend"].items() >= fixed.items()
    assert [trial.score for trial in first.trials] == [trial.score for trial in second.trials]


def test_noise_seldom_moves_the_defaults():
    """Some trial always wins by luck. The guard is a statistical test, so it can be fooled too."""
    moved = 0
    for seed in range(5):
        clicks = [row[:2] for row in random_ratings(seed, users=100, items=60, density=0.15)]
        found = tune(clicks, budget_s=600)
        assert max(trial.score for trial in found.trials if not trial.fold) > found.trials[0].score
        moved += found.after != found.before
        if found.after == found.before:
            tuned = evaluate(clicks, settings=found.settings)
            assert tuned.model.ndcg == evaluate(clicks).model.ndcg
    assert moved <= 1


@pytest.mark.parametrize("budget_s", [6, 12, 25])
def test_the_budget_is_kept(monkeypatch, budget_s):
    """On a clock that only trials move: EASE takes 10 s and is foreseen to, the others 1 s."""
    now, marks = [0.0], trials.Trials._ndcg

    def slowly(self, model, users):
        now[0] += 10 if model.settings.recommend.method == "ease" else 1
        return marks(self, model, users)

    def foreseen(_, settings):
        return 9 * (settings.recommend.method == "ease")

    clock = type("Clock", (), {"perf_counter": staticmethod(lambda: now[0])})
    for module in (search, trials):
        monkeypatch.setattr(module, "time", clock)
    monkeypatch.setattr(trials.Trials, "_ndcg", slowly)
    monkeypatch.setattr(trials.Trials, "_seconds_to_learn", foreseen)
    found = tune([row[:2] for row in ROWS], budget_s=budget_s)
    assert 2 <= found.seconds <= budget_s
    assert found.untried == (["ease"] if budget_s < 16 else [])


def test_with_no_time_the_start_is_returned():
    found = tune(ROWS, budget_s=1e-9)
    assert (len(found.trials), found.untried, found.after) == (2, ["ease", "item"], found.before)
    with pytest.raises(InvalidInput, match="budget_s: "):
        tune(ROWS, budget_s=0)


@pytest.mark.parametrize("method", ["user", "item", "ease"])
def test_trials_reuse_similarities_and_score_as_evaluate_does(monkeypatch, method):
    calls, find = count(), trials.Trials._find_nearest
    monkeypatch.setattr(trials.Trials, "_find_nearest", lambda *a: (next(calls), find(*a))[1])
    train, test = [r for at, r in enumerate(ROWS) if at % 5], ROWS[::5]
    protocol = Protocol(split="random", test_share=0.2, seed=0, n=10, relevant=None)
    holdout = Holdout(choose_backend(), as_ratings(train), as_ratings(test), Settings(), protocol)
    bench = trials.Trials(holdout, Settings(), 10)
    for keys in ({"k": 20, "power": 1}, {"k": 100, "power": 2}):
        settings = bench.settings("recommend", {"method": method, **keys})
        expected = evaluate(train, test, settings=settings).model.ndcg
        assert bench.marks("recommend", settings).mean() == approx(expected, abs=1e-3)
    assert next(calls) == 1
