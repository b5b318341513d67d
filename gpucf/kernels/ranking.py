"""How scores are ranked: the k best columns, and the k nearest voters."""

import torch
from torch import Tensor

from gpucf.kernels.operands import MIN_SIMILARITY, TIE_TOLERANCE, NeighbourSums, Selection, TopK

LAST_KEY = torch.iinfo(torch.int64).min


def empty_top_k(height: int, k: int, device: torch.device, filled: bool = True) -> TopK:
    """Rows that list nothing, or if not `filled`, room for a caller who writes every entry."""
    if not filled:
        kinds = (torch.int32, torch.float32)
        return TopK(*(torch.empty((height, k), dtype=kind, device=device) for kind in kinds))
    return TopK(
        torch.full((height, k), -1, dtype=torch.int32, device=device),
        torch.zeros((height, k), dtype=torch.float32, device=device),
    )


def best_columns(scores: Tensor, barred: Tensor, selection: Selection) -> TopK:
    """Rank [rows, columns], leaving out the barred cells. At most `columns` are kept."""
    exact, scores = scores, scores.float()
    if selection.least:
        scores = scores.masked_fill(scores.abs() <= MIN_SIMILARITY, 0)
    else:
        barred = barred | (scores <= selection.floor)
    if selection.factors is not None:
        scores = (exact * selection.factors).float()
    # One integer holds score and tie order, because topk breaks ties as it pleases.
    keys = scores.abs().view(torch.int32).long()
    keys = torch.where(scores > 0 if selection.least else scores < 0, -keys, keys)
    keys.mul_(1 << 32).sub_(selection.tie_order).masked_fill_(barred, LAST_KEY)
    keys, columns = keys.topk(min(selection.k, scores.shape[1]))
    short = keys == LAST_KEY
    return TopK(
        columns.int().masked_fill_(short, -1), scores.gather(1, columns).masked_fill_(short, 0)
    )


def weigh_votes(
    pairs: Tensor, similarities: Tensor, votes: Tensor, pair_count: int, k: int, negatives: bool
) -> NeighbourSums:
    """Sum each pair's k nearest votes. The three tensors hold one element per vote."""
    sizes = similarities.abs() if negatives else similarities
    order = (sizes > MIN_SIMILARITY).nonzero().flatten()
    order = order[sizes[order].argsort(descending=True, stable=True)]
    order = order[pairs[order].argsort(stable=True)]
    pairs, sizes = pairs[order], sizes[order]
    bounds = torch.searchsorted(pairs, torch.arange(pair_count + 1, device=pairs.device))
    kth = torch.minimum(bounds[:-1] + k, bounds[1:]) - 1
    counted = sizes >= sizes[kth[pairs]] - TIE_TOLERANCE

    def total(terms: Tensor) -> Tensor:
        return terms.new_zeros(pair_count).index_add_(0, pairs, terms * counted)

    return NeighbourSums(
        total(similarities[order] * votes[order]), total(sizes), total(torch.ones_like(pairs))
    )
