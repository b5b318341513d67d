"""Split a recompute into shards, so that the workers at hand finish it soonest."""

import math
from collections.abc import Mapping, Sequence
from functools import partial
from itertools import combinations
from typing import NamedTuple

from gpucf.calls.rankings import SIDES
from gpucf.engine.lists import rows_per_tile
from gpucf.engine.methods.method import products_between
from gpucf.engine.model import Model
from gpucf.settings import CachedKind
from gpucf.store.log import Position
from gpucf_workers.neighbours import BYTES_PER_NEIGHBOUR
from gpucf_workers.shards import Shard

# Work is counted in products of two ratings.
_SHARDS_PER_WORKER = 6  # enough to keep them evenly busy
_FINER_WHEN_SHARING = 2  # those shards come last, and a small last one leaves less idle time
_SMALLEST_SHARD = 5e8  # below this, a job's overhead would show
_LONG_SHARD = 3e10  # seconds on a CPU
_WORK_PER_ENTRY = 200  # to select, pack and store one entry of a list
_MOST_SHARED_BYTES = 1 << 30


class Work(NamedTuple):
    """Of one table. Computed whole, it needs each similarity only once."""

    whole: float
    split: float
    neighbours: float = 0.0  # of `whole`, where other shards can go on from these


class Cut(NamedTuple):
    shards: int
    shares_neighbours: bool = False


class Planned(NamedTuple):
    shard: Shard
    is_long: bool


def plan(
    model: Model, position: Position, devices: Sequence[str], spare_bytes: int
) -> list[Planned]:
    """The largest first. `devices` has each bulk worker's kind, and `spare_bytes` is Redis's."""
    may_share = "cuda" not in devices and _neighbours_fit(model, spare_bytes)  # a GPU is quicker
    work = {kind: _work(model, kind, may_share) for kind in model.settings.cache.kinds}
    fitting, sized = rows_per_tile(model, model.settings.cache.size), []
    for kind, (count, shares) in cuts(work, devices).items():
        count = max(count, math.ceil(_rows(model, kind) / fitting))
        first = work[kind].neighbours * shares
        each = ((work[kind].whole if shares or count == 1 else work[kind].split) - first) / count
        shard = partial(Shard, kind=kind, count=count, position=position, shares_neighbours=shares)
        sized += [(each + first * (not at), partial(shard, index=at)) for at in range(count)]
    total = sum(size for size, _ in sized)
    return [
        Planned(shard(share=size / total), size > _LONG_SHARD)
        for size, shard in sorted(sized, key=lambda pair: -pair[0])
    ]


def cuts(work: Mapping[CachedKind, Work], devices: Sequence[str]) -> dict[CachedKind, Cut]:
    if (workers := len(devices)) <= 1:
        return dict.fromkeys(work, Cut(1))
    whole: Sequence[CachedKind] = ()
    if len(set(devices)) == 1:  # otherwise a CPU could take a whole table while a GPU waits
        choices = (some for count in range(len(work) + 1) for some in combinations(work, count))
        whole = min(choices, key=lambda some: _length(work, some, workers))
    enough = _SHARDS_PER_WORKER * workers
    wanted = sum(each.split for each in work.values()) / enough
    size = min(max(wanted, _SMALLEST_SHARD), _LONG_SHARD)

    def cut(kind: CachedKind) -> Cut:
        if kind not in whole:
            return Cut(math.ceil(work[kind].split / size))
        count = min(_FINER_WHEN_SHARING * enough, math.ceil(work[kind].whole / _SMALLEST_SHARD))
        return Cut(count, True) if work[kind].neighbours and count > 1 else Cut(1)

    return {kind: cut(kind) for kind in work}


def _length(work: Mapping[CachedKind, Work], whole: Sequence[CachedKind], workers: int) -> float:
    """The work of the busiest worker, if those tables stay whole and all else fills the gaps."""
    loads = [0.0] * workers
    for size in sorted((work[k].neighbours or work[k].whole for k in whole), reverse=True):
        loads[loads.index(min(loads))] += size
    total = sum(each.whole if kind in whole else each.split for kind, each in work.items())
    return max(*loads, total / workers)


def _work(model: Model, kind: CachedKind, may_share: bool) -> Work:
    rows = _rows(model, kind)
    if kind == "recommend":
        products, symmetric = model.method.cost(model), model.method.symmetric_cost(model)
    else:
        products = symmetric = products_between(model.matrix, SIDES[kind][0])
    split = products + (rows * model.settings.cache.size + 1) * _WORK_PER_ENTRY
    # The kernels use the symmetry only where most pairs of rows overlap.
    saved = symmetric / 2 if 2 * symmetric > rows**2 else 0
    return Work(split - saved, split, saved if may_share and kind == "recommend" else 0)


def _neighbours_fit(model: Model, spare_bytes: int) -> bool:
    users, k = _rows(model, "recommend"), model.settings.recommend.k
    most_bytes = min(spare_bytes, _MOST_SHARED_BYTES)
    return users <= rows_per_tile(model, k) and users * k * BYTES_PER_NEIGHBOUR <= most_bytes


def _rows(model: Model, kind: CachedKind) -> int:
    return int(model.matrix.live(SIDES[kind][0]).sum())
