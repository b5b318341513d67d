"""EASE (Steck, 2019): predict each item's column from all the others by ridge regression.

With P the inverse of XᵀX + λI, item j weighs -P[j, i] / P[i, i] in the score of item i.
"""

from collections.abc import Iterator

import torch
from torch import Tensor

from gpucf.errors import InvalidInput
from gpucf.kernels.backend import Backend
from gpucf.kernels.operands import Sparse, TopK

ALWAYS_SOLVABLE = 4096  # items, whatever the memory budget
_TILE_SHARE = 0.15  # of that budget
# Each tile is a pass over the ratings. A CPU wants it near its cache, and a GPU wants few passes.
_LARGEST_TILE_BYTES = {"cpu": 64 << 20, "cuda": 4 << 30}
_SMALLEST_RIDGE = 1e-4  # of an item's own square; with less, float32 cannot tell twins apart
_RESIDUE = 1e-6  # of a row's largest weight


def solve(backend: Backend, by_item: Sparse, regularisation: float, k: int) -> TopK:
    """Per row of X's transpose, which has no gaps, its k largest weights of either sign."""
    _check_room(backend, by_item.height)
    largest_tile = _LARGEST_TILE_BYTES[backend.device.type]
    tile_bytes = min(int(backend.memory_bytes * _TILE_SHARE), largest_tile)
    matrix = _gram(by_item, tile_bytes)
    diagonal = matrix.diagonal()
    diagonal += (diagonal * _SMALLEST_RIDGE).clamp(min=regularisation)
    invert(matrix)
    matrix /= -diagonal
    diagonal.zero_()

    shape = (len(matrix), min(k, len(matrix)))
    largest = TopK(by_item.columns.new_empty(shape), matrix.new_empty(shape))
    for span in _spans(len(matrix), 16 * len(matrix), tile_bytes):
        sizes, columns = matrix[span].abs().topk(shape[1])
        residue = sizes <= sizes[:, :1] * _RESIDUE
        largest.scores[span] = matrix[span].gather(1, columns).masked_fill_(residue, 0)
        largest.columns[span] = columns.masked_fill_(residue, -1)
    return largest


def _check_room(backend: Backend, items: int) -> None:
    """Solving for fewer would make the answers depend on the machine."""
    matrices = 3 if backend.device.type == "cuda" else 1  # only LAPACK inverts in place
    needed = 4 * matrices * items**2 / (1 - _TILE_SHARE)
    if items > ALWAYS_SOLVABLE and needed > backend.memory_bytes:
        raise InvalidInput(
            f"EASE for {items:,} items needs {needed / 1e6:,.0f} MB of scratch memory, and there "
            f"are {backend.memory_bytes / 1e6:,.0f}; give it more, or lower recommend.ease_items"
        )


def _gram(by_item: Sparse, tile_bytes: int) -> Tensor:
    """XᵀX, from the sparse Xᵀ times a few columns of X at a time."""
    size, starts = by_item.height, by_item.starts.int()
    gram = by_item.values.new_empty((size, size))
    for span in _spans(size, 4 * (by_item.width + size), tile_bytes):
        block = by_item.take(torch.arange(span.start, span.stop, device=gram.device))
        items, places = block.locate()
        dense = gram.new_zeros((by_item.width, block.height))
        dense[by_item.columns[places], items] = by_item.values[places]
        gram[:, span] = torch.nn.functional.embedding_bag(
            by_item.columns, dense, starts, mode="sum", per_sample_weights=by_item.values
        )
        del dense  # or two tiles would be held
    return gram


def invert(symmetric: Tensor) -> None:
    """In place."""
    matrix = symmetric.T  # torch copies a matrix that is not laid out by columns
    failed = symmetric.new_zeros((), dtype=torch.int32)
    torch.linalg.cholesky_ex(matrix, out=(matrix, failed))
    if failed:
        raise InvalidInput("recommend.regularisation is too small for these ratings; raise it")
    torch.cholesky_inverse(matrix, out=matrix)


def _spans(count: int, bytes_each: int, budget: int) -> Iterator[slice]:
    step = max(budget // bytes_each, 1)
    return (slice(start, min(start + step, count)) for start in range(0, count, step))
