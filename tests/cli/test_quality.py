import json

import pytest
from pytest import approx

from gpucf import Settings, evaluate
from tests.oracle import random_ratings

ROWS = random_ratings(0, users=40, items=30)


def written(path, rows):
    path.write_text("user,item,rating\n" + "".join(f"{u},{i},{r}\n" for u, i, r in rows))
    return path


@pytest.fixture
def ratings(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return written(tmp_path / "ratings.csv", ROWS)


def test_evaluate_prints_the_model_beside_the_baselines(offline, ratings):
    found = evaluate(ratings)
    *lines, _, verdict = offline("evaluate", ratings).splitlines()
    header, model, popular, average = map(str.split, lines[-4:])
    assert header[:7] == ["model", "RMSE", "MAE", "nDCG@10", "±", "(95%)", "recall@10"]
    assert verdict == found.verdict
    assert (model[1], model[3]) == (f"{found.model.rmse:.4f}", f"{found.model.ndcg:.4f}")
    assert popular[:3] == ["most", "rated", f"{found.popularity.ndcg:.4f}"]
    assert average[:3] == ["item", "average", f"{found.average.rmse:.4f}"]


def test_evaluate_passes_on_its_options(offline, ratings):
    words = ["--split", "user", "--seed", 3, "--test-share", 0.3, "-n", 5, "--relevant", 3]
    printed = offline.json("evaluate", ratings, *words, "--set", "recommend.k=4")
    found = evaluate(
        ratings, split="user", seed=3, test_share=0.3, n=5, relevant=3, recommend={"k": 4}
    )
    assert printed["model"]["ndcg"] == approx(found.model.ndcg)
    assert printed["settings"] == {"recommend": {"k": 4}}


def test_evaluate_takes_a_test_file(offline, tmp_path):
    train, test = written(tmp_path / "a.csv", ROWS[50:]), written(tmp_path / "b.csv", ROWS[:50])
    printed = offline.json("evaluate", train, "--test", test)
    assert (printed["split"], printed["test_ratings"]) == ("given", 50)


def test_tune_shows_progress_and_writes_settings_that_commands_take(offline, ratings):
    result = offline.run("tune", ratings, "--budget", 1, "--set", "recommend.method=item", "--json")
    assert "nDCG@10" in result.stderr.splitlines()[0]
    stored = Settings.load("gpucf-settings.json").chosen()
    assert stored == json.loads(result.stdout)["settings"]
    assert stored["recommend"]["method"] == "item"
    assert (
        offline.json("evaluate", ratings, "--settings", "gpucf-settings.json")["settings"] == stored
    )
    assert "wrote other.json" in offline("tune", ratings, "--budget", 0.01, "-o", "other.json")


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["evaluate", "--split", "time"], "needs timestamps"),
        (["evaluate", "--test-share", "20"], "less than 1"),
        (["evaluate", "--test", "missing.csv"], "missing.csv"),
        (["tune", "--budget", "0"], "greater than 0"),
        (["tune", "-o", "nowhere/s.json"], "no such folder"),
        (["tune", "-o", "ratings.csv"], "names the ratings file"),
    ],
)
def test_mistakes_get_one_line(offline, ratings, words, cause):
    assert cause in offline.error(*words, ratings)
