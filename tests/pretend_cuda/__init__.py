"""Two pretend CUDA devices, so that the code which only CUDA reaches runs without a GPU.

    with pretend_cuda():
        recommender = Recommender(ratings, "cuda:1")
        with counting() as counts:
            recommender.recommend("ann")
    assert counts.operations <= 60, counts

`pytest -p tests.pretend_cuda.everywhere` runs any tests as if the machine had these devices.

Every torch operation is checked as CUDA would check it, counted, and run on the CPU. Triton kernels
run in the interpreter. Programs and atomic additions go in random order, and `empty` holds rubbish.
Timing, concurrency, a GPU's rounding and its memory limit are not modelled, nor which operations
CUDA lacks, bar integer matrix products. It relies on the internals of the pinned torch and Triton.
"""

from tests.pretend_cuda.counts import Counts, counting
from tests.pretend_cuda.runtime import FREE_BYTES, pretend_cuda

__all__ = ["FREE_BYTES", "Counts", "counting", "pretend_cuda"]
