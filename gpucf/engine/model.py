"""The state of one data set, and how writes change it."""

from collections.abc import Callable, Hashable, Iterable
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Literal, TypeVar, cast

from gpucf.data.blocks import give_back_memory
from gpucf.data.interactions import Interactions
from gpucf.data.ledger import Change, Ledger
from gpucf.data.meaning import Meaning
from gpucf.data.numbering import Numbering
from gpucf.data.times import NO_TIME, NO_TIMES, Times, cutoff, expired
from gpucf.engine.batch import Batch, Removal
from gpucf.engine.catalogue import Catalogue
from gpucf.engine.fit import Fit
from gpucf.engine.matrix import OTHER, Cells, Matrix, entries_on_host
from gpucf.engine.methods import method_named
from gpucf.engine.rows import resized
from gpucf.engine.signal import Signal
from gpucf.engine.tables import adopt_table, labelled_table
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

T = TypeVar("T")

REFIT_SHARE = 0.05  # of the ratings that must change before the statistics are fitted again
ALWAYS_REFIT_UP_TO = 1000  # ratings
_SPARE_ID_SHARE = 0.5  # of positions without ratings, at which a refit numbers the ids anew
_TABLE_SETTINGS = ("feedback", "scale", "events")


class Model:
    """The ledger is the data, and the matrix follows from it.

    Refits depend only on the sequence of writes, so all copies of a model agree on them.
    """

    _shape: tuple[int, int]  # that the vectors were made for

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
        # The copies in a service get their tables from refits, and use older ones meanwhile.
        self.shares_tables = False
        self.table_lag: Literal["small", "large"] | None = None
        self.changes_ever = 0  # that this copy has made, beside its first load
        self._removals: list[Removal] = []
        self._ledger = ledger
        self._signal = Signal.of(settings, meaning)
        self._now = NO_TIME  # the time of the latest write, by which events expire
        self._tables: dict[str, Sparse] = {}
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
        tables = (table.size_bytes for table in self._tables.values())
        copies = self.fit.size_bytes if self.has_changed else 0
        return self.matrix.size_bytes + self.ledger.size_bytes + copies + sum(tables)

    @property
    def has_changed(self) -> bool:
        """Since the fit."""
        return self._changes > 0

    def kept(self, key: Hashable, derive: Callable[[], T]) -> T:
        """`derive`'s result, which is kept under that key until the matrix or the fit changes."""
        if key not in self._kept:
            self._kept[key] = derive()
        return cast(T, self._kept[key])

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
        view.version, view._tables = self.version, dict(self._tables)
        view.shares_tables, view.table_lag = self.shares_tables, self.table_lag
        return view

    def apply(self, writes: Iterable[Write]) -> list[Removal]:
        """Apply writes that were accepted, as many at once as lie before the next refit."""
        self._removals, batch = [], Batch()
        for write in writes:
            restates = self._restates(write)
            if write.kind in ("hide", "show"):
                self.catalogue.set_hidden(write.ids, write.kind == "hide")
            elif restates or write.kind != "describe":
                if restates or not batch.takes(write):
                    batch = self._flush(batch)
                self._now = write.time
                if restates or not batch.takes(write) or self._is_first(write):
                    self._apply_alone(write)
                else:
                    batch = self._add(batch, write)
            self.catalogue.describe(write.items)
        self._flush(batch)
        removals, self._removals = self._removals, []
        return removals

    def refit(self, is_gradual: bool = False) -> None:
        """`is_gradual` if many small writes, and no large one, have made it due."""
        was_small = self._room_to_always_refit() >= 0
        self._expire()
        matrix = self.matrix
        if any(matrix.live(s).sum() < _SPARE_ID_SHARE * matrix.ids[s].capacity - 64 for s in OTHER):
            ledger = Ledger.of(self.ledger.interactions())
            self.matrix, self._ledger = self._signal.matrix(self.backend, ledger), ledger
            old, new = matrix.ids["item"], self.matrix.ids["item"]
            self._tables = {
                name: adopt_table(self.backend, new, labelled_table(old, table))
                for name, table in self._tables.items()
            }
        self._fit_anew()
        due = {name for name in self._tables if self.method.learns_when_asked(self.fit, name)}
        if was_small or self._learns_by_itself():
            self._tables = {name: t for name, t in self._tables.items() if name not in due}
        elif due and self.table_lag != "large":
            self.table_lag = "small" if is_gradual else "large"

    def ratings(self) -> Interactions:
        """Each pair with its value in the matrix."""
        users, items = (self.matrix.ids[side].names for side in OTHER)
        entries = entries_on_host(self.matrix.frozen()[0])
        return Interactions(users, items, *entries).take(slice(None))

    def has_table(self, name: str) -> bool:
        return name in self._tables or self.method.learns_when_asked(self.fit, name)

    def awaits_tables(self, older_will_do: bool = False) -> bool:
        """Whether recommending must wait until a refit brings them."""
        is_outgrown = self.table_lag == "large" and not older_will_do
        return not self._learns_by_itself() and any(
            self.method.learns_when_asked(self.fit, name)
            and (is_outgrown or name not in self._tables)
            for name in self.method.tables(self.fit)
        )

    def table(self, name: str) -> Sparse:
        if name not in self._tables:
            self._tables[name] = self.method.learn(self.fit, name)
            give_back_memory(len(self.matrix))
        size = self.matrix.ids["item"].capacity
        self._tables[name] = resized(self._tables[name], size, size)
        return self._tables[name]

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
        return replace(refit, kind="replace", interactions=self.ledger.interactions())

    def _is_first(self, write: Write) -> bool:
        return write.kind in ("rate", "record") and not self.fit.rating_count

    def _learns_by_itself(self) -> bool:
        return not self.shares_tables or self._room_to_always_refit() >= 0

    def _room_to_always_refit(self) -> int:
        return ALWAYS_REFIT_UP_TO - self.fit.rating_count

    def _restates(self, write: Write) -> bool:
        """Whether the settings or the meaning change. A doubt about a guess changes no answer."""
        settings = write.settings or self.settings
        if settings is not self.settings and settings.chosen() != self.settings.chosen():
            return True
        return write.meaning is not None and write.meaning[:2] != self.meaning[:2]

    def _apply_alone(self, write: Write) -> None:
        rows, restates = write.interactions, self._restates(write)
        starts_anew = rows is not None and (write.kind == "replace" or self._is_first(write))
        if starts_anew or write.table_basis:
            self.choice, self._tables, self.table_lag = write.choice, {}, None
        if rows is not None and starts_anew:
            self._restate(write, Ledger.of(rows, write.time, adding=write.kind == "record"))
            self.refit()
        elif write.kind == "configure":
            self._configure(write)
        elif restates or write.kind == "refit":
            self._restate(write)
            if rows is not None:
                self._put(Batch.of(write, self.matrix))
            self.refit()
        if write.table_basis == self.table_basis():
            items = self.matrix.ids["item"]
            self._tables = {n: adopt_table(self.backend, items, t) for n, t in write.tables.items()}

    def _restate(self, write: Write, ledger: Ledger | None = None) -> None:
        """Take on the write's settings and meaning, and perhaps other interactions."""
        settings, meaning = write.settings or self.settings, write.meaning or self.meaning
        signal, basis = Signal.of(settings, meaning), self.table_basis()
        if ledger is not None or signal != self._signal:
            ledger = ledger or self.ledger
            self.matrix, self._ledger = signal.matrix(self.backend, ledger), ledger
        self.settings, self.meaning, self._signal = settings, meaning, signal
        if basis != self.table_basis():
            self._tables = {}

    def _configure(self, write: Write) -> None:
        """An item table takes long to learn, so it stays if it would come out the same."""
        self._restate(write)
        self._expire()
        if self.has_changed:
            self.refit()
        else:
            self._fit_anew()

    def _add(self, batch: Batch, write: Write) -> Batch:
        """Small data is refitted at every write, but only the last of those refits can be seen."""
        size = batch.add(write, self.matrix)
        self._changes += size
        self.changes_ever += size
        if self._refit_due() and not batch.stays_within(self._room_to_always_refit()):
            return self._flush(batch, size < REFIT_SHARE * self.fit.rating_count)
        return batch

    def _flush(self, batch: Batch, is_gradual: bool = True) -> Batch:
        """Returns the next batch."""
        if not batch:
            return batch
        cells = self._put(batch)
        if self._refit_due():
            self.refit(is_gradual)
        elif self._shape != self.matrix.shape():
            self.vectors, self._shape = Vectors(self.matrix, self.fit), self.matrix.shape()
        else:
            self.vectors.outdate(cells)
        return Batch()

    def _put(self, batch: Batch) -> Cells:
        change, times = batch.change(self.ledger, self.matrix)
        cells = self._commit(change, times)
        if removal := batch.removal(self.ledger, change):
            self._removals.append(removal)
        return cells

    def _commit(self, change: Change, times: Times) -> Cells:
        """The matrix first: if the device runs out of memory, neither has changed."""
        cells = self._signal.changed(change, self.ledger.events)
        self._kept.clear()
        self.matrix.set(cells)
        self.ledger.commit(change)
        if not self._refit_due():
            self.trends.note(Edit(times, change.before, change.after))
        return cells

    def _expire(self) -> None:
        if self.settings.retention and self._now != NO_TIME:
            change = self.ledger.expiring(cutoff(self._now, self.settings.retention))
            if len(change.pairs):
                self._changes += len(change.pairs)
                self._commit(change, NO_TIMES)

    def table_basis(self) -> dict[str, Any]:
        """What an item table depends on, besides the interactions."""
        chosen = self.settings.chosen()
        return {key: chosen.get(key) for key in _TABLE_SETTINGS} | {
            "recommend": self.method.table_settings(self.settings.recommend),
            "meaning": [*self.meaning[:2]],
        }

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
        self._kept: dict[Hashable, Any] = {}

    def _refit_due(self) -> bool:
        fitted = self.fit.rating_count
        return fitted <= ALWAYS_REFIT_UP_TO or self._changes >= REFIT_SHARE * fitted
