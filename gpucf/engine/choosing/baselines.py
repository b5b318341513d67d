"""Lists that take no model: the same items for everyone."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from gpucf.data.records import halves
from gpucf.engine.choosing.holdout import Holdout, Values
from gpucf.engine.model import Model
from gpucf.kernels.operands import Product, Selection, Sparse
from gpucf.kernels.transfer import to_device

MOST_RATED, LATELY = "most rated", "lately"
_WINDOWS = (0.05, 0.01, 0.002)  # of the interactions


def counts(model: Model) -> dict[str, Tensor]:
    """Per baseline, each item's number of users, or of interactions in a recent window."""
    found = {MOST_RATED: model.matrix.rows("item").counts().float()}
    pairs, _, times, *_ = model.fit.records
    if times is not None:
        starts = [-max(int(len(times) * share), 1) for share in _WINDOWS]
        for share, since in zip(_WINDOWS, np.partition(times, starts)[starts], strict=True):
            used = np.bincount(halves(pairs[times >= since])[1], minlength=len(found[MOST_RATED]))
            found[f"{LATELY} {share}"] = to_device(used.astype(np.float32), model.backend.device)
    return found


def marks(holdouts: Sequence[Holdout], n: int, users_each: int) -> dict[str, Values]:
    """Per baseline, the nDCG of each holdout's first users. `LATELY` gets its best window."""
    parts: defaultdict[str, list[Values]] = defaultdict(list)
    for holdout in holdouts:
        users = holdout.known.users[:users_each]
        for name, used in counts(holdout.model).items():
            lists = most_used(holdout.model, used, False, holdout.positions(users), n)
            parts[name].append(holdout.known.marks(users, lists, n).ndcg)
    found = {MOST_RATED: np.concatenate(parts.pop(MOST_RATED))}
    if holdouts[0].model.fit.is_timed:
        found[LATELY] = max(map(np.concatenate, parts.values()), key=np.mean)
    return found


def most_used(model: Model, counts: Tensor, repeats: bool, users: Tensor, n: int) -> Tensor:
    """A column of ones times one row of counts, without what each user has had."""
    seen = None if repeats else model.matrix.rows("user").take(users)
    tie_order = model.matrix.ids["item"].tie_order()
    # No list reaches deeper than this, and leaving out the rest of a catalogue saves most work.
    depth = n + (0 if seen is None else int(seen.counts().max()))
    by_id = tie_order.argsort()
    items = by_id[counts[by_id].argsort(descending=True, stable=True)[:depth]].sort().values
    zeros, first = torch.zeros_like(users), users.new_zeros(1)
    ones = Sparse(zeros, zeros + 1, first.int(), first.float() + 1, 1)
    row = Sparse(first, first + len(items), items.int(), counts[items], len(counts))
    rows = torch.arange(len(users), device=users.device)
    selection = Selection(n, tie_order, excluded=seen)
    return model.backend.top_k(Product(ones, row), rows, selection).columns
