"""Judging a model by interactions that it has not seen."""

import math
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from gpucf.data.interactions import Interactions
from gpucf.data.ledger import Ledger
from gpucf.data.numbering import UNKNOWN
from gpucf.data.records import Pairs, pairs_of
from gpucf.engine.choosing.splits import Protocol
from gpucf.engine.model import Model
from gpucf.engine.prediction import predict
from gpucf.engine.signal import Signal
from gpucf.kernels.backend import Backend
from gpucf.kernels.transfer import to_host
from gpucf.settings import Settings

RELEVANT_FROM = 0.7  # of the rating scale
_PAIRS_AT_ONCE = 1 << 18
_STANDARD_ERRORS = 1.96  # to either side, for an interval of 95%

Values = NDArray[np.float64]


class Marks(NamedTuple):
    """Per user."""

    ndcg: Values
    recall: Values


class Wishes:
    """The relevant test items of some users. One that nobody had in training is a miss."""

    def __init__(self, users: NDArray[np.int64], items: NDArray[np.int64], seed: int) -> None:
        self._counts = np.bincount(users)
        self._pairs = np.sort(pairs_of(users, items)[items != UNKNOWN])
        # Shuffled, so that the first few are a fair sample.
        self.users = np.random.default_rng(seed).permutation(np.flatnonzero(self._counts))

    def marks(self, users: NDArray[np.int64], lists: Tensor, n: int) -> Marks:
        """Judge the users' lists of at most n item positions, in which -1 is no item."""
        items = np.broadcast_to(to_host(lists), (len(users), lists.shape[1]))
        hits = _among(users[:, None] << 32 | items, self._pairs)
        gains = 1 / np.log2(np.arange(n) + 2)
        counts = self._counts[users]
        ideal = gains.cumsum()[np.minimum(counts, n) - 1]
        return Marks(hits @ gains[: hits.shape[1]] / ideal, hits.sum(1) / counts)


class Holdout:
    """`known` holds the wishes of users in training, by position, and `new` those of the others."""

    def __init__(
        self,
        backend: Backend,
        train: Interactions,
        test: Interactions,
        settings: Settings,
        protocol: Protocol,
    ) -> None:
        self.model = model = Model.of(backend, train, settings, train.meaning)
        self.relevant = protocol.relevant
        if self.relevant is None and model.fit.feedback == "explicit":
            low, high = model.fit.usual_scale
            self.relevant = round(low + RELEVANT_FROM * (high - low), 9)

        ledger = Ledger.of(test)
        cells = Signal.of(settings, train.meaning).cells(ledger.records(), ledger.events)
        self._test = Interactions(ledger.users.names, ledger.items.names, *cells[:3])
        users = model.ledger.users.find(self._test.users)[cells.users]
        items = model.ledger.items.find(self._test.items)[cells.items]
        unseen = ~_among(pairs_of(users, items), model.fit.records.pairs)
        self.rows = np.random.default_rng(protocol.seed).permutation(np.flatnonzero(unseen))

        wanted = unseen | protocol.repeats
        if self.relevant is not None:
            wanted &= cells.values >= np.float32(self.relevant)
        elif cells.likings is not None:
            wanted &= cells.likings > 0
        known, new = wanted & (users != UNKNOWN), wanted & (users == UNKNOWN)
        self.known = Wishes(users[known], items[known], protocol.seed)
        self.new = Wishes(cells.users[new].astype(np.int64), items[new], protocol.seed)

    def positions(self, users: NDArray[np.int64]) -> Tensor:
        return torch.from_numpy(users).to(self.model.backend.device)

    def errors(self, model: Model, rows: NDArray[np.intp]) -> Values:
        """Predicted minus true rating for those test rows. Fallbacks count like any other."""
        test, values = self._test, np.empty(len(rows))
        for start in range(0, len(rows), _PAIRS_AT_ONCE):
            part = rows[start : start + _PAIRS_AT_ONCE]
            users = [test.users[code] for code in test.user_codes[part].tolist()]
            items = [test.items[code] for code in test.item_codes[part].tolist()]
            values[start : start + len(part)] = [p.value for p in predict(model, users, items)]
        return values - test.values[rows]


def margin_of(marks: Values) -> float | None:
    """Half of the 95% interval of their mean."""
    if len(marks) < 2:
        return None
    return _STANDARD_ERRORS * float(marks.std(ddof=1)) / math.sqrt(len(marks))


def _among(pairs: Pairs, ascending: Pairs) -> NDArray[np.bool_]:
    """A pair with an UNKNOWN id is negative, and so is among no known ones."""
    return np.asarray(ascending.searchsorted(pairs, "right") > ascending.searchsorted(pairs))
