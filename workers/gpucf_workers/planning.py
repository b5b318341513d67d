"""Split a recompute into shards, so that the workers at hand finish it soonest."""

import math
from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import NamedTuple

from gpucf.engine.lists import rows_per_tile
from gpucf.engine.methods.method import products_between
from gpucf.engine.model import Model
from gpucf.queries import SIDES
from gpucf.settings import CachedKind
from gpucf.store.log import Position
from gpucf_workers.shards import Shard

# Work is counted in products of two ratings.
_SHARDS_PER_WORKER = 6  # enough to keep them evenly busy
_SMALLEST_SHARD = 5e8  # below this, a job's overhead would show
_LONG_SHARD = 3e10  # seconds on a CPU
_WORK_PER_ENTRY = 200  # to select, pack and store one entry of a list


class Work(NamedTuple):
    """Of one table. Computed whole, it needs each similarity only once."""

    whole: float
    split: float


def plan(model: Model, position: Position, devices: Sequence[str]) -> list[Shard]:
    """The largest first. `devices` has the kind of device of each bulk worker."""
    work = {kind: _work(model, kind) for kind in model.settings.cache.kinds}
    fitting = rows_per_tile(model, model.settings.cache.size)
    counts = {
        kind: max(count, math.ceil(_rows(model, kind) / fitting))
        for kind, count in shard_counts(work, devices).items()
    }
    totals = {k: work[k].whole if counts[k] == 1 else work[k].split for k in work}
    each = {kind: totals[kind] / counts[kind] for kind in work}
    return [
        Shard(
            kind=kind,
            index=index,
            count=counts[kind],
            position=position,
            share=each[kind] / sum(totals.values()),
            is_long=each[kind] > _LONG_SHARD,
        )
        for kind in sorted(work, key=lambda kind: -each[kind])
        for index in range(counts[kind])
    ]


def shard_counts(work: Mapping[CachedKind, Work], devices: Sequence[str]) -> dict[CachedKind, int]:
    if (workers := len(devices)) <= 1:
        return dict.fromkeys(work, 1)
    whole: Sequence[CachedKind] = ()
    if len(set(devices)) == 1:  # otherwise a CPU could take a whole table while a GPU waits
        choices = (some for count in range(len(work) + 1) for some in combinations(work, count))
        whole = min(choices, key=lambda some: _length(work, some, workers))
    wanted = sum(each.split for each in work.values()) / (_SHARDS_PER_WORKER * workers)
    size = min(max(wanted, _SMALLEST_SHARD), _LONG_SHARD)
    return {kind: 1 if kind in whole else math.ceil(work[kind].split / size) for kind in work}


def _length(work: Mapping[CachedKind, Work], whole: Sequence[CachedKind], workers: int) -> float:
    """The work of the busiest worker, if those tables stay whole and the others fill the gaps."""
    loads = [0.0] * workers
    for size in sorted((work[kind].whole for kind in whole), reverse=True):
        loads[loads.index(min(loads))] += size
    rest = sum(each.split for kind, each in work.items() if kind not in whole)
    return max(*loads, (sum(loads) + rest) / workers)


def _work(model: Model, kind: CachedKind) -> Work:
    rows = _rows(model, kind)
    if kind == "recommend":
        products, symmetric = model.method.cost(model), model.method.symmetric_cost(model)
    else:
        products = symmetric = products_between(model.matrix, SIDES[kind][0])
    split = products + (rows * model.settings.cache.size + 1) * _WORK_PER_ENTRY
    most_pairs_overlap = 2 * symmetric > rows**2  # only then do the kernels use the symmetry
    return Work(split - most_pairs_overlap * symmetric / 2, split)


def _rows(model: Model, kind: CachedKind) -> int:
    return int(model.matrix.live(SIDES[kind][0]).sum())
