"""Which of a user's own items they are likely to want again."""

import numpy as np
import torch

from gpucf.data.numbering import UNKNOWN
from gpucf.data.records import Records, firsts
from gpucf.engine.ids import Positions
from gpucf.engine.lists import Lists, at_most, on_device
from gpucf.engine.model import Model
from gpucf.engine.scores import Scores, Term
from gpucf.engine.shelf import EVERYTHING, Shelf
from gpucf.engine.uses import Reader, Uses
from gpucf.kernels.operands import Selection, Sparse
from gpucf.kernels.transfer import all_to_device

_HALF_LIFE = 0.5  # of the user's own interactions
_AMOUNT_POWER = 0.15
_TREND, _POPULARITY = 0.5, 0.1


def recommend_again(model: Model, users: Positions, n: int, shelf: Shelf = EVERYTHING) -> Lists:
    """Only what a user liked is listed. An UNKNOWN user gets an empty list."""
    device, ids = model.backend.device, model.matrix.ids["item"]
    rows = users.astype(np.int32)
    habits = _habits(model.fit.reader, model.ledger.of_users(np.unique(rows[rows != UNKNOWN])))
    bounds = (habits.users.searchsorted(rows), habits.users.searchsorted(rows, "right"))
    starts, ends, items, weights = all_to_device((*bounds, habits.items, habits.likings), device)
    each = torch.arange(len(users), device=device)
    one_each = Sparse(each, each + 1, each.int(), torch.ones(len(users), device=device), len(users))
    own = Term("user", one_each, Sparse(starts, ends, items, weights, ids.capacity))
    [(_, product)] = Scores([own], model.trends.boosts(_TREND, _POPULARITY)).products(model.backend)
    mask, factors = on_device(model, shelf.allowed), shelf.factors_on_device(model)
    selection = Selection(
        at_most(n, ids.capacity), ids.tie_order(), 0.0, allowed=mask, factors=factors
    )
    return Lists.of(model.backend.top_k(product, each, selection))


def _habits(reader: Reader, records: Records) -> Uses:
    """Each liking, times how often and how lately the user came back to the item."""
    uses = reader.uses(records)
    pair = (firsts(records.pairs).cumsum() - 1).astype(np.int32)
    amounts = reader.signal.amounts_used(records, reader.events) ** _AMOUNT_POWER
    visits = Uses(uses.users[pair], pair, amounts, records.column("times")).in_time_order()
    start, end, moment_start, moment_end = visits.bounds()
    ages = (end - (moment_start + moment_end) / 2) / (end - start)
    returns = np.bincount(
        visits.items, visits.likings * 0.5 ** (ages / _HALF_LIFE), len(uses.items)
    )
    return uses._replace(likings=(uses.likings * returns).astype(np.float32)).liked()
