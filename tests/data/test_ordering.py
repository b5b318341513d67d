"""The short cuts that put ids and ratings in order."""

import numpy as np
import pytest

from gpucf.data.blocks import ROWS_PER_BLOCK
from gpucf.data.numbering import Numbering
from gpucf.data.scale import in_order


@pytest.mark.parametrize("count", [0, 1, 10, 11, 100, 101, 1_234])
@pytest.mark.parametrize("added", [[], ["5a"]])
def test_a_range_of_ids_is_ordered_as_text(count, added):
    numbering = Numbering(range(count))
    numbering.add(added)
    assert [numbering.names[at] for at in numbering.ascending()] == sorted(numbering.names)


@pytest.mark.parametrize("count", [0, 5, 2 * ROWS_PER_BLOCK + 1])
@pytest.mark.parametrize(("levels", "stray"), [(1, 0), (10, 0), (10, 2.5), (50, 0)])
def test_counting_levels_equals_sorting(count, levels, stray):
    values = np.random.default_rng(0).integers(levels, size=count).astype(np.float32)
    values[1:2] = stray
    assert (in_order(values) == np.sort(values)).all()
