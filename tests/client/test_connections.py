"""Passwords, ACL users, TLS, and servers in cluster mode."""

import asyncio
import logging
import traceback
from functools import partial

import pytest

from gpucf import AsyncClient, Client, GpucfError, InvalidInput, ServerUnreachable, UnsafeServer
from gpucf_workers.worker import Worker
from gpucf_workers.worker_options import WorkerOptions
from tests.oracle import EXAMPLE
from tests.sentinel import Node, make_certificate
from tests.services import Server, free_port, work_off

SECRET = "hunter2"
# As in docs/operations.md.
ACL = "~gpucf:* ~rq:* +@read +@write +@scripting +@transaction +@connection -@dangerous +info +time"


def assert_serves(url, caplog):
    async def ask():
        async with AsyncClient(url) as later:
            return (await later.similar_users("Bob")).ids

    with Client(url) as client, caplog.at_level(logging.DEBUG):
        client.replace_all(EXAMPLE)
        client.schedule(every="1h")
        receipt, job = client.hide_item("Up"), client.recompute()
        work_off(url)
        assert job.result(0).version == 2
        assert asyncio.run(ask()) == ["Alice"]
        status = client.status()
    assert status.server.software
    assert not status.failures
    shown = [client, vars(client), receipt, job, status, Worker(url, WorkerOptions()), caplog.text]
    assert SECRET not in repr(shown)


def test_a_password(caplog):
    with Server("--requirepass", f"{SECRET}/@") as server:
        assert_serves(f"unix://:{SECRET}%2F%40@{server.socket}", caplog)


def test_an_acl_user_with_the_documented_rule(server, caplog):
    server.redis.execute_command("ACL", "SETUSER", "gpucf", "on", f">{SECRET}", *ACL.split())
    assert_serves(f"unix://gpucf:{SECRET}@{server.socket}", caplog)
    assert not server.redis.acl_log()
    assert not [key for key in server.redis.keys("*") if SECRET.encode() in server.redis.dump(key)]


def test_tls_checks_the_certificate(tmp_path, caplog):
    key, certificate = make_certificate(tmp_path)
    with Node(password=SECRET, tls=(key, certificate)) as server:
        url = f"rediss://:{SECRET}@127.0.0.1:{server.port}"
        with pytest.raises(ServerUnreachable, match="certificate verify failed"):
            Client(url, retry=0).status()
        assert_serves(f"{url}?ssl_ca_certs={certificate}", caplog)


@pytest.mark.parametrize(
    ("arguments", "url", "error"),
    [
        (["--requirepass", "other"], "unix://:{secret}@{socket}", ServerUnreachable),
        (["--requirepass", SECRET], "unix://{socket}", ServerUnreachable),
        ([], "unix://:{secret}@{socket}", ServerUnreachable),
        (["--rename-command", "AUTH", ""], "unix://:{secret}@{socket}", ServerUnreachable),
        ([], "unix://:{secret}@{socket}.gone", ServerUnreachable),
        ([], "unix://:a/{secret}@{socket}", InvalidInput),
        ([], "unix://:{secret}@{socket}?colour=red", InvalidInput),
        ([], "socket://:{secret}@{socket}", InvalidInput),
    ],
)
def test_no_error_shows_the_password(arguments, url, error):
    async def ask(url):
        await AsyncClient(url, retry=0).status()

    with Server(*arguments) as server:
        url = url.format(secret=SECRET, socket=server.socket)
        for call in (lambda: Client(url, retry=0).rate("a", "x", 1), lambda: asyncio.run(ask(url))):
            with pytest.raises(GpucfError) as caught:
                call()
            assert type(caught.value) is error
            assert SECRET not in "".join(traceback.format_exception(caught.value))


def test_an_apps_own_url_options_do_not_change_the_replies(server):
    with Client(f"{server.url}?decode_responses=True&protocol=3&db=2") as client:
        assert client.rate_many(EXAMPLE).version == client.status().version == 1
    assert list(server.redis.info("keyspace")) == ["db2"]


@pytest.mark.parametrize("has_slots", [False, True])
def test_a_cluster_is_refused_on_every_call(has_slots):
    port = str(free_port() - 10_000)  # the cluster's bus takes the free one
    with Node(
        "--port", port, "--cluster-enabled", "yes", "--rename-command", "HELLO", ""
    ) as server:
        if has_slots:
            server.redis.execute_command("CLUSTER", "ADDSLOTS", *range(16384))
        server.redis.execute_command("ACL", "SETUSER", "plain", "on", ">x", *ACL.split(), "-info")
        for url in (server.url, f"{server.url}?db=1", f"unix://plain:x@{server.socket}"):
            client = Client(url)
            for call in (
                partial(client.rate, "a", "x", 1),
                partial(client.cached.recommend, "a"),
                client.status,
                partial(asyncio.run, AsyncClient(url).status()),
                partial(work_off, url),
            ):
                with pytest.raises(UnsafeServer, match="cluster mode"):
                    call()
        assert server.redis.dbsize() == 0
