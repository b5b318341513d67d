"""A data folder and saved models that the release of format 1 itself wrote."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from pytest import approx

from gpucf import Client, Recommender
from gpucf.kernels.choose import choose_backend
from gpucf.store.keys import Namespace
from gpucf.store.link import Link
from gpucf_workers.replica import Replica
from tests.services import DURABLE, Server, work_off

ROOT = Path(__file__).parents[2]
RELEASE = "f8e2530"
STARS = [(f"new{n}", f"i{n % 80}", n % 3 + 3) for n in range(5000)]


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    """The server, started again on its folder; the saved models' folder; the release's answers."""
    folder = tmp_path_factory.mktemp("released")
    source = subprocess.run(["git", "archive", RELEASE], cwd=ROOT, capture_output=True)
    if source.returncode:
        pytest.skip(f"this needs a git clone that holds the commit {RELEASE}")
    subprocess.run(["tar", "-x"], input=source.stdout, cwd=folder, check=True)
    with Server(*DURABLE) as server:
        script = [sys.executable, ROOT / "tests/fixtures/written_by_release.py", server.url, folder]
        paths = {"PYTHONPATH": f"{folder}:{folder}/workers"}
        expected = json.loads(subprocess.check_output(script, env=os.environ | paths))
        assert server.redis.hget("gpucf:ns:plays:meta", "format") == b"1"
        server.kill()
        server.start()
        yield server, folder, expected


def assert_reads_as(model, expected):
    assert [list(row) for row in sorted(model.ratings())] == expected["ratings"]
    assert model.feedback == expected["feedback"]
    assert model.recommend("late").scores == approx(expected["scores"], rel=1e-4)


def copy_of(server, name):
    replica = Replica(Link(server.url), choose_backend("cpu"), Namespace(name))
    replica.catch_up()
    return Recommender.of_model(replica.model)


def test_saved_models_keep_their_ratings_meaning_and_answers(released):
    _, folder, expected = released
    assert {found["feedback"] for found in expected.values()} == {"explicit", "implicit"}
    for name, found in expected.items():
        assert_reads_as(Recommender.load(folder / f"{name}.gpucf"), found)


def test_a_data_folder_does_too_whether_a_client_or_a_worker_comes_first(released):
    server, _, expected = released
    client = Client(server.url)
    for name in list(expected)[2:6]:
        client.in_namespace(name).show_item("i1")
    work_off(server.url)
    assert not client.status().failures
    for name, found in expected.items():
        space = client.in_namespace(name)
        assert space.job(found["job"]).result(0).scores == approx(found["scores"], rel=1e-4)
        assert_reads_as(copy_of(server, name), found)
        space.recompute()
        work_off(server.url)
        assert_reads_as(copy_of(server, name), found)
        space.rate_many(STARS)
        assert space.status().feedback == copy_of(server, name).feedback == found["feedback"]
