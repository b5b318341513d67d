import re

import pytest

from gpucf.kernels import choose, timing
from gpucf.kernels.cpu import NumbaBackend


@pytest.fixture(autouse=True)
def briefly_on_the_cpu(monkeypatch, no_real_service):
    monkeypatch.setattr(timing, "USERS", 300)
    monkeypatch.setenv("GPUCF_DEVICE", "cpu")


def test_a_sound_machine_needs_no_service(offline):
    report = offline("doctor")
    assert re.search(r"^gpucf \d.*, torch \d", report)
    assert re.search(r"^numba on cpu: right answers, [\d.]+ ms and [\d.]+ s$", report, re.M)
    assert "`gpucf up` is not running" in report
    assert report.endswith("no problems found\n")


def test_wrong_answers_and_an_unhealthy_service_are_problems(workerless, server, monkeypatch):
    monkeypatch.setattr(choose, "_passed", choose._passed.__wrapped__)
    monkeypatch.setattr(NumbaBackend, "lay_out", lambda *_: None)
    server.redis.config_set("requirepass", "secret")
    result = workerless.run("doctor", "--url", f"unix://:secret@{server.socket}")
    assert result.exit_code == 1
    assert "FAILS: Numba cannot run on cpu: the layout path" in result.stdout
    assert re.search(r"^server: (redis|valkey) \d", result.stdout, re.M)
    assert "numba on cpu fails; no worker serves the queue" in result.stderr
    assert "secret" not in result.output


def test_a_named_server_must_answer(offline, tmp_path):
    result = offline.run("doctor", "--url", f"unix://{tmp_path}/none.sock")
    assert result.exit_code == 1
    assert "server: FAILS: ServerUnreachable" in result.stdout
