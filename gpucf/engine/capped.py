"""Lists under `max_per_tag`, exact however far down the whole list that leads."""

from bisect import bisect_left
from collections.abc import Callable
from itertools import takewhile

import numpy as np
import torch

from gpucf.calls.capping import Cap, reach
from gpucf.data.interactions import Codes
from gpucf.data.meaning import Values
from gpucf.engine.ids import Positions
from gpucf.engine.lists import Lists, at_most
from gpucf.engine.model import Model
from gpucf.engine.shelf import Shelf
from gpucf.kernels.transfer import all_to_host
from gpucf.limits import MAX_N

Rank = Callable[[Positions, int, Shelf], Lists]

_ENTRIES_AT_ONCE = 1 << 21


def capped(model: Model, rank: Rank, rows: Positions, n: int, shelf: Shelf, most: int) -> Lists:
    """On the host. A row that its first stretch leaves short goes on by itself."""
    ids, catalogue = model.matrix.ids["item"], model.catalogue
    n = at_most(n, ids.capacity)
    columns, scores = np.full((len(rows), n), -1, np.int32), np.zeros((len(rows), n), np.float32)
    personal = np.zeros(len(rows), np.int32)

    def walk(at: int, cap: Cap, found: Codes, values: Values, own: int) -> bool:
        """Returns whether the walk has to go on."""
        start, listed = n - cap.room, takewhile((-1).__ne__, found.data)
        places = cap.walk(catalogue.tags(map(ids.names.__getitem__, listed)))
        taken = np.array(places, np.intp)
        columns[at, start : n - cap.room] = found[taken]
        scores[at, start : n - cap.room] = values[taken]
        personal[at] += bisect_left(places, own)
        return cap.room > 0 and found[-1] >= 0

    def go_on(at: int, cap: Cap) -> None:
        """What was skipped has a full tag, so the rest of the list is that of a narrower shelf."""
        left, barred, depth = np.ones(ids.capacity, bool), set[str](), reach(n)
        while True:
            left[columns[at, : n - cap.room]] = False
            if newly_full := cap.full - barred:
                left &= ~catalogue.tagged(ids, newly_full)
                barred |= newly_full
            stretch = all_to_host(rank(rows[at : at + 1], depth, shelf.narrowed(left)))
            if not walk(at, cap, *(part[0] for part in stretch)):
                return
            depth = min(2 * depth, MAX_N)

    step = _ENTRIES_AT_ONCE // reach(n)
    for start in range(0, len(rows), step):
        found, values, own = all_to_host(rank(rows[start : start + step], reach(n), shelf))
        for row, count in enumerate(own.tolist()):
            if walk(start + row, cap := Cap(most, n), found[row], values[row], count):
                go_on(start + row, cap)
    return Lists(*map(torch.from_numpy, (columns, scores, personal)))
