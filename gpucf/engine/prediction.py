"""How a user would rate an item."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from torch import Tensor

from gpucf.data.numbering import UNKNOWN
from gpucf.engine.ids import Positions
from gpucf.engine.model import Model
from gpucf.engine.trend import Floats
from gpucf.engine.vectors import Reading
from gpucf.kernels.operands import Product, Sparse
from gpucf.kernels.transfer import all_to_device, all_to_host
from gpucf.results import Prediction, Side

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
    """Per pair p: the sum of s * vote / (sum of |s| + damping), over votes[p]."""

    side: Side
    cosines: Product
    rows: Tensor
    votes: Sparse
    is_relative: bool  # to the value that the pair has without neighbours
    damping: float


def predict(model: Model, users: Sequence[str], items: Sequence[str]) -> list[Prediction]:
    user_rows, item_rows = model.matrix.find("user", users), model.matrix.find("item", items)
    values = _without_neighbours(model, user_rows, item_rows)
    reasons = (user_rows == UNKNOWN) + 2 * (item_rows == UNKNOWN)
    counts = np.zeros_like(reasons)
    known = (reasons == 0).nonzero()[0]
    settings = model.settings.predict
    if settings.method == "average":
        counts[known] = model.matrix.counts("item", item_rows[known])
    elif len(known):
        pairs = all_to_device([user_rows[known], item_rows[known]], model.backend.device)
        poll = ballot(model, *pairs)
        weighted, weights, counts[known] = all_to_host(
            model.backend.neighbour_sums(
                poll.cosines, poll.rows, poll.votes, settings.k, settings.negatives
            )
        )
        has_votes = counts[known] > 0
        voted = known[has_votes]
        shifts = weighted[has_votes] / (weights[has_votes] + poll.damping)
        values[voted] = shifts + values[voted] if poll.is_relative else shifts
        reasons[known] = 4 * ~has_votes
    fallbacks = map(_FALLBACKS.__getitem__, reasons.tolist())
    clipped = values.clip(*model.fit.scale)
    return list(map(Prediction, clipped.tolist(), counts.tolist(), fallbacks))


def ballot(model: Model, users: Tensor, items: Tensor) -> Ballot:
    """The neighbourhood vote for pairs of known positions."""
    settings = model.settings.predict
    side, reading = _METHODS[settings.method]
    rows, subjects = (users, items) if side == "user" else (items, users)
    cosines = model.vectors.cosines(side, settings, "residual" if reading == "residual" else "mean")
    votes = model.vectors.columns(side, reading).take(subjects)
    damping = settings.damping if reading == "residual" else 0.0
    return Ballot(side, cosines, rows, votes, reading != "none", damping)


def _without_neighbours(model: Model, users: Positions, items: Positions) -> Floats:
    """The baseline, or the first mean that exists: the method's own, the other, the global one."""
    method, vectors = model.settings.predict.method, model.vectors
    if method == "baseline":
        mean, biases = vectors.biases
        of_user, of_item = _looked_up([biases["user"], biases["item"]], [users, items])
        of_user[users == UNKNOWN], of_item[items == UNKNOWN] = 0, 0
        return mean + of_user + of_item
    of_user, of_item = _looked_up([vectors.means("user"), vectors.means("item")], [users, items])
    preferred_last = [(users, of_user), (items, of_item)]
    if method == "user":
        preferred_last.reverse()
    values = np.zeros(len(users))
    if ((users == UNKNOWN) & (items == UNKNOWN)).any():
        total = vectors.means("item") @ model.matrix.rows("item").counts().double()
        values += float(total) / max(len(model.matrix), 1)
    for rows, means in preferred_last:
        values = np.where(rows != UNKNOWN, means, values)
    return values


def _looked_up(tables: Sequence[Tensor], positions: Sequence[Positions]) -> list[Floats]:
    """Each table's values at its positions, and any number for UNKNOWN."""
    places = zip(tables, all_to_device(positions, tables[0].device), strict=True)
    return all_to_host([table[at] if len(table) else at.double() for table, at in places])
