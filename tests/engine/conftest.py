from functools import partial

import pytest

from gpucf import Recommender


@pytest.fixture(params=["numba", "torch", "triton"])
def build(request):
    """Recommender on each back end: on the GPU where there is one, and Triton else interpreted."""
    if request.param == "triton":
        pytest.importorskip("triton")
    return partial(Recommender, backend=request.param)
