"""`gpucf up` restores a dump, and makes its files forget what Redis has forgotten."""

import os
import signal
import subprocess
import sys
import time

import pytest

from gpucf import InvalidInput
from gpucf_workers import rewriter
from tests.oracle import EXAMPLE
from tests.services import server_program, wait_until
from tests.workers.private import contents, private

SECRET = b"deleted-user-7f3a"

KILLED_AT = """
import os, pathlib, shutil, sys, unittest.mock
from gpucf_workers import private_server
folder, step, program = sys.argv[1:]
private_server.server_program = lambda: program
with unittest.mock.patch(step, lambda *_: os.kill(os.getpid(), 9)):
    private_server.PrivateServer(pathlib.Path(folder)).start()
"""


@pytest.fixture
def dump(server, lone):
    lone.rate_many(EXAMPLE)
    server.redis.save()
    return (server.folder / "dump.rdb").read_bytes()


def holders(folder):
    return [path.name for path, content in contents(folder).items() if SECRET in content]


def age(folder, hours):
    for path in (folder / rewriter.REWRITTEN, folder / rewriter.DUMP_SEEN):
        if path.exists():
            os.utime(path, (path.stat().st_mtime - hours * 3600,) * 2)


def test_a_dump_is_restored_once(tmp_path, dump):
    (tmp_path / "dump.rdb").write_bytes(dump)
    for version in (1, 2):
        with private(tmp_path) as up:
            assert up.client.status().version == version
            up.client.rate("a", "x", version)
    assert (tmp_path / "dump.rdb").read_bytes() == dump


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere the server outlives its parent")
@pytest.mark.parametrize(
    "step",
    [
        "gpucf_workers.server_process.ServerProcess.persistence",
        "pathlib.Path.rename",
        "gpucf_workers.disk_guard.DiskGuard.start_server",
    ],
)
def test_a_restore_that_was_killed_is_done_at_the_next_start(tmp_path, dump, step):
    (tmp_path / "dump.rdb").write_bytes(dump)
    killed = subprocess.run([sys.executable, "-c", KILLED_AT, tmp_path, step, server_program()])
    assert killed.returncode == -signal.SIGKILL
    with private(tmp_path) as up:
        assert up.client.status().version == 1
    assert not list(tmp_path.glob("temp-*"))


@pytest.mark.parametrize(
    "damage",
    [
        lambda dump: b"",
        lambda dump: dump[:-40],
        lambda dump: dump[:-1] + bytes([dump[-1] ^ 1]),
        lambda dump: b"REDIS9999" + dump[9:],
    ],
    ids=["empty", "cut short", "checksum", "newer"],
)
def test_a_dump_that_cannot_be_read_changes_nothing(tmp_path, dump, damage):
    (tmp_path / "dump.rdb").write_bytes(damage(dump))
    with pytest.raises(InvalidInput, match=r"cannot restore .*dump\.rdb"), private(tmp_path):
        pass
    assert contents(tmp_path) == {tmp_path / "dump.rdb": damage(dump), tmp_path / "up.lock": b""}


def test_what_left_the_keys_leaves_the_files_over_short_runs(tmp_path, caplog):
    with private(tmp_path) as up:
        up.redis.config_set("rdbcompression", "no")
        up.redis.xadd("log", {"user": SECRET})
        up.redis.xadd("log", {"user": "kept"})
        up.redis.save()
        up.redis.xtrim("log", 1, approximate=False)
        up.tend()
    assert "dump.rdb will be saved anew" in caplog.text
    for name in ("temp-12.rdb", "temp-rewriteaof-bg-12.aof", "temp-notes.rdb"):
        (tmp_path / name).write_bytes(SECRET)

    def run_briefly(hours_later):
        age(tmp_path, hours_later)
        with private(tmp_path) as up:
            up.redis.config_set("rdbcompression", "no")
            up.tend()
            assert up.redis.xlen("log") == 1
        return holders(tmp_path)

    assert len(run_briefly(4.5)) == 3  # not yet the dump, nor the append-only file
    assert sorted(run_briefly(0.6)) == ["dump.rdb", "temp-notes.rdb"]
    assert run_briefly(0) == ["temp-notes.rdb"]
    assert b"kept" in (tmp_path / "dump.rdb").read_bytes()
    rewritten_at = (tmp_path / rewriter.REWRITTEN).stat().st_mtime
    run_briefly(0)
    assert (tmp_path / rewriter.REWRITTEN).stat().st_mtime == rewritten_at > time.time() - 600


def test_trimmed_entries_leave_a_restored_stream_and_later_dumps(tmp_path, server):
    def write_and_trim(connection, key):
        connection.config_set("rdbcompression", "no")
        for user in (SECRET, "kept"):
            connection.xadd(key, {"user": user})
        connection.xtrim(key, 1, approximate=False)
        connection.save()

    write_and_trim(server.redis, "old")
    (server.folder / "dump.rdb").rename(tmp_path / "dump.rdb")
    with private(tmp_path) as up:
        up.until((tmp_path / rewriter.REWRITTEN).exists)
    assert holders(tmp_path) == ["dump.rdb"]
    with private(tmp_path) as up:
        write_and_trim(up.redis, "new")
    assert "dump.rdb" not in holders(tmp_path)


def test_a_failed_rewrite_does_not_count(tmp_path, caplog):
    with private(tmp_path) as up:
        up.redis.set("key", "value")
        up.redis.config_set("rdb-key-save-delay", 30_000_000)
        age(tmp_path, 6)
        up.tend()
        [temporary] = wait_until(lambda: list(tmp_path.glob("temp-rewriteaof-*")))
        os.kill(int(temporary.stem.rpartition("-")[2]), signal.SIGKILL)
        up.until(lambda: "cannot rewrite" in caplog.text)
    assert (tmp_path / rewriter.REWRITTEN).stat().st_mtime < time.time() - 5 * 3600


def test_a_file_that_has_doubled_is_rewritten(tmp_path, monkeypatch):
    monkeypatch.setattr(rewriter, "_SMALLEST_GROWN_BYTES", 50_000)
    with private(tmp_path) as up:
        for _ in range(10):
            up.redis.set("key", bytes(10_000))
        up.until(lambda: up.redis.info("persistence")["aof_current_size"] < 20_000)
