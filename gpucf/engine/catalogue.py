"""What is known of items besides their ratings: titles, tags, and which are hidden or deleted."""

from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Sequence
from functools import reduce
from itertools import chain
from typing import Any, TypeVar, cast

import numpy as np

from gpucf.data.items import overlaid
from gpucf.data.numbering import Numbering
from gpucf.data.records import Mask
from gpucf.engine.features import FeatureReader
from gpucf.engine.finding import Finder
from gpucf.engine.ids import Ids
from gpucf.limits import MAX_TAGS
from gpucf.results import Item
from gpucf.validation import SEPARATOR
from gpucf.writes import Write, note_deleted_items

T = TypeVar("T")

_MASKS_KEPT = MAX_TAGS + 50
_RESULTS_KEPT = 48
_HIDDEN, _DESCRIBED, _DELETED = (SEPARATOR + name for name in ("hidden", "described", "deleted"))


def mask_of(ids: Ids, names: Iterable[str]) -> Mask:
    """True at the positions of the names. Unknown ones are ignored."""
    mask = np.zeros(ids.capacity + 1, bool)
    mask[ids.find(names)] = True  # UNKNOWN lands in the extra slot
    return mask[:-1]


class _Members:
    """A set of ids, and its mask over their positions, which follows changes to both."""

    def __init__(self, names: Collection[str], ids: Ids) -> None:
        self._names = names
        self._ids = ids
        self._covered = len(ids.names)
        self._mask = mask_of(ids, names)

    def mask(self) -> Mask:
        if self._covered < len(self._ids.names):
            self._mask = np.pad(self._mask, (0, self._ids.capacity - len(self._mask)))
            new = self._ids.names[self._covered :]
            self._covered += len(new)
            self.set([name for name in new if name in self._names], True)
        return self._mask

    def set(self, names: Sequence[str], value: bool) -> None:
        positions = self._ids.find(names)
        self._mask[positions[(positions >= 0) & (positions < self._covered)]] = value


class Catalogue:
    """Keyed by id, so an item can be described or hidden before anyone has rated it."""

    def __init__(self) -> None:
        self.items: dict[str, Item] = {}
        self.finder = Finder(self.items)
        self.features = FeatureReader(self.items)
        self.hidden: set[str] = set()
        self.deleted: set[str] = set()  # and not rated since; a description brings none back
        self._unplaced: list[str] = []
        self._placed_in: Numbering | None = None
        self._tagged: defaultdict[str, set[str]] = defaultdict(set)
        self._members: dict[str, _Members] = {}  # per tag, and for the sets above
        self._ids: Ids | None = None
        self._kept: dict[Hashable, Any] = {}  # the least recently used first
        self._kept_for: object = None

    def describe(self, items: Iterable[Item]) -> None:
        """An empty title removes the stored one. What changes nothing outdates nothing."""
        for given in items:
            earlier = self.items.get(given.id) or Item(given.id, None, ())
            id_, title, tags = overlaid(given, earlier)
            if id_ in self.items and (title or None, tags) == (earlier.title, earlier.tags):
                continue
            self._kept.clear()
            for tag in set(earlier.tags).symmetric_difference(tags):
                self._tagged[tag].symmetric_difference_update([id_])
                self._members.pop(tag, None)
            self.items[id_] = Item(id_, title or None, tags)
            self.finder.forget(id_)
            self.features.forget(id_)
            self._unplaced.append(id_)

    def place(self, items: Numbering) -> None:
        """Give each described item a position, whether it is rated or not."""
        if self._placed_in is not items:
            self._unplaced, self._placed_in = list(self.items), items
        if self._unplaced:
            items.add(self._unplaced)
            self._note(_DESCRIBED, self._unplaced, True)
            self._unplaced = []

    def follow_deletions(self, write: Write) -> None:
        if note_deleted_items(self.deleted, write):
            self._kept.clear()
            self._members.pop(_DELETED, None)

    def set_hidden(self, ids: Sequence[str], hidden: bool) -> None:
        (self.hidden.update if hidden else self.hidden.difference_update)(ids)
        self._note(_HIDDEN, ids, hidden)

    def described(self, ids: Iterable[str]) -> list[Item]:
        """Copies, which say whether they are hidden."""
        found = (Item(*self.items.get(id_, (id_, None, ()))) for id_ in ids)
        return [item.with_extras(hidden=True) if item.id in self.hidden else item for item in found]

    def titles(self, ids: Iterable[str]) -> list[str | None]:
        return [item.title if item else None for item in map(self.items.get, ids)]

    def tags(self, ids: Iterable[str]) -> Iterator[tuple[str, ...]]:
        return (item.tags if item else () for item in map(self.items.get, ids))

    def kept(self, ids: Ids, key: Hashable, derive: Callable[[], T]) -> T:
        """`derive`'s result, which is kept under that key until the catalogue or the ids change."""
        if self._kept_for != (state := (ids, len(ids.names))):
            self._kept, self._kept_for = {}, state
        found = self._kept.pop(key) if key in self._kept else derive()
        self._kept[key] = found
        if len(self._kept) > _RESULTS_KEPT:
            del self._kept[next(iter(self._kept))]
        return cast(T, found)

    def tag_counts(self) -> dict[str, int]:
        return {tag: len(ids) for tag, ids in self._tagged.items() if ids}

    def shown(self, ids: Ids) -> Mask:
        return ~self._mask(ids, _HIDDEN)

    def with_description(self, ids: Ids) -> Mask:
        return self._mask(ids, _DESCRIBED)

    def listed(self, ids: Ids) -> Mask:
        """True for the items that are described and not deleted."""
        described = self.with_description(ids)
        return described & ~self._mask(ids, _DELETED) if self.deleted else described

    def tagged(self, ids: Ids, tags: Collection[str]) -> Mask:
        """True for the items that have any of the tags."""
        if len(tags) > MAX_TAGS:  # too many for a mask each
            return mask_of(ids, chain.from_iterable(self._tagged.get(tag, ()) for tag in tags))
        return reduce(np.logical_or, (self._mask(ids, tag) for tag in tags))

    def _note(self, name: str, ids: Sequence[str], is_member: bool) -> None:
        if ids:
            self._kept.clear()
            if name in self._members:
                self._members[name].set(ids, is_member)

    def _mask(self, ids: Ids, tag: str) -> Mask:
        if self._ids is not ids:
            self._members, self._ids = {}, ids
        sets = {_HIDDEN: self.hidden, _DESCRIBED: self.items.keys(), _DELETED: self.deleted}
        names = sets[tag] if tag in sets else self._tagged.get(tag, set())
        members = self._members.pop(tag) if tag in self._members else _Members(names, ids)
        self._members[tag] = members
        if len(self._members) > _MASKS_KEPT:
            del self._members[next(iter(self._members))]  # the least recently used
        return members.mask()
