"""`overview`, against counting every interaction one by one."""

from bisect import bisect_right
from collections import Counter
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
from pytest import approx
from scipy import sparse

from gpucf import Recommender
from gpucf.data import blocks
from gpucf.engine import summary
from tests.commands import Commands

START = datetime(2020, 2, 27, 22, tzinfo=UTC)
STRAYS = [datetime(year, 1, 1, tzinfo=UTC) for year in (1, 1970, 9999)]


def following(start, step):
    if step in ("month", "year"):
        year, month = divmod(start.year * 12 + start.month - 1 + (1 if step == "month" else 12), 12)
        return start.replace(year, month + 1)
    return start + timedelta(**{f"{step}s": 1})


def assert_counts_each_once(model, activity):
    starts = list(map(datetime.fromisoformat, activity.starts))
    edges = [*starts, following(starts[-1], activity.step)]
    assert edges[1:] == [following(start, activity.step) for start in starts]
    rows = list(model.interactions().rows())
    cells = Counter((r.event, r.timestamp and bisect_right(edges, r.timestamp)) for r in rows)
    assert {each.event: each.total for each in activity.series} == Counter(r.event for r in rows)
    for each in activity.series:
        assert each.counts == [cells[each.event, at + 1] for at in range(len(starts))]
    outside = [sum(n for (_, at), n in cells.items() if at == end) for end in (None, 0, len(edges))]
    assert [activity.untimed, activity.earlier, activity.later] == outside


@pytest.mark.parametrize(
    ("step", "hours"),
    [("minute", 1), ("hour", 70), ("day", 1000), ("week", 9000), ("month", 4e4), ("year", 2e5)],
)
def test_counts_are_exact_after_writes_and_strays_stretch_nothing(step, hours, monkeypatch):
    monkeypatch.setattr(blocks, "ROWS_PER_BLOCK", 500)
    monkeypatch.setattr(summary, "_LARGEST_SAMPLE", 400)
    rng = np.random.default_rng(int(hours))
    moments = [START + timedelta(hours=hours * at) for at in rng.random(3000)] + STRAYS * 20
    kinds = rng.choice(["view", "purchase", "return"], len(moments)).tolist()
    rows = [(n % 97, n % 89, 1, *both) for n, both in enumerate(zip(moments, kinds, strict=True))]
    model = Recommender(rows, events={"purchase": 3})
    model.rate_many([("totals", item, 2) for item in range(5)])
    model.delete_user(5)
    model.record("new", 1, "like", timestamp=START)
    assert len(model._model.ledger.runs) > 1

    activity = model.overview().activity
    assert (activity.step, activity.untimed) == (step, 5)
    assert activity.earlier > 35
    assert activity.later > 15
    assert step != "week" or datetime.fromisoformat(activity.starts[0]).weekday() == 0
    worths = {each.event: each.worth for each in activity.series}
    assert worths == {"view": 1, "purchase": 3, "return": -1, "like": 1, None: 1}
    assert_counts_each_once(model, activity)


@pytest.mark.parametrize("moments", [[START], STRAYS, STRAYS[:1], [datetime.max], [START] * 9])
def test_few_or_extreme_times(moments):
    model = Recommender([(n, "i", 1, moment, "view") for n, moment in enumerate(moments)])
    [series] = model.overview().activity.series
    assert sum(series.counts) == len(moments)


def test_days_span_the_time_up_to_now():
    model = Recommender([("u", "old", 1, START, "view"), ("u", "soon", 1, STRAYS[-1], "view")])
    model.record("u", "new", "view")
    activity = model.overview(days=2).activity
    assert (activity.step, len(activity.starts), sum(activity.series[0].counts)) == ("hour", 49, 1)
    assert_counts_each_once(model, activity)


def test_ratings_with_no_times_their_users_and_their_tags():
    values = np.array([[0.1, 5, 5], [0, 3, 0], [5, 0, 0], [3, 3, 0]])
    model = Recommender(sparse.csr_array(values), feedback="explicit")
    model.describe_items([(0, "A", ["x", "y"]), (1, "B", ["y", "z"]), (2, "C", ["gone"])])
    model.describe_items([(2, "C", [])])
    found = model.overview(3)
    assert found.activity == (None, [], [(None, 1, 7, [])], 7, 0, 0)
    assert found.scale == approx((0.1, 5))
    assert found.values == [(0.1, 1 / 7), (3, 3 / 7), (5, 3 / 7)]
    assert found.users == [("0", 3), ("3", 2), ("1", 1)]
    assert model.overview().tags == [("y", 2), ("x", 1), ("z", 1)]
    assert Recommender().overview() == ((None, [], [], 0, 0, 0), None, None, [], [], [])


def test_a_client_and_the_command_give_the_same(service, client):
    rows = [("u", "a", 4, START), ("u", "b", 1, START + timedelta(days=9)), ("v", "a", 5, None)]
    client.rate_many(rows)
    found = client.overview()
    assert found == Recommender(rows).overview()
    assert found.activity.series[0].total == 3
    gpucf = Commands(GPUCF_URL=service.url, GPUCF_NAMESPACE=client.namespace)
    assert "with no time: 1\n" in gpucf("overview")
    assert len(gpucf("overview", "--output", "-", "--format", "csv").splitlines()) == 11
