"""Read the files that a command names."""

from typing import TYPE_CHECKING

from gpucf.cli.options import Reader, ReaderWithItems
from gpucf.cli.terminal import progress
from gpucf.errors import InvalidInput

if TYPE_CHECKING:
    from gpucf.data.interactions import Interactions
    from gpucf.files import RatingsFile
    from gpucf.results import Item
    from gpucf.settings import Settings
    from gpucf.store.status import Status


def ratings_in(path: str, reader: Reader) -> "RatingsFile":
    from gpucf.files import read_ratings

    with progress(f"reading {path}"):
        return read_ratings(path, reader.options())


def items_in(path: str, reader: ReaderWithItems, ratings_path: str | None) -> "list[Item]":
    from gpucf.files import read_items

    if path == ratings_path == "-":
        raise InvalidInput("standard input can hold the ratings or the items, not both")
    with progress(f"reading {path}"):
        return read_items(path, reader.item_options(beside_ratings=ratings_path is not None))


def on_the_scale(loaded: "Interactions", settings: "Settings", status: "Status") -> list[str]:
    """The scale of ratings, and a word where they look more like counts."""
    import numpy as np

    from gpucf.data.meaning import all_equal, guess
    from gpucf.data.scale import scales_of

    if status.feedback != "explicit":
        return []
    low, high = settings.scale or scales_of(np.sort(loaded.values)).whole
    origin = "as set" if settings.scale else "from this file's values"
    lines = [f"scale: {low:g} to {high:g}, {origin}"]
    if (
        status.feedback_source != "setting"
        and not all_equal(loaded.values)
        and guess(loaded.values) == "implicit"
    ):
        lines.append("these ratings look like counts; if they are, set feedback to implicit")
    return lines
