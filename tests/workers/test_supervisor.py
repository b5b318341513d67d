import json
import socket
import sys
import urllib.request

import pytest

from gpucf import Client, InvalidInput, Unavailable
from gpucf.store.address import private_url
from gpucf.store.link import Link
from gpucf.store.submitting import BULK
from gpucf_workers import placement, server_process
from gpucf_workers.child import Child
from gpucf_workers.private_server import PrivateServer
from gpucf_workers.supervisor import Supervisor
from gpucf_workers.worker_options import WorkerOptions
from tests.commands import Up, is_gone, run_process
from tests.services import ready_workers, wait_until


def test_what_dies_is_started_again(tmp_path):
    url = private_url(tmp_path / "data")
    words = ("--workers", 1, "--lease", 600, "--backend", "torch", "--log-format", "json")
    with Up(tmp_path, *words) as up, Client(url) as client:
        up.wait_until_ready()
        client.rate_many([("a", "x", 5), ("b", "x", 5), ("b", "y", 5)]).job.result(30)
        [worker] = [child for child in up.children() if "worker" in child.cmdline()]
        [server] = set(up.children()) - {worker}

        # Claim a job in the stopped worker's name. Only the supervisor can hand it back in time.
        worker.suspend()
        job = client.recompute()
        claims = WorkerOptions(name=ready_workers(client)[0].name, lease_s=600).claims()
        assert job.id in [claimed.id for claimed in Link(url).run(claims.claim(0, [BULK], [BULK]))]
        worker.kill()
        assert job.result(60).users == 2

        client.rate("c", "x", 5)
        server.kill()
        assert client.user_ratings("c").ids == ["x"]

        children = up.children()
        assert len(children) == 2
        up.process.kill()
        if sys.platform == "linux":
            wait_until(lambda: all(map(is_gone, children)), 10)
        else:
            for child in children:
                child.kill()
    messages = [json.loads(line)["message"] for line in up.log.splitlines()]
    assert sum("starting it again" in message for message in messages) == 2


def test_an_existing_server_and_the_api(tmp_path, server):
    server.redis.config_set("requirepass", "secret")
    url = f"unix://:secret@{server.socket}"
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with Up(tmp_path, "--url", url, "--port", port, "--workers", 1, "--backend", "torch") as up:
        up.wait_until_ready()
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with opener.open(f"http://127.0.0.1:{port}/readyz") as reply:
            assert reply.status == 200
        assert len(up.children()) == 2
        assert not any("secret" in " ".join(child.cmdline()) for child in up.children())
    assert up.process.returncode == 0
    assert "secret" not in up.log
    assert not (tmp_path / "data").exists()
    with Client(url) as client:
        assert client.status().workers == []


def test_a_start_that_cannot_succeed_ends_with_its_cause(tmp_path, server):
    def failure(*words):
        result = run_process(tmp_path, "up", "--log-level", "warning", *words)
        assert result.returncode == 1
        [line] = result.stderr.splitlines()
        return line

    assert "cuda:99 is not available" in failure("--device", "cuda:99", "--workers", 1)
    server.redis.config_set("maxmemory-policy", "allkeys-lru")
    assert "noeviction" in failure("--url", server.url)


def test_a_server_that_cannot_read_its_data_says_why(tmp_path):
    (tmp_path / "appendonly.aof").write_text("not a log\n")
    server = PrivateServer(tmp_path)
    with pytest.raises(Unavailable, match=r"Redis could not start: .*append only file"):
        Supervisor(server.url, server).__enter__()
    server.close()


def test_no_server_gives_the_command_that_installs_one(tmp_path, monkeypatch):
    monkeypatch.setattr(server_process.shutil, "which", lambda name, path=None: name == "pacman")
    with pytest.raises(Unavailable, match="pacman -S valkey`"):
        PrivateServer(tmp_path)


def test_a_folder_of_other_things_keeps_its_mode(tmp_path):
    tmp_path.chmod(0o755)
    PrivateServer(tmp_path).close()
    assert tmp_path.stat().st_mode & 0o777 == 0o700
    (tmp_path / "notes.txt").touch()
    tmp_path.chmod(0o755)
    PrivateServer(tmp_path).close()
    assert tmp_path.stat().st_mode & 0o777 == 0o755
    tmp_path.chmod(0o777)
    with pytest.raises(InvalidInput, match="anyone can write"):
        PrivateServer(tmp_path)


def test_restarts_back_off(monkeypatch):
    clock, lines, pauses = [0.0], [], []
    monkeypatch.setattr(
        "gpucf_workers.child.time", type("Time", (), {"monotonic": lambda: clock[0]})
    )
    child = Child("a test", lines.append)
    for run_s in [0] * 10 + [3600]:
        child.start(["sh", "-c", "printf 'last words'; exit 3"])
        clock[0] = ended = clock[0] + run_s
        assert wait_until(child.poll) == 3
        while not child.is_due:
            clock[0] += 0.01
        pauses.append(clock[0] - ended)
    expected = [0.2, 0.4, 0.8, 1.6, 3.2, 6.4, 12.8, 25.6, 30, 30, 0.1]
    assert pauses == pytest.approx(expected, abs=0.02)
    assert lines == ["last words"] * 11


@pytest.mark.parametrize(
    ("cores", "gpus", "given", "expected"),
    [
        (2, 0, {}, "interactive auto 1, all auto 2"),
        (16, 0, {}, "interactive auto 1, all auto 15"),
        (16, 2, {}, "interactive auto 1, all auto:0 8, all auto:1 7"),
        (16, 2, {"device": "cuda"}, "interactive cuda 1, all cuda:0 8, all cuda:1 7"),
        (16, 2, {"device": "cuda:1"}, "interactive cuda:1 1, all cuda:1 15"),
        (16, 2, {"backend": "numba"}, "interactive auto 1, all auto 15"),
        (8, 2, {"workers": 3}, "all auto:0 3, all auto:1 3, all auto:0 2"),
        (1, 0, {"workers": 2}, "all auto 1, all auto 1"),
        (8, 0, {"workers": 2, "threads": 1}, "all auto 1, all auto 1"),
    ],
)
def test_placement(monkeypatch, cores, gpus, given, expected):
    monkeypatch.setattr(placement, "usable_cores", lambda: cores)
    monkeypatch.setattr(placement, "count_gpus", lambda: gpus)
    defaults = {"device": "auto", "backend": "auto", "workers": None, "threads": None}
    places = placement.places(**defaults | given)
    assert ", ".join(" ".join(map(str, place)) for place in places) == expected


def test_a_quota_limits_the_cores(tmp_path, monkeypatch):
    monkeypatch.setattr(placement, "_CPU_QUOTA", tmp_path / "cpu.max")
    unlimited = placement.usable_cores()
    for quota, expected in (("max 100000", unlimited), ("50000 100000", 1)):
        (tmp_path / "cpu.max").write_text(quota)
        assert placement.usable_cores() == expected
