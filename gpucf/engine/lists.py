"""Ranked positions: computed in tiles, filtered, and turned into results with ids."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, TypeVar

import numpy as np
import torch
from torch import Tensor

from gpucf.calls.rankings import ListQuery
from gpucf.data.records import Mask
from gpucf.engine.ids import Positions
from gpucf.engine.model import Model
from gpucf.kernels.operands import TopK
from gpucf.kernels.transfer import all_to_host, empty, to_device
from gpucf.results import Ranking, Side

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

    def spread(self, rows: Mask) -> "Lists":
        """On the host, with these lists in the rows of the mask and empty ones in the others."""
        wholes = []
        for part, blank in zip(all_to_host(self), (-1, 0, 0), strict=True):
            wholes.append(np.full((len(rows), *part.shape[1:]), blank, part.dtype))
            wholes[-1][rows] = part
        return Lists(*map(torch.from_numpy, wholes))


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


def shown(model: Model, side: Side) -> Mask | None:
    """A mask of the positions that are not hidden, or None if none is."""
    is_hiding = side == "item" and model.catalogue.hidden
    return model.catalogue.shown(model.matrix.ids[side]) if is_hiding else None


def among_live(model: Model, side: Side, mask: Mask | None) -> Mask:
    live = model.kept(("live", side), lambda: model.matrix.live_on_host(side))
    return live if mask is None else live & mask


def on_device(model: Model, mask: Mask | None) -> Tensor | None:
    return None if mask is None else to_device(mask, model.backend.device)


def rankings(model: Model, query: ListQuery, lists: Lists) -> list[Ranking]:
    name_at, now, offset = (
        model.matrix.ids[query.target].names.__getitem__,
        time.time(),
        query.offset,
    )
    columns, scores, counts = all_to_host(lists)
    columns, scores = columns[:, offset:], scores[:, offset:]
    lengths = np.count_nonzero(columns >= 0, axis=1).tolist()
    rows = zip(columns.tolist(), scores.tolist(), lengths, counts.tolist(), strict=True)
    found = [
        Ranking(
            list(map(name_at, positions[:length])),
            values[:length],
            max(personal - offset, 0),
            model.version,
            now,
        )
        for positions, values, length, personal in rows
    ]
    return with_titles(model, query, found)


def with_titles(model: Model, query: ListQuery, found: list[Ranking]) -> list[Ranking]:
    """If the query asks for them."""
    for ranking in found if query.wants_titles else ():
        ranking.titles = model.catalogue.titles(ranking.ids)
    return found
