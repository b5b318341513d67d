"""Items' titles and tags, and which are hidden. Writes to them go through the log.

Reading titles needs no NumPy, so the modules that load it are imported where they are used.
"""

import json
from collections.abc import Mapping, Sequence
from itertools import chain
from typing import TYPE_CHECKING

from gpucf.data.items import stored_item
from gpucf.results import TAGS_NOT_GIVEN, Item, Ranking
from gpucf.store.keys import Namespace
from gpucf.store.operations import Operation, Script, chunks, send, to_json

if TYPE_CHECKING:
    from gpucf.store.blobs import Upload
    from gpucf.writes import Write

ITEMS_PER_CALL = 2000

_SCRIPT = Script("room", "marks", "log", "describing")


def read_all(namespace: Namespace) -> Operation[list["Write"]]:
    """Titles, tags and hidden items as they are now, which a replay of the log leaves so."""
    from gpucf.writes import Write

    # Read first, so that none slips by while it is being merged, and applied last, to win.
    unmerged = yield from _scan("HSCAN", namespace.key("items:unmerged"))
    described = yield from _scan("HSCAN", namespace.key("items"))
    hiding = Write("hide", ids=tuple((yield from hidden(namespace))))
    return [_describing(described), _describing(unmerged), hiding]


def read(namespace: Namespace, ids: Sequence[str]) -> Operation[list[Item]]:
    items: list[Item] = []
    for some in chunks(ids, ITEMS_PER_CALL):
        found = yield from _SCRIPT.call("items", *some, prefix=namespace.prefix)
        items += map(_item, some, *found)
    return items


def read_listed(namespace: Namespace, lists: Sequence[Ranking]) -> Operation[dict[str, Item]]:
    """By id, the items that those lists hold."""
    ids = list({id_ for ranking in lists for id_ in ranking.ids})
    return dict(zip(ids, (yield from read(namespace, ids)), strict=True))


def hidden(namespace: Namespace) -> Operation[list[str]]:
    return sorted(set(map(bytes.decode, (yield from _scan("SSCAN", namespace.key("hidden"))))))


def of_write(write: "Write") -> dict[str, str]:
    """Per item, [title, tags]. A title of false stays as it is, and so do absent tags."""
    found = {}
    for id_, title, tags in write.items:
        stored = False if title is None else title or None
        found[id_] = to_json([stored] if tags is TAGS_NOT_GIVEN else [stored, tags])
    return found


def upload(namespace: Namespace, described: Mapping[str, str]) -> Operation["Upload"]:
    """For more items than one call may carry. The write puts them in place, and `merge` follows."""
    from gpucf.store import blobs

    batches = chunks(list(described.items()), ITEMS_PER_CALL)
    return blobs.upload_hash(namespace, (list(chain.from_iterable(some)) for some in batches))


def merge(namespace: Namespace) -> Operation[None]:
    return _SCRIPT.call_per_page("merge_items", prefix=namespace.prefix)


def _describing(fields: list[bytes]) -> "Write":
    from gpucf.writes import Write

    described = zip(map(bytes.decode, fields[::2]), map(json.loads, fields[1::2]), strict=True)
    items = (
        stored_item(id_, None if title is False else title or "", *tags)
        for id_, (title, *tags) in described
    )
    return Write("describe", items=tuple(items))


def _item(id_: str, description: bytes | None, is_hidden: int) -> Item:
    title, tags = json.loads(description) if description else (None, ())
    item = Item(id_, title, tuple(tags))
    return item.with_extras(hidden=True) if is_hidden else item


def _scan(command: str, key: str) -> Operation[list[bytes]]:
    cursor, found = b"0", []
    while True:
        cursor, page = yield from send(command, key, cursor, "COUNT", 10_000)
        found += page
        if cursor == b"0":
            return found
