"""What must level off does, and a limit that is reached leaves nothing half done."""

import gc
import tracemalloc
from contextlib import closing

import numpy as np
import pytest

from gpucf import Client, InvalidInput, Overloaded, UnsafeServer
from gpucf.data.interactions import Interactions
from gpucf.kernels.choose import choose_backend
from gpucf.store import log, payloads, runs, upkeep
from gpucf.store.keys import Namespace
from gpucf.store.link import Link
from gpucf_workers.replica import Replica
from tests.services import Server, wait_until, work_off
from tests.workers.lists import PREFIX, ROWS, USERS


def repeats(count):
    """Large to store, and small to hold."""
    codes = np.zeros(count, np.int32)
    return Interactions(["u1"], ["i1"], codes, codes, np.geomspace(1, 2, count, dtype=np.float32))


def test_the_log_and_its_blobs_level_off_with_no_recompute(server, lone, monkeypatch):
    monkeypatch.setattr(log, "TRIM_GRACE_S", 0)
    lone.rate_many(ROWS)
    for _ in range(4):
        for size in [12_000] * 4 + [1] * 10:
            lone.increment_many(repeats(size))
        assert len(server.redis.keys("*:blob:*")) >= 4
        work_off(server.url)
        server.redis.hdel(f"{PREFIX}meta", "compact_after")
        Link(server.url).run(log.trim_overdue())
        assert server.redis.xlen(f"{PREFIX}log") == 1
        assert len(server.redis.keys("*:blob:*")) == server.redis.hlen(f"{PREFIX}blobs") == 1


@pytest.mark.parametrize("recomputes", [False, True])
def test_with_no_published_lists_a_compaction_drops_many_marks(
    server, lone, monkeypatch, recomputes
):
    monkeypatch.setattr(runs, "_MOST_MARKS", 10)
    lone.rate_many(ROWS)
    if recomputes:
        lone.recompute()
    work_off(server.url)
    lone.rate_many(ROWS)
    Link(server.url).run(upkeep.request_compaction(Namespace("default")))
    work_off(server.url)
    assert server.redis.exists(f"{PREFIX}marks:user") == recomputes


def test_records_of_deleted_ids_count_among_them(server, lone, monkeypatch):
    monkeypatch.setattr(runs, "_MOST_MARKS", 10)
    for item in range(20):
        lone.rate("a", item, 1), lone.delete_item(item)
    Link(server.url).run(upkeep.request_compaction(Namespace("default")))
    work_off(server.url)
    assert not server.redis.exists(f"{PREFIX}deleted:item")


def test_each_recompute_frees_the_last_and_all_else_expires(server, lone):
    lasting = []
    for round_ in range(3):
        lone.replace_all(ROWS)
        lone.rate(f"passing{round_}", f"passing{round_}", 3)
        lone.submit.similar_users("nobody")
        work_off(server.url, result_ttl_s=1, failure_ttl_s=1)
        lone.delete_user(f"passing{round_}")
        lone.recompute()
        work_off(server.url, result_ttl_s=1, failure_ttl_s=1)
        keys = [key.decode() for key in server.redis.keys("*") if server.redis.ttl(key) == -1]
        lasting.append(len([key for key in keys if key.startswith(PREFIX)]))
        assert not [key for key in keys if key.startswith(("rq:job:", "rq:results:"))]
        assert not server.redis.keys(f"{PREFIX}marks:*") + server.redis.keys(f"{PREFIX}deleted:*")
        assert not server.redis.keys(f"{PREFIX}fresh:*")
    assert lasting == [10] * 3  # meta, evidence, log, blobs, snapshot, recomputes and four of lists
    wait_until(lambda: not server.redis.keys("rq:job:*"))
    work_off(server.url)
    assert not server.redis.keys("rq:f[ia]*")


def test_a_worker_that_is_far_behind_holds_one_large_write_at_a_time(server, lone):
    def peak_bytes_to_catch_up():
        replica = Replica(Link(server.url), choose_backend("cpu"), Namespace("default"))
        gc.collect()
        tracemalloc.start()
        replica.catch_up()
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak

    lone.increment_many(repeats(20_000))
    peak_bytes_to_catch_up()  # loads what is loaded on first use
    for_one = peak_bytes_to_catch_up()
    for _ in range(10):
        lone.increment_many(repeats(20_000))
    assert peak_bytes_to_catch_up() < 2.5 * for_one


def test_a_load_that_does_not_fit_leaves_redis_usable(server, lone):
    lone.rate_many(ROWS)
    server.redis.config_set("maxmemory", server.redis.info()["used_memory"] + (14 << 20))
    with pytest.raises(Overloaded, match="nothing was written"):
        lone.increment_many(repeats(3_000_000))
    assert not server.redis.keys("*:upload:*")
    wait_until(lambda: not server.redis.info()["lazyfree_pending_objects"])
    assert lone.rate("u1", "i1", 3).version == 2


def test_a_server_that_may_evict_ratings_is_refused(server, lone):
    server.redis.config_set("maxmemory-policy", "allkeys-lru")
    for call in (lambda: lone.rate("a", "x", 1), lambda: work_off(server.url)):
        with pytest.raises(UnsafeServer, match="set maxmemory-policy to noeviction"):
            call()
    assert not server.redis.keys()


def test_a_server_without_the_commands_of_redis_6_2_is_refused():
    with closing(Server("--rename-command", "ZMSCORE", "")) as old, Client(old.url) as client:
        with pytest.raises(UnsafeServer, match="too old"):
            client.rate("a", "x", 1)
        assert not old.redis.keys()


def test_a_query_or_an_answer_too_large_for_redis_is_refused(server, lone, monkeypatch):
    monkeypatch.setattr(payloads, "LARGEST_PAYLOAD_BYTES", 2000)
    lone.rate_many(ROWS)
    with pytest.raises(InvalidInput, match="query takes more than"):
        lone.submit.recommend_many(USERS * 20)
    large, small = lone.submit.recommend_many(USERS), lone.submit.recommend("u1")
    work_off(server.url)
    with pytest.raises(InvalidInput, match="answer takes more than"):
        large.result(0)
    assert len(small.result(0)) == 10
