"""Data of every earlier format opens whole, and data of a later one is left alone."""

import json
from pathlib import Path

import pytest

from gpucf import Recommender, UnsupportedFormat
from gpucf.formats import FORMAT_VERSION
from tests.oracle import EXAMPLE, Oracle
from tests.services import work_off

FIXTURES = Path(__file__).parents[1] / "fixtures"


@pytest.fixture(params=range(1, FORMAT_VERSION + 1))
def folder(request):
    return FIXTURES / f"format-{request.param}"


@pytest.fixture
def expected(folder):
    return json.loads((folder / "expected.json").read_text())


def rows_of(users, lists):
    return sorted([u, e.id, e.score] for u, found in zip(users, lists, strict=True) for e in found)


def test_a_stored_data_set_opens_whole(server, lone, folder, expected):
    for line in (folder / "redis.jsonl").read_text().splitlines():
        server.redis.execute_command(*(word.encode("latin-1") for word in json.loads(line)))
    status = lone.status()
    assert (status.version, status.schedule.cron) == (expected["version"], "0 4 * * *")
    assert lone.settings().chosen() == expected["settings"]
    assert [[i, t, list(tags)] for i, t, tags in lone.items(["Batman", "Amélie"])] == expected[
        "items"
    ]
    for item, (ids, scores) in expected["similar_items"].items():
        found = lone.cached.similar_items(item)
        assert (found.ids, found.scores) == (ids, scores)
    assert lone.once("named").rate("Zoë", "Batman", 3).version < status.version

    lone.show_item("Titanic")
    users = Oracle(expected["ratings"]).ids("user")
    jobs = [lone.submit.user_ratings(user) for user in users]
    swapped = lone.in_namespace("swapped: once").submit.user_ratings("Alice")
    shop = expected.get("shop", {})  # events, from format 2 on
    totals = [lone.in_namespace("shop").submit.user_ratings(user) for user in shop]
    server.redis.zadd("gpucf:leases", {"killed": 0})  # whatever today's date is
    work_off(server.url)
    assert rows_of(users, [job.result(0) for job in jobs]) == expected["ratings"]
    assert [job.result(0).scores for job in totals] == list(shop.values())
    assert len(swapped.result(0)) == 5
    generation, ratings = (lone.job(job).result(0) for job in expected["jobs"])
    assert (generation.users, ratings.ids) == (len(users), ["Amélie", "Batman"])
    assert not lone.status().failures


def test_a_saved_model_opens_whole(folder, expected):
    model = Recommender.load(folder / "model.gpucf")
    assert model.similar_items("Batman", tags="comedy").ids == ["Amélie"]
    assert "Titanic" not in model.similar_items("Batman").ids
    assert model.settings.recommend.method == "item"
    model.show_item("Titanic")
    users = Oracle(expected["ratings"]).ids("user")
    assert rows_of(users, map(model.user_ratings, users)) == expected["ratings"]


def test_every_entry_point_refuses_a_newer_format(server, lone):
    jobs = [lone.rate_many(EXAMPLE).job, lone.submit.recommend("Bob"), lone.recompute()]
    server.redis.hset("gpucf:ns:default:meta", "format", FORMAT_VERSION + 1)
    before = {key: server.redis.dump(key) for key in server.redis.keys("gpucf:ns:*")}
    work_off(server.url)
    for call in [
        lambda: lone.rate("a", "x", 1),
        lambda: lone.replace_all(EXAMPLE),
        lambda: lone.configure(feedback="implicit"),
        lambda: lone.recommend("Bob"),
        lambda: lone.predict("Bob", "Up"),
        lambda: lone.cached.recommend("Bob"),
        lambda: lone.submit.recommend("Bob"),
        lambda: lone.items(["Up"]),
        lambda: lone.job(jobs[0].id),
        lambda: lone.schedule(every=60),
        lone.unschedule,
        lone.recompute,
        lone.settings,
        lone.status,
        *(job.result for job in jobs),
    ]:
        with pytest.raises(UnsupportedFormat, match=f"format {FORMAT_VERSION + 1}.* upgrade gpucf"):
            call()
    assert {key: server.redis.dump(key) for key in server.redis.keys("gpucf:ns:*")} == before
