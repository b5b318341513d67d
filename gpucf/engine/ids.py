"""Ids and their positions in the matrix."""

from bisect import bisect_left
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import repeat

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

UNKNOWN = -1


class Ids:
    """Positions never change. New ids take spare ones, so tensors seldom have to grow."""

    def __init__(self, names: Sequence[str] | range, device: torch.device) -> None:
        """A range stands for the ids "0", "1", ..., which are spelled out only when needed."""
        self._first_names = names
        self._device = device
        self.capacity = len(names)
        self._ascending = np.empty(0, np.int32)  # positions, in id order
        self._tie_order = torch.empty(0, dtype=torch.int32, device=device)

    @cached_property
    def names(self) -> list[str]:
        return list(map(str, self._first_names))

    @cached_property
    def _positions(self) -> dict[str, int]:
        return dict(zip(self.names, range(len(self.names)), strict=True))

    def find(self, ids: Iterable[str]) -> Tensor:
        """Positions, with UNKNOWN for an id that was never added."""
        found = np.fromiter(map(self._positions.get, ids, repeat(UNKNOWN)), np.int64)
        return torch.from_numpy(found).to(self._device)

    def add(self, ids: Sequence[str]) -> Tensor:
        """The positions of distinct ids, taking new ones where needed."""
        for id_ in sorted(id_ for id_ in ids if id_ not in self._positions):
            self._positions[id_] = len(self.names)
            self.names.append(id_)
        if len(self.names) > self.capacity:
            self.capacity = len(self.names) + len(self.names) // 16 + 4
        return self.find(ids)

    def at(self, positions: Tensor) -> list[str]:
        return list(map(self.names.__getitem__, positions.tolist()))

    def tie_order(self) -> Tensor:
        """Each position's rank in id order. Spare positions come last."""
        if len(self._ascending) < len(self.names) or len(self._tie_order) < self.capacity:
            self._ascending = self._with_new_ids()
            ranks = np.arange(self.capacity, dtype=np.int32)
            ranks[self._ascending] = ranks[: len(self._ascending)].copy()
            self._tie_order = torch.from_numpy(ranks).to(self._device)
        return self._tie_order

    def _with_new_ids(self) -> NDArray[np.int32]:
        name_at, known = self.names.__getitem__, self._ascending
        new = sorted(range(len(known), len(self.names)), key=name_at)
        if not len(known):
            return np.array(new, np.int32)
        places = [bisect_left(known, name_at(position), key=name_at) for position in new]
        return np.insert(known, np.array(places, np.int64), np.array(new, np.int32))
