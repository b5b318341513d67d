"""From interactions to the matrix: each pair's value, and how much it says that the user likes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpucf.data.ledger import Change, Ledger
from gpucf.data.meaning import Meaning, Values
from gpucf.data.numbering import Numbering
from gpucf.data.records import Pairs, Places, Records, firsts, halves
from gpucf.engine.matrix import Cells, Matrix
from gpucf.engine.orientation import BLANK
from gpucf.kernels.backend import Backend
from gpucf.limits import MAX_RATING
from gpucf.settings import Settings, plain_name

# An opinion against an item outweighs views of it. An undoing only takes one use away.
_AGAINST = (
    "dislike disliked downvote downvoted thumbdown thumbsdown hide hidden block blocked report "
    "reported dismiss dismissed notinterested"
)
_UNDOING = (
    "skip skipped return returned refund refunded cancel canceled cancelled cancellation unlike "
    "unfollow unsubscribe unfavorite unfavourite unsave remove removed removefromcart "
    "removefromwishlist"
)
_RESIDUE = 1e-5
_USUAL_WORTHS = dict.fromkeys(_AGAINST.split(), -3.0) | dict.fromkeys(_UNDOING.split(), -1.0)


@dataclass(frozen=True)
class Signal:
    """All that the matrix depends on besides the interactions."""

    worths: Mapping[str, float]  # as set, by plain names
    has_likings: bool  # the likings of ratings are only a view of their values

    @classmethod
    def of(cls, settings: Settings, meaning: Meaning) -> "Signal":
        worths = {plain_name(name): worth for name, worth in settings.events.items()}
        return cls(worths, meaning.under(settings).feedback != "explicit")

    def matrix(self, backend: Backend, ledger: Ledger, records: Records | None = None) -> Matrix:
        """Of all the ledger's records, or of those that are given."""
        cells = self.cells(ledger.records() if records is None else records, ledger.events)
        return Matrix.of_cells(backend, ledger.users, ledger.items, cells)

    def csr_matrix(self, backend: Backend, csr: Any, values: Values) -> Matrix:
        """Of ratings or totals, laid out as a SciPy CSR matrix in canonical form is."""
        return Matrix.of_csr(backend, csr, values, self._signs(values))

    def changed(self, change: Change, events: Numbering) -> Cells:
        """A cell for each of the change's pairs, BLANK where nothing is left of it."""
        cells = self.cells(change.after, events)
        if len(cells.values) == len(change.pairs):
            return cells
        left = change.pairs.searchsorted(change.after.pairs[firsts(change.after.pairs)])

        def spread(values: Values) -> Values:
            whole = np.full(len(change.pairs), BLANK, np.float32)
            whole[left] = values
            return whole

        likings = None if cells.likings is None else spread(cells.likings)
        return Cells(*halves(change.pairs), spread(cells.values), likings)

    def cells(self, records: Records, events: Numbering) -> Cells:
        """Of records that ascend by pair."""
        if records.events is None or not records.size:
            return Cells(*halves(records.pairs), records.values, self._signs(records.values))
        worths = self.worths_of(events.names)
        parts = zip(*(_of_events(block, worths) for block in records.in_pieces()), strict=True)
        pairs, values, likings = map(np.concatenate, parts)
        is_plain = not self.has_likings or (likings == 1).all()
        return Cells(*halves(pairs), values, None if is_plain else likings)

    def amounts_used(self, records: Records, events: Numbering) -> Values:
        """Per record. A return or a dislike is no use."""
        is_use = self.worths_of(events.names)[records.column("events")] > 0
        return np.where(is_use, records.values.clip(0), np.float32(0))

    def _signs(self, totals: Values) -> Values | None:
        return np.sign(totals) if self.has_likings and totals.min(initial=1) <= 0 else None

    def worths_of(self, events: Sequence[str]) -> NDArray[np.float64]:
        """By event code. The last is for NO_EVENT."""
        plain = map(plain_name, events)
        return np.array([*(self.worths.get(n, _USUAL_WORTHS.get(n, 1.0)) for n in plain), 1.0])


def _of_events(records: Records, worths: NDArray[np.float64]) -> tuple[Pairs, Values, Values]:
    """The value is the sum of worth times amount. The liking is the worth of the strongest event.

    So 48 of something are liked as much as one is, and no number of views outweighs a dislike.
    """
    events = records.column("events")
    order = np.lexsort((events, records.pairs))
    by_name = firsts(records.pairs, events := events[order]).nonzero()[0]
    worth, amounts = worths[events], records.values[order]
    # Logs write a return as 2 or as -2, and two minus signs must not make a like.
    terms = _sums(np.where(worth < 0, np.abs(amounts), amounts) * worth, by_name)
    strengths = np.sign(terms) * np.abs(worth[by_name])
    pairs = records.pairs[by_name]
    by_pair = firsts(pairs).nonzero()[0]
    totals = _sums(terms, by_pair)
    best, worst = (end.reduceat(strengths, by_pair) for end in (np.maximum, np.minimum))
    likings = np.where((totals < 0) | (-worst > best), worst, best * (totals > 0))
    values = totals.clip(-MAX_RATING, MAX_RATING).astype(np.float32)
    return pairs[by_pair], values, likings.astype(np.float32)


def _sums(terms: NDArray[np.float64], starts: Places) -> NDArray[np.float64]:
    """Fractions that cancel leave a residue in float32, which must not count as a like."""
    sums, sizes = np.add.reduceat(terms, starts), np.add.reduceat(np.abs(terms), starts)
    return np.where(np.abs(sums) < np.minimum(sizes * _RESIDUE, 0.5), 0.0, sums)
