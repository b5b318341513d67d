"""Those to recommend for: stored users, or a history that is not stored."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from gpucf.data.blocks import ROWS_PER_BLOCK, in_parallel
from gpucf.data.lazy import cached_property
from gpucf.data.numbering import UNKNOWN
from gpucf.engine.ids import Positions
from gpucf.engine.model import Model
from gpucf.engine.uses import Uses
from gpucf.kernels.operands import Sparse
from gpucf.kernels.transfer import all_to_device, all_to_host, to_device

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
    order: Positions  # on the host: the users, or a history's items from the earliest on
    users: Tensor | None = None  # for stored users, the same on the device

    @classmethod
    def of_users(cls, model: Model, positions: Positions) -> "Audience":
        users = to_device(positions, model.backend.device)
        ratings, likings = model.matrix.rows("user"), model.vectors.rows("user", "liking")
        own = ratings.take(users)
        if likings.starts is ratings.starts:  # a view, so the same entries
            likings = replace(likings, starts=own.starts, ends=own.ends)
        else:
            likings = likings.take(users)
        return cls(model, own, likings, positions, users)

    @classmethod
    def of_history(cls, model: Model, rated: Mapping[str, float | None]) -> "Audience":
        items = model.matrix.find("item", rated)
        is_implicit = model.fit.feedback == "implicit"
        liked = 1.0 if is_implicit else model.fit.usual_scale[1]
        ratings = [liked if rating is None else rating for rating in rated.values()]
        items, values = items[items != UNKNOWN], np.array(ratings, np.float32)[items != UNKNOWN]
        entries = (np.zeros(len(items), np.int32), items.astype(np.int32), values)
        rows, columns, stored = all_to_device(entries, model.backend.device)
        width = model.matrix.ids["item"].capacity
        history = model.backend.from_entries(rows, columns, stored, 1, width)
        likings = model.vectors.read(history, "liking")
        if is_implicit and all(rating > 0 for rating in ratings):
            likings = replace(history, binary=True)  # so that no dislikes are looked for
        return cls(model, history, likings, items)

    def __len__(self) -> int:
        return self.ratings.height

    @cached_property
    def recent(self) -> Recent:
        return self.model.fit.reuse(("recent", len(self)), self._recent)

    def _recent(self) -> Recent:
        if self.users is None:
            _, items, likings = all_to_host(self.likings.entries())
            uses = Uses(0 * items, items, likings, self.order.argsort())
            rows, parts = np.zeros(1, np.int32), [_latest(uses)]
        else:
            rows, ledger = self.order.astype(np.int32), self.model.ledger
            reader, pieces = self.model.fit.reader, [rows]
            if len(rows) > 1:
                entries = int(self.model.matrix.counts("user", self.order).sum())
                pieces = np.array_split(np.unique(rows), entries // ROWS_PER_BLOCK + 1)
            parts = in_parallel(lambda users: _latest(reader.uses(ledger.of_users(users))), pieces)
        owners, items, likings, steps = map(np.concatenate, zip(*parts, strict=True))
        arrays = (
            owners.searchsorted(rows),
            owners.searchsorted(rows, "right"),
            items.astype(np.int32, copy=False),
            likings.astype(np.float32, copy=False),
            steps,
        )
        starts, ends, columns, values, steps_back = all_to_device(arrays, self.ratings.device)
        return Recent(Sparse(starts, ends, columns, values, self.ratings.width), steps_back)


def _latest(uses: Uses) -> tuple[NDArray[np.generic], ...]:
    """Users, items, likings and steps back. The items of one moment share their mean step."""
    uses = uses.in_time_order()
    _, end, moment_start, moment_end = uses.bounds()
    kept = end - moment_end < LATEST_ITEMS
    steps = end[kept] - (moment_start[kept] + moment_end[kept] - 1) / 2
    return *(column[kept] for column in uses[:3]), steps.astype(np.float32)
