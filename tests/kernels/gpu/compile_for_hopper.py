"""Compile, without a GPU, the kernels that the warm-up, the self-check and real work launch."""

import json

import numpy as np
import torch
import triton
from triton.backends.compiler import GPUTarget
from triton.runtime.jit import JITFunction

from gpucf.kernels import checking
from gpucf.kernels.gpu import TritonBackend, plan
from gpucf.kernels.plain import TorchBackend
from tests.kernels import cases


class AbsentHopper:
    def get_current_device(self):
        return 0

    def get_current_stream(self, device):
        return 0

    def get_current_target(self):
        return GPUTarget("cuda", 90, 32)


class CompilingBackend(TritonBackend):
    __init__ = TorchBackend.__init__


def work(backend):
    rng = np.random.default_rng(0)
    plan.STRIP_ROWS_PER_K = 0
    for height, density, k in ((17, 0.5, 1), (1500, 0.5, 16), (1500, 0.5, 700), (9000, 0.001, 5)):
        product = cases.random_cosines(rng, height, 7, density)
        for rows in (torch.arange(2)[1:], torch.arange(16), torch.arange(height)):
            backend.top_k(product, rows, cases.selection(height, k))
        backend.top_k(product, rows[:300], cases.random_selection(rng, product, k))
        backend.neighbour_sums(product, rows[:3], product.right.take(rows[:3]), k, True)


def main():
    compiled = {}

    def compile_only(kernel, grid):
        def launch(*arguments, **options):
            binary = kernel.warmup(*arguments, grid=grid, **options)
            assert binary.asm["cubin"]
            compiled[binary.hash] = binary.name

        return launch

    triton.runtime.driver.set_active(AbsentHopper())
    JITFunction.__getitem__ = compile_only
    backend = CompilingBackend("cpu")
    backend.warm_up()
    warmed = sorted(compiled.values())
    work(backend)
    every = sorted(compiled.values())
    compiled.clear()
    for _, is_right in checking.paths(backend):
        is_right()
    print(json.dumps({"warmed": warmed, "all": every, "checked": sorted(compiled.values())}))


if __name__ == "__main__":
    main()
