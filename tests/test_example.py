"""The example app, started as it says, against a real service."""

import socket
import subprocess
import sys
from pathlib import Path

import httpx
import pytest

from tests.commands import environment
from tests.services import free_port, stop, wait_until

EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.fixture
def site(service, tmp_path):
    port = free_port()
    words = ["uvicorn", "--app-dir", EXAMPLES, "film_app:app", f"--port={port}"]
    env = environment(tmp_path, GPUCF_URL=service.url)
    process = subprocess.Popen([sys.executable, "-m", *words], env=env)

    def listens():
        assert process.poll() is None
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    try:
        wait_until(listens)
        with httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=60) as site:
            yield site
    finally:
        stop(process)


def test_the_film_app(site, client):
    films = client.in_namespace("film-app")
    films.rate_many([("ann", "1", 5), ("ann", "2", 5), ("bob", "1", 5), ("cy", "3", 4)])
    films.describe_items([("1", "Alien"), ("2", "Heat"), ("3", "Up")])

    assert site.get("/users/bob/home").json()[0] == "Heat"
    assert site.get("/users/newcomer/home").json()[0] == "Alien"
    assert site.get("/films/1/similar").json() == ["Heat"]
    assert site.put("/users/bob/ratings/2?stars=4").status_code == 204
    assert "Heat" not in site.get("/users/bob/home").json()
    assert site.get("/films/404/similar").status_code == 404
    assert site.put("/users/bob/ratings/2?stars=nan").status_code == 422
