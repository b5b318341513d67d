"""Callers that stall, drip, never read or never leave."""

import http.client
import json
import select
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

import httpx
import psutil
import pytest

from gpucf import Client
from tests.http.servers import serving
from tests.services import wait_until

MIB = 1 << 20
HEALTH = b"GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n"
ROWS = b'[["u", "i"]]'


def post(length, path="ratings"):
    return (
        f"POST /v1/slow/{path} HTTP/1.1\r\nHost: localhost\r\n"
        f"Content-Type: application/json\r\nContent-Length: {length}\r\n\r\n"
    ).encode()


@pytest.fixture(scope="module")
def impatient(idle_server):
    with serving(idle_server.url, read_timeout_s=1) as api:
        yield api
        assert "Traceback" not in api.log.read_text()


@pytest.fixture(scope="module")
def cramped(idle_server):
    """It takes 48 connections, and 4 MiB of bodies."""
    with serving(idle_server.url, most_files=160, max_body_mib=1) as api:
        yield api


@pytest.fixture
def connect():
    def connect(api, sent=b""):
        url = httpx.URL(api.url)
        connection = stack.enter_context(socket.create_connection((url.host, url.port), 30))
        connection.sendall(sent)
        return connection

    with ExitStack() as stack:
        yield connect


def answer(connection):
    """The status and the name of the error, if any."""
    with http.client.HTTPResponse(connection) as reply:
        reply.begin()
        document = json.load(reply)
        return reply.status, document.get("error") if reply.status >= 400 else None


def has_news(*connections, within_s=0.0):
    return select.select(connections, [], [], within_s)[0]


def drip(connection, piece):
    """Until the server answers or hangs up."""
    with suppress(ConnectionError):
        wait_until(lambda: has_news(connection, within_s=0.13) or connection.sendall(piece), 30)


def is_closed(connection):
    with suppress(ConnectionError):
        return connection.recv(1) == b""
    return True


def holds(api, connection):
    found = psutil.Process(api.process.pid).net_connections()
    return connection.getsockname() in [end.raddr for end in found]


def test_who_stalls_or_drips_is_refused_and_who_keeps_pace_is_not(impatient, connect):
    kept = connect(impatient, HEALTH)
    assert answer(kept) == (200, None)
    refused_early = connect(impatient, post(2, "nowhere"))
    assert answer(refused_early) == (404, "NotFound")
    refused_early.sendall(b"{}")
    silent, endless = connect(impatient), connect(impatient, post(MIB, "nowhere"))
    assert answer(endless) == (404, "NotFound")
    second_head = connect(impatient, HEALTH)
    answer(second_head)
    second_head.sendall(HEALTH[:-5])
    slow = {
        connect(impatient, HEALTH[:-5]): b"",
        connect(impatient, HEALTH[:-4]): b"x",
        connect(impatient): b"\r\n",
        second_head: b"",
        connect(impatient, post(8 * MIB) + b" " * 4 * MIB): b"",
        connect(impatient, post(8 * MIB) + b" " * 4 * MIB): b" ",
    }
    steady = connect(impatient, post(25 * 20_000))
    with ThreadPoolExecutor(len(slow) + 1) as threads:
        dripping = threads.map(drip, [*slow, endless], [*slow.values(), b" "])
        for part in range(25):
            steady.sendall((b"" if part else ROWS).ljust(20_000))
            time.sleep(0.1)
        list(dripping)
    assert answer(steady) == (200, None)
    assert {answer(connection) for connection in slow} == {(408, "RequestTimeout")}
    assert all(map(is_closed, [*slow, silent, endless]))
    for connection in (kept, refused_early):
        connection.sendall(HEALTH)
        assert answer(connection) == (200, None)


def test_who_never_takes_a_reply_is_dropped_and_a_slow_reader_is_not(
    impatient, idle_server, connect
):
    with Client(idle_server.url, "slow") as client:
        client.describe_items([(str(item), "t" * 500) for item in range(8000)])
    body = json.dumps({"ids": list(range(8000))}).encode()
    deaf, slow = (connect(impatient, post(len(body), "items") + body) for _ in range(2))
    assert deaf.recv(12) == b"HTTP/1.1 200"
    with http.client.HTTPResponse(slow) as reply:
        reply.begin()
        pieces = iter(lambda: time.sleep(0.04) or reply.read(1 << 16), b"")
        assert len(json.loads(b"".join(pieces))) == 8000
    wait_until(lambda: not holds(impatient, deaf), 30)


def test_endless_pipelining_is_dropped(impatient, connect):
    connection = connect(impatient)
    with suppress(ConnectionError):
        connection.sendall(HEALTH * 5000)
    wait_until(lambda: not holds(impatient, connection), 30)


def test_stalled_uploads_hold_a_bounded_total_and_let_small_writes_by(cramped, connect):
    def write(size):
        return answer(connect(cramped, post(size) + ROWS.ljust(size)))

    stalled = [connect(cramped, post(MIB) + b" " * (MIB - 1)) for _ in range(7)]
    wait_until(lambda: len(has_news(*stalled)) >= 3)
    assert {answer(refused) for refused in has_news(*stalled)} == {(503, "Overloaded")}
    assert write(60_000) == (200, None)
    for connection in stalled:
        connection.close()
    wait_until(lambda: write(MIB) == (200, None))
    assert {write(MIB) for _ in range(5)} == {(200, None)}


def test_unfinished_heads_hold_a_bounded_total(cramped, connect):
    heads = [connect(cramped, HEALTH[:-4] + b"x" * 1_000_000) for _ in range(36)]
    assert answer(wait_until(lambda: has_news(*heads))[0]) == (503, "Overloaded")


def test_idle_connections_make_way_and_busy_ones_do_not(cramped, connect):
    busy, idle = connect(cramped, post(len(ROWS))), []
    for _ in range(200):
        idle.append(connect(cramped, HEALTH))
        assert answer(idle[-1]) == (200, None)
    assert is_closed(idle[0])
    assert not has_news(idle[-1])
    busy.sendall(ROWS)
    assert answer(busy) == (200, None)

    waiting = post(9).replace(b"\r\n\r\n", b"\r\nExpect: 100-continue\r\n\r\n")
    statuses = [connect(cramped, waiting).recv(12)[-3:] for _ in range(50)]
    assert statuses == [b"100"] * 48 + [b"503"] * 2
