"""A side's ids, with their positions and their order."""

from bisect import bisect_left
from collections.abc import Iterable
from copy import copy

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from gpucf.data.numbering import Numbering
from gpucf.kernels.transfer import to_device, to_host

Positions = NDArray[np.int64]


class Ids:
    def __init__(self, numbering: Numbering, device: torch.device) -> None:
        self.numbering = numbering
        self._device = device
        self._ascending = np.empty(0, np.int32)  # positions, in id order
        self._ranks = np.empty(0, np.int32)
        self._tie_order = torch.empty(0, dtype=torch.int32, device=device)

    @property
    def names(self) -> list[str]:
        return self.numbering.names

    @property
    def capacity(self) -> int:
        return self.numbering.capacity

    def find(self, ids: Iterable[str]) -> Positions:
        """Positions, with UNKNOWN for an id that was never added."""
        return self.numbering.find(ids)

    def at(self, positions: Tensor) -> list[str]:
        return list(map(self.names.__getitem__, positions.tolist()))

    def ranks(self) -> NDArray[np.int32]:
        """Each position's rank in id order. Spare positions come last."""
        if len(self._ascending) < len(self.names) or len(self._ranks) < self.capacity:
            ascending, ranks = self._with_new_ids(), np.arange(self.capacity, dtype=np.int32)
            ranks[ascending] = ranks[: len(ascending)].copy()
            self._tie_order = to_device(ranks, self._device)
            self._ascending, self._ranks = ascending, ranks
        return self._ranks

    def tie_order(self) -> Tensor:
        """The ranks, on the device."""
        self.ranks()
        return self._tie_order

    def detached(self) -> "Ids":
        """A copy that later ids are not added to."""
        self.tie_order()  # so that the ids are not sorted twice
        view = copy(self)
        view.numbering = Numbering(tuple(self.names))
        view.numbering.capacity = self.capacity
        return view

    def array_at(self, positions: Tensor) -> NDArray[np.object_]:
        if 8 * len(positions) < len(self.names):
            return np.array(self.at(positions), object)
        return np.fromiter(self.names, object, len(self.names)).take(to_host(positions))

    def _with_new_ids(self) -> NDArray[np.int32]:
        name_at, known = self.names.__getitem__, self._ascending
        if not len(known):
            return self.numbering.ascending()
        new = sorted(range(len(known), len(self.names)), key=name_at)
        places = [bisect_left(known, name_at(position), key=name_at) for position in new]
        return np.insert(known, np.array(places, np.int64), np.array(new, np.int32))
