"""A user's own interactions, as they are stored."""

import numpy as np

from gpucf.data.interactions import Interactions
from gpucf.data.records import halves
from gpucf.engine.model import Model


def history_of(model: Model, user: str) -> Interactions:
    """Newest first. It costs what the user's own rows do, however many items there are."""
    model.matrix.require("user", [user])
    ledger = model.ledger
    pairs, values, times, events, live = ledger.of_ids([user])
    positions, codes = np.unique(halves(pairs)[1], return_inverse=True)
    items = list(map(ledger.items.names.__getitem__, positions.tolist()))
    columns = np.zeros(len(pairs), np.int32), codes.astype(np.int32), values, times
    return Interactions([user], items, *columns, ledger.events.names, events, live).newest_first()
