"""Imported once by the process from which `fork_worker` forks, to load all that workers use."""

import torch

import gpucf_workers.executor
import gpucf_workers.worker  # noqa: F401
from gpucf import Recommender
from gpucf.kernels.choose import choose_backend
from gpucf_workers.packed_tables import TablePacker, Texts

torch.set_num_threads(1)
choose_backend("cpu").warm_up()
table = Recommender([("a", "x", 1)], device="cpu").all_recommendations()
TablePacker(table, Texts.of(table.targets), 0).pack(slice(1))
