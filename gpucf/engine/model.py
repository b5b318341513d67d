"""The state of one data set, and how writes change it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from gpucf.data.interactions import Interactions
from gpucf.engine.catalogue import Catalogue
from gpucf.engine.fit import Fit
from gpucf.engine.item_table import adopt_table, learn_table
from gpucf.engine.matrix import OTHER, Matrix, Touched
from gpucf.engine.rows import resized
from gpucf.engine.vectors import Vectors
from gpucf.kernels.operands import Sparse
from gpucf.queries import Side
from gpucf.settings import Settings
from gpucf.writes import Write

REFIT_SHARE = 0.05  # of the ratings that must change before the statistics are fitted again
ALWAYS_REFIT_UP_TO = 1000  # ratings
_SPARE_ID_SHARE = 0.5  # of positions without ratings, at which a refit numbers the ids anew


class Model:
    """Refits depend only on the sequence of writes, so all copies of a model agree on them."""

    def __init__(self, matrix: Matrix, settings: Settings) -> None:
        self.matrix = matrix
        self.backend = matrix.backend
        self.settings = settings
        self.catalogue = Catalogue()
        self.version = 0
        self._counted = 0  # values that must be set before these stop being taken for counts
        self._item_table: Sparse | None
        self._fit_anew()

    def apply(self, writes: Iterable[Write]) -> None:
        """Apply writes that were accepted. Runs of ratings go in as one, up to the next refit."""
        run: list[Interactions] = []
        for write in writes:
            if write.kind == "rate" and write.ratings is not None:
                run.append(write.ratings)
                self._changes += len(write.ratings)
                self._counted = max(self._counted - len(write.ratings), 0)
                if self._refit_due():
                    self._rate(run)
            else:
                self._rate(run)
                self._apply_other(write)
        self._rate(run)

    def refit(self) -> None:
        matrix = self.matrix
        if any(matrix.live(s).sum() < _SPARE_ID_SHARE * matrix.ids[s].capacity - 64 for s in OTHER):
            self._replace(self.ratings())
        else:
            self._fit_anew()

    def ratings(self) -> Interactions:
        return self.matrix.labelled("user", self.matrix.frozen())

    def item_table(self) -> Sparse:
        if self._item_table is None:
            self._item_table = learn_table(self.fit)
        size = self.matrix.ids["item"].capacity
        self._item_table = resized(self._item_table, size, size)
        return self._item_table

    def prepare_refit(self) -> Write:
        """A refit that carries the item table of the current ratings, so it is learned once."""
        if self.settings.recommend.method == "user":
            return Write("refit")
        table = learn_table(Fit(self.matrix, self.settings, self._counted > 0))
        settings = self.settings.chosen()
        return Write("refit", table=self.matrix.labelled("item", table), settings=settings)

    def snapshot(self, refit: Write) -> Write:
        """The one write that rebuilds the ratings and the fit, just after that refit."""
        return replace(refit, kind="replace", ratings=self.ratings(), counted=self._counted)

    def _table_still_holds(self) -> bool:
        return not self._changes and _same_table(self.fit.settings.chosen(), self.settings.chosen())

    def _fit_anew(self) -> None:
        self.fit = Fit(self.matrix, self.settings, self._counted > 0)
        self.vectors = Vectors(self.matrix, self.fit)
        self._shape = self._current_shape()
        self._item_table = None
        self._changes = 0

    def _apply_other(self, write: Write) -> None:
        match write:
            case Write("increment", Interactions() as amounts):
                # Growing counts soon look like stars, so what began as counts stays so.
                if self._counted or not len(self.matrix) or self.fit.looks_implicit:
                    self._counted = len(self.matrix) + len(amounts)
                self._changes += len(amounts)
                self._note(self.matrix.increment(amounts))
            case Write("unrate", Interactions() as pairs):
                self._changes += len(pairs)
                self._note(self.matrix.unrate(pairs))
            case Write("delete_user" | "delete_item"):
                before = len(self.matrix)
                side: Side = "user" if write.kind == "delete_user" else "item"
                touched = self.matrix.delete(side, write.ids)
                self._changes += before - len(self.matrix)
                self._note(touched)
            case Write("hide" | "show"):
                self.catalogue.set_hidden(write.ids, write.kind == "hide")
            case Write("describe"):
                self.catalogue.describe(write.items)
            case Write("replace", Interactions() as ratings):
                self._counted = write.counted
                self._replace(ratings)
            case Write("configure") if self._table_still_holds():
                table = self._item_table
                self._fit_anew()
                self._item_table = table
            case Write("refit" | "configure"):
                self.refit()
        if write.table is not None and _same_table(write.settings, self.settings.chosen()):
            self._item_table = adopt_table(self.backend, self.matrix.ids["item"], write.table)

    def _rate(self, run: list[Interactions]) -> None:
        if run and not len(self.matrix):
            self._replace(_joined(run))
        elif run:
            self._note(self.matrix.rate(_joined(run)))
        run.clear()

    def _replace(self, ratings: Interactions) -> None:
        self.matrix = Matrix.from_ratings(self.backend, ratings)
        self._fit_anew()

    def _note(self, touched: Touched) -> None:
        if self._refit_due():
            self.refit()
        elif self._shape != self._current_shape():
            self.vectors, self._shape = Vectors(self.matrix, self.fit), self._current_shape()
        else:
            self.vectors.outdate(touched)

    def _refit_due(self) -> bool:
        fitted = self.fit.rating_count
        return fitted <= ALWAYS_REFIT_UP_TO or self._changes >= REFIT_SHARE * fitted

    def _current_shape(self) -> tuple[int, int]:
        return self.matrix.ids["user"].capacity, self.matrix.ids["item"].capacity


def _same_table(settings: Mapping[str, Any], other: Mapping[str, Any]) -> bool:
    """Whether two choices of settings lead to the same item table."""
    return all(settings.get(key) == other.get(key) for key in ("feedback", "scale", "recommend"))


def _joined(batches: Sequence[Interactions]) -> Interactions:
    if len(batches) == 1:
        return batches[0]
    users: dict[str, int] = {}
    items: dict[str, int] = {}

    def codes(known: dict[str, int], ids: Sequence[str]) -> np.ndarray:
        return np.array([known.setdefault(id_, len(known)) for id_ in ids], np.int32)

    user_codes = np.concatenate([codes(users, b.users)[b.user_codes] for b in batches])
    item_codes = np.concatenate([codes(items, b.items)[b.item_codes] for b in batches])
    values = np.concatenate([batch.values for batch in batches])
    return Interactions(list(users), list(items), user_codes, item_codes, values)
