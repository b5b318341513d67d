"""An item with few ratings borrows raters from the rated items that are most like it."""

from dataclasses import replace

import numpy as np
import torch

from gpucf.data.records import Mask
from gpucf.engine.ids import Positions
from gpucf.engine.likeness import STAND_INS, likeness
from gpucf.engine.model import Model
from gpucf.engine.scores import itself, mixed
from gpucf.kernels.operands import Product, Selection, Sparse, TopK
from gpucf.kernels.transfer import all_to_device, counting

ENOUGH_RATINGS = 30  # from which an item stands alone
_FEWEST_IN_ALL = 1000  # ratings
_RATERS = 20  # of each stand-in
_BORROWED_SHARE = 0.5  # of its value, that a borrowed rating counts while the item has none
LONGEST_VECTOR = ENOUGH_RATINGS + STAND_INS * _RATERS


def borrowers(model: Model, items: Positions, shrink: float) -> Mask:
    """A rated item keeps its own list under plain cosines, and where no item has many ratings."""
    hands_over = shrink and model.fit.rating_count > _FEWEST_IN_ALL
    is_short = model.matrix.counts("item", items) < (ENOUGH_RATINGS if hands_over else 1)
    if is_short.any():
        features = model.catalogue.features.read(model.matrix.ids["item"].numbering)
        is_short &= features.ends[items] > features.starts[items]
    return is_short


def with_borrowed(model: Model, cosines: Product, items: Positions) -> Product:
    """[those items, all items]. Only the left side borrows, so no other item's list changes."""
    shares = _BORROWED_SHARE * (1 - model.matrix.counts("item", items) / ENOUGH_RATINGS)
    rows, weights = all_to_device([items, shares.astype(np.float32)], model.backend.device)
    stand_ins, nearness = likeness(model).stand_ins(rows)
    lenders, slots = stand_ins.clamp(min=0).unique(return_inverse=True)
    borrowed = TopK(slots.where(stand_ins >= 0, -1), nearness * weights[:, None])
    own = TopK(rows[:, None], torch.ones_like(weights)[:, None])
    left = mixed([(own, cosines.left), (borrowed, _keenest(model, cosines.left, lenders))])
    lengths = model.vectors.lengths(left, cosines.inner_weights)
    return replace(cosines, left=left, row_lengths=lengths, symmetric=False)


def _keenest(model: Model, vectors: Sparse, items: torch.Tensor) -> Sparse:
    """The highest positive entries of those rows. Equal ones go by the user's id."""
    rows = counting(len(items), items.device)
    selection = Selection(_RATERS, model.matrix.ids["user"].tie_order())
    top = model.backend.top_k(Product(itself(items, vectors.height), vectors), rows, selection)
    return top.as_matrix(vectors.width)
