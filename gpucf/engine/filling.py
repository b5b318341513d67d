"""Fill short recommendation lists with well-liked popular items."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from gpucf.engine.audience import Audience
from gpucf.engine.lists import Lists, among_live
from gpucf.engine.popularity import popular_items
from gpucf.engine.scores import Scores, Term, only_used
from gpucf.engine.shelf import Shelf
from gpucf.kernels.backend import FEW_ROWS, Summing
from gpucf.kernels.operands import Addend, Product, Selection, Signs, Sparse
from gpucf.kernels.transfer import CPU, all_to, counting, to_device

_BYTES_PER_CANDIDATE = 32  # of one row
_LARGEST_TILE = 1 << 21  # candidates; larger tiles only leave the cache
_VOTES: Signs = (1, -1e9)  # one like outweighs any number of dislikes
_POSITIVE: Signs = (0, 1)


def top_up(
    audience: Audience, lists: Lists, scores: Scores, shelf: Shelf, include_seen: bool
) -> None:
    """Append to each short row the most popular items that it may hold, with score 0."""
    device = lists.columns.device
    # For a few rows, the host does this work sooner than a GPU can be told to.
    home = CPU if len(audience) <= FEW_ROWS else device
    own = audience.ratings
    columns, personal, starts, ends = all_to(
        [lists.columns, lists.personal, own.starts, own.ends], home
    )
    short = (personal < columns.shape[1]).nonzero().flatten()
    if not len(short):
        return
    seen = None if include_seen else replace(own, starts=starts, ends=ends)
    if seen is not None:  # on a small catalogue, often none is left
        items = int(np.count_nonzero(among_live(audience.model, "item", None)))
        short = short[personal[short] < items - seen.take(short).counts()]
    _fill(audience, columns, short, scores, seen, shelf)
    if home != device:
        lists.columns.copy_(all_to([columns], device)[0])


def _fill(
    audience: Audience,
    columns: Tensor,
    short: Tensor,
    scores: Scores,
    seen: Sparse | None,
    shelf: Shelf,
) -> None:
    """Works where `columns`, `short` and the bounds of `seen` lie. Its entries may be on a GPU."""
    model = audience.model
    has_dislikes = not (audience.likings.binary and model.matrix.likings("user").binary)
    count = columns.shape[1] + 32  # enough for most rows; the others get more in a further round
    budget = min(model.backend.memory_bytes // _BYTES_PER_CANDIDATE, _LARGEST_TILE)
    while len(short):
        candidates = popular_items(model, model.method.fillers, count, shelf)
        popular = to_device(candidates, short.device)
        if not len(popular):
            return
        ranks = popular.new_full((audience.ratings.width + 1,), len(popular))
        ranks[popular] = torch.arange(len(popular), device=popular.device)
        for rows in short.split(max(budget // len(popular), 1)):
            free = _unused(columns[rows], rows, ranks, len(popular), seen)
            has_room = free.any(1)
            rows, free = rows[has_room], free[has_room]
            if len(rows) and has_dislikes:
                free[:, :-1] &= ~_only_disliked(audience, scores, rows, popular, ranks)
            columns[rows] = _appended(columns[rows], popular, free)
        if len(popular) < count:
            return
        short, count = short[columns[short, -1] < 0], 4 * count


def _unused(listed: Tensor, rows: Tensor, ranks: Tensor, count: int, seen: Sparse | None) -> Tensor:
    """[rows, count + 1]: the candidates that a row neither lists nor has seen.

    The last column is False. It stands for all other items, and for column -1.
    """
    free = torch.ones(len(rows), count + 1, dtype=torch.bool, device=rows.device)
    free[:, count] = False
    free.scatter_(1, ranks[listed], False)
    if seen is not None:
        owners, places = seen.take(rows).locate()
        items = seen.columns[all_to([places], seen.columns.device)[0]]
        free[owners, ranks[all_to([items], rows.device)[0]]] = False
    return free


def _only_disliked(
    audience: Audience, scores: Scores, rows: Tensor, popular: Tensor, ranks: Tensor
) -> Tensor:
    """[rows, popular]: whether some term has a dislike behind the item's score, and no like."""
    backend, home = audience.model.backend, rows.device
    order = audience.model.matrix.ids["item"].tie_order()
    rows, candidates = all_to([rows, popular], backend.device)
    polls = [_votes(audience, term, rows) for term in scores.terms]
    if isinstance(backend, Summing) and len(rows) <= FEW_ROWS:
        return (all_to([backend.dots_at(polls, candidates)], home)[0] > 0).any(0)
    among = all_to([ranks[:-1] < len(popular)], backend.device)[0]
    selection = Selection(len(popular), order, allowed=among)
    every_row = counting(len(rows), rows.device)
    disliked = torch.zeros(len(rows), len(popular) + 1, dtype=torch.bool, device=home)
    for votes in polls:
        items = backend.top_k(_as_product(votes), every_row, selection).columns
        disliked.scatter_(1, ranks[all_to([items], home)[0]], True)
    return disliked[:, :-1]


def _votes(audience: Audience, term: Term, rows: Tensor) -> Addend:
    """Of those rows. It is positive where there are only dislikes."""
    if term.inner == "user":
        likings = audience.model.vectors.rows("user", "liking")
        votes = Addend(replace(term.left, binary=True), likings, signs=(_POSITIVE, _VOTES))
    else:
        votes = Addend(audience.likings, term.right, signs=(_VOTES, _POSITIVE))
    return votes if len(rows) == len(audience) else votes._replace(left=votes.left.take(rows))


def _as_product(votes: Addend) -> Product:
    """With the signs written out, for only the right rows that it uses."""
    left, right, _, signs = votes
    assert signs is not None
    if left.height == 1:  # so that nothing is as long as all users
        _, left, right, *_ = only_used(Term("user", left, right))
    used = torch.zeros(left.width, dtype=torch.bool, device=left.device)
    used[left.columns[left.locate()[1]]] = True
    if not (left.binary and signs[0] == _POSITIVE):
        left = _by_signs(left, torch.ones_like(left.starts, dtype=torch.bool), signs[0])
    return Product(left, _by_signs(right, used, signs[1]))


def _by_signs(matrix: Sparse, kept: Tensor, signs: Signs) -> Sparse:
    """The rows in the mask with what their signs count as, and the others empty."""
    counts = matrix.counts() * kept
    _, columns, values = matrix.take(kept.nonzero().flatten()).entries()
    ends, counted = counts.cumsum(0), (values < 0) * signs[0] + (values > 0) * signs[1]
    return Sparse(ends - counts, ends, columns.int(), counted.float(), matrix.width)


def _appended(columns: Tensor, popular: Tensor, free: Tensor) -> Tensor:
    k = columns.shape[1]
    slots = free.cumsum(1) + ((columns >= 0).sum(1, keepdim=True) - 1)
    slots.masked_fill_(~free, k).clamp_(max=k)
    filled = torch.nn.functional.pad(columns, (0, 1))  # the extra slot takes what is not wanted
    candidates = torch.nn.functional.pad(popular.int(), (0, 1))
    return filled.scatter_(1, slots, candidates.expand_as(slots))[:, :k]
