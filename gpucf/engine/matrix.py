"""Each pair's value and liking, held both by user and by item, with their ids."""

from collections.abc import Iterable, Sequence
from copy import copy
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from gpucf.data.interactions import Codes
from gpucf.data.meaning import Values
from gpucf.data.numbering import UNKNOWN, Numbering
from gpucf.data.records import Mask, pairs_of
from gpucf.data.sorted_runs import ByUser
from gpucf.engine.ids import Ids, Positions
from gpucf.engine.orientation import Rows, spare_for
from gpucf.errors import UnknownId
from gpucf.kernels.backend import Backend
from gpucf.kernels.operands import Sparse
from gpucf.kernels.transfer import CPU, to_device, to_host
from gpucf.results import Side

OTHER: dict[Side, Side] = {"user": "item", "item": "user"}


class Cells(NamedTuple):
    """Distinct pairs of positions, ascending by user and then by item."""

    users: Codes
    items: Codes
    values: Values
    likings: Values | None  # None where each is 1, or where they follow from ratings


Layer = dict[Side, Rows]  # one number per pair


def _layer(backend: Backend, by_user: Sparse) -> Layer:
    """`by_user` has no gaps, and is copied."""
    rows, entries = Rows.copy_of(backend, by_user), len(by_user.values)
    by_item = backend.transposed(rows.current(), spare_for(entries))
    return {"user": rows, "item": Rows(backend, by_item, entries)}


class Matrix:
    """An id with no ratings keeps its position, and counts as unknown."""

    def __init__(
        self, backend: Backend, ids: dict[Side, Ids], values: Sparse, likings: Sparse | None
    ) -> None:
        """Both are by user, with the same pairs and no gaps. They are copied."""
        self.backend = backend
        self.edits = 0
        self.ids = ids
        self._values = _layer(backend, values)
        self._likings = None if likings is None else _layer(backend, likings)

    @classmethod
    def of_cells(cls, backend: Backend, users: Numbering, items: Numbering, cells: Cells) -> Self:
        device = backend.device
        bounds = cells.users.searchsorted(np.arange(users.capacity + 1, dtype=np.int32))
        packed = partial(_packed, bounds, cells.items, items.capacity)
        likings = None if cells.likings is None else packed(cells.likings)
        ids: dict[Side, Ids] = {"user": Ids(users, device), "item": Ids(items, device)}
        return cls(backend, ids, packed(cells.values), likings)

    @classmethod
    def of_csr(cls, backend: Backend, csr: Any, values: Values, likings: Values | None) -> Self:
        """Take the layout of a SciPy CSR matrix in canonical form as it is."""
        device, (height, width) = backend.device, csr.shape
        packed = partial(_packed, csr.indptr, csr.indices[: csr.nnz], width)
        ids = {
            s: Ids(Numbering(range(n)), device) for s, n in zip(OTHER, (height, width), strict=True)
        }
        return cls(backend, ids, packed(values), None if likings is None else packed(likings))

    def __len__(self) -> int:
        return len(self._values["user"])

    @property
    def size_bytes(self) -> int:
        return sum(rows.size_bytes for layer in self._layers() for rows in layer.values())

    def rows(self, side: Side) -> Sparse:
        return self._values[side].current()

    def likings(self, side: Side) -> Sparse:
        """For implicit feedback. They take room of their own only once one of them is not 1."""
        if self._likings is None:
            return replace(self.rows(side), binary=True)
        return self._likings[side].current()

    def live(self, side: Side) -> Tensor:
        """A mask of the positions that have ratings."""
        return self.rows(side).ends > self.rows(side).starts

    def live_on_host(self, side: Side) -> Mask:
        starts, ends = self._values[side].bounds()
        return ends > starts

    def counts(self, side: Side, positions: Positions) -> NDArray[np.int64]:
        """How many ratings each has. UNKNOWN has none, nor has an id that is still to be set."""
        starts, ends = self._values[side].bounds()
        if len(positions) == 1 and 0 <= positions[0] < len(ends):  # quicker, and most queries
            return ends[positions] - starts[positions]
        counts, held = np.zeros_like(positions), (positions >= 0) & (positions < len(ends))
        counts[held] = ends[positions[held]] - starts[positions[held]]
        return counts

    def find(self, side: Side, ids: Iterable[str]) -> Positions:
        """With UNKNOWN for an id that has no ratings."""
        positions = self.ids[side].find(ids)
        positions[self.counts(side, positions) == 0] = UNKNOWN
        return positions

    def require(self, side: Side, ids: Sequence[str]) -> Positions:
        positions = self.find(side, ids)
        listed = positions.tolist()
        if UNKNOWN in listed:
            raise UnknownId(f"unknown {side} {ids[listed.index(UNKNOWN)]!r}: it has no ratings")
        return positions

    def cells_of(self, side: Side, ids: Sequence[str]) -> tuple[Codes, Codes]:
        """The users and the items of the pairs that those ids are in."""
        positions = self.find(side, ids)
        positions = positions[positions != UNKNOWN]
        rows = self.rows(side).take(to_device(positions, self.backend.device))
        at = {
            side: positions.astype(np.int32).repeat(self.counts(side, positions)),
            OTHER[side]: to_host(rows.columns[rows.locate()[1]]),
        }
        return at["user"], at["item"]

    def shape(self) -> tuple[int, int]:
        return self.ids["user"].capacity, self.ids["item"].capacity

    def grow(self) -> None:
        """Make room for the ids that have been given positions."""
        users, items = self.shape()
        for layer in self._layers():
            layer["user"].prepare(users, items)
            layer["item"].prepare(items, users)

    def set(self, cells: Cells) -> None:
        """A BLANK value removes its pair. If the device runs out of memory, nothing has changed."""
        self.grow()
        if self._likings is None and cells.likings is not None:
            values = self._values["user"].frozen()
            ones = values.values.new_ones(1).expand_as(values.values)
            self._likings = _layer(self.backend, replace(values, values=ones))
        # Times 0 plus 1 is 1, and keeps a BLANK.
        likings = cells.values * 0 + 1 if cells.likings is None else cells.likings
        by_user, by_item = pairs_of(cells.users, cells.items), pairs_of(cells.items, cells.users)
        for layer, numbers in zip(self._layers(), (cells.values, likings), strict=False):
            layer["user"].set(by_user, numbers)
            layer["item"].set(by_item, numbers)
        self.edits += 1

    def frozen(self) -> tuple[Sparse, Sparse | None]:
        """The values and likings by user, without gaps. Later writes leave them unchanged."""
        values, *likings = (layer["user"].frozen() for layer in self._layers())
        return values, likings[0] if likings else None

    def detached(self) -> Self:
        """For reading. It shares the entries, but later writes leave it unchanged."""
        view = copy(self)
        view.ids = {side: ids.detached() for side, ids in self.ids.items()}
        view._values, *likings = (
            {side: Rows(self.backend, rows.frozen(), len(rows)) for side, rows in layer.items()}
            for layer in self._layers()
        )
        view._likings = likings[0] if likings else None
        return view

    def _layers(self) -> list[Layer]:
        return [self._values] if self._likings is None else [self._values, self._likings]


def _packed(bounds: NDArray[Any], columns: NDArray[Any], width: int, values: Values) -> Sparse:
    """On the host, so that a GPU holds only the copy that the matrix makes."""
    ends = to_device(bounds, CPU).long()
    entries = (to_device(columns, CPU), to_device(values, CPU))
    return Sparse(ends[:-1], ends[1:], *entries, width)


def on_host(packed: Sparse) -> ByUser:
    return ByUser(*map(to_host, (packed.ends, packed.columns, packed.values)))


def entries_on_host(packed: Sparse) -> tuple[Codes, Codes, Values]:
    """The rows, columns and stored values of a matrix without gaps."""
    rows = np.repeat(np.arange(packed.height, dtype=np.int32), to_host(packed.counts()))
    return rows, to_host(packed.columns), to_host(packed.values)
