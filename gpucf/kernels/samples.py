"""Made-up operands, for checking and timing a back end."""

from dataclasses import replace

import numpy as np
import torch

from gpucf.kernels.operands import Product, Selection
from gpucf.kernels.plain import TorchBackend


def sample_cosines(counts: list[int], inner: int) -> Product:
    """On the CPU, centred and weighted. Row r has up to counts[r] ratings, of early items most."""
    rng, plain, height = np.random.default_rng(0), TorchBackend("cpu"), len(counts)
    rows = np.repeat(np.arange(height, dtype=np.int32), counts)
    columns = (rng.random(len(rows)) ** 1.5 * inner).astype(np.int32)
    ratings = rng.uniform(1, 5, len(rows)).astype(np.float32)
    entries = torch.from_numpy(rows), torch.from_numpy(columns), torch.from_numpy(ratings)
    stored = plain.from_entries(*entries, height, inner)
    offsets, weights = (torch.from_numpy(rng.uniform(0.5, 1.5, size)) for size in (height, inner))
    left = replace(stored, offset=1.25, row_offsets=offsets)
    right = replace(plain.transposed(stored), offset=1.25, column_offsets=offsets)
    lengths = plain.row_sums(left, weights)[1].sqrt()
    return Product(left, right, weights, lengths, lengths, shrink=0.5, symmetric=True)


def best(k: int, product: Product) -> Selection:
    return Selection(k, torch.arange(product.right.width, dtype=torch.int32))
