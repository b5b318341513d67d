"""The example app, started as it says, against a real service."""

import socket
import subprocess
import sys
from pathlib import Path

import httpx
import pytest

from gpucf import Client
from tests.commands import environment
from tests.services import free_port, stop, wait_until

EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.fixture
def site(service, tmp_path):
    port = free_port()
    with Client(service.url, "shop") as client:
        client.rate_many(EXAMPLES / "orders.csv", items=EXAMPLES / "products.csv")
        client.hide_items(["POST"])
        client.recompute().result()
    words = ["uvicorn", "--app-dir", EXAMPLES, "shop:app", f"--port={port}"]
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


def test_the_shop(site):
    def get(path, **params):
        return site.get(path, params=params).raise_for_status().json()

    def ids(shelf):
        assert all(entry["title"] for entry in shelf)
        return [entry["id"] for entry in shelf]

    home = get("/home", shopper="visitor")
    assert len(ids(home["for you"])) == 4
    assert (ids(home["buy again"]), ids(home["new in"])) == ([], ["T5"])
    assert ids(get("/products/C2", shopper="visitor"))[0][0] == "C"
    assert sorted(ids(get("/search", text="espresso", shopper="visitor"))) == ["C1", "C4"]
    assert ids(get("/cart", products=["B1", "B2"]))[0] == "B3"

    site.post("/login", params={"visitor": "visitor", "customer": "200"}).raise_for_status()
    for _ in range(2):
        site.put("/orders/1?shopper=200", json={"C1": 2}).raise_for_status()
    assert ids(get("/home", shopper="200")["buy again"]) == ["C1", "C2"]
    assert get("/home", shopper="visitor")["buy again"] == []

    site.put("/stock", json={"C1": 0, "C2": 5}).raise_for_status()
    assert ids(get("/search", text="espresso", shopper="200")) == ["C4"]
    assert len(ids(get("/campaigns/C3")["200"])) == 2
    assert ids(get("/products/T5", shopper="200"))[0][0] == "T"
    assert site.get("/products/nothing?shopper=200").status_code == 404
    assert site.get("/home?shopper=").status_code == 422
