"""Operands for the back ends' tests. NaN in a table is a blank."""

from dataclasses import replace

import numpy as np
import torch

from gpucf.kernels.operands import Product, Selection, Sparse
from gpucf.kernels.transfer import moved
from tests.kernels import oracle


def top_k(backend, product, rows, selection):
    return backend.top_k(*(moved(each, backend.device) for each in (product, rows, selection)))


def sparse(table, rng=None, shuffled=False, **view):
    """With `rng`, rows are stored in random order between gaps that must never be read."""
    table = np.asarray(table, np.float32)
    height, width = table.shape
    starts, ends = np.zeros((2, height), np.int64)
    columns, values = [], []
    for row in range(height) if rng is None else rng.permutation(height):
        gap = 0 if rng is None else rng.integers(3)
        known = np.flatnonzero(~np.isnan(table[row]))
        known = rng.permutation(known) if shuffled else known
        starts[row] = len(columns) + gap
        columns += [2**30] * gap + known.tolist()
        values += [np.nan] * gap + table[row, known].tolist()
        ends[row] = len(columns)
    stored = torch.tensor(columns, dtype=torch.int32), torch.tensor(values, dtype=torch.float32)
    return Sparse(torch.from_numpy(starts), torch.from_numpy(ends), *stored, width, **view)


def stars(rng, height, width, density):
    """Half-star ratings. `density` may be one number per column."""
    table = rng.integers(1, 11, (height, width)) / 2
    return np.where(rng.random((height, width)) < density, table, np.nan)


def selection(width, k, rng=None, **options):
    order = np.arange(width) if rng is None else rng.permutation(width)
    return Selection(k, torch.tensor(order, dtype=torch.int32), **options)


def cosines(table, rng=None, weights=None, **view):
    left = sparse(table, rng, **view)
    swapped = {**view, "row_offsets": left.column_offsets, "column_offsets": left.row_offsets}
    right = sparse(np.transpose(table), rng, **swapped)
    squares = oracle.dense(left)[0] ** 2 * (1 if weights is None else weights.numpy())
    lengths = torch.from_numpy(np.sqrt(squares.sum(1)))
    return Product(left, right, weights, lengths, lengths, symmetric=True)


def maybe(rng, value, otherwise=None):
    return value if rng.random() < 0.5 else otherwise


def uniform(rng, count, high):
    """Float64 up to `high`, with some exact zeros."""
    return torch.from_numpy(rng.uniform(0.1, high, count) * (rng.random(count) < 0.9))


def random_view(rng, height, width):
    return {
        "binary": bool(rng.random() < 0.25),
        "offset": maybe(rng, rng.uniform(-1, 2), 0.0),
        "row_offsets": maybe(rng, uniform(rng, height, 2)),
        "column_offsets": maybe(rng, uniform(rng, width, 2)),
    }


def random_cosines(rng, height, inner, density):
    weights = maybe(rng, uniform(rng, inner, 3))
    table = stars(rng, height, inner, density)
    product = cosines(table, rng, weights, **random_view(rng, height, inner))
    column_lengths = product.row_lengths ** rng.choice([1, 0.9])
    return replace(product, column_lengths=column_lengths, shrink=maybe(rng, 2.5, 0.0))


def random_product(rng, height, inner, width, density):
    left = sparse(stars(rng, height, inner, density), rng, True, **random_view(rng, height, inner))
    right = sparse(stars(rng, inner, width, density), rng, **random_view(rng, inner, width))
    product = Product(left, right, maybe(rng, uniform(rng, inner, 0.2)))
    if rng.random() < 0.5:
        return product
    lengths = {"row_lengths": uniform(rng, height, 9), "column_lengths": uniform(rng, width, 9)}
    return replace(product, **lengths, shrink=maybe(rng, 2.5, 0.0))


def random_selection(rng, product, k):
    height, width = product.left.height, product.right.width
    return selection(
        width,
        k,
        rng,
        floor=float(rng.choice([0, 1e-6, 0.3])),
        least=bool(rng.random() < 0.25),
        allowed=maybe(rng, torch.from_numpy(rng.random(width) < 0.8)),
        excluded=maybe(rng, sparse(stars(rng, height, width, min(0.2, 9 / (width + 1))) - 1, rng)),
    )
