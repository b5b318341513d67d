"""Workers that finish out of order."""

import pytest

from gpucf import Ranking
from gpucf.store import cache
from gpucf.store.cache_writing import CacheAt
from gpucf.store.keys import Namespace
from gpucf.store.link import Link
from gpucf.store.log import Position
from gpucf.store.state import Sizes
from tests.oracle import EXAMPLE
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
    assert lone.cached.recommend("Carol") == lone.cached.recommend("a visitor")
    assert lone.cached.recommend("Bob").ids == ["Star Wars"]


def test_a_list_from_another_history_is_not_stored(lone, store):
    store(lone.rate_many(EXAMPLE), ["other"], entry_id="before the flush")
    assert lone.cached.recommend("Bob") is None
