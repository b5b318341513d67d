"""Job results as JSON, in the envelope of RQ's result streams."""

import json
import zlib
from base64 import b64decode, b64encode
from collections.abc import Callable, Iterable, Sequence
from datetime import datetime
from typing import Any

from gpucf.calls.overview import Summary
from gpucf.errors import GpucfError, InvalidInput
from gpucf.results import (
    Contribution,
    Explanation,
    Generation,
    History,
    Interaction,
    Item,
    Pair,
    Prediction,
    Ranking,
    Receipt,
    Similarity,
)
from gpucf.store.faults import error_named
from gpucf.store.operations import to_json

SUCCESSFUL, FAILED = 1, 2  # rq.results.Result.Type
LARGEST_PAYLOAD_BYTES = 256 << 20  # at twice this, Redis drops the connection
_RESULT_BYTES, _ENTRY_BYTES = 40, 24  # in JSON, besides any id

_DECODERS: dict[str, Callable[..., Any]] = {
    **{cls.__name__: cls for cls in (Ranking, Prediction, Pair, Generation, Receipt, str)},
    "Explanation": lambda value, base, source, terms, fallback: Explanation(
        value, base, source, [Contribution(*term) for term in terms], fallback
    ),
    "Similarity": lambda cosine, overlap, extras=None: Similarity(cosine, overlap).with_extras(
        **extras or {}
    ),
    "History": lambda total, rows: History(
        total, [Interaction(u, i, v, t and datetime.fromisoformat(t), e) for u, i, v, t, e in rows]
    ),
    "Item": lambda id_, title, tags, extras: Item(id_, title, tuple(tags)).with_extras(**extras),
    "Summary": Summary.of_json,
}


def pack_result(result: object) -> bytes:
    """{"type": ..., "one": fields} or {"type": ..., "many": [fields, ...]}."""
    if isinstance(result, list):
        return pack_pieces([result])
    return _enveloped(to_json({"type": type(result).__name__, "one": _fields(result)}).encode())


def pack_pieces(pieces: Iterable[Sequence[object]]) -> bytes:
    """One list, whose pieces need never all be held as objects."""
    name, text = None, bytearray()
    for piece in filter(None, pieces):
        name = type(piece[0]).__name__
        text += (b"," if text else b"") + to_json(list(map(_fields, piece)))[1:-1].encode()
    text[:0] = f'{{"type":{to_json(name)},"many":['.encode()
    text += b"]}"
    return _enveloped(text)


def packed_bytes(results: int, entries: int = 0, id_bytes: float = 0) -> int:
    """About what so many results take, with so many entries of lists among them."""
    return int((results * _RESULT_BYTES + entries * (id_bytes + _ENTRY_BYTES)) * 4 / 3)


def _enveloped(text: bytes | bytearray) -> bytes:
    check_size(len(text) * 4 // 3, "answer")
    return b64encode(text)


def check_size(size_bytes: int, what: str) -> None:
    if size_bytes > LARGEST_PAYLOAD_BYTES:
        limit = f"{LARGEST_PAYLOAD_BYTES >> 20} MiB"
        raise InvalidInput(f"the {what} takes more than {limit}; ask in smaller batches")


def pack_error(error: BaseException) -> bytes:
    text = f"{type(error).__name__}: {error}"
    return b64encode(zlib.compress(text.encode(errors="backslashreplace")))


def unpack_error(payload: bytes) -> GpucfError:
    name, _, message = zlib.decompress(b64decode(payload)).decode().partition(": ")
    return error_named(name, " ".join(message.splitlines()))


def unpack_outcome(entry: Sequence[bytes]) -> Any:
    """The result in an entry of a result stream, or the error, which is returned, not raised."""
    fields = dict(zip(entry[::2], entry[1::2], strict=True))
    if int(fields[b"type"]) != SUCCESSFUL:
        return unpack_error(fields[b"exc_string"])
    tagged = json.loads(b64decode(fields[b"return_value"]))
    if "one" in tagged:
        return _DECODERS[tagged["type"]](*tagged["one"])
    return [_DECODERS[tagged["type"]](*fields) for fields in tagged["many"]]


def _fields(result: object) -> object:
    if isinstance(result, Ranking):
        fields = result.ids, result.scores, result.personal, result.version, result.timestamp
        return fields if result.titles is None else (*fields, result.cached, result.titles)
    if isinstance(result, Similarity | Item):
        return *result, vars(result)
    if isinstance(result, History):
        rows = result.interactions
        return result.total, [(u, i, v, t and t.isoformat(), e) for u, i, v, t, e in rows]
    if isinstance(result, Receipt):
        return (result.version,)
    return (result,) if isinstance(result, str) else result
