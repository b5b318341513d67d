"""Every query, write and method gives on CUDA what it gives on the CPU."""

import pytest

from gpucf import Recommender, evaluate, tune
from gpucf.calls.queries import Queries
from gpucf.engine import model
from gpucf.engine.choosing import choice
from gpucf.evaluation import tuning
from gpucf.loads import Writes
from gpucf.settings import METHOD_DEFAULTS
from tests.cuda.comparing import ALL, STARS, VIEWS, assert_alike
from tests.timeline import fads

LATER = 2 * 10**9

QUERIES = {
    "recommend": lambda r: [r.recommend("u1", ALL, exclude=["i2"]), r.recommend("nobody")],
    "recommend_many": lambda r: r.recommend_many(["u2", "nobody", "u3"], ALL, include_seen=True),
    "recommend_for": lambda r: r.recommend_for({"i1": 5, "i2": 1, "none": 3}, ALL),
    "recommend_again": lambda r: r.recommend_again("u1", ALL),
    "recommend_users": lambda r: r.recommend_users("i1", ALL),
    "search_items": lambda r: r.search_items("i1"),
    "rank_items": lambda r: r.rank_items("u1", ["none", *(f"i{n}" for n in range(12))]),
    "trending": lambda r: r.trending(ALL),
    "explain": lambda r: [r.explain("u1", "i3"), r.explain("u1", "i3", about="prediction")],
    "similar_users": lambda r: r.similar_users("u1", ALL, least=True),
    "similar_items": lambda r: r.similar_items("i1", ALL, only=["i2", "i3", "i4"]),
    "similar_users_many": lambda r: r.similar_users_many(["u1", "u2"], ALL),
    "similar_items_many": lambda r: r.similar_items_many(["i1", "i2"], ALL),
    "predict": lambda r: r.predict("u1", "i3"),
    "predict_many": lambda r: r.predict_many([("u1", "i4"), ("nobody", "i4"), ("u2", "none")]),
    "user_similarity": lambda r: r.user_similarity("u1", "u2"),
    "item_similarity": lambda r: r.item_similarity("i1", "i2"),
    "similar_user_pairs": lambda r: r.similar_user_pairs(3),
    "similar_item_pairs": lambda r: r.similar_item_pairs(3, least=True),
    "user_ratings": lambda r: r.user_ratings("u1", ALL),
    "item_ratings": lambda r: r.item_ratings("i1", ALL),
    "items": lambda r: r.items(["i1"]),
    "hidden_items": lambda r: [len(r.hidden_items())],
    "all_items": lambda r: r.all_items(),
    "user_history": lambda r: r.user_history("u1", ALL),
    "overview": lambda r: r.overview(),
}
OF_A_METHOD = ("recommend", "recommend_many", "recommend_for", "rank_items", "explain")
WRITES = {
    "rate": lambda r: r.rate("u1", "i5", 4.5, timestamp=LATER),
    "rate_many": lambda r: r.rate_many([(f"n{n}", f"m{n % 3}", 2, LATER) for n in range(70)]),
    "record": lambda r: r.record("u1", "i6", "dislike", timestamp=LATER),
    "record_many": lambda r: r.record_many([("u1", "m1", 1, LATER, "view")]),
    "increment": lambda r: r.increment("u1", "i7", 2, timestamp=LATER),
    "increment_many": lambda r: r.increment_many([("u2", "i7", 1, LATER)]),
    "unrate": lambda r: r.unrate("u1", "i5"),
    "delete_user": lambda r: r.delete_user("u0"),
    "delete_item": lambda r: r.delete_item("i0"),
    "merge_users": lambda r: r.merge_users("u2", "u1"),
    "hide_item": lambda r: r.hide_item("i8"),
    "describe_items": lambda r: r.describe_items([("i9", "Tea", ["hot"])]),
    "show_item": lambda r: r.show_item("i8"),
    "hide_items": lambda r: r.hide_items(["i10", "i11"]),
    "show_items": lambda r: r.show_items(["i10"]),
    "configure": lambda r: r.configure(recommend={"k": 50, "trend": 0.5}),
    "replace_all": lambda r: r.replace_all(STARS),
}


@pytest.fixture(params=["triton", "torch"])
def both(request, cuda):
    def build(*args, **options):
        on_gpu = Recommender(*args, cuda, backend=request.param, **options)
        return on_gpu, Recommender(*args, "cpu", **options)

    return build


@pytest.fixture
def quick(cuda):
    """Options for long runs, which Triton's interpreter is too slow for."""
    is_interpreted = pytest.importorskip("triton").knobs.runtime.interpret
    return {"device": cuda, "backend": "torch" if is_interpreted else "triton"}


def test_no_query_or_write_is_left_out():
    for covered, vocabulary in ((QUERIES, Queries), (WRITES, Writes)):
        assert set(covered) == {name for name in dir(vocabulary) if not name.startswith("_")}


def test_every_query(both):
    pair = both(STARS)
    for name, ask in QUERIES.items():
        assert_alike(pair, ask, name)


@pytest.mark.parametrize("method", METHOD_DEFAULTS)
def test_every_method(both, method):
    blend = {"ease_share": 1, "nearby_share": 1, "trend": 1, "popularity": 0.3}
    rows = [*VIEWS, ("u2", "i3", 1, LATER, "dislike")]
    pair = both(rows, recommend={"method": method, **(blend if method == "auto" else {})})
    for name in OF_A_METHOD:
        assert_alike(pair, QUERIES[name], name)


def test_merchandising(both):
    pair = both(STARS)
    for each in pair:
        each.describe_items([(f"i{n}", f"Tea {n % 5}", [f"t{n % 4}"]) for n in range(0, 90, 2)])
    for options in ({"boost": {"t0": 3, "t2": 0.2}}, {"max_per_tag": 1}):
        assert_alike(pair, lambda r, o=options: r.recommend_many(["u1", "nobody"], ALL, **o))
        assert_alike(pair, lambda r, o=options: r.similar_items("i1", ALL, **o))
        assert_alike(pair, lambda r, o=options: r.recommend_again("u1", ALL, **o))


def test_new_products(both):
    pair = both(STARS)
    for each in pair:
        each.describe_items([(f"i{n}", f"Tea {n % 5}", [f"t{n % 4}"]) for n in range(0, 30, 2)])
    for ask in (
        lambda r: r.similar_items_many(["i1", "i2", "i26"], ALL),
        lambda r: r.similar_items("i26", ALL, tags="t0"),
        lambda r: [r.item_similarity("i26", "i2"), r.item_similarity("i2", "i26")],
        lambda r: r.recommend_for(["i26"], ALL),
        lambda r: r.recommend_users("i26", ALL),
        lambda r: r.rank_items("u1", ["i26", "i28", "i2"]),
    ):
        assert_alike(pair, ask)


def test_whole_tables(both, monkeypatch):
    monkeypatch.setattr("gpucf.kernels.gpu.triton_backend.SMALL_BATCH", 8)
    pair = both(STARS)
    for name in ("all_recommendations", "all_similar_users", "all_similar_items"):
        assert_alike(pair, lambda r, name=name: getattr(r, name)(ALL), name)


def test_every_write(both, monkeypatch):
    monkeypatch.setattr(model, "ALWAYS_REFIT_UP_TO", 0)  # so that small writes go into the rows
    pair = both(VIEWS)
    for name, write in WRITES.items():
        assert_alike(pair, lambda r, write=write: [write(r).version, r.recommend("u1", ALL)], name)
        assert_alike(pair, lambda r: sorted(r.ratings()), name)


def test_a_saved_model_moves_between_devices(cuda, tmp_path):
    pair = [Recommender(STARS, device, recommend={"ease_share": 1}) for device in (cuda, "cpu")]
    for saved, device in zip(pair, ("cpu", cuda), strict=True):
        saved.save(tmp_path / "model")
        loaded = Recommender.load(tmp_path / "model", device)
        assert_alike([saved, loaded], QUERIES["recommend"])


@pytest.mark.parametrize("columns", [3, 5], ids=["untimed", "timed"])
def test_a_recompute_chooses_alike(quick, monkeypatch, columns):
    for name, value in {"_MOST_CUTS": 2, "_SHARE_PER_CUT": 0.1, "_MOST_TRIALS": 6}.items():
        monkeypatch.setattr(choice, name, value)
    rows = [row[:columns] for row in fads(2500)]
    pair = Recommender(rows, **quick), Recommender(rows, "cpu")
    for each in pair:
        each.recompute()
    assert pair[0].choice.lists
    assert_alike(pair, lambda each: each.choice, rel=0.01)  # scores that tie may change places


def test_evaluate(quick):
    reports = [evaluate(STARS, cuts=2, repeats=True, **on) for on in (quick, {"device": "cpu"})]

    def figures(report):
        parts = (report.model, report.popularity, report.lately, report.again, report.average)
        return [(part.ndcg, part.recall, part.rmse) for part in parts]

    assert_alike(reports, figures)


def test_tune(quick, monkeypatch):
    monkeypatch.setattr(tuning, "_MOST_FOLDS", 2)
    monkeypatch.setattr(tuning, "_PREDICT", {"k": (10, 30)})
    options = {"split": "random", "budget_s": 1e6, "recommend": {"method": "nearby"}}
    runs = [tune(STARS, **options, **on) for on in (quick, {"device": "cpu"})]
    assert_alike(runs, lambda run: [(trial.changes, trial.score) for trial in run.trials])
