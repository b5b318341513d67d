"""The state of one data set, and the steps by which `applying.py` changes it."""

from collections.abc import Iterable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from gpucf.data.blocks import give_back_memory
from gpucf.data.interactions import Interactions
from gpucf.data.ledger import Change, Ledger
from gpucf.data.meaning import Meaning
from gpucf.data.numbering import Numbering
from gpucf.data.times import NO_TIME, NO_TIMES, Times, cutoff, expired
from gpucf.engine.applying import Applier
from gpucf.engine.batch import Removal
from gpucf.engine.catalogue import Catalogue
from gpucf.engine.fit import Fit
from gpucf.engine.learned import Learned, basis_of
from gpucf.engine.matrix import OTHER, Cells, Matrix, entries_on_host
from gpucf.engine.memo import Memo
from gpucf.engine.methods import method_named
from gpucf.engine.signal import Signal
from gpucf.engine.tally import Tally
from gpucf.engine.trend import Edit
from gpucf.engine.trends import Trends
from gpucf.engine.vectors import Vectors
from gpucf.kernels.backend import Backend
from gpucf.kernels.operands import Sparse
from gpucf.results import Choice
from gpucf.settings import Settings
from gpucf.writes import Write

if TYPE_CHECKING:
    from gpucf.engine.methods.method import Method

REFIT_SHARE = 0.05  # of the ratings that must change before the statistics are fitted again
ALWAYS_REFIT_UP_TO = 1000  # ratings
_SPARE_ID_SHARE = 0.5  # of positions without ratings, at which a refit numbers the ids anew


class Model:
    """The ledger is the data, and the matrix follows from it.

    Refits depend only on the sequence of writes, so all copies of a model agree on them.
    """

    _shape: tuple[int, int]  # that the vectors were made for
    _tally: Tally | None

    def __init__(
        self,
        matrix: Matrix,
        settings: Settings,
        meaning: Meaning,
        ledger: Ledger | None = None,
        choice: Choice | None = None,
    ) -> None:
        """With no ledger, each of the matrix's values is a rating or total with no time."""
        self.matrix = matrix
        self.backend = matrix.backend
        self.settings = settings
        self.meaning = meaning
        self.catalogue = Catalogue()
        self.version = 0
        self.choice = choice
        self.learned = Learned()
        self.now = NO_TIME  # the time of the latest write, by which events expire
        self.changes_ever = 0  # that this copy has made, beside its first load
        self._ledger = ledger
        self._signal = Signal.of(settings, meaning)
        self._fit_anew()

    @classmethod
    def of(
        cls, backend: Backend, interactions: Interactions, settings: Settings, meaning: Meaning
    ) -> "Model":
        ledger = Ledger.of(interactions)
        return cls(Signal.of(settings, meaning).matrix(backend, ledger), settings, meaning, ledger)

    @property
    def ledger(self) -> Ledger:
        """Made only when needed, so that a matrix which is only asked costs no more."""
        if self._ledger is None:
            ids = self.matrix.ids
            self._ledger = Ledger(ids["user"].numbering, ids["item"].numbering, self.fit.by_user())
        return self._ledger

    @property
    def method(self) -> "Method":
        return method_named(self.settings.recommend.method)

    @property
    def size_bytes(self) -> int:
        """With the copies that the fit keeps once the data has changed."""
        copies = self.fit.size_bytes if self.has_changed else 0
        return self.matrix.size_bytes + self.ledger.size_bytes + copies + self.learned.size_bytes

    @property
    def has_changed(self) -> bool:
        """Since the fit."""
        return self._changes > 0

    @property
    def room_while_small(self) -> int:
        """How many more pairs it may have, and still be refitted at every write."""
        return ALWAYS_REFIT_UP_TO - self.fit.rating_count

    @property
    def tally(self) -> Tally:
        """Made only when needed, and then kept up until the next fit."""
        self._tally = self._tally or Tally(self.matrix)
        return self._tally

    def has_at_least(self, pairs: float) -> bool:
        """Counting them applies the matrix's waiting changes, so a bound is tried first."""
        return self.fit.rating_count + self._changes >= pairs and len(self.matrix) >= pairs

    def under(self, settings: Settings, choice: Choice | None = None) -> "Model":
        """A view for asking, under settings that leave the matrix as it is."""
        view = Model(self.matrix, settings, self.meaning, self._ledger, choice)
        view.catalogue, view.version = self.catalogue, self.version
        return view

    def detached(self) -> "Model":
        """A view for asking, just after a refit. It shares the entries, but no write changes it."""
        ledger = self.ledger.holding(self.ledger.records())
        view = Model(self.matrix.detached(), self.settings, self.meaning, ledger, self.choice)
        view.version = self.version
        view.trends.adopt(self.trends)
        view.learned = replace(self.learned, by_name=dict(self.learned.by_name))
        if "similar_items" in self.settings.cache.kinds:
            numberings = (each.matrix.ids["item"].numbering for each in (self, view))
            view.catalogue.features = self.catalogue.features.frozen(*numberings)
        return view

    def apply(self, writes: Iterable[Write]) -> list[Removal]:
        """Of writes that were accepted."""
        removals = Applier(self).apply(writes)
        self._place_described()
        return removals

    def refit(self, is_gradual: bool = False) -> None:
        """`is_gradual` if many small writes, and no large one, have made it due."""
        was_small = self.room_while_small >= 0
        self._expire()
        matrix = self.matrix
        used = {side: int(matrix.live(side).sum()) for side in OTHER}
        used["item"] += len(self.catalogue.items)
        if any(used[side] < _SPARE_ID_SHARE * matrix.ids[side].capacity - 64 for side in OTHER):
            ledger = Ledger.of(self.ledger.interactions())
            self.matrix, self._ledger = self._signal.matrix(self.backend, ledger), ledger
            self.learned.renumber(matrix.ids["item"], self.matrix)
        self._fit_anew()
        self._place_described()
        self.learned.outdate(self.fit, was_small or self.room_while_small >= 0, is_gradual)

    def ratings(self) -> Interactions:
        """Each pair with its value in the matrix."""
        users, items = (self.matrix.ids[side].names for side in OTHER)
        entries = entries_on_host(self.matrix.frozen()[0])
        return Interactions(users, items, *entries).take(slice(None))

    def has_table(self, name: str) -> bool:
        return self.learned.has(self.fit, name)

    def awaits_tables(self, older_will_do: bool = False) -> bool:
        """Whether recommending must wait until a refit brings them."""
        return self.room_while_small < 0 and self.learned.are_awaited(self.fit, older_will_do)

    def table(self, name: str) -> Sparse:
        return self.learned.table(self.fit, name)

    def table_basis(self) -> dict[str, Any]:
        return basis_of(self.settings, self.meaning)

    def as_of(self, now: int) -> "Model":
        """A view for asking, as a refit at that time would leave the model."""
        ledger, retention = self._ledger, self.settings.retention
        if ledger is not None and retention:
            records = ledger.records()
            if (old := expired(records.times, records.events, cutoff(now, retention))) is not None:
                ledger = ledger.holding(records.take(~old))
                return Model(
                    self._signal.matrix(self.backend, ledger), self.settings, self.meaning, ledger
                )
        return self.under(self.settings)

    def snapshot(self, refit: Write) -> Write:
        """The one write that rebuilds the interactions and the fit, just after that refit."""
        deleted = tuple(sorted(self.catalogue.deleted))
        return replace(refit, kind="replace", interactions=self.ledger.interactions(), ids=deleted)

    def restate(self, write: Write, ledger: Ledger | None = None) -> None:
        """Take on the write's settings and meaning, and perhaps other interactions."""
        settings, meaning = write.settings or self.settings, write.meaning or self.meaning
        signal, basis = Signal.of(settings, meaning), self.table_basis()
        if ledger is not None or signal != self._signal:
            ledger = ledger or self.ledger
            self.matrix, self._ledger = signal.matrix(self.backend, ledger), ledger
        self.settings, self.meaning, self._signal = settings, meaning, signal
        if basis != self.table_basis():
            self.learned.by_name = {}

    def configure(self, write: Write) -> None:
        """An item table takes long to learn, so it stays if it would come out the same."""
        self.restate(write)
        self._expire()
        if self.has_changed:
            self.refit()
        else:
            self._fit_anew()

    def count_changes(self, pairs: int) -> bool:
        """Ahead of their commit. Returns whether a refit is then due."""
        self._changes += pairs
        self.changes_ever += pairs
        return self._refit_due()

    def is_large_change(self, pairs: int) -> bool:
        return pairs >= REFIT_SHARE * self.fit.rating_count

    def commit(self, change: Change, times: Times) -> Cells:
        """The matrix first: if the device runs out of memory, neither has changed."""
        cells = self._signal.changed(change, self.ledger.events)
        self.kept.clear()
        self.matrix.set(cells)
        self.ledger.commit(change)
        if self._tally:
            self._tally.note(change)
        if not self._refit_due():
            self.trends.note(Edit(times, change.before, change.after))
        return cells

    def follow(self, changed: Iterable[Cells], is_gradual: bool) -> None:
        """Bring the fit or the vectors up to date with what was committed."""
        if self._refit_due():
            self.refit(is_gradual)
        elif self._shape != self.matrix.shape():
            self.vectors, self._shape = Vectors(self.matrix, self.fit), self.matrix.shape()
        else:
            for cells in changed:
                self.vectors.outdate(cells)

    def _place_described(self) -> None:
        self.catalogue.place(self.matrix.ids["item"].numbering)
        if self._shape != self.matrix.shape():
            self.matrix.grow()
            self.kept.clear()
            self.vectors, self._shape = Vectors(self.matrix, self.fit), self.matrix.shape()

    def _expire(self) -> None:
        if self.settings.retention and self.now != NO_TIME:
            change = self.ledger.expiring(cutoff(self.now, self.settings.retention))
            if len(change.pairs):
                self._changes += len(change.pairs)
                self.commit(change, NO_TIMES)

    def _fit_anew(self) -> None:
        ledger = self._ledger
        self.matrix.frozen()  # first, so that its old entries are gone when the ledger is copied
        give_back_memory(len(self.matrix))
        records, events = (ledger.records(), ledger.events) if ledger else (None, Numbering())
        self.fit = Fit(self.matrix, self.settings, self.meaning, records, events, self.choice)
        self.trends = Trends(self.fit)
        self.vectors = Vectors(self.matrix, self.fit)
        self._shape = self.matrix.shape()
        self._changes = 0
        self._tally = None
        self.kept = Memo()  # until the matrix or the fit changes

    def _refit_due(self) -> bool:
        return self.room_while_small >= 0 or self.is_large_change(self._changes)
