import re

import numpy as np
import pytest
from pytest import approx

from gpucf import InvalidInput, Recommender, Settings, evaluate, tune
from gpucf.engine.choosing.holdout import Holdout
from gpucf.engine.choosing.splits import Protocol
from gpucf.engine.choosing.trials import Trials
from gpucf.evaluation import budget
from gpucf.evaluation.parting import whole_of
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
    assert {keys.get("method") for keys in changes} == {
        None,
        "auto",
        "user",
        "item",
        "nearby",
        "ease",
    }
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


@pytest.mark.parametrize("budget_s", [8, 12, 25])
def test_the_budget_is_kept(monkeypatch, budget_s):
    """On a clock that only trials move: EASE takes 10 s and is foreseen to, the others 1 s."""
    now, marks = [0.0], Trials.marks

    def is_ease(trials, keys):
        return trials.settings(keys).recommend.method == "ease"

    def slowly(self, keys):
        now[0] += 10 if is_ease(self, keys) else 1
        return marks(self, keys)

    monkeypatch.setattr(budget, "clock_s", lambda device: now[0])
    monkeypatch.setattr(Trials, "marks", slowly)
    monkeypatch.setattr(Trials, "learning_cost", lambda *trial: 9e9 * is_ease(*trial))
    found = tune([row[:2] for row in ROWS], budget_s=budget_s)
    assert 2 <= found.seconds <= budget_s
    assert found.untried == (["ease"] if budget_s < 16 else [])


def test_with_no_time_the_start_is_returned():
    found = tune(ROWS, budget_s=1e-9)
    assert (len(found.trials), found.untried, found.after) == (
        2,
        ["user", "item", "nearby", "ease"],
        found.before,
    )
    with pytest.raises(InvalidInput, match="budget_s: "):
        tune(ROWS, budget_s=0)


@pytest.mark.parametrize("method", ["user", "item", "nearby", "ease"])
def test_trials_reuse_what_they_can_and_score_as_evaluate_does(monkeypatch, method):
    train, test = [r for at, r in enumerate(ROWS) if at % 5], ROWS[::5]
    backend, protocol = choose_backend(), Protocol(split="random", test_share=0.2)
    holdout = Holdout(
        backend, *(whole_of(p, None, Settings()) for p in (train, test)), Settings(), protocol
    )
    trials = Trials([holdout], Settings(), "recommend", 10, 1000)
    top_k, searches = backend.top_k, []
    monkeypatch.setattr(backend, "top_k", lambda *a: (searches.append(a[2].k), top_k(*a))[1])
    for power in (1, 2):
        keys = {"method": method, "k": 77, "power": power}
        assert trials.marks(keys).mean() == approx(evaluate(train, test, recommend=keys).model.ndcg)
    assert searches.count(77) == (method != "ease")


def test_the_summary_says_why_a_leading_trial_was_passed_over():
    found = tune([row[:2] for row in random_ratings(1, users=100, items=60, density=0.15)])
    assert found.after == found.before
    assert re.search(
        "led, but it leads the start by .* standard errors", found.passed_over["recommend"]
    )
