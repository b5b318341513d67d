"""What is known of items besides their ratings: titles, tags, and which are hidden."""

from collections import defaultdict
from collections.abc import Iterable

import torch
from torch import Tensor

from gpucf.engine.ids import Ids
from gpucf.results import Item

_MASKS_KEPT = 64


def mask_of(ids: Ids, names: Iterable[str]) -> Tensor:
    """True at the positions of the names. Unknown ones are ignored."""
    positions = ids.find(names)
    mask = torch.zeros(ids.capacity + 1, dtype=torch.bool, device=positions.device)
    mask[positions] = True  # UNKNOWN lands in the extra slot
    return mask[:-1]


class Catalogue:
    """Keyed by id, so an item can be described or hidden before anyone has rated it."""

    def __init__(self) -> None:
        self.items: dict[str, Item] = {}
        self.hidden: frozenset[str] = frozenset()
        self._tagged: defaultdict[str, set[str]] = defaultdict(set)
        self._masks: dict[str | None, Tensor] = {}
        self._masks_for: tuple[Ids, int] | None = None

    def describe(self, items: Iterable[Item]) -> None:
        for item in items:
            if item.id in self.items:
                for tag in self.items[item.id].tags:
                    self._tagged[tag].discard(item.id)
            for tag in item.tags:
                self._tagged[tag].add(item.id)
            self.items[item.id] = item
        self._masks.clear()

    def set_hidden(self, ids: Iterable[str], hidden: bool) -> None:
        self.hidden = self.hidden.union(ids) if hidden else self.hidden.difference(ids)
        self._masks.pop(None, None)

    def shown(self, ids: Ids) -> Tensor:
        return ~self._mask(ids, None)

    def tagged(self, ids: Ids, tags: Iterable[str]) -> Tensor:
        """True for the items that have any of the tags."""
        return torch.stack([self._mask(ids, tag) for tag in tags]).any(0)

    def _mask(self, ids: Ids, tag: str | None) -> Tensor:
        if self._masks_for != (ids, len(ids.names)) or len(self._masks) > _MASKS_KEPT:
            self._masks, self._masks_for = {}, (ids, len(ids.names))
        if tag not in self._masks:
            names = self.hidden if tag is None else self._tagged.get(tag, ())
            self._masks[tag] = mask_of(ids, names)
        return self._masks[tag]
