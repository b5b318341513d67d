"""Those to recommend for: stored users, or a history that is not stored."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from gpucf.data.blocks import ROWS_PER_BLOCK, in_parallel
from gpucf.data.lazy import cached_property
from gpucf.data.numbering import UNKNOWN
from gpucf.engine.model import Model
from gpucf.engine.uses import Uses
from gpucf.kernels.operands import Sparse
from gpucf.kernels.transfer import to_device, to_host
from gpucf.queries import HistoryQuery

LATEST_ITEMS = 30  # of a history, which speak for the user; those of one moment stay together


class Recent(NamedTuple):
    """The likings of each one's latest items, and how many steps back each entry lies, from 1."""

    likings: Sparse
    steps: Tensor

    def weighted(self, recency: float) -> Sparse:
        return replace(self.likings, values=self.likings.values * self.steps.pow(-recency))


@dataclass(frozen=True)
class Audience:
    model: Model
    ratings: Sparse
    likings: Sparse
    users: Tensor | None = None  # positions, for stored users
    order: Tensor | None = None  # for a history, its items from the earliest on

    @classmethod
    def of_users(cls, model: Model, users: Tensor) -> "Audience":
        likings = model.vectors.rows("user", "liking").take(users)
        return cls(model, model.matrix.rows("user").take(users), likings, users)

    @classmethod
    def of_history(cls, model: Model, query: HistoryQuery) -> "Audience":
        items = model.matrix.find("item", query.items)
        is_implicit = model.fit.feedback == "implicit"
        liked = 1.0 if is_implicit else model.fit.usual_scale[1]
        ratings = [liked if rating is None else rating for rating in query.ratings]
        values = torch.tensor(ratings, dtype=torch.float32, device=items.device)
        columns, values = items[items != UNKNOWN].int(), values[items != UNKNOWN]
        width = model.matrix.ids["item"].capacity
        history = model.backend.from_entries(torch.zeros_like(columns), columns, values, 1, width)
        likings = model.vectors.read(history, "liking")
        if is_implicit and all(rating > 0 for rating in ratings):
            likings = replace(history, binary=True)  # so that no dislikes are looked for
        return cls(model, history, likings, order=columns)

    def __len__(self) -> int:
        return self.ratings.height

    @cached_property
    def recent(self) -> Recent:
        return self.model.fit.reuse(("recent", len(self)), self._recent)

    def _recent(self) -> Recent:
        device = self.ratings.device
        if self.users is None:
            assert self.order is not None
            _, items, likings = map(to_host, self.likings.entries())
            uses = Uses(0 * items, items, likings, to_host(self.order).argsort())
            rows, parts = np.zeros(1, np.int32), [_latest(uses)]
        else:
            rows, fit, ledger = (
                to_host(self.users).astype(np.int32),
                self.model.fit,
                self.model.ledger,
            )
            reader, pieces = fit.reader, [rows]
            if len(rows) > 1:
                count = int(self.ratings.counts().sum()) // ROWS_PER_BLOCK + 1
                pieces = np.array_split(np.unique(rows), count)
            parts = in_parallel(lambda users: _latest(reader.uses(ledger.of_users(users))), pieces)
        owners, items, likings, steps = map(np.concatenate, zip(*parts, strict=True))
        arrays = (
            owners.searchsorted(rows),
            owners.searchsorted(rows, "right"),
            items,
            likings,
            steps,
        )
        starts, ends, columns, values, steps_back = (to_device(a, device) for a in arrays)
        return Recent(
            Sparse(starts, ends, columns.int(), values.float(), self.ratings.width), steps_back
        )


def _latest(uses: Uses) -> tuple[NDArray[np.generic], ...]:
    """Users, items, likings and steps back. The items of one moment share their mean step."""
    uses = uses.in_time_order()
    _, end, moment_start, moment_end = uses.bounds()
    kept = end - moment_end < LATEST_ITEMS
    steps = end[kept] - (moment_start[kept] + moment_end[kept] - 1) / 2
    return *(column[kept] for column in uses[:3]), steps.astype(np.float32)
