"""Ranked positions: computed in tiles, filtered, and turned into results with ids."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from functools import reduce
from typing import NamedTuple, TypeVar

import numpy as np
import torch
from torch import Tensor

from gpucf.data.records import Mask
from gpucf.engine.catalogue import mask_of
from gpucf.engine.ids import Positions
from gpucf.engine.model import Model
from gpucf.kernels.operands import TopK
from gpucf.kernels.transfer import all_to_host, empty, to_device
from gpucf.queries import Page, Side
from gpucf.results import Ranking

Some = TypeVar("Some", Tensor, Positions)

_BYTES_PER_ENTRY = 12  # a column, a score and a working copy of it


class Lists(NamedTuple):
    """[rows, k], best first. A short row ends in column -1. Popular items alone lie on the host."""

    columns: Tensor
    scores: Tensor
    personal: Tensor  # per row, the entries before the popular ones begin

    @classmethod
    def of(cls, top: TopK) -> "Lists":
        return cls(*top, top.counts())

    @classmethod
    def joined(cls, parts: Sequence["Lists"]) -> "Lists":
        return parts[0] if len(parts) == 1 else cls(*map(_joined, zip(*parts, strict=True)))


def _joined(parts: tuple[Tensor, ...]) -> Tensor:
    return torch.cat(parts, out=empty(parts[0], sum(map(len, parts)), *parts[0].shape[1:]))


def at_most(k: int, available: int) -> int:
    """A width for `k` entries that wastes no memory on a small matrix."""
    return max(min(k, available), 1)


def scratch_for(k: int) -> int:
    """In entries. Lists stay whatever the tiles are, so only their working copy is scratch."""
    return -(-k // 3)


def rows_per_tile(model: Model, width: int) -> int:
    """As many as the memory budget has room for, at `width` entries each."""
    return max(model.backend.memory_bytes // (width * _BYTES_PER_ENTRY), 1)


def tiles(model: Model, rows: Some, width: int) -> Iterator[Some]:
    if len(rows) <= 1:  # asking a GPU for its free memory is slow
        yield rows
        return
    size = math.ceil(len(rows) / math.ceil(len(rows) / rows_per_tile(model, width)))
    for start in range(0, len(rows), size):
        yield rows[start : start + size]


def tiled(model: Model, rows: Some, width: int, rank: Callable[[Some], Lists]) -> Lists:
    return Lists.joined([rank(tile) for tile in tiles(model, rows, width)])


def allowed(model: Model, side: Side, page: Page, hide: bool = True) -> Mask | None:
    """A mask of the positions that pass the page's filters, or None if all do."""
    ids, masks = model.matrix.ids[side], []
    if side == "item" and hide and model.catalogue.hidden:
        masks.append(model.catalogue.shown(ids))
    if side == "item" and page.tags:
        masks.append(model.catalogue.tagged(ids, page.tags))
    if page.only is not None:
        masks.append(mask_of(ids, page.only))
    if page.exclude:
        masks.append(~mask_of(ids, page.exclude))
    return reduce(np.logical_and, masks) if masks else None


def among_live(model: Model, side: Side, mask: Mask | None) -> Mask:
    live = model.kept(("live", side), lambda: model.matrix.live_on_host(side))
    return live if mask is None else live & mask


def on_device(model: Model, mask: Mask | None) -> Tensor | None:
    return None if mask is None else to_device(mask, model.backend.device)


def rankings(model: Model, side: Side, lists: Lists, offset: int = 0) -> list[Ranking]:
    name_at, now = model.matrix.ids[side].names.__getitem__, time.time()
    columns, scores, counts = all_to_host(lists)
    columns, scores = columns[:, offset:], scores[:, offset:]
    lengths = np.count_nonzero(columns >= 0, axis=1).tolist()
    rows = zip(columns.tolist(), scores.tolist(), lengths, counts.tolist(), strict=True)
    return [
        Ranking(
            list(map(name_at, positions[:length])),
            values[:length],
            max(personal - offset, 0),
            model.version,
            now,
        )
        for positions, values, length, personal in rows
    ]
