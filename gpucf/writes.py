"""Changes as data, and the bytes that hold them in Redis and in saved models."""

import json
import struct
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from gpucf.data.interactions import Interactions
from gpucf.errors import InvalidInput, UnsupportedFormat
from gpucf.results import Item
from gpucf.settings import Scale
from gpucf.validation import SEPARATOR

FORMAT_VERSION = 1
_HEADER_LENGTH = struct.Struct("<I")

WriteKind = Literal[
    "rate",
    "increment",
    "unrate",
    "replace",
    "delete_user",
    "delete_item",
    "hide",
    "show",
    "describe",
    "configure",
    "refit",
]
Buffer = bytes | bytearray | memoryview


@dataclass(frozen=True)
class Write:
    """One atomic change. Each kind fills only the fields that it needs."""

    kind: WriteKind
    ratings: Interactions | None = None
    ids: tuple[str, ...] = ()
    items: tuple[Item, ...] = ()
    # For "refit" and "replace": an item table that was already learned, as (item, item, weight)
    # rows, and the `recommend` settings that it holds for.
    table: Interactions | None = None
    settings: dict[str, Any] = field(default_factory=dict)
    counted: int = 0  # for "replace": see Model._counted

    def check_scale(self, scale: Scale | None) -> None:
        if self.kind == "increment" and scale is not None:
            raise InvalidInput("counts have no scale: unset `scale` to increment, or use `rate`")
        if self.kind in ("rate", "replace") and self.ratings is not None:
            self.ratings.check_scale(scale)

    def pack(self) -> list[Buffer]:
        """The pieces of the encoding that docs/storage.md describes."""
        header: dict[str, Any] = {"format": FORMAT_VERSION, "kind": self.kind}
        plain = ("ids", "items", "settings", "counted")
        header |= {key: value for key in plain if (value := getattr(self, key))}
        pieces: list[Buffer] = []
        for key in ("ratings", "table"):
            if (ratings := getattr(self, key)) is not None:
                columns = _pack_ratings(ratings)
                header[key] = [len(column) for column in columns]
                pieces += columns
        text = json.dumps(header, separators=(",", ":")).encode()
        return [_HEADER_LENGTH.pack(len(text)), text, *pieces]

    @classmethod
    def unpack(cls, packed: Buffer) -> "Write":
        data = memoryview(packed)
        at = _HEADER_LENGTH.size + _HEADER_LENGTH.unpack_from(data)[0]
        header = json.loads(bytes(data[_HEADER_LENGTH.size : at]))
        check_format(header.pop("format"))
        for key in ("ratings", "table"):
            if key in header:
                columns = [data[at : (at := at + size)] for size in header[key]]
                header[key] = _unpack_ratings(*columns)
        if at != len(data):
            raise ValueError(f"expected {at} bytes, found {len(data)}")
        header["ids"] = tuple(header.get("ids", ()))
        header["items"] = tuple(Item(i, t, tuple(tags)) for i, t, tags in header.get("items", ()))
        return cls(**header)


def check_format(found: int) -> None:
    if found > FORMAT_VERSION:
        raise UnsupportedFormat(
            f"the data has format {found}, and this gpucf reads formats up to {FORMAT_VERSION}; "
            "upgrade gpucf"
        )


def _code_type(id_count: int) -> str:
    return "<u2" if id_count <= 1 << 16 else "<i4"


def _pack_ratings(ratings: Interactions) -> list[Buffer]:
    arrays = (
        np.ascontiguousarray(ratings.user_codes, _code_type(len(ratings.users))),
        np.ascontiguousarray(ratings.item_codes, _code_type(len(ratings.items))),
        np.ascontiguousarray(ratings.values, "<f4"),
    )
    ids = (SEPARATOR.join(ratings.users).encode(), SEPARATOR.join(ratings.items).encode())
    return [*ids, *(array.view(np.uint8).data for array in arrays)]


def _unpack_ratings(*columns: memoryview) -> Interactions:
    users, items = (str(ids, "utf-8").split(SEPARATOR) if ids else [] for ids in columns[:2])
    user_codes = np.frombuffer(columns[2], _code_type(len(users))).astype(np.int32)
    item_codes = np.frombuffer(columns[3], _code_type(len(items))).astype(np.int32)
    values = np.frombuffer(columns[4], "<f4").astype(np.float32)
    return Interactions(users, items, user_codes, item_codes, values)
