"""What workers do to the cache: store lists, say what removals have outdated, and sweep."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

from gpucf.calls.rankings import ANYONE
from gpucf.results import Side
from gpucf.store.cache import LISTS_PER_CALL
from gpucf.store.keys import Namespace
from gpucf.store.log import Position
from gpucf.store.operations import Operation, Script, chunks
from gpucf.store.state import Sizes

_SWEPT = (
    "fresh:recommend",
    "fresh:similar_users",
    "fresh:similar_items",
    "marks:user",
    "marks:item",
)

_SCRIPT = Script("room", "marks", "log", "lists")


@dataclass(frozen=True)
class CacheAt:
    """The cache, for a worker whose copy stands at that position."""

    namespace: Namespace
    position: Position

    def store(self, kind: str, lists: Mapping[str, bytes], sizes: Sizes) -> Operation[None]:
        """Keep each list, unless a later one is there."""
        if ANYONE in lists:
            yield from self._call("store_for_anyone", lists[ANYONE], kind=kind)
        for some in chunks(
            [each for each in lists.items() if each[0] != ANYONE], LISTS_PER_CALL // 4
        ):
            size = sum(len(packed) for _, packed in some)
            flat = chain.from_iterable(some)
            yield from self._call("store", *flat, kind=kind, bytes=size, sizes=sizes)

    def report(
        self,
        vanished: Mapping[Side, Sequence[str]],
        outdated_items: Sequence[str],
        removed: int,
        erases: bool,
        accounts: Mapping[str, bool],
    ) -> Operation[None]:
        """The ids with no ratings left, the items that lost a deleted user, and the pairs gone.

        It `erases` if a user was deleted. `accounts` says whether those of merges have ratings.
        """
        parts = [*((side, ids, True) for side, ids in vanished.items())]
        for side, ids, has_vanished in [*parts, ("item", outdated_items, False)]:
            for some in chunks(ids, LISTS_PER_CALL):
                yield from self._call("report", side=side, ids=some, vanished=has_vanished)
        for merged in chunks(list(accounts.items()), LISTS_PER_CALL):
            yield from self._call("report", accounts=dict(merged))
        yield from self._call("report", removed=removed, erases=erases)

    def take_unrefreshed(self) -> Operation[tuple[bool, list[str]]]:
        """Whether there are lists for anyone, and the users of small writes.

        If the reply is lost, their lists are computed when asked.
        """
        for_anyone, users = yield from self._call("take_unrefreshed")
        return bool(for_anyone), [user.decode() for user in users]

    def _call(self, function: str, *bulk: Any, **options: Any) -> Operation[Any]:
        return _SCRIPT.call(
            function,
            *bulk,
            prefix=self.namespace.prefix,
            version=self.position.version,
            position=self.position.stream_id,
            entry_id=self.position.entry_id,
            **options,
        )


def sweep(namespace: Namespace) -> Operation[None]:
    """Free what a newly published generation has overtaken."""
    for name in _SWEPT:
        yield from _SCRIPT.call_per_page("sweep", prefix=namespace.prefix, hash=name)
