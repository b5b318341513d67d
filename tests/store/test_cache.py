"""Workers that finish out of order."""

import pytest

from gpucf import Ranking, Recommender
from gpucf.store import cache
from gpucf.store.keys import Namespace
from gpucf.store.link import Link
from gpucf.store.lists import CacheAt
from gpucf.store.log import Position
from gpucf.store.state import Sizes
from tests.oracle import EXAMPLE, random_ratings
from tests.services import work_off


@pytest.fixture
def store(server):
    def store(receipt, ids, user="Bob", entry_id=None):
        ranking = Ranking(ids, [1.0] * len(ids), len(ids), receipt.version, 0.0)
        [(_, entry)] = server.redis.xrange("gpucf:ns:default:log", receipt.version, count=1)
        position = Position(receipt.version, 0, entry_id or entry[b"id"].decode())
        lists = {user: cache.pack(ranking, 100)}
        Link(server.url).run(
            CacheAt(Namespace("default"), position).store("recommend", lists, Sizes(100, 10, 10))
        )

    return store


def test_the_list_of_the_later_version_wins(lone, store):
    first, second = lone.rate_many(EXAMPLE), lone.rate("Alice", "Up", 5)
    store(second, ["new"])
    store(first, ["old"])
    assert lone.cached.recommend("Bob").ids == ["new"]


def test_a_late_list_is_served_without_what_was_rated_since(lone, store):
    first = lone.rate_many(EXAMPLE)
    lone.rate("Bob", "Star Wars", 5)
    store(first, ["Star Wars", "Star"])
    assert lone.cached.recommend("Bob").ids == ["Star"]


def test_a_late_list_neither_revives_a_deleted_user_nor_beats_a_generation(server, lone, store):
    first = lone.rate_many(EXAMPLE)
    lone.delete_user("Carol")
    store(first, ["old"], "Carol")
    assert not server.redis.hexists("gpucf:ns:default:fresh:recommend", "Carol")
    lone.recompute()
    work_off(server.url)
    store(first, ["old"], "Carol")
    store(first, ["old"])
    assert lone.cached.recommend("Carol") is None
    assert lone.cached.recommend("Bob").ids == ["Star Wars"]


def test_a_list_from_another_history_is_not_stored(lone, store):
    store(lone.rate_many(EXAMPLE), ["other"], entry_id="before the flush")
    assert lone.cached.recommend("Bob") is None


def test_tables_and_rankings_are_packed_alike():
    model = Recommender(random_ratings(0))
    [packed] = cache.pack_table(model.all_recommendations(15), 0)
    for user, ranking in zip(packed, model.recommend_many(packed, 15), strict=True):
        single = cache.pack(ranking, 15)
        scores_end = 21 + 4 * len(ranking)
        assert (
            packed[user][16:21] + packed[user][scores_end:] == single[16:21] + single[scores_end:]
        )
