import pytest
import torch

from gpucf.kernels.tiling import SMALLEST_BUDGET, in_tiles, spans


def test_spans_fit_the_budget_or_hold_one_element():
    found = spans(torch.tensor([4, 6, 0, 1, 30, 5, 5]), 10)
    assert [(span.start, span.stop) for span in found] == [(0, 3), (3, 4), (4, 5), (5, 7)]


def test_running_out_of_memory_shrinks_the_tile_and_goes_on():
    done = []

    def work(span, budget):
        if done and span.stop - span.start > 1:
            raise torch.OutOfMemoryError
        done.append((span.start, span.stop))

    in_tiles(torch.full((7,), SMALLEST_BUDGET), 4 * SMALLEST_BUDGET, work)
    assert done == [(0, 4), (4, 5), (5, 6), (6, 7)]


def test_gives_up_when_nothing_fits():
    def work(span, budget):
        raise torch.OutOfMemoryError

    with pytest.raises(torch.OutOfMemoryError):
        in_tiles(torch.tensor([1, 1]), 1 << 40, work)
