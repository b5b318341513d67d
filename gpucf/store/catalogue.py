"""Items' titles and tags, and which are hidden. Writes to them go through the log.

Reading titles needs no NumPy, so the modules that load it are imported where they are used.
"""

import json
from collections.abc import Mapping, Sequence
from itertools import chain
from typing import TYPE_CHECKING

from gpucf.results import Item
from gpucf.store.keys import Namespace
from gpucf.store.operations import Operation, Script, chunks, send, to_json

if TYPE_CHECKING:
    from gpucf.store.blobs import Upload
    from gpucf.writes import Write

ITEMS_PER_CALL = 2000

_SCRIPT = Script("room", "log")


def read_all(namespace: Namespace) -> Operation[list["Write"]]:
    """Titles, tags and hidden items as they are now, which a replay of the log leaves so."""
    from gpucf.writes import Write

    # Read first, so that none slips by while it is being merged, and applied last, to win.
    unmerged = yield from _scan("HSCAN", namespace.key("items:unmerged"))
    described = yield from _scan("HSCAN", namespace.key("items"))
    hidden = yield from _scan("SSCAN", namespace.key("hidden"))
    hiding = Write("hide", ids=tuple(map(bytes.decode, hidden)))
    return [_describing(described), _describing(unmerged), hiding]


def read(namespace: Namespace, ids: Sequence[str]) -> Operation[list[Item]]:
    items: list[Item] = []
    for some in chunks(ids, ITEMS_PER_CALL):
        found = yield from _SCRIPT.call("items", *some, prefix=namespace.prefix)
        items += map(_item, some, found)
    return items


def descriptions(write: "Write") -> dict[str, str]:
    """Per item, [title, tags], or [title] where its tags are to stay."""
    titles = {id_: to_json([title]) for id_, title in write.titles.items()}
    return titles | {id_: to_json([title, tags]) for id_, title, tags in write.items}


def upload(namespace: Namespace, described: Mapping[str, str]) -> Operation["Upload"]:
    """For more items than one call may carry. The write puts them in place, and `merge` follows."""
    from gpucf.store import blobs

    batches = chunks(list(described.items()), ITEMS_PER_CALL)
    return blobs.upload_hash(namespace, (list(chain.from_iterable(some)) for some in batches))


def merge(namespace: Namespace) -> Operation[None]:
    return _SCRIPT.call_per_page("merge_items", prefix=namespace.prefix)


def _describing(fields: list[bytes]) -> "Write":
    from gpucf.writes import Write

    found = dict(zip(map(bytes.decode, fields[::2]), map(json.loads, fields[1::2]), strict=True))
    items = (Item(id_, title, tuple(*tags)) for id_, (title, *tags) in found.items() if tags)
    titles = {id_: title for id_, (title, *tags) in found.items() if not tags}
    return Write("describe", items=tuple(items), titles=titles)


def _item(id_: str, description: bytes | None) -> Item:
    title, tags = json.loads(description) if description else (None, ())
    return Item(id_, title, tuple(tags))


def _scan(command: str, key: str) -> Operation[list[bytes]]:
    cursor, found = b"0", []
    while True:
        cursor, page = yield from send(command, key, cursor, "COUNT", 10_000)
        found += page
        if cursor == b"0":
            return found
