"""How many pairs, users and items have ratings."""

import numpy as np

from gpucf.data.ledger import Change
from gpucf.data.records import firsts, halves
from gpucf.engine.matrix import OTHER, Matrix


class Tally:
    """It follows the ledger, since asking the matrix would make that apply its waiting changes."""

    def __init__(self, matrix: Matrix) -> None:
        self._pairs_per_id = [matrix.counts(s, np.arange(matrix.ids[s].capacity)) for s in OTHER]
        self.counts = [len(matrix), *(int(np.count_nonzero(each)) for each in self._pairs_per_id)]

    def note(self, change: Change) -> None:
        before, after = (some.pairs[firsts(some.pairs)] for some in (change.before, change.after))
        if np.array_equal(before, after):
            return
        self.counts[0] += len(after) - len(before)
        signs = np.repeat([-1, 1], [len(before), len(after)])
        for side, positions in enumerate(halves(np.concatenate([before, after]))):
            touched, held = np.unique(positions), self._pairs_per_id[side]
            if touched[-1] >= len(held):
                held = self._pairs_per_id[side] = np.pad(held, (0, touched[-1] + 1))
            had = np.count_nonzero(held[touched])
            np.add.at(held, positions, signs)
            self.counts[1 + side] += int(np.count_nonzero(held[touched]) - had)
