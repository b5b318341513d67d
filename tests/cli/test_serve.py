import json
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor

import httpx
import psutil
import pytest

from gpucf.cli.menu import program
from tests.http.servers import SERVE, environment, serving
from tests.services import wait_until


def test_another_address_without_a_token_is_refused(monkeypatch, capsys):
    monkeypatch.setattr("gpucf.http.server.serve", lambda *_: pytest.fail("it went on to listen"))
    monkeypatch.setenv("GPUCF_HOST", "0.0.0.0")
    monkeypatch.setenv("GPUCF_TOKEN", "")  # as Compose passes a variable that is not set
    monkeypatch.delenv("GPUCF_READ_TOKEN", raising=False)
    with pytest.raises(SystemExit, match="1"):
        program()(["serve"])
    assert "needs a token" in capsys.readouterr().err


def test_a_server_from_start_to_stop(server, lone):
    job = lone.rate("u", "i", 1).job
    with serving(server.url, log_format="json") as api:
        url, process = httpx.URL(api.url), psutil.Process(api.process.pid)
        assert httpx.post(f"{url}/v1/default/ratings", json=[["v", "i"]]).json()["version"] == 2
        httpx.get(f"{url}/openapi.json", timeout=30).raise_for_status()
        listening = [c.laddr for c in process.net_connections() if c.status == "LISTEN"]
        assert listening == [("127.0.0.1", url.port)]
        if psutil.LINUX:
            assert not any("libtorch" in region.path for region in process.memory_maps())

        with socket.create_connection((url.host, url.port)) as raw, pytest.raises(ConnectionError):
            raw.sendall(b"GET / HTTP/1.1\r\nEndless: " + b"x" * (64 << 20))

        variables = environment(url=server.url, port=url.port)
        second = subprocess.run(SERVE, env=variables, capture_output=True, text=True, timeout=60)
        assert second.returncode == 1
        [complaint] = second.stderr.splitlines()
        assert f"cannot listen on 127.0.0.1:{url.port}" in complaint

        with ThreadPoolExecutor() as threads:
            in_flight = threads.submit(httpx.get, f"{url}/v1/default/job?id={job.id}&wait=1")
            wait_until(lambda: server.redis.info("clients")["blocked_clients"])
            api.process.terminate()
        assert in_flight.result().json()["status"] == "queued"
        assert api.process.wait(20) == 0
        assert {json.loads(line)["level"] for line in api.log.read_text().splitlines()} == {"info"}
