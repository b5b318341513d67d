"""What a removal takes out of the answers, and how a deleted user leaves Redis."""

import pytest

from gpucf import Client, ResultTimeout, UnknownNamespace
from gpucf.store import log, upkeep
from gpucf.store.link import Link
from gpucf.store.submitting import BULK, INTERACTIVE
from tests.services import Server, work_off
from tests.workers.lanes import Lanes
from tests.workers.lists import PREFIX, ROWS, USERS

SECRETS = [("someone", "i1", 5), ("someone", "their secret", 5), ("someone", "i2", 1)]


@pytest.fixture
def server():
    with Server("--rdbcompression", "no") as server:
        yield server


@pytest.fixture
def published(server, lone):
    lone.rate_many(ROWS + SECRETS)
    lone.recompute()
    work_off(server.url)
    return Client(server.url, timeout=0)


def shown(client):
    lists = client.cached.recommend_many(USERS, 100) + client.cached.similar_users_many(USERS, 100)
    return {id_ for found in lists if found for id_ in found.ids}


@pytest.mark.parametrize(
    ("remove", "gone"),
    [
        (lambda c: c.delete_user("someone"), {"someone", "their secret"}),
        (lambda c: c.unrate("someone", "their secret"), {"their secret"}),
        (lambda c: [c.unrate(*row[:2]) for row in SECRETS], {"someone", "their secret"}),
    ],
)
def test_an_id_with_no_ratings_left_leaves_the_cached_lists(server, published, remove, gone):
    before = shown(published)
    remove(published)
    work_off(server.url)
    assert before - shown(published) == gone
    assert published.cached.similar_items("their secret") is None
    assert published.recommend("u5").cached
    published.rate("u1", "their secret", 4)
    assert "their secret" in shown(published)


def test_a_user_who_rated_only_a_deleted_item_leaves_them_too(server, lone):
    lone.rate_many([("a", "x"), ("a", "y"), ("b", "x")])
    lone.recompute()
    work_off(server.url)
    assert lone.cached.similar_users("a").ids == ["b"]
    lone.delete_item("x")
    work_off(server.url)
    assert lone.cached.similar_users("a").ids == []


def test_no_list_is_good_until_a_worker_has_seen_what_went_with_the_user(server, published):
    published.delete_user("someone")
    with pytest.raises(ResultTimeout):
        published.similar_items("i9")
    work_off(server.url)
    assert published.similar_items("i9").cached
    with pytest.raises(ResultTimeout):
        published.similar_items("i1")


def test_an_item_that_is_rated_again_before_the_report_stays(server, published, monkeypatch):
    def read_then_rate(*arguments):
        page = yield from read(*arguments)
        if page.version == 2 and page.is_last:
            published.rate("u1", "their secret", 4)
        return page

    read = log.read
    published.delete_user("someone")
    monkeypatch.setattr(log, "read", read_then_rate)
    work_off(server.url)
    assert "their secret" in shown(published)


def four_hours_later(server):
    server.redis.zincrby("gpucf:erasures", -upkeep.ERASE_WITHIN_S, "default")
    Link(server.url).run(upkeep.tend())


def traces(server):
    server.redis.save()
    dump = (server.folder / "dump.rdb").read_bytes()
    return [text for text in (b"someone", b"their secret") if text in dump]


@pytest.mark.parametrize("lists", ["published", "fresh", "failing"])
def test_a_deleted_user_leaves_redis_with_nothing_scheduled(server, lone, monkeypatch, lists):
    monkeypatch.setattr(log, "TRIM_GRACE_S", 0)
    lone.rate_many(ROWS + SECRETS, settings={"recommend.method": "item"})
    if lists != "fresh":
        lone.recompute()
    work_off(server.url)
    lone.delete_user("someone")
    work_off(server.url)
    Link(server.url).run(upkeep.tend())
    assert len(traces(server)) == 2

    four_hours_later(server)
    if lists == "failing":
        server.redis.delete(f"rq:job:{server.redis.lpop('rq:queue:gpucf-bulk').decode()}")
        four_hours_later(server)
    work_off(server.url)
    four_hours_later(server)
    assert not traces(server)
    assert not server.redis.exists("gpucf:erasures")
    assert all(lone.cached.recommend_many(USERS)) == (lists == "published")
    assert server.redis.exists(f"{PREFIX}blobs")


@pytest.mark.parametrize("lists", ["published", "fresh"])
def test_deleting_an_account_erases_the_visitor_who_joined_it(server, lone, monkeypatch, lists):
    monkeypatch.setattr(log, "TRIM_GRACE_S", 0)
    lone.rate_many(ROWS + SECRETS)
    lone.recompute() if lists == "published" else lone.submit.similar_users_many(USERS)
    work_off(server.url)
    lone.merge_users("someone", "u1"), lone.delete_user("u1")
    assert len(traces(server)) == 2
    for _ in range(2):
        work_off(server.url)
        four_hours_later(server)
    assert not traces(server)
    assert not server.redis.exists("gpucf:erasures")


def test_a_worker_that_applies_the_deletion_late_leaves_no_trace_either(server, published):
    queries, bulk = Lanes(server, [INTERACTIVE]), Lanes(server, [BULK])
    published.submit.trending(), queries.work_off()
    published.delete_user("someone"), published.recompute()
    bulk.run(bulk.claim())
    published.rate(*ROWS[0])
    queries.work_off(), bulk.work_off()
    for _ in range(2):
        four_hours_later(server)
        bulk.work_off()
    assert not traces(server)
    assert not server.redis.exists("gpucf:erasures")


@pytest.mark.parametrize(
    ("call", "ids"), [("delete_user", "a"), ("delete_item", "x"), ("unrate", "ax")]
)
def test_a_removal_in_a_mistyped_namespace_is_an_error(server, lone, call, ids):
    with pytest.raises(UnknownNamespace, match="'mistyped'"):
        getattr(lone.in_namespace("mistyped"), call)(*ids)
    assert not server.redis.keys()
