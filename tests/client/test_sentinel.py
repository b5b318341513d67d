"""Finding the primary through Sentinel, and following it."""

import asyncio
import signal
import traceback
from concurrent.futures import ThreadPoolExecutor
from threading import Event

import pytest
import redis

from gpucf import AsyncClient, Client, InvalidInput, ServerUnreachable
from gpucf.store.endpoint import Endpoint
from gpucf.store.link import AsyncLink, Link
from gpucf.store.operations import send
from tests.oracle import EXAMPLE
from tests.sentinel import HOST, NAME, Replicated, make_certificate
from tests.services import fork_worker, free_port, wait_until, work_off

SECRET = "hunter2"


def port_behind(link):
    return int(link.run(send("CONFIG", "GET", "port"))[1])


def test_a_writer_a_waiting_call_and_a_worker_carry_on_through_failovers():
    versions, done = [], Event()

    def count():
        while not done.wait(0.005):
            versions.append(client.increment("a", "x").version)

    def wait_for_writes():
        wanted = len(versions) + 10
        wait_until(lambda: len(versions) > wanted or writer.done())

    async def wait_for(job):
        return await (await AsyncClient(servers.url).job(job.id)).result(60)

    with Replicated() as servers, Client(servers.url) as client, ThreadPoolExecutor() as threads:
        worker = fork_worker(servers.url, queue="interactive")
        try:
            client.increment("a", "x").job.result(60)
            writer, job = threads.submit(count), client.recompute()  # which no worker serves yet
            waiting = threads.submit(job.result, 60), threads.submit(asyncio.run, wait_for(job))
            for kill in (True, False):
                wait_for_writes()
                servers.fail_over(kill)
            wait_for_writes()
            done.set()
            writer.result()
            assert versions == list(range(2, len(versions) + 2))
            assert client.submit.user_ratings("a").result(60).scores == [versions[-1]]
            work_off(servers.url)
            assert [call.result().users for call in waiting] == [1, 1]
            assert worker.is_alive()
        finally:
            done.set()
            worker.kill()
            worker.join()


def test_a_replaced_primary_is_left_while_it_still_acts_as_one():
    with Replicated() as servers, asyncio.Runner() as runner:
        link, later, old = Link(servers.url), AsyncLink(servers.url), servers.primary
        rq = redis.Redis(connection_pool=link.pool)
        ports = [
            lambda: port_behind(link),
            lambda: int(runner.run(later.run(send("CONFIG", "GET", "port")))[1]),
            lambda: rq.info()["tcp_port"],
        ]
        assert {port() for port in ports} == {old.port}
        servers.promote()
        wait_until(lambda: {port() for port in ports} == {servers.primary.port}, 2)
        assert old.redis.role()[0] == b"master"


def test_sentinels_that_are_down_stalled_or_wrong():
    with Replicated(sentinels=2, down_after_s=60) as servers:
        stalled, good = servers.sentinels
        stalled.process.send_signal(signal.SIGSTOP)
        link = Link(servers.url.replace("//", f"//{HOST}:{free_port()},"), retry_s=0)
        assert port_behind(link) == servers.primary.port

        only_good = f"redis+sentinel://{HOST}:{good.port}"
        with pytest.raises(ServerUnreachable, match="knows no primary named 'other'"):
            Client(f"{only_good}/other", retry=0).settings()

        stalled.kill()
        good.kill()
        link.close()
        assert port_behind(link) == servers.primary.port


def test_a_sentinel_that_names_a_replica_is_passed_over():
    with Replicated(sentinels=2, down_after_s=60) as servers:
        for sentinel, node in zip(
            servers.sentinels, (servers.replica, servers.primary), strict=True
        ):
            sentinel.ask("MONITOR", "split", HOST, node.port, 2)
        assert Client(servers.url.replace(NAME, "split")).rate("a", "x", 1).version == 1


def test_passwords_tls_and_a_database(tmp_path):
    secrets = {"password": SECRET, "sentinel_password": f"{SECRET}/@&"}
    with Replicated(**secrets, tls=make_certificate(tmp_path)) as servers:
        url = servers.url.replace(f"/{NAME}", f"/{NAME}/3")
        with Client(url) as client:
            client.rate_many(EXAMPLE)
        assert asyncio.run(AsyncClient(url).status()).version == 1
        assert list(servers.primary.redis.info("keyspace")) == ["db3"]
        assert redis.Redis(connection_pool=Link(url).pool).dbsize()
        for old, new, cause in [
            (f":{SECRET}@", f":{SECRET}x@", "refused the connection: invalid"),
            ("sentinel_password=", "sentinel_password=x", "refused .* sentinel_password"),
            ("ssl_ca_certs", "client_name", "certificate verify failed"),
            ("?", "?sentinel_ssl=no&", "cannot reach"),
        ]:
            link = Link(url.replace(old, new), retry_s=0)
            with pytest.raises(ServerUnreachable, match=cause) as caught:
                link.run(send("PING"))
            with pytest.raises(redis.RedisError) as also:
                redis.Redis(connection_pool=link.pool).ping()
            assert SECRET not in "".join(
                [*traceback.format_exception(caught.value), str(also.value)]
            )


def test_the_parts_of_a_url():
    found = Endpoint(
        "redis+sentinel://me:a%2Cb@one,[::1]:5,[::2]/my%20name/2?sentinel_username=you"
    )
    assert found.sentinels == [("one", 26379), ("::1", 5), ("::2", 26379)]
    assert found.primary_name == "my name"
    assert found.options == {"username": "me", "password": "a,b", "db": 2}
    assert found.sentinel_options["username"] == "you"


@pytest.mark.parametrize(
    "rest",
    [
        "one",
        "one/",
        "one,/name",
        "one:x/name",
        "one/name/x",
        "one/name?a=b",
        f":a/{SECRET}@one/name",
    ],
)
def test_a_malformed_url_is_refused(rest):
    with pytest.raises(InvalidInput, match=r"redis\+sentinel://") as caught:
        Client(f"redis+sentinel://{rest}")
    assert SECRET not in "".join(traceback.format_exception(caught.value))
