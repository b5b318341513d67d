import threading

import pytest
import torch

from gpucf.data.blocks import in_parallel


@pytest.mark.parametrize("threads", [1, 3])
def test_pieces_go_on_as_many_threads_as_torch_has(monkeypatch, threads):
    monkeypatch.setattr(torch, "get_num_threads", lambda: threads)
    together, used = threading.Barrier(threads, timeout=20), set()

    def double(number):
        used.add(threading.get_ident())
        together.wait()
        return 2 * number

    assert in_parallel(double, range(12)) == list(range(0, 24, 2))
    assert len(used) == threads
