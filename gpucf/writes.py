"""Changes as data, and the bytes that hold them in Redis and in saved models."""

import json
import struct
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import starmap
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpucf.data import format_1
from gpucf.data.encoding import Buffer, decode, encode
from gpucf.data.interactions import Codes, Interactions
from gpucf.data.items import given_tags, stored_item
from gpucf.data.meaning import Meaning
from gpucf.data.times import NO_TIME
from gpucf.formats import FORMAT_VERSION, check_format
from gpucf.results import Choice, Item
from gpucf.settings import Settings

_HEADER_LENGTH = struct.Struct("<I")

WriteKind = Literal[
    "rate",  # set ratings and totals, and take in the events of a log that are not yet stored
    "record",  # add every event
    "unrate",
    "replace",
    "delete_user",
    "delete_item",
    "merge_users",  # its ids are the source and the account
    "hide",
    "show",
    "describe",
    "configure",
    "refit",
]


class ItemTable(NamedTuple):
    """Learned weights: having items[sources[i]] adds weights[i] to items[targets[i]]."""

    items: Sequence[str]
    sources: Codes
    targets: Codes
    weights: NDArray[np.float32]


_COLUMNS = (
    "users",
    "items",
    "user_codes",
    "item_codes",
    "values",
    "times",
    "events",
    "event_codes",
    "live",
)
_PLAIN = ("ids", "hidden", "restores", "choice", "table_basis")


@dataclass(frozen=True)
class Write:
    """One atomic change. Each kind fills only the fields that it needs."""

    kind: WriteKind
    interactions: Interactions | None = None
    ids: tuple[str, ...] = ()
    items: tuple[Item, ...] = ()  # a title or tags that are not given stay as they are
    hidden: tuple[str, ...] = ()  # items that a load or a description hides as well
    restores: bool = False  # for "replace": the earlier descriptions and hidden items go too
    # For "refit" and "replace": what was already chosen and learned, and what the tables depend on.
    choice: Choice | None = None
    tables: Mapping[str, ItemTable] = field(default_factory=dict)
    table_basis: Mapping[str, Any] = field(default_factory=dict)
    # These are fixed when the write is accepted, and are stored beside its bytes.
    time: int = NO_TIME
    settings: Settings | None = None  # None where they stay as they are
    meaning: Meaning | None = None

    def pack(self) -> list[Buffer]:
        """The pieces of the encoding that docs/storage.md describes."""
        header: dict[str, Any] = {"format": FORMAT_VERSION, "kind": self.kind}
        header |= {key: value for key in _PLAIN if (value := getattr(self, key))}
        if self.items:
            header["items"] = [(*item[:2], given_tags(item)) for item in self.items]
        pieces: list[Buffer] = []
        if self.interactions is not None:
            header["interactions"], pieces = encode(
                {n: getattr(self.interactions, n) for n in _COLUMNS}
            )
        for name, table in self.tables.items():
            header.setdefault("tables", {})[name], columns = encode(table._asdict())
            pieces += columns
        text = json.dumps(header, separators=(",", ":")).encode()
        return [_HEADER_LENGTH.pack(len(text)), text, *pieces]

    @classmethod
    def unpack(cls, packed: Buffer, **accepted: Any) -> "Write":
        """Of any format so far. `accepted` are the fields that were stored beside it."""
        header, body = split(packed)
        if header.pop("format") == 1:
            header = format_1.fields(header, body)
        else:
            if "interactions" in header:
                columns, body = decode(header["interactions"], body)
                header["interactions"] = Interactions(**columns)
            for name, layout in header.get("tables", {}).items():
                columns, body = decode(layout, body)
                header["tables"][name] = ItemTable(**columns)
            if "choice" in header:
                header["choice"] = Choice(*header["choice"])
            if len(body):
                raise ValueError(f"{len(body)} bytes follow the last column")
        header["ids"], header["hidden"] = (tuple(header.get(key, ())) for key in ("ids", "hidden"))
        header["items"] = tuple(starmap(stored_item, header.get("items", ())))
        return cls(**header, **accepted)


def note_deleted_items(deleted: set[str], write: Write) -> bool:
    """A snapshot names them, and a rating brings one back. Returns whether the set has changed."""
    count = len(deleted)
    if write.kind == "replace":
        deleted.clear()
    if write.kind in ("replace", "delete_item"):
        deleted.update(write.ids)
    elif deleted and write.interactions is not None and write.kind != "unrate":
        deleted.difference_update(write.interactions.items)
    return write.kind == "replace" or len(deleted) != count


def split(packed: Buffer) -> tuple[dict[str, Any], memoryview]:
    """A packed write's header, and the bytes of its columns."""
    data = memoryview(packed)
    end = _HEADER_LENGTH.size + _HEADER_LENGTH.unpack_from(data)[0]
    header = json.loads(bytes(data[_HEADER_LENGTH.size : end]))
    check_format(header["format"])
    return header, data[end:]
