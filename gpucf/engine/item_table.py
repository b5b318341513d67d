"""The [items, items] weights that the item-based methods apply to a user's ratings."""

import torch

from gpucf.engine.fit import Fit
from gpucf.engine.ids import Ids
from gpucf.engine.vectors import Vectors
from gpucf.kernels.backend import Backend
from gpucf.kernels.operands import Selection, Sparse
from gpucf.kernels.transfer import to_device
from gpucf.ratings import Ratings


def learn_table(fit: Fit) -> Sparse:
    """Row j holds what a rating of item j adds to the scores of other items."""
    matrix, settings = fit.matrix(), fit.settings.recommend
    cosines = Vectors(matrix, fit).cosines("item", settings, "liking", settings.norm_power)
    size = cosines.left.height
    items = torch.arange(size, device=matrix.backend.device)
    selection = Selection(max(min(settings.k, size), 1), matrix.ids["item"].tie_order())
    columns, similarities = matrix.backend.top_k(cosines, items, selection)
    listed = columns >= 0
    rows = items.int()[:, None].expand_as(columns)[listed]
    weights = similarities[listed] ** settings.power
    return matrix.backend.from_entries(rows, columns[listed], weights, size, size)


def adopt_table(backend: Backend, items: Ids, table: Ratings) -> Sparse:
    """Lay out a table that was learned elsewhere. Items unknown here are left out."""
    rows = items.find(table.users).int()[to_device(table.user_codes, backend.device)]
    columns = items.find(table.items).int()[to_device(table.item_codes, backend.device)]
    known = (rows >= 0) & (columns >= 0)
    weights = to_device(table.values, backend.device)[known]
    return backend.from_entries(
        rows[known], columns[known], weights, items.capacity, items.capacity
    )
