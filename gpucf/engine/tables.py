"""Item tables under ids, since positions differ between copies of a model."""

import numpy as np

from gpucf.data.interactions import used
from gpucf.engine.ids import Ids
from gpucf.engine.matrix import entries_on_host
from gpucf.kernels.backend import Backend
from gpucf.kernels.operands import Sparse
from gpucf.kernels.transfer import to_device
from gpucf.writes import ItemTable


def labelled_table(items: Ids, table: Sparse) -> ItemTable:
    sources, targets, weights = entries_on_host(table)
    ids, codes = used(items.names, np.concatenate([sources, targets]))
    return ItemTable(ids, codes[: len(sources)], codes[len(sources) :], weights)


def adopt_table(backend: Backend, items: Ids, table: ItemTable) -> Sparse:
    """Lay out a table that was learned elsewhere. Items unknown here are left out."""
    positions = items.find(table.items).int()
    rows, columns = (
        positions[to_device(c, backend.device)] for c in (table.sources, table.targets)
    )
    known = (rows >= 0) & (columns >= 0)
    weights = to_device(table.weights, backend.device)[known]
    return backend.from_entries(
        rows[known], columns[known], weights, items.capacity, items.capacity
    )
