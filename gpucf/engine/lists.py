"""Ranked positions: computed in tiles, filtered, and turned into results with ids."""

import time
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from gpucf.engine.catalogue import mask_of
from gpucf.engine.model import Model
from gpucf.kernels.operands import TopK
from gpucf.kernels.transfer import to_host
from gpucf.queries import Page, Side
from gpucf.results import Ranking

_BYTES_PER_ENTRY = 12  # a column, a score and a working copy of it


class Lists(NamedTuple):
    """[rows, k], best first. A short row ends in column -1."""

    columns: Tensor
    scores: Tensor
    personal: Tensor  # per row, the entries before the popular ones begin

    @classmethod
    def of(cls, top: TopK) -> "Lists":
        return cls(*top, (top.columns >= 0).sum(1, dtype=torch.int32))

    @classmethod
    def joined(cls, parts: Sequence["Lists"]) -> "Lists":
        return parts[0] if len(parts) == 1 else cls(*map(torch.cat, zip(*parts, strict=True)))


def at_most(k: int, available: int) -> int:
    """A width for `k` entries that wastes no memory on a small matrix."""
    return max(min(k, available), 1)


def rows_per_tile(model: Model, width: int) -> int:
    """As many as the memory budget has room for, at `width` entries each."""
    return max(model.backend.memory_bytes // (width * _BYTES_PER_ENTRY), 1)


def tiles(model: Model, rows: Tensor, width: int) -> Iterator[Tensor]:
    fitting = rows_per_tile(model, width)
    if len(rows) <= fitting:
        yield rows
    else:
        yield from rows.chunk(-(-len(rows) // fitting))


def tiled(model: Model, rows: Tensor, width: int, rank: Callable[[Tensor], Lists]) -> Lists:
    return Lists.joined([rank(tile) for tile in tiles(model, rows, width)])


def allowed(model: Model, side: Side, page: Page, hide: bool = True) -> Tensor | None:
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
    return torch.stack(masks).all(0) if masks else None


def among_live(model: Model, side: Side, mask: Tensor | None) -> Tensor:
    live = model.matrix.live(side)
    return live if mask is None else live & mask


def rankings(model: Model, side: Side, lists: Lists, offset: int = 0) -> list[Ranking]:
    name_at, now = model.matrix.ids[side].names.__getitem__, time.time()
    columns, scores = to_host(lists.columns)[:, offset:], to_host(lists.scores)[:, offset:]
    lengths = np.count_nonzero(columns >= 0, axis=1).tolist()
    rows = zip(columns.tolist(), scores.tolist(), lengths, lists.personal.tolist(), strict=True)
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
