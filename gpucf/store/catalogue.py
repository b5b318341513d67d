"""Items' titles and tags, and which are hidden. Writes to them go through the log."""

import json
from collections.abc import Sequence
from itertools import chain

from gpucf.results import Item
from gpucf.store import blobs
from gpucf.store.keys import Namespace
from gpucf.store.operations import Operation, Script, chunks, send, to_json
from gpucf.writes import Write

ITEMS_PER_CALL = 2000

_SCRIPT = Script("jobs", "log")


def read_all(namespace: Namespace) -> Operation[list[Write]]:
    """Titles, tags and hidden items as they are now, which a replay of the log leaves so."""
    # Read first, so that none slips by while it is being merged, and applied last, to win.
    unmerged = yield from _scan("HSCAN", namespace.key("items:unmerged"))
    described = (yield from _scan("HSCAN", namespace.key("items"))) + unmerged
    hidden = yield from _scan("SSCAN", namespace.key("hidden"))
    items = tuple(map(_item, map(bytes.decode, described[::2]), described[1::2]))
    return [Write("describe", items=items), Write("hide", ids=tuple(map(bytes.decode, hidden)))]


def read(namespace: Namespace, ids: Sequence[str]) -> Operation[list[Item]]:
    items: list[Item] = []
    for some in chunks(ids, ITEMS_PER_CALL):
        found = yield from _SCRIPT.call("items", *some, prefix=namespace.prefix)
        items += map(_item, some, found)
    return items


def descriptions(items: Sequence[Item]) -> dict[str, str]:
    return {id_: to_json([title, tags]) for id_, title, tags in items}


def upload(namespace: Namespace, items: Sequence[Item]) -> Operation[blobs.Upload]:
    """For more items than one call may carry. The write puts them in place, and `merge` follows."""
    batches = chunks(list(descriptions(items).items()), ITEMS_PER_CALL)
    return blobs.upload_hash(namespace, (list(chain.from_iterable(some)) for some in batches))


def merge(namespace: Namespace) -> Operation[None]:
    return _SCRIPT.call_per_page("merge_items", prefix=namespace.prefix)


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
