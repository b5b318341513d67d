"""What was used just after, or together with, the user's latest items."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from gpucf.data.blocks import in_parallel
from gpucf.data.numbering import scrambled
from gpucf.data.records import Records
from gpucf.engine.audience import LATEST_ITEMS, Audience
from gpucf.engine.fit import Fit
from gpucf.engine.lists import at_most
from gpucf.engine.methods.method import K_LADDER, Ladders, Method, table_of
from gpucf.engine.model import Model
from gpucf.engine.scores import Scores, Term
from gpucf.engine.trend import Floats
from gpucf.kernels.operands import Product, Selection, Sparse, TopK
from gpucf.kernels.ranking import empty_top_k
from gpucf.kernels.transfer import to_device

RECENCY = 1.0

# Nested windows of (items, weight) around a use, which add up to a weight that falls with distance.
_WITH = ((10, 0.6),)
_AFTER = ((1, 0.45), (5, 0.27), (20, 0.28))
_BEFORE = ((3, 0.1), (20, 0.08))
_WINDOWS = len(_WITH + _AFTER + _BEFORE)
_PRODUCTS_PER_USE = 100  # with what it takes to order the uses and to find their windows
_BYTES_PER_WINDOW = 64
_LARGEST_TILE = 1 << 18  # uses
_MOST_SWEEPS = 8  # over the timeline, each of which sorts only some items' uses, to save memory
_SOURCE_POWER, _TARGET_POWER = 0.5, 0.25  # of the two items' counts, which divide a weight


class Nearby(Method):
    def tables(self, fit: Fit) -> tuple[str]:
        return ("nearby",)

    def learn(self, fit: Fit, table: str) -> Sparse:
        return nearby_table(fit, fit.settings.recommend.k)

    def score(self, audience: Audience) -> Scores:
        recency = audience.model.settings.recommend.recency
        return Scores([nearby_term(audience, RECENCY if recency is None else recency)])

    def cost(self, model: Model) -> float:
        return latest_entries(model) * model.settings.recommend.k

    def learning_cost(self, fit: Fit) -> float:
        return fit.rating_count * _PRODUCTS_PER_USE

    def ladders(self, fit: Fit) -> Ladders:
        return {"recency": (0, 0.5, None, 1.5, 2), "k": K_LADDER}

    def fillers(self, model: Model) -> Floats:
        return model.trends.demand()


def nearby_term(audience: Audience, recency: float) -> Term:
    return Term("item", audience.recent.weighted(recency), audience.model.table("nearby"))


def latest_entries(model: Model) -> float:
    return float(model.matrix.rows("user").counts().clamp(max=LATEST_ITEMS).sum())


def nearby_table(fit: Fit, k: int) -> Sparse:
    return fit.reuse(("nearby", k, fit.neutral), lambda: table_of(fit.backend, _nearest(fit, k)))


class _Timeline(NamedTuple):
    """All liked pairs, each user's in time order, so that a window around a use is a slice."""

    items: Tensor
    likings: Tensor
    # Per use, how many of the user's others are before and after it in its moment, and beyond that.
    # None need be counted past the widest window.
    room: Tensor  # uint8 [uses, 4]


def _nearest(fit: Fit, k: int) -> TopK:
    backend, ids = fit.backend, fit.ids["item"]
    size, timeline = ids.capacity, _timeline(fit)
    counts = timeline.items.bincount(minlength=size)
    lengths = counts.double().pow(_SOURCE_POWER), counts.double().pow(_TARGET_POWER)
    nearest = empty_top_k(size, at_most(k, size), backend.device)
    tile_uses = min(max(backend.memory_bytes // (_WINDOWS * _BYTES_PER_WINDOW), 1), _LARGEST_TILE)
    sweep_uses = max(len(timeline.items) // _MOST_SWEEPS, _LARGEST_TILE)
    for sweep in _in_groups(torch.arange(size, device=backend.device), counts, sweep_uses):
        is_swept = (timeline.items >= int(sweep[0])) & (timeline.items <= int(sweep[-1]))
        places = is_swept.nonzero().flatten()
        by_item = backend.transposed(Sparse(places, places + 1, *timeline[:2], size))
        by_item = replace(by_item, columns=places.int()[by_item.columns])
        for items in _in_groups(sweep, counts, tile_uses):
            left, right = _windows(timeline, by_item.take(items), size)
            rows = torch.arange(len(items), device=backend.device)
            itself = Sparse(rows, rows + 1, items.int(), rows.float(), size)
            product = Product(left, right, None, lengths[0][items], lengths[1])
            selection = Selection(nearest.columns.shape[1], ids.tie_order(), excluded=itself)
            nearest.columns[items], nearest.scores[items] = backend.top_k(product, rows, selection)
    return nearest


def _in_groups(items: Tensor, counts: Tensor, uses: int) -> tuple[Tensor, ...]:
    """Runs of the items with about that many uses each."""
    earlier = counts[items].cumsum(0) - counts[items]
    sizes = (earlier // uses).unique_consecutive(return_counts=True)[1]
    return tuple(items.split(sizes.tolist()))


def _timeline(fit: Fit) -> _Timeline:
    users, items = (fit.ids[side].numbering.checksums() for side in ("user", "item"))
    reader = fit.reader

    def ordered(records: Records) -> tuple[NDArray[np.generic], ...]:
        uses = reader.uses(records).liked()
        # Windows see part of a large basket. That part follows from the ids, and favours none.
        uses = uses.in_time_order(scrambled(users[uses.users] ^ items[uses.items]))
        start, end, moment_start, moment_end = uses.bounds()
        places = np.arange(len(start))
        room = (
            places - moment_start,
            moment_end - places - 1,
            moment_start - start,
            end - moment_end,
        )
        return (
            uses.items,
            uses.likings,
            np.stack([n.clip(max=255).astype(np.uint8) for n in room], 1),
        )

    parts = zip(*in_parallel(ordered, fit.records.in_pieces(by_user=True)), strict=True)
    return _Timeline(*(to_device(np.concatenate(part), fit.backend.device) for part in parts))


def _windows(timeline: _Timeline, uses: Sparse, width: int) -> tuple[Sparse, Sparse]:
    """[items, windows] and [windows, items], for items whose uses lie together in `uses`."""
    first, last = int(uses.starts[0]), int(uses.ends[-1])
    places = uses.columns[first:last].long()
    before, after, earlier, later = timeline.room[places].long().unbind(1)
    # What lies beyond a huge moment is too far away to count.
    moment_start, moment_end = places - before, places + after + 1
    earlier, later = earlier * (before < 255), later * (after < 255)
    spans = [
        *((places - before.clamp(max=n), places + 1 + after.clamp(max=n)) for n, _ in _WITH),
        *((moment_end, moment_end + later.clamp(max=n)) for n, _ in _AFTER),
        *((moment_start - earlier.clamp(max=n), moment_start) for n, _ in _BEFORE),
    ]
    starts, ends = (torch.stack(bound, 1).flatten() for bound in zip(*spans, strict=True))
    weights = uses.values.new_tensor([weight for _, weight in _WITH + _AFTER + _BEFORE])
    left = Sparse(
        (uses.starts - first) * len(spans),
        (uses.ends - first) * len(spans),
        torch.arange(len(starts), dtype=torch.int32, device=starts.device),
        (uses.values[first:last, None] * weights).flatten(),
        len(starts),
    )
    return left, Sparse(starts, ends, timeline.items, timeline.likings, width)


METHOD = Nearby()
