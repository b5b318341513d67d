"""Real processes, from `gpucf up` to a recommendation that reflects a new rating."""

import json
import os
import signal
import stat

import numpy as np
import redis

from gpucf.cli.demo import generated_ratings
from tests.commands import Commands, Up, is_gone, run_process


def test_the_main_job(tmp_path, example):
    for name in ("workers.py", "redis.py", "gpucf.py"):
        (tmp_path / name).write_text("raise SystemExit('a module of the current folder ran')")

    def gpucf(*words):
        result = run_process(tmp_path, *words, "--json")
        assert result.returncode == 0, result.stderr
        return json.loads(result.stdout)

    with Up(tmp_path) as up:  # nothing waits for it
        gpucf("load", *example)
        gpucf("recompute")
        [before] = gpucf("recommend", "Bob")
        assert before["cached"]
        assert [entry["id"] for entry in before["entries"]] == ["Star Wars"]
        gpucf("rate", "Bob", "Star Wars", 5)
        assert gpucf("recommend", "Bob")[0]["entries"] == []

        up.wait_until_ready()
        status = Commands().json("status")
        assert (status["problems"], status["warnings"]) == ([], [])
        assert ["gpucf-interactive"] in [worker["queues"] for worker in status["workers"]]
        data = tmp_path / "data"
        assert all(
            stat.S_IMODE(path.stat().st_mode) & 0o077 == 0 for path in [data, *data.rglob("*")]
        )
        with redis.Redis(unix_socket_path=str(data / "redis.sock")) as server:
            found = server.config_get("*")
        assert (found["port"], found["appendfsync"]) == ("0", "always")
        assert "already running" in Commands().error("up", "--log-level", "error")

        children = up.children()
        os.killpg(up.process.pid, signal.SIGINT)  # as a terminal sends Ctrl-C
        assert up.process.wait(60) == 0
        assert all(map(is_gone, children))
        assert up.log.count(" stopped\n") == len(status["workers"]) + 1
        assert "WARNING" not in up.log

    with Up(tmp_path, "--workers", 1) as up:
        assert gpucf("rate", "Dan", "Batman", 1)["version"] == 3
        assert "Bob,Star Wars,5,20" in Commands()("export", "ratings")
    assert up.process.returncode == 0


def test_the_demo(tmp_path, example):
    scratch = tmp_path / "scratch"
    scratch.mkdir()
    elsewhere = f"unix://{tmp_path}/absent.sock"
    result = run_process(tmp_path, "demo", *example, TMPDIR=str(scratch), GPUCF_URL=elsewhere)
    assert (result.returncode, result.stderr) == (0, "")
    for part in ("similarity 0.873", "4.625", "for Dan: Titanic", "14 ratings", "milliseconds"):
        assert part in result.stdout
    assert "a grinder, because you bought coffee beans" in result.stdout
    assert not list(scratch.glob("gpucf-*"))


def test_the_demo_generates_a_million_distinct_ratings():
    ratings = generated_ratings()
    pairs = ratings.user_codes.astype(np.int64) * len(ratings.items) + ratings.item_codes
    assert len(np.unique(pairs)) == 1_000_000
