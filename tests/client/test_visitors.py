"""Trending items, and the list of an unknown user, from the cache."""

import pytest

from gpucf import Client, Recommender, ResultTimeout
from tests.oracle import random_ratings
from tests.services import work_off

ROWS = random_ratings(0, users=40, items=60, density=0.2)
ITEMS = [(f"i{i}", f"Item {i}", [f"by {n}" for n in (2, 3, 5) if i % n == 0]) for i in range(60)]
FILTERS = [
    {},
    {"offset": 3, "exclude": ["i2"]},
    {"tags": ["by 3", "by 5"]},
    {"all_tags": ["by 2", "by 3", "by 2"]},
    {"exclude_tags": ["by 2", "by 5"]},
    {"tags": "by 5", "all_tags": "by 2", "exclude_tags": "by 3"},
]


@pytest.fixture
def alone(server, lone):
    """Recomputed, and with no worker."""
    lone.rate_many(ROWS, items=ITEMS)
    lone.recompute()
    work_off(server.url)
    return Client(server.url, timeout=0)


@pytest.mark.parametrize("options", FILTERS)
def test_filtered_and_titled_lists_need_no_worker(alone, options):
    model = Recommender(ROWS)
    model.describe_items(ITEMS)
    for call, arguments in (("trending", ()), ("recommend", ["visitor"]), ("recommend", ["u1"])):
        expected = getattr(model, call)(*arguments, 2, titles=True, **options)
        for form in (alone, alone.cached):
            found = getattr(form, call)(*arguments, 2, titles=True, **options)
            assert (found.cached, found.personal) == (True, expected.personal)
            assert [(e.id, e.title) for e in found] == [(e.id, e.title) for e in expected]
            assert len(found) == 2


def test_tag_filters_are_those_of_sets():
    model, tags = Recommender(ROWS), {id_: set(own) for id_, _, own in ITEMS}
    model.describe_items(ITEMS)
    whole, both = model.trending(100).ids, {"by 2", "by 3"}
    assert model.trending(3, all_tags=both).ids == [i for i in whole if both <= tags[i]][:3]
    assert model.trending(3, exclude_tags=both).ids == [i for i in whole if not both & tags[i]][:3]


def test_writes_with_no_worker_leave_the_lists_usable_and_true(alone):
    first, second, third, *rest = alone.trending(6).ids
    alone.hide_items([first])
    alone.delete_item(second)
    alone.rate("known now", third, 5)
    assert alone.trending(4).ids == alone.recommend("visitor", 4).ids == [third, *rest]
    assert alone.cached.recommend("known now") is None
    with pytest.raises(ResultTimeout):
        alone.recommend("known now")
    assert alone.hidden_items() == [first]
    assert [item.hidden for item in alone.items([first, third])] == [True, False]


def test_a_user_is_never_taken_for_a_visitor_when_the_lists_are_gone(server, alone):
    alone.replace_all(ROWS)
    job = alone.submit.recommend("visitor")
    work_off(server.url)
    assert len(job.result(0)) == 10
    assert alone.cached.recommend("u1") is alone.cached.recommend("visitor") is None


def test_with_a_worker_the_trend_follows_every_write(client):
    client.record_many([(user, item, "view", 1, 10**9) for user, item, _ in ROWS])
    client.recompute().result()
    assert client.trending().cached
    for number in range(20):
        receipt = client.record(f"fan {number}", "hit", "view")
        assert client.trending().version == receipt.version
    receipt.job.result()
    assert client.cached.recommend("visitor")[0].id == client.cached.trending()[0].id == "hit"
