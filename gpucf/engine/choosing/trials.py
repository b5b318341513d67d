"""Trying settings on some holdouts, and counting what a trial takes."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, TypeVar, cast

import numpy as np

from gpucf.engine.audience import Audience
from gpucf.engine.choosing.holdout import Holdout, Values
from gpucf.engine.model import Model
from gpucf.engine.recommendation import recommend_for
from gpucf.settings import Settings

T = TypeVar("T")
Keys = dict[str, Any]

_MOST_KEPT = 12  # tables, neighbours and trends, per holdout


class _Kept:
    """What trials on one holdout share. The least recently used goes first."""

    def __init__(self) -> None:
        self._results: dict[Hashable, Any] = {}

    def __call__(self, key: Hashable, compute: Callable[[], T]) -> T:
        result = self._results.pop(key) if key in self._results else compute()
        self._results[key] = result
        if len(self._results) > _MOST_KEPT:
            del self._results[next(iter(self._results))]
        return cast(T, result)


class Trials:
    """For one group of settings. A trial gives one mark per user or rating, always the same ones.

    Higher is better. At most `sample` are judged, in equal shares of the holdouts.
    """

    def __init__(
        self, holdouts: Sequence[Holdout], start: Settings, group: str, n: int, sample: int
    ) -> None:
        self.holdouts, self.group, self.sample = holdouts, group, sample
        self._start, self._n = start, n
        self._kept = [_Kept() for _ in holdouts]

    def on(self, holdouts: Sequence[Holdout]) -> "Trials":
        return Trials(holdouts, self._start, self.group, self._n, self.sample)

    @property
    def given(self) -> set[str]:
        """The keys that the starting settings fix."""
        return set(getattr(self._start, self.group).model_fields_set)

    @property
    def size_each(self) -> int:
        """How many of each holdout are judged."""
        return -(-self.sample // len(self.holdouts))

    def settings(self, keys: Mapping[str, Any]) -> Settings:
        return self._start.updated({self.group: keys})

    def model(self, keys: Mapping[str, Any]) -> Model:
        """On the latest holdout."""
        return self._model(-1, self.settings(keys))

    def values(self, keys: Mapping[str, Any]) -> Keys:
        """What is in force under those keys, whether set, fixed or a default."""
        model = self.model(keys)
        values: Keys = getattr(model.settings, self.group).model_dump()
        return (
            values | {**model.method.chosen_values(model.fit)}
            if self.group == "recommend"
            else values
        )

    def marks(self, keys: Mapping[str, Any]) -> Values:
        settings, size = self.settings(keys), self.size_each
        marks = []
        for at, holdout in enumerate(self.holdouts):
            if self.group == "predict":
                errors = holdout.errors(holdout.model.under(settings), holdout.rows[:size])
                marks.append(-(errors**2))
            else:
                users = holdout.known.users[:size]
                audience = Audience.of_users(self._model(at, settings, to_ask=True), users)
                lists = recommend_for(audience, self._n)
                marks.append(holdout.known.marks(users, lists.columns, self._n).ndcg)
        return np.concatenate(marks)

    def serving_cost(self, keys: Mapping[str, Any]) -> float:
        """In products, what a recompute would take under those keys."""
        model = self.model(keys)
        return model.method.cost(model) + model.method.learning_cost(model.fit)

    def learning_cost(self, keys: Mapping[str, Any]) -> float:
        """In products, what the tables of a first trial take."""
        model = self.model(keys)
        return len(self.holdouts) * model.method.learning_cost(model.fit)

    def _model(self, at: int, settings: Settings, to_ask: bool = False) -> Model:
        trained = self.holdouts[at].model
        model = trained.under(settings)
        model.fit.reuse, model.vectors = self._kept[at], trained.vectors
        for table in model.method.tables(model.fit) if to_ask else ():
            model.table(table)  # as a recompute would
        return model
