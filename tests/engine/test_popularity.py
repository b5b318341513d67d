"""The popular items that are kept between writes."""

import pytest

from gpucf import Recommender
from gpucf.engine import popularity

# Item n has n + 1 users. There are too many ratings for a write to cause a refit.
ROWS = [(f"u{user}", f"i{item}", 1) for item in range(60) for user in range(item + 1)]


@pytest.fixture(params=["user", "auto"])
def model(request, monkeypatch):
    monkeypatch.setattr(popularity, "_KEPT", 5)
    return Recommender(ROWS, feedback="implicit", recommend={"method": request.param})


def test_a_filter_or_a_long_list_reaches_past_them(model):
    assert model.recommend("new", 3, only=["i2", "i9", "i58"]).ids == ["i58", "i9", "i2"]
    assert model.recommend("new", 7).ids == [f"i{item}" for item in range(59, 52, -1)]


def test_they_follow_a_write(model):
    assert model.recommend("new", 2).ids == ["i59", "i58"]
    model.delete_item("i59")
    assert model.recommend("new", 2).ids == ["i58", "i57"]
