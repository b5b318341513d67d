"""Redis crashes, loses replies, refuses for a while, or goes back to an older state."""

import shutil
import socket
import threading

import pytest

from gpucf import Client, JobFailed, ServerUnreachable, UnknownNamespace
from gpucf.store import appending, blobs, descriptions
from tests.faults import EveryRoundTripOnce, Proxy, step_of
from tests.oracle import Oracle
from tests.services import DURABLE, Server, wait_until, work_off
from tests.workers.lists import PREFIX, ROWS, ask, assert_answers, assert_published, leftovers

OTHERS = [(user, item, 5.5 - value) for user, item, value in ROWS[::2]]


@pytest.fixture
def server(request):
    with Server(*getattr(request, "param", ())) as server:
        yield server


@pytest.fixture
def small_uploads(monkeypatch):
    monkeypatch.setattr(blobs, "LARGEST_INLINE_BYTES", 500)
    monkeypatch.setattr(blobs, "_CHUNK_BYTES", 1000)
    monkeypatch.setattr(descriptions, "ITEMS_PER_CALL", 2)


def write_every_kind(client):
    """Returns the ratings that result."""
    client.configure(feedback="explicit", recommend={"method": "item"})
    client.rate("gone", "i1", 1)
    client.replace_all(ROWS)
    client.rate_many(OTHERS)
    client.describe_items([(f"i{i}", f"Title {i}") for i in range(5)])
    client.hide_item("i1")
    client.show_item("i1")
    oracle = Oracle(ROWS + OTHERS)
    for call, *arguments in [
        ("increment", "u1", "i1", 0.5),
        ("unrate", *ROWS[3][:2]),
        ("delete_user", "u2"),
        ("delete_item", "i2"),
    ]:
        getattr(client, call)(*arguments)
        getattr(oracle, call)(*arguments)
    return oracle.rows()


def test_losing_every_reply_once_changes_nothing(server, lone, small_uploads):
    cuts = EveryRoundTripOnce()
    with Proxy(server, cuts) as proxy, Client(proxy.url) as client:
        rows = write_every_kind(client)
        query, recompute = ask(client, rows), client.recompute()
        assert sum(queue.depth for queue in lone.status().queues) == 3
        work_off(proxy.url)
        assert_answers(query, rows)
        assert recompute.result(0).version == lone.status().version == 11
    assert_published(lone, rows, 11, feedback="explicit", recommend={"method": "item"})
    assert lone.items(["i4"])[0].title == "Title 4"
    assert not leftovers(server) + lone.status().failures + server.redis.keys("*:upload:*")
    assert {server.redis.xlen(key) for key in server.redis.keys("rq:results:*")} == {1}
    steps = {"append", "submit", "claim", "finish", "advance", "pin", "snapshot", "fan_out"}
    assert steps | {"keep_staged", "sweep", "store", "EXEC"} <= set(map(step_of, cuts.commands))


def test_copies_of_writes_that_arrive_late_change_nothing(server, lone, small_uploads):
    sent = []
    with Proxy(server, sent.append) as proxy, Client(proxy.url) as client:
        rows = write_every_kind(client)
    for command in sent:
        if command[0] not in (b"MULTI", b"EXEC"):
            server.redis.execute_command(*command)
    assert lone.status().version == 11
    assert {server.redis.ttl(key) for key in server.redis.keys("*:blob:*")} == {-1}
    query = ask(lone, rows)
    work_off(server.url)
    assert_answers(query, rows)


def test_a_write_whose_replies_never_come_says_that_it_may_have_applied(server, lone):
    lone.rate("a", "x", 1)
    with Proxy(server, lambda command: step_of(command) == "append") as proxy:
        with pytest.raises(ServerUnreachable, match="may or may not have been applied"):
            Client(proxy.url, retry=0.05).once("order").increment("a", "x")
        assert lone.once("order").increment("a", "x").version == lone.status().version == 2


def test_a_write_is_not_repeated_once_its_receipt_has_expired(server, lone, monkeypatch):
    monkeypatch.setattr(appending, "_LONGEST_RECEIPT_TTL_S", 2)
    lone.rate("a", "x", 1)

    def until_the_receipts_expire(command):
        if step_of(command) != "append" or not server.redis.keys("*:receipt:*"):
            return False
        return wait_until(lambda: not server.redis.keys("*:receipt:*"))

    with Proxy(server, until_the_receipts_expire) as proxy:
        client = Client(proxy.url, retry=3600)
        with pytest.raises(ServerUnreachable, match=r"may or may not .* too long to repeat"):
            client.increment("a", "x")
    assert lone.status().version == 2


@pytest.mark.parametrize("call", ["rate_many", "replace_all"])
@pytest.mark.parametrize("step", ["EXEC", "state"])
def test_an_interrupted_load_leaves_the_old_ratings(server, lone, small_uploads, call, step):
    lone.rate_many(OTHERS)

    def once_uploading(command):
        return step_of(command) == step and server.redis.keys("*:upload:*")

    with Proxy(server, once_uploading) as proxy, pytest.raises(ServerUnreachable, match=r"^cannot"):
        getattr(Client(proxy.url, retry=0), call)(ROWS)
    assert [server.redis.ttl(key) > 0 for key in server.redis.keys("*:upload:*")] == [True]
    query = ask(lone, OTHERS)
    work_off(server.url)
    assert_answers(query, OTHERS)


@pytest.mark.parametrize("server", [DURABLE], indirect=True)
def test_no_write_is_lost_or_doubled_when_redis_is_killed(server, lone, fork):
    worker, versions, done = fork(), [], threading.Event()

    def count():
        while not done.is_set():
            versions.append(lone.increment("a", "x").version)

    def wait_for_writes():
        wanted = len(versions) + 20
        wait_until(lambda: len(versions) > wanted)

    writer = threading.Thread(target=count)
    writer.start()
    try:
        for _ in range(3):
            wait_for_writes()
            server.kill()
            server.start()
        wait_for_writes()
    finally:
        done.set()
        writer.join()
    assert versions == list(range(1, len(versions) + 1))
    assert lone.submit.user_ratings("a").result(60).scores == [len(versions)]
    assert worker.is_alive()


def test_a_server_that_is_read_only_for_a_while_is_waited_out(server, lone):
    """As in a failover. The worker meets it between claiming a job and caching its lists."""
    lone.rate_many(ROWS)
    work_off(server.url)
    query, tries = ask(lone, ROWS), []

    def demote_a_while(command):
        if step_of(command) == "store":
            tries.append(command)
        if step_of(command) == "claim" and query.status() == "started" and not tries:
            server.redis.replicaof(*silent_primary.getsockname())
        elif len(tries) == 3:
            server.redis.replicaof("NO", "ONE")

    with socket.create_server(("127.0.0.1", 0)) as silent_primary:
        with Proxy(server, demote_a_while) as proxy:
            work_off(proxy.url)
        assert len(tries) == 4
        assert_answers(query, ROWS)
        server.redis.replicaof(*silent_primary.getsockname())
        with pytest.raises(ServerUnreachable, match=r"cannot serve now: .*read only"):
            Client(server.url, retry=0).rate("a", "x", 1)


def test_a_worker_notices_a_flush(server, lone, fork):
    fork()
    lone.rate_many(ROWS)
    assert_answers(ask(lone, ROWS), ROWS)
    server.redis.flushall()
    lone.rate_many(OTHERS)  # version 1 again
    assert_answers(ask(lone, OTHERS), OTHERS)
    server.redis.flushall()
    with pytest.raises(UnknownNamespace):
        ask(lone, OTHERS).result(60)


@pytest.mark.parametrize("writes_after", [0, 1, 3])
def test_a_worker_notices_a_restore_also_once_the_log_has_grown_again(
    server, lone, fork, writes_after
):
    fork()
    lone.rate_many(ROWS).job.result(60)
    server.redis.save()
    lone.delete_user("u1").job.result(60)
    server.kill()
    server.socket.unlink()
    with Server("--dir", server.folder) as restored, Client(restored.url) as client:
        for row in OTHERS[:writes_after]:
            client.rate(*row)
        server.socket.symlink_to(restored.socket)  # only now can the worker reach it
        assert_answers(ask(client, ROWS), ROWS + OTHERS[:writes_after])


@pytest.mark.parametrize("lost", ["log", "blob:*"])
def test_ratings_that_are_missing_from_redis_are_an_error(server, lone, small_uploads, lost):
    lone.rate(*ROWS[0])
    lone.rate_many(ROWS)
    server.redis.delete(*server.redis.keys(PREFIX + lost))
    job = lone.submit.recommend("u1")
    work_off(server.url)
    with pytest.raises(JobFailed, match="missing from Redis"):
        job.result(0)


@pytest.mark.parametrize("server", [DURABLE], indirect=True)
@pytest.mark.parametrize("way", ["stopped folder", "live dump"])
def test_backup_and_restore_as_documented(server, lone, tmp_path, way):
    rows = write_every_kind(lone)
    lone.recompute()
    work_off(server.url)
    if way == "stopped folder":
        server.kill()
        shutil.copytree(server.folder, tmp_path / "copy", ignore=shutil.ignore_patterns("*.sock"))
    else:
        (tmp_path / "copy").mkdir()
        server.redis.bgsave()
        wait_until(lambda: not server.redis.info("persistence")["rdb_bgsave_in_progress"])
        shutil.copy(server.folder / "dump.rdb", tmp_path / "copy" / "appendonly.aof")
    with Server("--dir", tmp_path / "copy", *DURABLE) as restored, Client(restored.url) as client:
        assert_published(client, rows, 11, feedback="explicit", recommend={"method": "item"})
        query = ask(client, rows)
        work_off(restored.url)
        assert_answers(query, rows)
