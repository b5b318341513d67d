"""Fill short recommendation lists with well-liked popular items."""

from collections.abc import Callable
from dataclasses import replace

import torch
from torch import Tensor

from gpucf.engine.audience import Audience
from gpucf.engine.lists import Lists, among_live, at_most
from gpucf.engine.model import Model
from gpucf.engine.scores import Scores, Term
from gpucf.kernels.operands import Product, Selection, Sparse, TopK
from gpucf.kernels.ranking import best_columns, empty_top_k

_BYTES_PER_CANDIDATE = 32  # of one row
_LARGEST_TILE = 1 << 21  # candidates; larger tiles only leave the cache
_MAGNIFIED = 2.0**50
_VETO = -1e9  # one like outweighs any number of dislikes


def top_up(audience: Audience, lists: Lists, scores: Scores, selection: Selection) -> None:
    """Append to each short row the most popular items that it may hold, with score 0."""
    model = audience.model
    short = (lists.personal < selection.k).nonzero().flatten()
    if len(short) and selection.excluded is not None:  # on a small catalogue, often none is left
        unseen = model.matrix.live("item").sum() - selection.excluded.take(short).counts()
        short = short[lists.personal[short] < unseen]
    count = selection.k + 32  # enough for most rows; the others get more in a further round
    while len(short):
        popular = most_popular(
            model, model.method.fillers(model), count, selection.allowed
        ).columns[0]
        popular = popular[popular >= 0].long()
        if not len(popular):
            return
        ranks = popular.new_full((len(selection.tie_order) + 1,), len(popular))
        ranks[popular] = torch.arange(len(popular), device=popular.device)
        budget = min(model.backend.memory_bytes // _BYTES_PER_CANDIDATE, _LARGEST_TILE)
        for rows in short.split(max(budget // len(popular), 1)):
            free = _unused(lists.columns[rows], rows, ranks, len(popular), selection.excluded)
            has_room = free.any(1)
            rows, free = rows[has_room], free[has_room]
            if len(rows) and not (audience.likings.binary and model.matrix.likings("user").binary):
                among = Selection(
                    len(popular), selection.tie_order, allowed=ranks[:-1] < len(popular)
                )
                for term in scores.terms:
                    free.scatter_(1, ranks[_only_disliked(audience, term, rows, among)], False)
            lists.columns[rows] = _appended(lists.columns[rows], popular, free)
        if len(popular) < count:
            return
        short, count = short[lists.columns[short, -1] < 0], 4 * count


def most_popular(model: Model, popularity: Tensor, n: int, allowed: Tensor | None) -> Lists:
    """One list of the highest, of any sign, without what nobody liked. Equal ones go by id."""
    ids = model.matrix.ids["item"]
    if not ids.capacity:
        return Lists.of(empty_top_k(1, 1, popularity.device))
    barred = ~among_live(model, "item", allowed) | model.vectors.shunned()
    order = Selection(at_most(n, ids.capacity), ids.tie_order(), least=True)
    # Scaled up, since `least` takes the tiniest scores for 0.
    columns, _ = best_columns((popularity * -_MAGNIFIED).float()[None], barred[None], order)
    return Lists.of(TopK(columns, popularity.float()[columns] * (columns >= 0)))


def _unused(listed: Tensor, rows: Tensor, ranks: Tensor, count: int, seen: Sparse | None) -> Tensor:
    """[rows, count + 1]: the candidates that a row neither lists nor has seen.

    The last column is False. It stands for all other items, and for column -1.
    """
    free = torch.ones(len(rows), count + 1, dtype=torch.bool, device=rows.device)
    free[:, count] = False
    free.scatter_(1, ranks[listed], False)
    if seen is not None:
        owners, places = seen.take(rows).locate()
        free[owners, ranks[seen.columns[places]]] = False
    return free


def _only_disliked(audience: Audience, term: Term, rows: Tensor, among: Selection) -> Tensor:
    """Per row, the items that have a dislike behind their score and no like, then -1s."""

    def votes(likings: Tensor) -> Tensor:
        return (likings < 0) + _VETO * (likings > 0)

    model, every_row = audience.model, torch.arange(len(rows), device=rows.device)
    left = (term.left if term.inner == "user" else audience.likings).take(rows)
    used = torch.zeros(left.width, dtype=torch.bool, device=rows.device)
    used[left.columns[left.locate()[1]]] = True
    if term.inner == "user":
        right = _recoded(model.vectors.rows("user", "liking"), used, votes)
        left = replace(left, binary=True)
    else:
        right = _recoded(term.right, used, lambda weights: weights > 0)
        left = _recoded(left, every_row >= 0, votes)
    return model.backend.top_k(Product(left, right), every_row, among).columns


def _recoded(matrix: Sparse, kept: Tensor, recode: Callable[[Tensor], Tensor]) -> Sparse:
    """The rows in the mask with new values, and the others empty."""
    counts = matrix.counts() * kept
    _, columns, values = matrix.take(kept.nonzero().flatten()).entries()
    ends = counts.cumsum(0)
    return Sparse(ends - counts, ends, columns.int(), recode(values).float(), matrix.width)


def _appended(columns: Tensor, popular: Tensor, free: Tensor) -> Tensor:
    k = columns.shape[1]
    slots = free.cumsum(1) + ((columns >= 0).sum(1, keepdim=True) - 1)
    slots.masked_fill_(~free, k).clamp_(max=k)
    filled = torch.nn.functional.pad(columns, (0, 1))  # the extra slot takes what is not wanted
    candidates = torch.nn.functional.pad(popular.int(), (0, 1))
    return filled.scatter_(1, slots, candidates.expand_as(slots))[:, :k]
