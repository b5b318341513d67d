"""Read the files that a command names."""

from typing import TYPE_CHECKING

from gpucf.cli.options import Reader
from gpucf.cli.terminal import progress
from gpucf.errors import InvalidInput

if TYPE_CHECKING:
    from gpucf.files import RatingsFile
    from gpucf.results import Item
    from gpucf.settings import Settings


def ratings_in(path: str, reader: Reader) -> "RatingsFile":
    from gpucf.files import read_ratings

    with progress(f"reading {path}"):
        return read_ratings(path, reader.options())


def items_in(path: str, reader: Reader, ratings_path: str | None) -> "list[Item]":
    """Beside a ratings file, the options that describe a layout are meant for that file."""
    from gpucf.files import read_items

    if path == ratings_path == "-":
        raise InvalidInput("standard input can hold the ratings or the items, not both")
    if ratings_path is not None:
        reader = Reader(encoding=reader.encoding, skip_bad_rows=reader.skip_bad_rows)
    with progress(f"reading {path}"):
        return read_items(path, reader.options())


def understood(found: "RatingsFile", settings: "Settings") -> list[str]:
    """How the file was read, and what kind of values it holds."""
    import numpy as np

    from gpucf.feedback import infer

    feedback, (low, high), *_ = infer(np.sort(found.ratings.values), settings)
    meaning = "ratings" if feedback == "explicit" else "clicks, purchases or counts"

    def origin(setting: object) -> str:
        return "as set" if setting else "from this file's values"

    return [
        *found.describe(),
        f"scale: {low:g} to {high:g}, {origin(settings.scale)}",
        f"feedback: {feedback} ({meaning}), {origin(settings.feedback)}",
    ]
