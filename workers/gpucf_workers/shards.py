"""Split a recompute into jobs that any worker can run."""

import math
from typing import Annotated, Self

from pydantic import Field, model_validator

from gpucf.engine.answers import answer_all
from gpucf.engine.methods.method import products_between
from gpucf.engine.model import Model
from gpucf.queries import SIDES, CachedKind
from gpucf.results import RankingTable
from gpucf.store.log import Position
from gpucf.validation import Checked

# Work is counted in products of two ratings.
_WANTED_SHARDS = 24  # enough to keep several workers evenly busy
_SMALLEST_SHARD = 5e8  # below this, a job's overhead would show
_LARGEST_SHARD = 3e10  # seconds on a CPU: what a crash loses, and a lone worker's queries wait
_WORK_PER_ENTRY = 200  # to select, pack and store one entry of a list
_MOST_ENTRIES = 10_000_000  # in one shard's result


class Shard(Checked, extra="ignore"):  # a waiting shard of format 1 also holds the settings
    """Every `count`-th list of one kind in id order, starting from the `index`-th."""

    kind: CachedKind
    index: Annotated[int, Field(ge=0)]
    count: Annotated[int, Field(le=1 << 31)]
    position: Position

    @model_validator(mode="after")
    def _exists(self) -> Self:
        if self.index >= self.count:
            raise ValueError("a shard's index must be below their count")
        return self

    def compute(self, model: Model) -> RankingTable:
        side = SIDES[self.kind][0]
        rows = model.matrix.live(side).nonzero().flatten()
        # Positions differ between workers. Id order does not.
        in_id_order = rows[model.matrix.ids[side].tie_order()[rows].argsort()]
        mine = in_id_order[self.index :: self.count].sort().values
        return answer_all(model, self.kind, model.settings.cache.size, mine, hide=False)


def plan(model: Model, position: Position) -> list[Shard]:
    """Shards of about equal work, the largest first."""
    entries = {
        side: int(model.matrix.live(side).sum()) * model.settings.cache.size
        for side in model.matrix.ids
    }
    work = {
        kind: products + entries[SIDES[kind][0]] * _WORK_PER_ENTRY
        for kind, products in _products(model).items()
    }
    per_shard = min(max(sum(work.values()) / _WANTED_SHARDS, _SMALLEST_SHARD), _LARGEST_SHARD)
    counts = {
        kind: math.ceil(max(work[kind] / per_shard, entries[SIDES[kind][0]] / _MOST_ENTRIES, 1))
        for kind in work
    }
    return [
        Shard(kind=kind, index=index, count=counts[kind], position=position)
        for kind in sorted(work, key=lambda kind: -work[kind] / counts[kind])
        for index in range(counts[kind])
    ]


def _products(model: Model) -> dict[CachedKind, float]:
    return {
        "recommend": model.method.cost(model),
        "similar_users": products_between(model.matrix, "user"),
        "similar_items": products_between(model.matrix, "item"),
    }
