"""A model in a file: a zip archive of the writes that rebuild it. Nothing is pickled."""

import json
import os
import struct
import zipfile
from pathlib import Path
from typing import NamedTuple

import numpy as np

from gpucf.admission import State
from gpucf.data import format_1, times
from gpucf.data.meaning import Meaning
from gpucf.engine.choosing.choice import prepare_refit
from gpucf.engine.model import Model
from gpucf.errors import InvalidInput
from gpucf.files.output import opened
from gpucf.formats import FORMAT_VERSION, check_format
from gpucf.settings import Settings
from gpucf.writes import Write, split

_MANIFEST = "model.json"
_PARTS = ("ratings", "items", "hidden")


class Saved(NamedTuple):
    version: int
    state: State
    writes: list[Write]


def save_model(model: Model, state: State, path: str | Path) -> None:
    refit = prepare_refit(model, times.now(), choose_anew=False)
    model.apply([refit])
    writes = (
        model.snapshot(refit),
        Write("describe", items=tuple(model.catalogue.items.values())),
        Write("hide", ids=tuple(sorted(model.catalogue.hidden))),
    )
    manifest = {
        "format": FORMAT_VERSION,
        "version": model.version,
        "settings": state.settings.chosen(),
        "meaning": state.meaning._asdict(),
        "evidence": state.evidence.tolist(),
    }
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
            settings = Settings.of(**manifest["settings"])
            if manifest["format"] == 1:
                reading = format_1.Reading()
                reading.follow(*split(archive.read(_PARTS[0])))
                state = State(settings, *reading.outcome(settings))
            else:
                evidence = np.array(manifest["evidence"], np.float32)
                state = State(settings, Meaning(**manifest["meaning"]), evidence)
            writes = [Write.unpack(archive.read(name)) for name in _PARTS]
            return Saved(manifest["version"], state, writes)
    except OSError as error:
        raise InvalidInput(f"cannot read {path}: {error.strerror}") from None
    except (zipfile.BadZipFile, KeyError, TypeError, ValueError, struct.error) as error:
        raise InvalidInput(f"{path} is not a whole saved gpucf model: {error}") from None
