"""A user's or an item's own ratings as a list, highest first."""

import torch

from gpucf.engine.ids import Positions
from gpucf.engine.lists import Lists, at_most
from gpucf.engine.matrix import OTHER
from gpucf.engine.model import Model
from gpucf.kernels.ranking import empty_top_k
from gpucf.kernels.transfer import to_device
from gpucf.results import Side


def stored_ratings(model: Model, owner: Side, positions: Positions, n: int) -> Lists:
    rows = to_device(positions, model.backend.device)
    rated = model.matrix.rows(owner).take(rows)
    owners, columns, values = rated.entries()
    order = model.matrix.ids[OTHER[owner]].tie_order()[columns].argsort()
    for key in (-values, owners):
        order = order[key[order].argsort(stable=True)]
    counts = rated.counts()
    if not len(order):  # of new items
        return Lists.of(empty_top_k(len(rows), 1, rows.device))
    ranks = torch.arange(at_most(n, len(order)), device=rows.device)
    listed = ranks < counts[:, None]
    picked = order[((counts.cumsum(0) - counts)[:, None] + ranks) * listed]
    return Lists(columns[picked].where(listed, -1), values[picked] * listed, listed.sum(1))
