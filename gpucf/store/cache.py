"""Cached lists: their encoding, and reading them."""

import struct
import time
from collections.abc import Iterator
from typing import Any, NamedTuple

from gpucf.calls.rankings import Filtered, ItemList, ListQuery
from gpucf.limits import MAX_N
from gpucf.results import Ranking
from gpucf.settings import CacheSettings
from gpucf.store.keys import Namespace
from gpucf.store.operations import Operation, Script, chunks
from gpucf.validation import SEPARATOR

LISTS_PER_CALL = 2000  # Lua's unpack fails near 8,000 values, and a long script blocks Redis
_HEADER = struct.Struct("<ddHH?")  # version, time, length, personal entries, complete
_HEADER_FIELDS = ",".join(f"<{code}" for code in _HEADER.format[1:])
_DEFAULT_MAX_AGE_S = CacheSettings.model_fields["max_age_s"].default

_SCRIPT = Script("cache")


class Found(NamedTuple):
    ranking: Ranking
    is_current: bool
    is_whole: bool  # not cut short by filters or the size of the cache

    @property
    def is_good(self) -> bool:
        return self.is_current and self.is_whole


def pack(ranking: Ranking, size: int) -> bytes:
    """A header, float32 scores, then the ids. A list shorter than `size` holds all there is."""
    length = len(ranking)
    header = _HEADER.pack(
        ranking.version, ranking.timestamp, length, ranking.personal, length < size
    )
    scores = struct.pack(f"<{length}f", *ranking.scores)
    return header + scores + SEPARATOR.join(ranking.ids).encode()


def headers(version: int, timestamp: float, lengths: Any, personal: Any, size: int) -> Any:
    """The headers of many lists, from an array of lengths and one of counts, as rows of bytes."""
    import numpy as np  # here, so that readers start without it

    packed = np.empty(len(lengths), _HEADER_FIELDS)
    columns = version, timestamp, lengths, personal, lengths < size
    for name, column in zip(packed.dtype.names or (), columns, strict=True):
        packed[name] = column
    return packed.view(np.uint8).reshape(-1, _HEADER.size)


def read(namespace: Namespace, query: ListQuery) -> Operation[list[Found | None]]:
    """The latest list of each id, filtered and cut as the query asks."""
    if not (isinstance(query, Filtered) and query.is_cacheable):
        return [None] * len(query.ids)
    options: dict[str, object] = {
        "prefix": namespace.prefix,
        "kind": query.cached_as,
        "target": query.target,
        "depth": MAX_N if query.only is not None else query.depth + len(query.exclude),
    }
    if isinstance(query, ItemList) and (query.tags or query.all_tags or query.exclude_tags):
        sets = {"any": query.tags, "all": query.all_tags, "none": query.exclude_tags}
        options["tags"] = {name: dict.fromkeys(tags, True) for name, tags in sets.items() if tags}
        options["all_tags"] = len(set(query.all_tags))
    reader = _Reader(query)
    found: list[Found | None] = []
    for ids in chunks(query.ids, LISTS_PER_CALL):
        found += reader.unpack((yield from _SCRIPT.call("read", *ids, **options)))
    return found


class _Reader:
    def __init__(self, query: Filtered) -> None:
        self._query = query
        self._exclude = frozenset(query.exclude)
        self._only = None if query.only is None else frozenset(query.only)
        self._may_end_in_new_items = isinstance(query, ItemList) and query.names_items

    def unpack(self, reply: list[bytes | None]) -> Iterator[Found | None]:
        current, max_age_s = int(reply[0] or 0), float(reply[1] or _DEFAULT_MAX_AGE_S)
        now, offset, depth = time.time(), self._query.offset, self._query.depth
        has_filters = self._only is not None or bool(self._exclude)
        for packed, note in zip(reply[2::2], reply[3::2], strict=True):
            if packed is None or note is None:
                yield None
                continue
            version, timestamp, length, personal, complete = _HEADER.unpack_from(packed)
            filtered = has_filters or len(note) > 1
            count = length if filtered else min(depth, length)
            ids = packed[_HEADER.size + 4 * length :].decode().split(SEPARATOR, count)[:count]
            scores = struct.unpack_from(f"<{count}f", packed, _HEADER.size)
            ranking = Ranking(
                ids, list(scores), min(personal, count), int(version), timestamp, True
            )
            if filtered or offset:
                dropped = self._dropped(ids, note)
                ranking = ranking.page(offset, self._query.n, dropped)
                complete = complete and dropped.isdisjoint(ids)
            complete = complete and not self._may_end_in_new_items
            is_recent = version == current or abs(now - timestamp) < max_age_s or note[:1] == b"="
            is_whole = complete or len(ranking.ids) == self._query.n
            yield Found(ranking, is_recent and note[:1] != b"!", is_whole)

    def _dropped(self, ids: list[str], note: bytes) -> frozenset[str]:
        dropped = set(note[1:].decode().split(SEPARATOR)) | self._exclude.intersection(ids)
        if self._only is not None:
            dropped.update(id_ for id_ in ids if id_ not in self._only)
        return frozenset(dropped)
