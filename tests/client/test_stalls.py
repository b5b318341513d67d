"""A server that is silent, slow, or turned into a replica."""

import asyncio
import itertools
import signal
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import pytest

from gpucf import AsyncClient, Client, ServerUnreachable
from gpucf.store import faults
from gpucf.store.link import AsyncLink, Link
from gpucf.store.operations import send
from tests.services import wait_until


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(faults, "_BUSY_S", 0.3)


@pytest.fixture(params=["blocking", "asyncio"])
def runner(request):
    """Makes a link, as a function that runs one command."""

    def runner(url, retry_s):
        if request.param == "blocking":
            link = Link(url, retry_s)
            return lambda *command: link.run(send(*command))
        later = AsyncLink(url, retry_s)
        return lambda *command: asyncio.run(later.run(send(*command)))

    return runner


@contextmanager
def relay(server, before_piece):
    """A TCP address for the server. `before_piece` gets the number of the connection."""

    def copy(source, sink, number):
        with suppress(OSError), source:
            while piece := source.recv(1 << 16):
                before_piece(number)
                sink.sendall(piece)

    def accept():
        with suppress(OSError):
            for number in range(100):
                near, far = listener.accept()[0], socket.socket(socket.AF_UNIX)
                far.connect(str(server.socket))
                for ends in ((near, far), (far, near)):
                    threading.Thread(target=copy, args=(*ends, number), daemon=True).start()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 16)
        threading.Thread(target=accept, daemon=True).start()
        yield f"redis://127.0.0.1:{listener.getsockname()[1]}"
        listener.shutdown(socket.SHUT_RDWR)


def test_a_stalled_server_fails_every_call_within_retry(server, impatient):
    async def main():
        job = (await later.rate("a", "x", 1)).job
        client.settings()
        server.process.send_signal(signal.SIGSTOP)
        started = time.monotonic()
        calls = [later.settings() for _ in range(100)] + [job.result(0.1) for _ in range(10)]
        calls.append(asyncio.to_thread(client.settings))
        calls.append(asyncio.to_thread(Client(server.url, retry=0.7).settings))
        calls.append(AsyncLink(server.url, 0.7).run(send("PING")))
        calls.append(asyncio.to_thread(uploading.run, send("SET", "key", bytes(4 << 20))))
        errors = await asyncio.gather(*calls, return_exceptions=True)
        assert 0.7 <= time.monotonic() - started < 4
        assert {(type(e), "does not answer" in str(e)) for e in errors} == {
            (ServerUnreachable, True)
        }
        server.process.send_signal(signal.SIGCONT)
        assert (await later.status()).version == client.status().version == 1

    later = AsyncClient(server.url, retry=0.7, max_connections=2)
    client, uploading = Client(server.url, retry=0.7), Link(server.url, 0.7)
    uploading.run(send("PING"))
    asyncio.run(main())


def test_a_busy_server_is_waited_for_even_with_no_retry(server):
    server.redis.client_pause(500)
    assert Client(server.url, retry=0).rate("a", "x", 1).version == 1


def test_a_blocking_command_gets_the_time_it_asked_for(server, impatient):
    async def main():
        reads = send("BLPOP", "none", 0.5), send("XREAD", "BLOCK", 500, "STREAMS", "none", 0)
        return await asyncio.gather(*map(AsyncLink(server.url, 0).run, reads))

    assert asyncio.run(main()) == [None, None]


def test_a_loop_that_is_held_up_does_not_blame_the_server(server, impatient):
    async def main():
        calls = asyncio.gather(*(link.run(send("PING")) for _ in range(5)))
        await asyncio.sleep(0)
        time.sleep(0.4)
        return await calls

    link = AsyncLink(server.url, 0, max_connections=1)
    asyncio.run(link.run(send("PING")))
    assert asyncio.run(main()) == [b"PONG"] * 5


def test_a_connection_that_has_gone_dark_is_replaced(server, impatient):
    dark, ended = set(), threading.Event()
    with relay(server, lambda number: number in dark and ended.wait()) as url:
        link = Link(url, retry_s=1)
        link.run(send("PING"))
        dark.add(0)
        assert link.run(send("PING")) == b"PONG"
        ended.set()


def test_slow_transfers_that_progress_are_not_cut_off(server, impatient, runner):
    value = bytes(range(256)) * (8 << 10)
    with relay(server, lambda _: time.sleep(0.015)) as url:  # over 0.45 s each way
        run = runner(url, retry_s=0)
        run("SET", "key", bytearray(value))
        assert run("GET", "key") == value


def test_a_reply_that_stops_halfway_fails(server, impatient, runner):
    pieces, ended = itertools.count(), threading.Event()
    server.redis.set("key", bytes(4 << 20))
    with relay(server, lambda _: next(pieces) > 10 and ended.wait()) as url:
        with pytest.raises(ServerUnreachable, match="does not answer"):
            runner(url, retry_s=1)("GET", "key")
        ended.set()


def test_a_connection_that_the_server_closed_meanwhile_costs_no_retry(server, runner):
    run = runner(server.url, retry_s=0)
    server.redis.client_kill_filter(_id=run("CLIENT", "ID"))
    assert run("PING") == b"PONG"


def test_a_waiting_call_that_a_failover_unblocks_goes_on(server, runner):
    run = runner(server.url, retry_s=15)
    with socket.create_server(("127.0.0.1", 0)) as silent_primary, ThreadPoolExecutor() as threads:
        reading = threads.submit(run, "XREAD", "BLOCK", 30_000, "STREAMS", "key", 0)
        wait_until(lambda: server.redis.info("clients")["blocked_clients"])
        server.redis.replicaof(*silent_primary.getsockname())
        server.redis.replicaof("NO", "ONE")
        server.redis.xadd("key", {"a": 1})
        assert reading.result(10)[0][0] == b"key"
    assert "errorstat_UNBLOCKED" in server.redis.info("errorstats")
