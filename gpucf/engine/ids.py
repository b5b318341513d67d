"""A side's ids, with their positions and their order as tensors."""

from bisect import bisect_left
from collections.abc import Iterable
from copy import copy

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from gpucf.data.numbering import Numbering


class Ids:
    def __init__(self, numbering: Numbering, device: torch.device) -> None:
        self.numbering = numbering
        self._device = device
        self._ascending = np.empty(0, np.int32)  # positions, in id order
        self._tie_order = torch.empty(0, dtype=torch.int32, device=device)

    @property
    def names(self) -> list[str]:
        return self.numbering.names

    @property
    def capacity(self) -> int:
        return self.numbering.capacity

    def find(self, ids: Iterable[str]) -> Tensor:
        """Positions, with UNKNOWN for an id that was never added."""
        return torch.from_numpy(self.numbering.find(ids)).to(self._device)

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

    def detached(self) -> "Ids":
        """A copy that later ids are not added to."""
        self.tie_order()  # so that the ids are not sorted twice
        view = copy(self)
        view.numbering = Numbering(tuple(self.names))
        view.numbering.capacity = self.capacity
        return view

    def _with_new_ids(self) -> NDArray[np.int32]:
        name_at, known = self.names.__getitem__, self._ascending
        new = sorted(range(len(known), len(self.names)), key=name_at)
        if not len(known):
            return np.array(new, np.int32)
        places = [bisect_left(known, name_at(position), key=name_at) for position in new]
        return np.insert(known, np.array(places, np.int64), np.array(new, np.int32))
