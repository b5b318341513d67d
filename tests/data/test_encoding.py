import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpucf.data import blocks
from gpucf.data.encoding import decode, encode
from gpucf.data.interactions import Interactions
from gpucf.data.records import pairs_of, stable_order
from gpucf.data.times import NO_TIME, SECOND
from gpucf.writes import Write


def spread(numbers, dtype, step):
    columns = st.lists(numbers, max_size=6).map(lambda some: np.array(some * 30, dtype))
    return columns | columns.map(lambda some: np.where(some == NO_TIME, some, some // step * step))


TIMES = st.integers(-(2**55), 2**57) | st.integers(0, 2**33) | st.just(int(NO_TIME))
COLUMNS = st.one_of(
    spread(TIMES, np.int64, SECOND),
    spread(TIMES, np.int64, 1000),
    spread(st.integers(-1, 2**31 - 1) | st.integers(-1, 70_000), np.int32, 1),
    spread(st.floats(-(2.0**39), 2.0**39, width=32) | st.integers(-9, 9), np.float32, 0.5),
    st.lists(st.booleans()).map(lambda some: np.array(some, bool)),
)


@given(st.lists(COLUMNS, min_size=1, max_size=4))
def test_any_columns_come_back_the_same(columns):
    named = {str(at): column for at, column in enumerate(columns)}
    with pytest.MonkeyPatch.context() as patched:
        patched.setattr(blocks, "ROWS_PER_BLOCK", 50)
        layout, pieces = encode({**named, "ids": ["é", "7"], "absent": None})
        found, rest = decode(layout, memoryview(b"".join(pieces) + b"!"))
    assert (found.pop("ids"), bytes(rest), found.keys()) == (["é", "7"], b"!", named.keys())
    for name, column in named.items():
        np.testing.assert_array_equal(found[name], column, strict=True)


def test_an_event_takes_under_16_bytes_even_in_a_large_shop_with_years_of_microseconds():
    rng, rows = np.random.default_rng(0), 10_000
    codes = [rng.integers(top, size=rows, dtype=np.int32) for top in (10**7, 10**6, 9)]
    amounts = rng.integers(-20, 100, rows).astype(np.float32)
    times = rng.integers(1_500_000_000 * SECOND, 1_800_000_000 * SECOND, rows)
    events = Interactions([], [], *codes[:2], amounts, times, [], codes[2], amounts > 9)
    assert sum(map(len, Write("replace", events).pack())) < 16 * rows


@pytest.mark.parametrize("ids", [3, 1000, 2**31 - 1])
def test_many_pairs_are_ordered_stably_however_wide_they_are(ids):
    pairs = pairs_of(*np.random.default_rng(0).integers(ids, size=(2, 140_000), dtype=np.int32))
    np.testing.assert_array_equal(stable_order(pairs), pairs.argsort(kind="stable"))
