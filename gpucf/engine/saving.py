"""A model in a file: a zip archive of the writes that rebuild it. Nothing is pickled."""

import json
import os
import struct
import zipfile
from pathlib import Path
from typing import Any, NamedTuple

from gpucf.engine.model import Model
from gpucf.errors import InvalidInput
from gpucf.files.output import opened
from gpucf.writes import FORMAT_VERSION, Write, check_format

_MANIFEST = "model.json"
_PARTS = ("ratings", "items", "hidden")


class Saved(NamedTuple):
    version: int
    settings: dict[str, Any]
    writes: list[Write]


def save_model(model: Model, path: str | Path) -> None:
    refit = model.prepare_refit()
    model.apply([refit])
    writes = (
        model.snapshot(refit),
        Write("describe", items=tuple(model.catalogue.items.values())),
        Write("hide", ids=tuple(sorted(model.catalogue.hidden))),
    )
    settings = model.settings.chosen()
    manifest = {"format": FORMAT_VERSION, "version": model.version, "settings": settings}
    with opened(os.fspath(path)) as file, zipfile.ZipFile(file, "w") as archive:
        archive.writestr(_MANIFEST, json.dumps(manifest))
        for name, write in zip(_PARTS, writes, strict=True):
            with archive.open(name, "w", force_zip64=True) as part:
                part.writelines(write.pack())


def load_model(path: str | Path) -> Saved:
    try:
        with zipfile.ZipFile(path) as archive:
            manifest = json.loads(archive.read(_MANIFEST))
            check_format(manifest["format"])
            writes = [Write.unpack(archive.read(name)) for name in _PARTS]
            return Saved(manifest["version"], manifest["settings"], writes)
    except OSError as error:
        raise InvalidInput(f"cannot read {path}: {error.strerror}") from None
    except (zipfile.BadZipFile, KeyError, TypeError, ValueError, struct.error) as error:
        raise InvalidInput(f"{path} is not a whole saved gpucf model: {error}") from None
