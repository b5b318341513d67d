"""Judging a model by ratings that it has not seen."""

from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from gpucf.data.interactions import Interactions
from gpucf.data.ledger import Ledger
from gpucf.data.numbering import UNKNOWN
from gpucf.engine.model import Model
from gpucf.engine.prediction import predict
from gpucf.engine.signal import Signal
from gpucf.errors import InvalidInput
from gpucf.evaluation.splits import Protocol
from gpucf.kernels.backend import Backend
from gpucf.kernels.transfer import to_host
from gpucf.settings import Settings

RELEVANT_FROM = 0.7  # of the rating scale
_PAIRS_AT_ONCE = 1 << 18

Values = NDArray[np.float64]


class Marks(NamedTuple):
    """Per user."""

    ndcg: Values
    recall: Values


class Holdout:
    """`users` are the known users with a relevant test item. They and `rows` are shuffled, so that
    the first few are a fair sample. A relevant item that nobody rated in training is a miss.
    """

    def __init__(
        self,
        backend: Backend,
        train: Interactions,
        test: Interactions,
        settings: Settings,
        protocol: Protocol,
    ) -> None:
        model = Model.of(backend, train, settings, train.meaning)
        self.matrix, self._meaning = model.matrix, train.meaning
        fit, relevant = model.fit, protocol.relevant
        ledger = Ledger.of(test)
        *pairs, values, likings = Signal.of(settings, train.meaning).cells(
            ledger.records(), ledger.events
        )
        test = Interactions(ledger.users.names, ledger.items.names, pairs[0], pairs[1], values)
        random = np.random.default_rng(protocol.seed)
        self.feedback = fit.feedback
        if relevant is None and fit.feedback == "explicit":
            low, high = fit.usual_scale
            relevant = round(low + RELEVANT_FROM * (high - low), 9)
        self.relevant = relevant

        users = to_host(self.matrix.find("user", test.users))[test.user_codes]
        items = to_host(self.matrix.find("item", test.items))[test.item_codes]
        trained_users, trained_items, _ = map(to_host, self.matrix.rows("user").entries())
        unseen = ~np.isin(self._keys(users, items), self._keys(trained_users, trained_items))
        self._test = test
        self.rows = random.permutation(np.flatnonzero(unseen))

        wanted = unseen & (users != UNKNOWN)
        if relevant is not None:
            wanted &= test.values >= np.float32(relevant)
        elif likings is not None:
            wanted &= likings > 0
        if not wanted.any():
            least = "" if relevant is None else f" of {relevant:g} or more"
            raise InvalidInput(
                f"nothing to judge lists by: no user in training has a new test rating{least}"
            )
        self._wanted_counts = np.bincount(users[wanted])
        self._wanted = np.sort(self._keys(users, items)[wanted & (items != UNKNOWN)])
        shuffled = random.permutation(np.flatnonzero(self._wanted_counts))
        self.users = torch.from_numpy(shuffled).to(backend.device)

    def model(self, settings: Settings) -> Model:
        """For settings that leave the matrix as it is."""
        return Model(self.matrix, settings, self._meaning)

    def marks(self, users: Tensor, lists: Tensor, n: int) -> Marks:
        """Judge the users' lists of at most n item positions, in which -1 is no item."""
        owners = to_host(users)
        hits = np.isin(self._keys(owners[:, None], to_host(lists)), self._wanted)
        gains = 1 / np.log2(np.arange(n) + 2)
        counts = self._wanted_counts[owners]
        ideal = gains.cumsum()[np.minimum(counts, n) - 1]
        return Marks(hits @ gains[: hits.shape[1]] / ideal, hits.sum(1) / counts)

    def errors(self, model: Model, rows: NDArray[np.intp]) -> Values:
        """Predicted minus true rating for those test rows. Fallbacks count like any other."""
        test, values = self._test, np.empty(len(rows))
        for start in range(0, len(rows), _PAIRS_AT_ONCE):
            part = rows[start : start + _PAIRS_AT_ONCE]
            users = [test.users[code] for code in test.user_codes[part].tolist()]
            items = [test.items[code] for code in test.item_codes[part].tolist()]
            values[start : start + len(part)] = [p.value for p in predict(model, users, items)]
        return values - test.values[rows]

    def _keys(self, users: NDArray[np.integer], items: NDArray[np.integer]) -> NDArray[np.int64]:
        """One number per pair. Those with an unknown id equal no known pair's."""
        return users.astype(np.int64) * (self.matrix.ids["item"].capacity + 1) + items
