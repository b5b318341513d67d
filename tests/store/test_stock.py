"""Hiding and showing many items in one write."""

import pytest

from gpucf import InvalidInput
from gpucf.limits import MAX_STOCK_CHANGE


def test_from_no_items_up_to_the_limit(lone):
    ids = [f"i{n}" for n in range(MAX_STOCK_CHANGE + 1)]
    for call in (lone.hide_items, lone.show_items):
        with pytest.raises(InvalidInput, match=r"ids.* at most 100000 items"):
            call(ids)
    assert [lone.hide_items([]).version, lone.show_items([]).version] == [1, 2]
    lone.hide_items(ids[1:])
    lone.show_items(ids[3:])
    assert lone.hidden_items() == ["i1", "i2"]
