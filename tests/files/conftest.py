import pytest

from gpucf.files import ReadOptions, read_ratings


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
    return lambda content, **options: read_ratings(saved(content), ReadOptions(**options))


@pytest.fixture
def rows(read):
    return lambda content, **options: list(read(content, **options).ratings)
