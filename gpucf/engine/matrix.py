"""Each pair's value and liking, held both by user and by item, with their ids."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from gpucf.data.interactions import Codes
from gpucf.data.meaning import Values
from gpucf.data.numbering import UNKNOWN, Numbering
from gpucf.engine.ids import Ids
from gpucf.engine.rows import Rows, resized
from gpucf.errors import UnknownId
from gpucf.kernels.backend import Backend
from gpucf.kernels.operands import Sparse
from gpucf.kernels.transfer import to_device, to_host
from gpucf.queries import Side

OTHER: dict[Side, Side] = {"user": "item", "item": "user"}
Touched = dict[Side, Tensor]

_FOLD_SHARE = 0.5  # of outdated entries to live ones
_FEWEST_TO_FOLD = 1 << 16


class Cells(NamedTuple):
    """Distinct pairs of positions, ascending by user and then by item."""

    users: Codes
    items: Codes
    values: Values
    likings: Values | None  # None where each is 1, or where they follow from ratings


class _Layer:
    """One number per pair."""

    def __init__(self, backend: Backend, by_user: Sparse) -> None:
        """`by_user` has no gaps."""
        self._backend = backend
        self.rows: dict[Side, Rows] = {
            "user": Rows(by_user),
            "item": Rows(backend.transposed(by_user)),
        }

    def frozen(self) -> Sparse:
        if not self.rows["user"].is_packed:
            self._fold("user")
        return self.rows["user"].frozen()

    def resize(self, ids: dict[Side, Ids]) -> None:
        for side, rows in self.rows.items():
            rows.sparse = resized(rows.sparse, ids[side].capacity, ids[OTHER[side]].capacity)

    def changed(self, at: dict[Side, Tensor], values: Tensor) -> dict[Side, tuple[Tensor, Sparse]]:
        """Per side, what to `put`."""
        for side, rows in self.rows.items():
            if rows.stored - rows.live > max(rows.live * _FOLD_SHARE, _FEWEST_TO_FOLD):
                self._fold(side)
        return {
            side: rows.changed(self._backend, at[side], at[OTHER[side]], values)
            for side, rows in self.rows.items()
        }

    def _fold(self, side: Side) -> None:
        self.rows[side] = Rows(self._backend.transposed(self.rows[OTHER[side]].sparse))


class Matrix:
    """An id with no ratings keeps its position, and counts as unknown."""

    def __init__(
        self, backend: Backend, ids: dict[Side, Ids], values: Sparse, likings: Sparse | None
    ) -> None:
        """Both are by user, with the same pairs and no gaps."""
        self.backend = backend
        self.edits = 0
        self.ids = ids
        self._values = _Layer(backend, values)
        self._likings = None if likings is None else _Layer(backend, likings)

    @classmethod
    def of_cells(cls, backend: Backend, users: Numbering, items: Numbering, cells: Cells) -> Self:
        device = backend.device
        rows, columns = to_device(cells.users, device), to_device(cells.items, device)

        def packed(numbers: Values) -> Sparse:
            entries = (rows, columns, to_device(numbers, device))
            return backend.from_entries(*entries, users.capacity, items.capacity)

        likings = None if cells.likings is None else packed(cells.likings)
        ids: dict[Side, Ids] = {"user": Ids(users, device), "item": Ids(items, device)}
        return cls(backend, ids, packed(cells.values), likings)

    @classmethod
    def of_csr(cls, backend: Backend, csr: Any, values: Values, likings: Values | None) -> Self:
        """Take the layout of a SciPy CSR matrix in canonical form as it is."""
        device, (height, width) = backend.device, csr.shape
        bounds = to_device(csr.indptr, device).long()

        def packed(numbers: Values) -> Sparse:
            columns = to_device(csr.indices[: csr.nnz], device).to(torch.int32, copy=True)
            entries = (columns, to_device(numbers, device))
            return Sparse(bounds[:-1].clone(), bounds[1:].clone(), *entries, width)

        ids = {
            s: Ids(Numbering(range(n)), device) for s, n in zip(OTHER, (height, width), strict=True)
        }
        return cls(backend, ids, packed(values), None if likings is None else packed(likings))

    def __len__(self) -> int:
        return self._values.rows["user"].live

    def stored_numbers(self) -> int:
        """A value per pair, and perhaps a liking."""
        return len(self) * (1 if self._likings is None else 2)

    def rows(self, side: Side) -> Sparse:
        return self._values.rows[side].sparse

    def likings(self, side: Side) -> Sparse:
        """For implicit feedback. They take room of their own only once one of them is not 1."""
        if self._likings is None:
            return replace(self.rows(side), binary=True)
        return self._likings.rows[side].sparse

    def live(self, side: Side) -> Tensor:
        """A mask of the positions that have ratings."""
        return self.rows(side).ends > self.rows(side).starts

    def find(self, side: Side, ids: Sequence[str]) -> Tensor:
        """Positions, with UNKNOWN for an id that has no ratings."""
        positions, rows = self.ids[side].find(ids), self.rows(side)
        if rows.height:
            positions.masked_fill_(rows.starts[positions] == rows.ends[positions], UNKNOWN)
        return positions

    def require(self, side: Side, ids: Sequence[str]) -> Tensor:
        positions = self.find(side, ids)
        listed = positions.tolist()
        if UNKNOWN in listed:
            raise UnknownId(f"unknown {side} {ids[listed.index(UNKNOWN)]!r}: it has no ratings")
        return positions

    def cells_of(self, side: Side, ids: Sequence[str]) -> tuple[Codes, Codes]:
        """The users and the items of the pairs that those ids are in."""
        positions = self.find(side, ids)
        positions = positions[positions != UNKNOWN]
        local_rows, others, _ = self.rows(side).take(positions).entries()
        at = {side: positions[local_rows], OTHER[side]: others}
        return to_host(at["user"].int()), to_host(at["item"].int())

    def make_room(self) -> None:
        """For the ids that were numbered since the last write."""
        if (self.rows("user").height, self.rows("user").width) != self.shape():
            for layer in filter(None, (self._values, self._likings)):
                layer.resize(self.ids)

    def shape(self) -> tuple[int, int]:
        return self.ids["user"].capacity, self.ids["item"].capacity

    def set(self, cells: Cells) -> Touched:
        """A BLANK value removes its pair."""
        device = self.backend.device
        at = {side: to_device(p, device).long() for side, p in zip(OTHER, cells[:2], strict=True)}
        if self._likings is None and cells.likings is not None:
            values = self._values.frozen()
            ones = replace(
                values, columns=values.columns.clone(), values=torch.ones_like(values.values)
            )
            self._likings = _Layer(self.backend, ones)
        numbers = {self._values: cells.values}
        if self._likings is not None:  # times 0 plus 1 is 1, and keeps a BLANK
            numbers[self._likings] = (
                cells.values * 0 + 1 if cells.likings is None else cells.likings
            )
        # All that can run out of memory comes before the first `put`.
        changed = {layer: layer.changed(at, to_device(n, device)) for layer, n in numbers.items()}
        self.edits += 1
        for layer, sides in changed.items():
            for side, (rows, contents) in sides.items():
                layer.rows[side].put(rows, contents)
        return {side: rows for side, (rows, _) in changed[self._values].items()}

    def frozen(self) -> tuple[Sparse, Sparse | None]:
        """The values and likings by user, without gaps. Later writes leave them unchanged."""
        return self._values.frozen(), None if self._likings is None else self._likings.frozen()


def entries_on_host(packed: Sparse) -> tuple[Codes, Codes, Values]:
    """The rows, columns and stored values of a matrix without gaps."""
    rows = np.repeat(np.arange(packed.height, dtype=np.int32), to_host(packed.counts()))
    return rows, to_host(packed.columns), to_host(packed.values)
