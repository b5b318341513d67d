import pytest

from gpucf_workers import planning
from tests.faults import many_cuts
from tests.services import fork_worker


@pytest.fixture
def fork(server):
    """Start workers on `server`. Those still there at the end are killed."""
    started = []

    def fork(prelude="", **options):
        started.append(fork_worker(server.url, prelude, **options))
        return started[-1]

    yield fork
    for process in started:
        process.kill()
        process.join()


@pytest.fixture
def many_shards(monkeypatch):
    monkeypatch.setattr(planning, "cuts", many_cuts)
