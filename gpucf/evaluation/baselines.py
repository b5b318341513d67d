"""Lists that take no model: the same items for everyone."""

import numpy as np
import torch
from torch import Tensor

from gpucf.data.interactions import Interactions
from gpucf.engine.model import Model
from gpucf.kernels.operands import Product, Selection, Sparse
from gpucf.kernels.transfer import to_device

MOST_RATED, LATELY = "most rated", "lately"
_WINDOWS = (0.05, 0.01, 0.002)  # of the interactions


def counts(model: Model, train: Interactions) -> dict[str, Tensor]:
    """Per baseline, each item's number of users, or of interactions in a recent window."""
    found = {MOST_RATED: model.matrix.rows("item").counts().float()}
    if train.times is not None:
        ascending = np.sort(train.times)
        positions = model.ledger.items.find(train.items)
        for share in _WINDOWS:
            since = ascending[-max(int(len(ascending) * share), 1)]
            recent = positions[train.item_codes[train.times >= since]]
            used = np.bincount(recent, minlength=len(positions)).astype(np.float32)
            found[f"{LATELY} {share}"] = to_device(used, model.backend.device)
    return found


def most_used(model: Model, counts: Tensor, repeats: bool, users: Tensor, n: int) -> Tensor:
    """A column of ones times one row of counts, without what each user has had."""
    zeros, first = torch.zeros_like(users), users.new_zeros(1)
    items = torch.arange(len(counts), dtype=torch.int32, device=users.device)
    ones = Sparse(zeros, zeros + 1, first.int(), first.float() + 1, 1)
    product = Product(ones, Sparse(first, first + len(items), items, counts, len(items)))
    seen = None if repeats else model.matrix.rows("user").take(users)
    selection = Selection(n, model.matrix.ids["item"].tie_order(), excluded=seen)
    rows = torch.arange(len(users), device=users.device)
    return model.backend.top_k(product, rows, selection).columns
