"""Fill short recommendation lists with well-liked popular items."""

from dataclasses import replace

import torch
from torch import Tensor

from gpucf.engine.lists import Lists, among_live, at_most
from gpucf.engine.model import Model
from gpucf.kernels.operands import Product, Selection, Sparse

_BYTES_PER_TERM = 128  # the tensors that follow one term of a score, or one candidate of a row
_LARGEST_TILE = 1 << 21  # terms; larger tiles only leave the cache


def top_up(model: Model, lists: Lists, scores: Product, selection: Selection) -> None:
    """Append to each short row the most popular items that it may hold, with score 0."""
    short = (lists.personal < selection.k).nonzero().flatten()
    if not len(short):
        return
    budget = min(model.backend.memory_bytes // _BYTES_PER_TERM, _LARGEST_TILE)
    # A row's terms bound both the work of finding its dislikes and how many there can be.
    costs = torch.full_like(short, selection.k)
    if selection.excluded is not None:
        costs += selection.excluded.take(short).counts()
    likings = None if model.fit.neutral is None else _likings(model, scores)
    terms = torch.zeros_like(short) if likings is None else _term_counts(model, likings, short)
    popular = _most_popular(model, int((costs + terms).max()), selection)
    if likings is not None and _is_cheaper_by_item(model, popular, terms):
        likings = replace(likings, right=_likings_of(model, popular))
        terms = _term_counts(model, likings, short)
    costs, cheapest_first = (costs + terms).sort()
    tile_numbers = costs.cumsum(0) // max(budget, 1)
    for rows in short[cheapest_first].split(tile_numbers.unique(return_counts=True)[1].tolist()):
        barred = [] if likings is None else [_only_disliked(model, likings, rows)]
        if selection.excluded is not None:
            barred.append(selection.excluded.take(rows).entries()[:2])
        _fill(lists, rows, popular, barred, len(selection.tie_order))


def _most_popular(model: Model, count: int, selection: Selection) -> Tensor:
    """Up to `count` items by falling total liking, without those that were only ever disliked."""
    totals = model.vectors.popularity()
    allowed = among_live(model, "item", selection.allowed) & ~model.vectors.shunned()
    # One row of totals times -1, ranked from the least, keeps totals of any sign in id order.
    first = totals.new_zeros(1, dtype=torch.int64)
    columns = torch.arange(len(totals), dtype=torch.int32, device=totals.device)
    minus_one = Sparse(first, first + 1, first.int(), first.float() - 1, 1)
    product = Product(
        minus_one, Sparse(first, first + len(totals), columns, totals.float(), len(totals))
    )
    wanted = replace(
        selection, k=at_most(count, len(totals)), least=True, allowed=allowed, excluded=None
    )
    items = model.backend.top_k(product, first, wanted).columns[0]
    return items[items >= 0].long()


def _likings(model: Model, scores: Product) -> Product:
    """The scores' terms with their ratings read as likings, whatever `recommend.weight` is."""
    if model.settings.recommend.method == "user":
        return replace(scores, right=model.vectors.rows("user", "liking"))
    return replace(scores, left=model.vectors.read(scores.left, "liking"))


def _is_cheaper_by_item(model: Model, candidates: Tensor, terms: Tensor) -> bool:
    """A narrow filter leaves every row short, with few items to choose from."""
    by_item = model.matrix.rows("item")
    ratings = by_item.take(candidates).counts().sum() + by_item.width
    return model.settings.recommend.method == "user" and bool(ratings < terms.sum())


def _likings_of(model: Model, items: Tensor) -> Sparse:
    """[users, all items], with the ratings of just these."""
    items, by_item = items.sort().values, model.matrix.rows("item")
    narrow = model.backend.transposed(by_item.take(items))
    whole = replace(narrow, columns=items.int()[narrow.columns], width=by_item.height)
    return model.vectors.read(whole, "liking")


def _term_counts(model: Model, scores: Product, rows: Tensor) -> Tensor:
    pattern = replace(scores.left.take(rows), binary=True, offset=0.0)
    return model.backend.row_sums(pattern, scores.right.counts().double())[0].long()


def _only_disliked(model: Model, scores: Product, rows: Tensor) -> tuple[Tensor, Tensor]:
    """The (index in `rows`, item) pairs that have a dislike behind them and no like."""
    left, right = scores.left.take(rows), scores.right
    by_neighbours = model.settings.recommend.method == "user"
    owners, inner, left_values = left.entries()
    entries, items, right_values = right.take(inner).entries()
    likings = right_values if by_neighbours else left_values[entries] * (right_values > 0)
    keys = owners[entries] * right.width + items
    disliked = keys[likings < 0].unique()
    disliked = disliked[~torch.isin(disliked, keys[likings > 0])]
    return disliked // max(right.width, 1), disliked % max(right.width, 1)


def _fill(
    lists: Lists, rows: Tensor, popular: Tensor, barred: list[tuple[Tensor, Tensor]], width: int
) -> None:
    columns = lists.columns[rows]
    k = columns.shape[1]
    most_barred = sum(int(owners.bincount(minlength=1).max()) for owners, _ in barred)
    popular = popular[: k + most_barred]
    elsewhere = len(popular)  # the rank of every other item, and of column -1
    ranks = popular.new_full((width + 1,), elsewhere)
    ranks[popular] = torch.arange(len(popular), device=popular.device)

    free = torch.ones(len(rows), elsewhere + 1, dtype=torch.bool, device=popular.device)
    free.scatter_(1, ranks[columns], False)
    for owners, items in barred:
        free[owners, ranks[items]] = False
    free[:, elsewhere] = False
    slots = free.cumsum(1, dtype=torch.int32) + (lists.personal[rows, None] - 1)
    slots.masked_fill_(~free, k).clamp_(max=k)
    filled = torch.nn.functional.pad(columns, (0, 1))  # the extra slot takes what is not wanted
    candidates = torch.nn.functional.pad(popular.int(), (0, 1))
    lists.columns[rows] = filled.scatter_(1, slots.long(), candidates.expand_as(slots))[:, :k]
