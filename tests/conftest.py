import os
import uuid
from pathlib import Path

import pytest
import torch
from hypothesis import HealthCheck, settings

from gpucf import Client
from tests.services import Server, start_worker, stop, wait_until_ready

if not torch.cuda.is_available():
    os.environ.setdefault("TRITON_INTERPRET", "1")  # read when the kernels are defined

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def real_data():
    """The folder of public rating data."""
    folder = os.environ.get("GPUCF_TEST_DATA")
    if not folder:
        pytest.skip("set GPUCF_TEST_DATA to a folder of public rating data to run this test")
    return Path(folder)


@pytest.fixture(scope="session")
def service():
    """A server with two workers, shared by all tests. Each test has a namespace of its own."""
    server = Server()
    workers = [start_worker(server.url) for _ in range(2)]
    try:
        wait_until_ready(server.url, *workers)
        yield server
    finally:
        stop(*workers)
        server.close()


@pytest.fixture
def client(service):
    with Client(service.url, uuid.uuid4().hex) as client:
        yield client


@pytest.fixture
def server():
    """An empty server for this test alone, with no worker."""
    server = Server()
    yield server
    server.close()


@pytest.fixture
def lone(server):
    """A client of `server`. `work_off` runs its jobs when the test wants them run."""
    with Client(server.url) as client:
        yield client
