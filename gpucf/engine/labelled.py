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
    positions = items.numbering.find(table.items).astype(np.int32)
    entries = [positions[table.sources], positions[table.targets], table.weights]
    if (positions < 0).any():
        known = (entries[0] >= 0) & (entries[1] >= 0)
        entries = [part[known] for part in entries]
    rows, columns, weights = (to_device(part, backend.device) for part in entries)
    return backend.from_entries(rows, columns, weights, items.capacity, items.capacity)
