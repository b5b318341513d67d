"""What events, times and negative values do to the answers."""

import time
from datetime import UTC, datetime, timedelta

import pyarrow as pa
import pytest

from gpucf import InvalidInput, Recommender
from gpucf.data import times

methods = pytest.mark.parametrize("method", ["auto", "user", "item", "nearby", "ease"])
WORTHS = {"view": 1, "purchase": 3, "dislike": -3}


def scores(done, method="user", **settings):
    """Mine, where each of four others shares an item with me and does these things."""
    model = Recommender(recommend={"method": method}, **settings)
    model.record("me", "shared", "view")
    for other in "abcd":
        model.record_many([(other, "shared", "view"), *((other, *event) for event in done)])
    return {entry.id: entry.score for entry in model.recommend("me")}


@methods
def test_a_stronger_event_counts_for_more(method):
    found = scores([("seen", "VIEW"), ("bought", "Purchase")], method, events=WORTHS)
    assert found["bought"] > found["seen"] > 0


@methods
def test_48_of_something_count_as_one_does(method):
    found = scores([("one", "purchase", 1), ("crate", "purchase", 48)], method, events=WORTHS)
    assert found["crate"] == pytest.approx(found["one"])


@methods
@pytest.mark.parametrize(
    "events",
    [
        [("view", 30), ("dislike",)],
        [("Thumbs down",)],
        [("purchase", 2), ("return", 2)],
        [("purchase", 2), ("refund", -2)],
        [("purchase", 2), ("purchase", -2)],
        [("increment", -5)],
        [("play", 0)],
    ],
)
def test_what_nobody_kept_or_liked_is_never_listed(method, events):
    assert list(scores([("fine", "view"), *(("x", *event) for event in events)], method)) == [
        "fine"
    ]


def test_a_partial_return_or_one_skip_leaves_a_like():
    found = scores([("x", "purchase", 48), ("x", "return"), ("y", "play", 9), ("y", "skip")])
    assert found["x"] == found["y"] > 0


@pytest.mark.parametrize(
    "settings", [{}, {"feedback": "implicit"}, {"scale": (-9, 1), "recommend": {"neutral": 0.1}}]
)
def test_a_negative_value_is_never_a_like(build, settings):
    rows = [("me", "a", 1)] + [(u, *row) for u in "bcd" for row in (("a", 1), ("x", -1), ("y", -9))]
    model = build(rows, **settings)
    assert model.recommend("me").ids == model.recommend_for(["a"]).ids == []
    assert build([("a", "x", -1), ("b", "x", -1)], **settings).recommend("me").ids == []


def test_changing_what_events_are_worth_needs_no_reload(build):
    model = build([("a", "x", 2, 100, "view"), ("a", "y", 1, 100, "purchase")])
    assert list(model.user_ratings("a").ids) == ["x", "y"]
    model.configure(events=WORTHS)
    assert sorted(model.ratings()) == [("a", "x", 2), ("a", "y", 3)]
    model.configure(events={"purchase": None})
    assert model.settings.events == {"view": 1, "dislike": -3}


def test_the_later_time_wins_and_a_write_with_none_always_does():
    model = Recommender([("a", "x", 5, "2024-02-01"), ("a", "x", 1, "2024-01-01")])
    model.rate("a", "x", 2, timestamp=datetime(2024, 1, 15))
    assert list(model.ratings()) == [("a", "x", 5)]
    model.rate("a", "x", 3, timestamp="2999-01-01")
    model.rate("a", "x", "like")
    [row] = model.interactions().rows()
    assert (row.value, row.event) == (1, None)
    assert abs(row.timestamp - datetime.now(UTC)) < timedelta(minutes=1)


def test_overlapping_logs_count_nothing_twice_and_equal_lines_each_count():
    def orders(days, quantities):
        return pa.table({"user": ["c"] * 3, "sku": ["tea"] * 3, "qty": quantities, "date": days})

    first = orders(["2024-01-01", "2024-01-02", "2024-01-02"], [1, 10, 10])
    model = Recommender(first)
    model.rate_many(first)
    model.rate_many(orders(["2024-01-02", "2024-01-02", "2024-01-03"], [10, 100, 1000]))
    assert model.user_ratings("c").scores == [1121]
    model.record_many(first)
    assert model.user_ratings("c").scores == [1142]


def test_a_busy_counter_merges_within_an_hour_and_an_export_does_not_double_it(monkeypatch):
    model, hour = Recommender(), 500_000 * times.HOUR
    for minute in range(62):
        monkeypatch.setattr(times, "now", lambda at=minute: hour + at * 60 * times.SECOND)
        model.record("a", "x", "view")
        if minute == 20:
            exported = list(model.interactions().rows())
    model.rate_many(exported)
    assert [row.value for row in model.interactions().rows()] == [*[1] * 15, 45, 1, 1]


def test_fractions_that_cancel_are_no_like_and_no_dislike():
    amounts = {"x": (0.1, 0.2, -0.3), "y": (0.3, -0.1, -0.2)}
    model = Recommender([("a", i, v, 100, "buy") for i, some in amounts.items() for v in some])
    assert (model.user_ratings("a").scores, model.recommend("b").ids) == ([0, 0], [])


def test_a_name_replaces_its_other_spellings():
    model = Recommender([("a", "x", 1, 100, "view")], events={"View": 5})
    model.configure(events={"view": 2})
    assert (model.settings.events, model.user_ratings("a").scores) == ({"view": 2}, [2])


def test_text_in_the_third_place_of_an_increment_is_its_amount():
    model = Recommender()
    model.increment_many({("a", "x", "3")})
    assert model.user_ratings("a").scores == [3]


@pytest.mark.parametrize("method", ["user", "item"])
def test_retention_drops_events_as_they_age_and_keeps_totals(monkeypatch, tmp_path, method):
    days_ago = lambda days: time.time() - days * 86_400  # noqa: E731
    model = Recommender([("a", "total", 3, days_ago(999))], retention="400d", feedback="implicit")
    model.configure(recommend={"method": method})
    receipt = model.record_many(
        [("a", i, "view", 1, days_ago(int(i))) for i in ("401", "399", "1")]
    )
    assert receipt.report == ("events left out as older than 400d: 1",)
    assert sorted(model.ratings().items) == ["1", "399", "total"]
    monkeypatch.setattr(times, "now", lambda: int(days_ago(-2) * times.SECOND))
    model.save(tmp_path / "model")
    assert sorted(Recommender.load(tmp_path / "model").ratings().items) == ["1", "total"]
    with pytest.raises(InvalidInput, match="every event is older"):
        model.replace_all([("a", "x", 1, days_ago(500), "view")])


@pytest.mark.parametrize("retention", [400, "400", "6m", "0d", "a year", "-1d"])
def test_a_retention_that_could_be_misread_is_refused(retention):
    with pytest.raises(InvalidInput, match="retention: expected days"):
        Recommender(retention=retention)


def test_what_is_handed_out_or_in_is_not_shared():
    model = Recommender([("a", "x", 4, 100), ("b", "x", 2, 200)])
    handed_out = model.interactions()
    copy = Recommender(handed_out)
    handed_out.values[:] = handed_out.times[:] = 9
    for unchanged in (model, copy):
        assert [(r.value, r.timestamp.timestamp()) for r in unchanged.interactions().rows()] == [
            (4, 100),
            (2, 200),
        ]
