"""How a user would rate an item."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from gpucf.data.numbering import UNKNOWN
from gpucf.engine.model import Model
from gpucf.engine.vectors import Reading
from gpucf.kernels.operands import Product, Sparse
from gpucf.queries import Side
from gpucf.results import Prediction

# Indexed by: 1 for an unknown user plus 2 for an unknown item, or 4 for no neighbours.
_FALLBACKS = (None, "unknown user", "unknown item", "unknown user and item", "no neighbours")

# Per method: whose neighbours vote, and how their ratings read as votes.
_METHODS: dict[str, tuple[Side, Reading]] = {
    "weighted": ("user", "none"),
    "user": ("user", "mean"),
    "item": ("item", "mean"),
    "baseline": ("item", "residual"),
}


class Ballot(NamedTuple):
    """Per pair p: base[p] + sum of s * vote / (sum of |s| + damping), over votes[p]."""

    side: Side
    cosines: Product
    rows: Tensor
    votes: Sparse
    base: Tensor
    damping: float


def predict(model: Model, users: Sequence[str], items: Sequence[str]) -> list[Prediction]:
    user_rows, item_rows = model.matrix.find("user", users), model.matrix.find("item", items)
    values = _without_neighbours(model, user_rows, item_rows)
    reasons = (user_rows == UNKNOWN) + 2 * (item_rows == UNKNOWN)
    counts = torch.zeros_like(reasons)
    known = (reasons == 0).nonzero().flatten()
    settings = model.settings.predict
    if settings.method == "average":
        counts[known] = model.matrix.rows("item").take(item_rows[known]).counts()
    elif len(known):
        poll = ballot(model, user_rows[known], item_rows[known])
        sums = model.backend.neighbour_sums(
            poll.cosines, poll.rows, poll.votes, settings.k, settings.negatives
        )
        voted = poll.base + sums.weighted / (sums.weights + poll.damping)
        values[known] = voted.where(sums.counts > 0, values[known])
        counts[known] = sums.counts
        reasons[known] = 4 * (sums.counts == 0)
    fallbacks = map(_FALLBACKS.__getitem__, reasons.tolist())
    clipped = values.clamp(*model.fit.scale)
    return list(map(Prediction, clipped.tolist(), counts.tolist(), fallbacks))


def ballot(model: Model, users: Tensor, items: Tensor) -> Ballot:
    """The neighbourhood vote for pairs of known positions."""
    settings = model.settings.predict
    side, reading = _METHODS[settings.method]
    rows, subjects = (users, items) if side == "user" else (items, users)
    cosines = model.vectors.cosines(side, settings, "residual" if reading == "residual" else "mean")
    votes = model.vectors.columns(side, reading).take(subjects)
    base = _without_neighbours(model, users, items)
    if reading == "none":
        base.zero_()
    damping = settings.damping if reading == "residual" else 0.0
    return Ballot(side, cosines, rows, votes, base, damping)


def _without_neighbours(model: Model, users: Tensor, items: Tensor) -> Tensor:
    """The baseline, or the first mean that exists: the method's own, the other, the global one."""
    method = model.settings.predict.method
    if method == "baseline":
        mean, biases = model.vectors.biases
        return mean + _lookup(biases["user"], users) + _lookup(biases["item"], items)
    preferred_last: list[tuple[Side, Tensor]] = [("user", users), ("item", items)]
    if method == "user":
        preferred_last.reverse()
    values = torch.zeros_like(users, dtype=torch.float64)
    if ((users == UNKNOWN) & (items == UNKNOWN)).any():
        total = model.vectors.means("item") @ model.matrix.rows("item").counts().double()
        values += total / max(len(model.matrix), 1)
    for side, rows in preferred_last:
        values = _lookup(model.vectors.means(side), rows).where(rows != UNKNOWN, values)
    return values


def _lookup(values: Tensor, positions: Tensor) -> Tensor:
    """0 for UNKNOWN."""
    return values[positions] * (positions != UNKNOWN) if len(values) else positions * 0.0
