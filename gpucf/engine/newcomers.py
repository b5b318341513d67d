"""New items: those that are described, and neither rated nor deleted."""

from collections.abc import Iterable, Mapping
from itertools import compress

from gpucf.data.numbering import UNKNOWN
from gpucf.data.records import Mask
from gpucf.engine.audience import LATEST_ITEMS
from gpucf.engine.ids import Positions
from gpucf.engine.likeness import likeness
from gpucf.engine.lists import among_live
from gpucf.engine.model import Model
from gpucf.engine.shelf import kept_while_unchanged
from gpucf.kernels.transfer import to_device


def new_items(model: Model) -> Mask | None:
    """None if there are none."""
    ids = model.matrix.ids["item"]

    def unrated() -> Mask | None:
        new = model.catalogue.listed(ids) & ~among_live(model, "item", None)
        return new if new.any() else None

    return kept_while_unchanged(model, "new items", unrated)


def find_known(model: Model, ids: Iterable[str]) -> Positions:
    """The positions of rated and of new items, and UNKNOWN for the others."""
    items = model.matrix.ids["item"]
    positions = items.find(ids)
    if (unrated := model.matrix.counts("item", positions) == 0).any():
        unrated &= positions != UNKNOWN
        unrated[unrated] = ~model.catalogue.listed(items)[positions[unrated]]
        positions[unrated] = UNKNOWN
    return positions


def stand_in_history(
    model: Model, history: Mapping[str, float | None]
) -> dict[str, float | None] | None:
    """For a history whose only known items are new: the rated items that are most like them."""
    positions = find_known(model, history)
    known = positions != UNKNOWN
    if not known.any() or model.matrix.counts("item", positions).any():
        return None
    latest = slice(-LATEST_ITEMS, None)
    columns, _ = likeness(model).stand_ins(
        to_device(positions[known][latest], model.backend.device)
    )
    names, ratings = model.matrix.ids["item"].names, list(compress(history.values(), known))[latest]
    return {
        names[column]: rating
        for row, rating in zip(columns.tolist(), ratings, strict=True)
        for column in reversed(row)  # the nearest counts as the latest
        if column >= 0
    }
