"""The disk cache of the Numba kernels."""

import subprocess
import sys

import torch

from gpucf.kernels.cpu import NumbaBackend

SECOND_PROCESS = """
import torch
from gpucf.kernels.cpu import NumbaBackend
from numba.core.event import install_recorder

with install_recorder("numba:compile") as compilations:
    NumbaBackend(torch.device("cpu")).warm_up()
print(len(compilations.buffer))
"""


def test_a_second_process_compiles_nothing():
    NumbaBackend(torch.device("cpu")).warm_up()
    printed = subprocess.check_output([sys.executable, "-c", SECOND_PROCESS], text=True)
    assert printed.split() == ["0"]
