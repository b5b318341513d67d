"""The top k of each row of a sparse product, as each peer computes it on every core.

A peer takes `left`, `right` and k, and ends with its results in host memory.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.sparse import csr_matrix

Peer = Callable[[csr_matrix, csr_matrix, int], Any]

_GPU_TILE_CELLS = 1 << 29


def similaripy(left: csr_matrix, right: csr_matrix, k: int) -> Any:
    from similaripy import dot_product

    return dot_product(left, right, k=k, verbose=False, format_output="csr")


def sparse_dot_topn(left: csr_matrix, right: csr_matrix, k: int) -> Any:
    from sparse_dot_topn import sp_matmul_topn

    return sp_matmul_topn(left, right, top_n=k, threshold=0.0, n_threads=torch.get_num_threads())


def implicit(left: csr_matrix, right: csr_matrix, k: int) -> Any:
    """It only multiplies a matrix by its own transpose, so `left` is passed off as that."""
    from implicit.nearest_neighbours import all_pairs_knn

    rows = left.astype(np.float64)
    rows.resize(right.shape[1], left.shape[1])

    class Transposable(csr_matrix):
        T = rows

    return all_pairs_knn(Transposable(right.astype(np.float64)), k, show_progress=False)


def torch_sparse(left: csr_matrix, right: csr_matrix, k: int) -> Any:
    """cuSPARSE's sparse x dense product in float32, then topk."""
    columns = _on_gpu(right.T.tocsr())
    step = max(min(_GPU_TILE_CELLS // max(right.shape), 2048), 1)
    best = []
    for start in range(0, left.shape[0], step):
        rows = _on_gpu(left[start : start + step]).to_dense().T.contiguous()
        best.append((columns @ rows).T.contiguous().topk(min(k, right.shape[1])))
    return [torch.cat(part).cpu() for part in zip(*best, strict=True)]


def torch_dense(left: csr_matrix, right: csr_matrix, k: int) -> Any:
    """Dense half precision, then topk. Its errors are near 1e-3, and `right` must fit the card."""

    def dense(matrix: csr_matrix) -> torch.Tensor:
        entries = _on_gpu(matrix).to_sparse_coo()
        shape = [-(-size // 64) * 64 for size in matrix.shape]  # what tensor cores like
        whole = torch.zeros(shape, dtype=torch.half, device="cuda")
        return whole.index_put_(tuple(entries.indices()), entries.values().half())

    columns = dense(right)
    best = [
        (dense(left[start : start + 4096]) @ columns).topk(min(k, right.shape[1]))
        for start in range(0, left.shape[0], 4096)
    ]
    return [torch.cat(part).cpu() for part in zip(*best, strict=True)]


def available(device: str, right: csr_matrix, symmetric: bool) -> list[Peer]:
    peers: list[Peer] = [similaripy, sparse_dot_topn, *([implicit] if symmetric else [])]
    if device == "cuda":
        peers.append(torch_sparse)
        if 2.5 * right.shape[0] * right.shape[1] < torch.cuda.mem_get_info()[0]:
            peers.append(torch_dense)
    return peers


def unit_rows(ratings: csr_matrix, centre: str, idf: bool = False) -> csr_matrix:
    """Normalise in the matrix's own precision, as a user of a peer would."""
    counts, values = np.diff(ratings.indptr), ratings.data.copy()
    if centre == "mean":
        values -= np.repeat(_row_sums(ratings, values) / np.maximum(counts, 1), counts)
    if idf:
        raters = np.maximum(np.bincount(ratings.indices, minlength=ratings.shape[1]), 1)
        weights = np.sqrt(np.log1p(np.count_nonzero(counts) / raters))
        values *= weights.astype(values.dtype)[ratings.indices]
    lengths = np.sqrt(_row_sums(ratings, values * values))
    values /= np.repeat(np.where(lengths > 1e-6, lengths, np.inf), counts)
    # similaripy drops stored zeros in place, so the pattern must not be shared.
    return csr_matrix((values, ratings.indices.copy(), ratings.indptr.copy()), ratings.shape)


def as_weights(neighbours: csr_matrix, power: float) -> csr_matrix:
    """For a second product."""
    weights = csr_matrix(neighbours, dtype=np.float32)
    weights.data = weights.data.clip(0) ** power
    weights.eliminate_zeros()
    return weights


def _row_sums(pattern: csr_matrix, values: NDArray[Any]) -> NDArray[Any]:
    matrix = csr_matrix((values, pattern.indices, pattern.indptr), pattern.shape)
    return matrix @ np.ones(pattern.shape[1], values.dtype)


def _on_gpu(matrix: csr_matrix) -> torch.Tensor:
    parts = (torch.from_numpy(a).cuda() for a in (matrix.indptr, matrix.indices, matrix.data))
    return torch.sparse_csr_tensor(*parts, matrix.shape)
