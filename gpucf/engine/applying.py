"""Accepted writes go into a model, as many at once as lie before the next refit."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from gpucf.data.ledger import Ledger
from gpucf.engine.batch import Batch, Removal
from gpucf.engine.catalogue import Catalogue
from gpucf.engine.matrix import Cells
from gpucf.writes import Write

if TYPE_CHECKING:
    from gpucf.engine.model import Model


class Applier:
    """For one run of writes."""

    def __init__(self, model: "Model") -> None:
        self._model = model
        self._batch = Batch()
        self._removals: list[Removal] = []

    def apply(self, writes: Iterable[Write]) -> list[Removal]:
        model = self._model
        for write in writes:
            restates = self._restates(write)
            if write.restores:
                model.catalogue = Catalogue()
            if write.hidden:
                model.catalogue.set_hidden(write.hidden, True)
            if write.kind in ("hide", "show"):
                model.catalogue.set_hidden(write.ids, write.kind == "hide")
            elif restates or write.kind != "describe":
                if restates or not self._batch.takes(write):
                    self._flush()
                model.now = write.time
                if restates or not self._batch.takes(write) or self._is_first(write):
                    self._apply_alone(write)
                else:
                    self._add(write)
            model.catalogue.describe(write.items)
            model.catalogue.follow_deletions(write)
        self._flush()
        return self._removals

    def _is_first(self, write: Write) -> bool:
        return write.kind in ("rate", "record") and not self._model.fit.rating_count

    def _restates(self, write: Write) -> bool:
        """Whether the settings or the meaning change. A doubt about a guess changes no answer."""
        model = self._model
        settings = write.settings or model.settings
        if settings is not model.settings and settings.chosen() != model.settings.chosen():
            return True
        return write.meaning is not None and write.meaning[:2] != model.meaning[:2]

    def _apply_alone(self, write: Write) -> None:
        model, rows, restates = self._model, write.interactions, self._restates(write)
        starts_anew = rows is not None and (write.kind == "replace" or self._is_first(write))
        if starts_anew or write.table_basis:
            model.choice, model.learned.by_name, model.learned.lag = write.choice, {}, None
        if rows is not None and starts_anew:
            model.restate(write, Ledger.of(rows, write.time, adding=write.kind == "record"))
            model.refit()
        elif write.kind == "configure":
            model.configure(write)
        elif restates or write.kind == "refit":
            model.restate(write)
            if rows is not None:
                self._put(Batch.of(write, model.matrix))
            model.refit()
        if write.table_basis == model.table_basis():
            model.learned.adopt(model.matrix, write.tables)

    def _add(self, write: Write) -> None:
        """Small data is refitted at every write, but only the last of those refits can be seen."""
        model = self._model
        size = self._batch.add(write, model.matrix)
        if model.count_changes(size) and not self._batch.stays_within(model.room_while_small):
            self._flush(is_gradual=not model.is_large_change(size))

    def _flush(self, is_gradual: bool = True) -> None:
        if self._batch:
            self._model.follow(self._put(self._batch), is_gradual)
            self._batch = Batch()

    def _put(self, batch: Batch) -> list[Cells]:
        model, changed = self._model, []
        for change, times, removal in batch.steps(model.ledger, model.matrix):
            changed.append(model.commit(change, times))
            if removal:
                self._removals.append(removal)
        return changed
