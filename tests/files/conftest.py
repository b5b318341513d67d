import pytest

from gpucf.files import read_ratings
from gpucf.files.read_options import Flags


@pytest.fixture
def saved(tmp_path):
    """Writes text or bytes, exactly as given, and returns the path."""

    def save(content, name="data"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


@pytest.fixture
def read(saved):
    """Reads as the command line does, so that advice names flags."""
    return lambda content, **options: read_ratings(saved(content), Flags(**options))


@pytest.fixture
def rows(read):
    return lambda content, **options: list(read(content, **options).ratings)
