"""On a full disk nothing acknowledged is lost, cached reads go on, and all resumes by itself."""

import errno
import os
import resource
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from gpucf import Client, Overloaded
from gpucf.store.address import private_url
from gpucf_workers import disk_guard
from tests.commands import Up
from tests.oracle import EXAMPLE
from tests.services import Server, server_program, wait_until, work_off
from tests.workers.private import private


@pytest.fixture
def small_disk(tmp_path):
    mount = ["mount", "-t", "tmpfs", "-o", "size=8m,mode=700", "tmpfs", tmp_path / "data"]
    (tmp_path / "data").mkdir()
    if not shutil.which("mount") or subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("this test needs the right to mount a tmpfs")
    yield tmp_path / "data"
    subprocess.run(["umount", "--lazy", tmp_path / "data"], check=True)


def fill(disk, leaving=0):
    (disk / "filler").write_bytes(bytes(shutil.disk_usage(disk).free - leaving))


def load(client, url):
    client.rate_many(EXAMPLE)
    client.recompute()
    work_off(url)


def assert_only_reads_work(client):
    for write in (lambda: client.rate("a", "x", 1), client.recompute):
        with pytest.raises(Overloaded, match="disk of Redis is full"):
            write()
    assert client.cached.similar_users("Bob")
    [problem] = client.status().problems
    assert "disk of Redis is full" in problem


def test_writes_stop_before_the_disk_is_full(tmp_path, monkeypatch):
    def leave(mib):
        usage = shutil.disk_usage(tmp_path)._replace(total=1 << 40, free=mib << 20)
        monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
        up.tend()

    def over_quota(*_, **__):
        raise OSError(errno.EDQUOT, "over quota")

    with private(tmp_path) as up:
        load(up.client, up.server.url)
        run_id = up.redis.info()["run_id"]
        for mib in (60, 100):
            leave(mib)
            assert_only_reads_work(up.client)
        with monkeypatch.context() as patch:
            patch.setattr(disk_guard.tempfile, "TemporaryFile", over_quota)
            leave(200)
            assert_only_reads_work(up.client)
        up.tend()
        assert up.client.rate("a", "x", 1).version == 2
        assert up.redis.config_get("appendfsync") == {"appendfsync": "always"}
        assert up.redis.info()["run_id"] == run_id
        leave(0)
    with private(tmp_path) as up:
        assert up.client.status().version == 2
        assert_only_reads_work(up.client)


def test_a_write_that_outruns_the_guard(small_disk, caplog):
    rows = [(f"user {number}", "x", 1) for number in range(60_000)]
    with private(small_disk) as up:
        load(up.client, up.server.url)
        fill(small_disk, leaving=400_000)
        acknowledged = up.client.rate("a", "x", 1).version
        with pytest.raises(Overloaded, match="disk of Redis is full"):
            up.during(lambda: up.client.rate_many(rows))
        assert_only_reads_work(up.client)
        assert up.client.status().version == acknowledged
        (small_disk / "filler").unlink()
        up.until(lambda: not up.client.status().server.persistence_failing)
        assert up.client.rate_many(rows).version == acknowledged + 1
    assert caplog.text.count("Redis ended") == 1
    with private(small_disk) as up:
        assert up.client.status().version == acknowledged + 1


def test_a_disk_that_fills_to_the_last_byte_at_once(small_disk):
    def write_until_refused():
        version = 1
        with suppress(Overloaded):
            while True:
                version = up.client.increment("a", "x").version
        return version

    with private(small_disk) as up, ThreadPoolExecutor(1) as thread:
        load(up.client, up.server.url)
        fill(small_disk)
        writing = thread.submit(write_until_refused)
        wait_until(lambda: up.server.child.poll() is not None)
        up.until(writing.done)
        assert up.client.status().version == writing.result()
        assert_only_reads_work(up.client)


def test_keys_that_expire_do_not_end_the_server(small_disk, caplog):
    with private(small_disk) as up:
        load(up.client, up.server.url)
        up.redis.set("long" * 5000, 1, px=700)
        fill(small_disk)
        up.until(lambda: up.redis.info()["aof_last_write_status"] == "err")
        assert_only_reads_work(up.client)
        (small_disk / "filler").unlink()
        up.until(lambda: not up.client.status().server.persistence_failing)
        assert up.client.rate("a", "x", 1).version == 2
    assert "Redis ended" not in caplog.text


def test_up_starts_on_a_full_disk(tmp_path, small_disk):
    with private(small_disk) as before:
        load(before.client, before.server.url)
    fill(small_disk)
    program = shutil.which(server_program())
    (tmp_path / "redis-server").symlink_to(program)  # no other may be able to read the files
    path = f"{tmp_path}{os.pathsep}{os.environ['PATH']}"
    words = ("--workers", 1, "--backend", "torch")
    with Up(tmp_path, *words, PATH=path) as up, Client(private_url(small_disk)) as client:
        wait_until(lambda: "a worker ended" in up.log)
        assert_only_reads_work(client)
        (small_disk / "filler").unlink()
        up.wait_until_ready()
        client.rate("a", "x", 1).job.result(60)


@pytest.mark.skipif(sys.platform != "linux", reason="this test needs prlimit")
@pytest.mark.parametrize("arguments", [("--appendonly", "yes"), ("--save", "3600", "1")])
def test_a_server_of_ones_own_that_cannot_write(arguments):
    with Server(*arguments) as server, Client(server.url, retry=600) as client:
        server.kill()
        # A signal that is blocked stays so in a child. Writes past the limit then only fail.
        before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGXFSZ])
        server.start()
        signal.pthread_sigmask(signal.SIG_SETMASK, before)
        load(client, server.url)

        def limit_files_to(size):
            resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (size, -1))
            if "--save" in arguments:
                server.redis.bgsave()
            elif size == 0:
                server.redis.set("key", "value")
            wait_until(lambda: client.status().server.persistence_failing == (size == 0))

        limit_files_to(0)
        assert_only_reads_work(client)
        limit_files_to(resource.RLIM_INFINITY)
        assert client.rate("a", "x", 1).version == 2
