import os

import pytest

from tests.commands import Commands

EXAMPLE = """\
,Batman,X-Men,Star Wars,Notebook,Titanic
Alice,5,4.5,5,2,1
Bob,4.5,4,,2,2
Carol,2,3,1,5,5
"""


@pytest.fixture(autouse=True)
def no_real_service(monkeypatch, tmp_path):
    for name in list(os.environ):
        if name.startswith("GPUCF_") and not name.startswith("GPUCF_TEST_"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("GPUCF_DATA_DIR", str(tmp_path / "data"))


@pytest.fixture
def example(tmp_path):
    """The words that name the worked example's file."""
    path = tmp_path / "example.csv"
    path.write_text(EXAMPLE)
    return (path, "--wide")


@pytest.fixture
def offline():
    return Commands()


@pytest.fixture
def gpucf(service, client):
    """Commands on the namespace of `client`."""
    return Commands(GPUCF_URL=service.url, GPUCF_NAMESPACE=client.namespace)


@pytest.fixture
def workerless(server):
    """Commands on the server of `lone`."""
    return Commands(GPUCF_URL=server.url)
