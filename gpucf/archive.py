"""A whole data set in a file: a zip archive of the writes that rebuild it. Nothing is pickled."""

import io
import json
import os
import reprlib
import struct
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from typing import IO, Any, Literal, NamedTuple, TypeAlias

import numpy as np

from gpucf.admission import State
from gpucf.data import format_1
from gpucf.data.meaning import Meaning
from gpucf.errors import InvalidInput
from gpucf.files.destination import opened
from gpucf.formats import FORMAT_VERSION, check_format
from gpucf.settings import Settings
from gpucf.writes import Write, split

File: TypeAlias = str | os.PathLike[str] | IO[bytes]

_MANIFEST = "model.json"
_PARTS = ("ratings", "items", "hidden")
_MOST_GROWTH = 20  # gpucf compresses nothing, but a tool that packs the archive again may
_PIECE_BYTES = 1 << 22
# What parsing the wrong bytes can raise. zipfile has RuntimeError for a password or a method.
_DAMAGE = (zipfile.BadZipFile, EOFError, RuntimeError, struct.error, zlib.error)
_NONSENSE = (ArithmeticError, AttributeError, LookupError, TypeError, ValueError)


class Saved(NamedTuple):
    version: int
    state: State
    whole: Write  # a `replace`, with all the items and the hidden ones
    schedule: dict[str, Any] | None = None


def _check_file(file: object, method: Literal["read", "write"]) -> None:
    is_path = isinstance(file, str | os.PathLike) and isinstance(os.fspath(file), str)
    if not (is_path or hasattr(file, method)) or isinstance(file, io.TextIOBase):
        raise InvalidInput(
            f"expected a path as text, or a file open in binary mode, not {reprlib.repr(file)}"
        )


def write_archive(saved: Saved, file: File, is_private: bool = False) -> None:
    """A path appears whole or not at all."""
    _check_file(file, "write")
    version, state, whole, schedule = saved
    writes = (
        replace(whole, items=(), hidden=()),
        Write("describe", items=whole.items),
        Write("hide", ids=whole.hidden),
    )
    manifest = {
        "format": FORMAT_VERSION,
        "version": version,
        "settings": state.settings.chosen(),
        "meaning": state.meaning._asdict(),
        "evidence": state.evidence.tolist(),
        "schedule": schedule,
    }
    is_path = isinstance(file, str | os.PathLike)
    sink: Any = opened(os.fspath(file), is_private) if is_path else nullcontext(file)  # type: ignore[arg-type]
    with sink as stream, zipfile.ZipFile(stream, "w") as archive:
        archive.writestr(_MANIFEST, json.dumps(manifest))
        for name, write in zip(_PARTS, writes, strict=True):
            with archive.open(name, "w", force_zip64=True) as part:
                part.writelines(write.pack())


def read_archive(file: File) -> Saved:
    """Of any format so far."""
    _check_file(file, "read")
    with blaming(file), zipfile.ZipFile(file) as archive:
        _check_growth(archive)
        manifest = json.loads(_bytes_of(archive, _MANIFEST))
        check_format(manifest["format"])
        settings, packed = Settings.of(**manifest["settings"]), _bytes_of(archive, _PARTS[0])
        ratings = _unpacked(packed)
        if manifest["format"] == 1:
            reading = format_1.Reading()
            reading.follow(*split(packed))
            state = State(settings, *reading.outcome(settings))
        else:
            evidence = np.array(manifest["evidence"], np.float32)
            state = State(settings, Meaning(**manifest["meaning"]), evidence)
        described, hiding = (_unpacked(_bytes_of(archive, name)) for name in _PARTS[1:])
        whole = replace(ratings, kind="replace", items=described.items, hidden=hiding.ids)
        return Saved(manifest["version"], state, whole, manifest.get("schedule"))


@contextmanager
def blaming(file: File) -> Iterator[None]:
    """Whatever goes wrong with the file's contents becomes one clear error."""
    name = os.fspath(file) if isinstance(file, str | os.PathLike) else "the file"
    try:
        yield
    except OSError as error:
        raise InvalidInput(f"cannot read {name}: {error.strerror or error}") from None
    except (*_DAMAGE, *_NONSENSE) as error:
        raise InvalidInput(f"{name} is not a whole saved gpucf model: {error}") from None


def _check_growth(archive: zipfile.ZipFile) -> None:
    assert archive.fp is not None
    parts = archive.infolist()
    if any(part.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for part in parts):
        raise ValueError("it is compressed by another method than deflate")
    if sum(part.file_size for part in parts) > _MOST_GROWTH * archive.fp.seek(0, os.SEEK_END):
        raise ValueError(f"it would unpack to over {_MOST_GROWTH} times its size")


def _bytes_of(archive: zipfile.ZipFile, name: str) -> bytearray:
    """In pieces, since only then does zipfile stop inflating at the size that a part states."""
    found = bytearray()
    with archive.open(name) as part:
        while piece := part.read(_PIECE_BYTES):
            found += piece
    return found


def _unpacked(packed: bytearray) -> Write:
    header = split(packed)[0]
    for layout in (header.get("interactions", {}), *header.get("tables", {}).values()):
        if any(rows and rows[0] > 8 * size for _, size, *rows in layout.values()):
            raise ValueError("a column claims more rows than its bytes can hold")
    return Write.unpack(packed)
