"""How many connections a client holds, for how long, and who may use them."""

import asyncio
import gc
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor, wait

import pytest

from gpucf import AsyncClient, Client, InvalidInput, ResultTimeout, ServerUnreachable
from gpucf.store import pools
from gpucf.store.link import AsyncLink, Link
from gpucf.store.operations import send
from tests.oracle import EXAMPLE
from tests.services import wait_until, work_off


def held(server):
    """Not counting the test's own connection."""
    return server.redis.info("clients")["connected_clients"] - 1


def opened(server):
    return server.redis.info("stats")["total_connections_received"]


def burst_of_tasks(url, calls, **options):
    async def burst():
        return await asyncio.gather(*(client.settings() for _ in range(calls)))

    client = AsyncClient(url, **options)
    assert len(asyncio.run(burst())) == calls
    return client


def burst_of_threads(url, calls, **options):
    client = Client(url, **options)
    with ThreadPoolExecutor(40) as threads:
        assert len(list(threads.map(lambda _: client.settings(), range(calls)))) == calls
    return client


@pytest.mark.parametrize("burst", [burst_of_tasks, burst_of_threads])
def test_a_burst_keeps_to_the_cap(server, burst):
    before = opened(server)
    burst(server.url, 600, max_connections=4, retry=0)
    assert 1 < opened(server) - before <= 4
    wait_until(lambda: held(server) == 0, 3)  # with no `close`


def test_the_url_can_set_the_cap(server):
    before = opened(server)
    burst_of_tasks(f"{server.url}?max_connections=2", 50)
    assert opened(server) - before == 2


def test_idle_connections_close_and_no_call_suffers(server, monkeypatch):
    async def main():
        for _ in range(100):
            await asyncio.gather(*(later.settings() for _ in range(5)))
        assert client.settings() == await later.settings()
        await asyncio.to_thread(wait_until, lambda: held(server) == 0, 10)

    monkeypatch.setattr(pools, "_CLOSE_IDLE_EVERY_S", 0.002)
    threads = set(threading.enumerate())
    client, later = burst_of_threads(server.url, 600, retry=0), AsyncClient(server.url, retry=0)
    asyncio.run(main())
    wait_until(lambda: set(threading.enumerate()) <= threads, 10)


@pytest.mark.parametrize("cap", [0, 1.5, "2"])
def test_a_bad_cap_is_refused(cap):
    with pytest.raises(InvalidInput, match="max_connections"):
        Client(max_connections=cap)


def test_a_server_with_no_connection_to_spare(server, lone):
    lone.settings()
    server.redis.config_set("maxclients", 2)
    for url in (server.url, f"{server.url}?db=1"):
        with pytest.raises(ServerUnreachable, match=r"max number of clients.*raise its maxclients"):
            Client(url, retry=0).settings()
        with pytest.raises(ServerUnreachable, match="max number of clients"):
            burst_of_tasks(url, 1, retry=0)
    server.redis.config_set("maxclients", 5)
    burst_of_tasks(server.url, 200)


@pytest.mark.parametrize("cap", [1, 4])
def test_waiting_calls_hold_up_nothing_and_end_on_time(server, cap):
    async def main():
        await client.rate_many(EXAMPLE)
        jobs = [await client.submit.similar_users(name) for name in ("Bob", "Alice") * 75]
        waiting = asyncio.gather(*(job.result(60) for job in jobs * 2))
        started = time.monotonic()
        late = await asyncio.gather(*(job.result(0.2) for job in jobs), return_exceptions=True)
        assert {type(error) for error in late} == {ResultTimeout}
        for _ in range(20):
            await client.cached.recommend("Bob")
        assert time.monotonic() - started < 5  # in turn, each round would take over a minute
        assert held(server) <= cap
        await asyncio.to_thread(work_off, server.url)
        assert [ranking[0].id for ranking in await waiting] == ["Alice", "Bob"] * 150

    client = AsyncClient(server.url, max_connections=cap)
    asyncio.run(main())


def test_a_waiting_thread_with_no_connection_hears_before_its_read_ends(server):
    link = Link(server.url, max_connections=2)

    def read(key):
        return link.run(send("XREAD", "BLOCK", 30_000, "STREAMS", key, 0))

    with ThreadPoolExecutor(20) as threads:
        reads = {key: threads.submit(read, key) for key in map(str, range(20))}
        wait_until(lambda: server.redis.info("clients")["blocked_clients"] == 1)
        for key, reading in reversed(reads.items()):
            entry = server.redis.xadd(key, {"is": key})
            assert reading.result(5) == [[key.encode(), [[entry, [b"is", key.encode()]]]]]


@pytest.mark.parametrize("cap", [1, 8])
def test_a_wait_counts_only_entries_after_the_one_it_names(server, cap):
    def read(after):
        return link.run(send("XREAD", "BLOCK", 30_000, "STREAMS", "key", after))[0][1]

    link, seen = Link(server.url, max_connections=cap), server.redis.xadd("key", {"n": 1})
    with ThreadPoolExecutor() as threads:
        later = threads.submit(read, seen)
        assert read(0) == read(b"0") == [[seen, [b"n", b"1"]]]
        assert not wait([later], 0.1).done
        entry = server.redis.xadd("key", {"n": 2})
        assert later.result(5) == [[entry, [b"n", b"2"]]]


def test_cancelled_calls_leave_no_reply_and_no_place_behind(server):
    async def main():
        for turns in range(30):  # while connecting, queued, just served and blocked
            calls = [asyncio.create_task(link.run(send("BLPOP", "none", 30))) for _ in range(5)]
            for _ in range(turns):
                await asyncio.sleep(0)
            for call in calls:
                call.cancel()
            await asyncio.wait(calls)
        echoes = asyncio.gather(*(link.run(send("ECHO", n)) for n in range(20)))
        assert list(map(int, await asyncio.wait_for(echoes, 10))) == list(range(20))
        wait_until(lambda: held(server) == 2, 10)

    link = AsyncLink(server.url, max_connections=2)
    gc.disable()
    try:
        asyncio.run(main())
    finally:
        gc.enable()


def test_an_async_client_serves_one_loop_after_another_and_several_at_once(server):
    async def write():
        receipts = await asyncio.gather(*(client.increment("a", "x") for _ in range(10)))
        return [receipt.version for receipt in receipts]

    client, before = AsyncClient(server.url, max_connections=2, retry=0), opened(server)
    versions = [asyncio.run(write()) for _ in range(3)]
    with ThreadPoolExecutor(3) as threads:
        versions += threads.map(lambda _: asyncio.run(write()), range(3))
    assert sorted(version for some in versions for version in some) == list(range(1, 61))
    assert opened(server) - before == 2 * 6
    wait_until(lambda: held(server) == 0, 10)


_LOOPS = """
import asyncio, gc, sys, uvloop
from gpucf import AsyncClient

async def drop_one():
    await AsyncClient(sys.argv[1]).settings()

kept = AsyncClient(sys.argv[1])
for run in (asyncio.run, uvloop.run) * 2:
    run(kept.settings())
    run(AsyncClient(sys.argv[1]).settings())
    run(drop_one())
    gc.collect()
asyncio.run(kept.close())
"""


def test_loops_that_end_leave_no_warning(server):
    command = [sys.executable, "-X", "dev", "-c", _LOOPS, server.url]
    ran = subprocess.run(command, capture_output=True, text=True)
    assert (ran.returncode, ran.stderr) == (0, "")


_FORKING = """
import asyncio, atexit, os, signal, sys, threading
from gpucf.store.link import AsyncLink, Link
from gpucf.store.operations import send

signal.alarm(30)
link, later = Link(sys.argv[1], 0, 2), AsyncLink(sys.argv[1], 0, 2)
def ids():
    assert asyncio.run(later.run(send("PING")))
    return {link.run(send("CLIENT", "ID"))}

threading.Thread(target=link.run, args=[send("BLPOP", "none", 0)], daemon=True).start()
while b"blocked_clients:1" not in link.run(send("INFO", "clients")):
    pass
atexit.register(lambda: print(link.run(send("PING")).decode(), flush=True))
parents = ids()
if os.fork():
    assert os.wait()[1] == 0 and ids() == parents
else:
    assert not ids() & parents
    link.close()
"""


def test_a_forked_child_has_connections_of_its_own_also_while_it_exits(server):
    ran = subprocess.check_output([sys.executable, "-c", _FORKING, server.url])
    assert ran.split() == [b"PONG", b"PONG"]
