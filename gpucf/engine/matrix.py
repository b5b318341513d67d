"""The ratings, held both by user and by item, with their ids."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from gpucf.data.interactions import Interactions
from gpucf.engine.ids import UNKNOWN, Ids
from gpucf.engine.rows import BLANK, Rows, resized
from gpucf.errors import InvalidInput, UnknownId
from gpucf.kernels.backend import Backend
from gpucf.kernels.operands import Sparse
from gpucf.kernels.transfer import to_device, to_host
from gpucf.limits import MAX_RATING
from gpucf.queries import Side

OTHER: dict[Side, Side] = {"user": "item", "item": "user"}
Touched = dict[Side, Tensor]

_FOLD_SHARE = 0.5  # of outdated entries to live ones
_FEWEST_TO_FOLD = 1 << 16


class Matrix:
    """An id with no ratings keeps its position, and counts as unknown."""

    def __init__(self, backend: Backend, users: Ids, items: Ids, by_user: Sparse) -> None:
        """`by_user` has no gaps."""
        self.backend = backend
        self.edits = 0
        self.ids: dict[Side, Ids] = {"user": users, "item": items}
        self._rows: dict[Side, Rows] = {
            "user": Rows(by_user),
            "item": Rows(backend.transposed(by_user)),
        }

    @classmethod
    def from_ratings(cls, backend: Backend, ratings: Interactions) -> Self:
        """Positions follow id order, so that the order of the rows cannot change any sum."""
        users, rows = _in_id_order(ratings.users, ratings.user_codes, backend.device)
        items, columns = _in_id_order(ratings.items, ratings.item_codes, backend.device)
        values = to_device(ratings.values, backend.device)
        by_user = backend.from_entries(rows, columns, values, users.capacity, items.capacity)
        return cls(backend, users, items, by_user)

    @classmethod
    def from_csr(cls, backend: Backend, csr: Any) -> Self:
        """Take a SciPy CSR matrix in canonical form as it is laid out."""
        device, (height, width) = backend.device, csr.shape
        bounds = to_device(csr.indptr, device).long()
        columns = to_device(csr.indices[: csr.nnz], device).to(torch.int32, copy=True)
        values = to_device(csr.data[: csr.nnz], device).to(torch.float32, copy=True)
        if len(values) and not all(abs(float(v)) <= MAX_RATING for v in values.aminmax()):
            raise InvalidInput(f"a rating in the matrix is not finite or beyond ±{MAX_RATING:g}")
        by_user = Sparse(bounds[:-1].clone(), bounds[1:].clone(), columns, values, width)
        return cls(backend, Ids(range(height), device), Ids(range(width), device), by_user)

    def __len__(self) -> int:
        return self._rows["user"].live

    def rows(self, side: Side) -> Sparse:
        return self._rows[side].sparse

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

    def rate(self, ratings: Interactions) -> Touched:
        return self._set(*self._add_ids(ratings), to_device(ratings.values, self.backend.device))

    def increment(self, amounts: Interactions) -> Touched:
        users, items = self._add_ids(amounts)
        by_user = self.rows("user")
        distinct_users = users.unique()
        local_rows, old_items, old_counts = by_user.take(distinct_users).entries()
        keys = torch.cat([users, distinct_users[local_rows]]) * by_user.width
        keys, slots = (keys + torch.cat([items, old_items])).unique(return_inverse=True)
        terms = torch.cat([to_device(amounts.values, keys.device).double(), old_counts])
        totals = terms.new_zeros(len(keys)).index_add_(0, slots, terms)
        return self._set(users, items, totals[slots[: len(users)]].clamp(max=MAX_RATING).float())

    def unrate(self, pairs: Interactions) -> Touched:
        device = self.backend.device
        users = self.find("user", pairs.users)[to_device(pairs.user_codes, device)]
        items = self.find("item", pairs.items)[to_device(pairs.item_codes, device)]
        known = (users != UNKNOWN) & (items != UNKNOWN)
        return self._remove(users[known], items[known])

    def delete(self, side: Side, ids: Sequence[str]) -> Touched:
        positions = self.find(side, ids)
        positions = positions[positions != UNKNOWN]
        local_rows, others, _ = self.rows(side).take(positions).entries()
        pairs = {side: positions[local_rows], OTHER[side]: others}
        return self._remove(pairs["user"], pairs["item"])

    def frozen(self) -> Sparse:
        """The ratings by user as they are now, without gaps. Later writes leave it unchanged."""
        if self._rows["user"].stored > len(self):
            self._fold("user")
        return self._rows["user"].frozen()

    def labelled(self, side: Side, packed: Sparse) -> Interactions:
        """The entries of a [side, items] matrix without gaps, under their ids."""
        counts = to_host(packed.counts())
        rows = np.repeat(np.arange(packed.height, dtype=np.int32), counts)
        entries = (rows, to_host(packed.columns), to_host(packed.values))
        return Interactions(self.ids[side].names, self.ids["item"].names, *entries).take(
            slice(None)
        )

    def _add_ids(self, ratings: Interactions) -> tuple[Tensor, Tensor]:
        device = self.backend.device
        users = self.ids["user"].add(ratings.users)[to_device(ratings.user_codes, device)]
        items = self.ids["item"].add(ratings.items)[to_device(ratings.item_codes, device)]
        for side, rows in self._rows.items():
            shape = (self.ids[side].capacity, self.ids[OTHER[side]].capacity)
            rows.sparse = resized(rows.sparse, *shape)
        return users, items

    def _remove(self, users: Tensor, items: Tensor) -> Touched:
        return self._set(users, items, torch.full_like(users, BLANK, dtype=torch.float32))

    def _set(self, users: Tensor, items: Tensor, values: Tensor) -> Touched:
        # All that can run out of memory comes before the first `put`.
        for side, rows in self._rows.items():
            if rows.stored - rows.live > max(rows.live * _FOLD_SHARE, _FEWEST_TO_FOLD):
                self._fold(side)
        by_user = self._rows["user"].changed(self.backend, users, items, values)
        by_item = self._rows["item"].changed(self.backend, items, users, values)
        self.edits += 1
        self._rows["user"].put(*by_user)
        self._rows["item"].put(*by_item)
        return {"user": by_user[0], "item": by_item[0]}

    def _fold(self, side: Side) -> None:
        self._rows[side] = Rows(self.backend.transposed(self.rows(OTHER[side])))


def _in_id_order(
    names: Sequence[str], codes: NDArray[np.int32], device: torch.device
) -> tuple[Ids, Tensor]:
    ascending = sorted(range(len(names)), key=names.__getitem__)
    positions = np.empty(len(names), np.int32)
    positions[ascending] = np.arange(len(names), dtype=np.int32)
    recoded = to_device(positions, device).index_select(0, to_device(codes, device))
    return Ids([names[code] for code in ascending], device), recoded
