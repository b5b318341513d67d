"""The whole engine in one process, with no server."""

import threading
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import torch

from gpucf.data.interactions import Interactions
from gpucf.engine.answers import answer, answer_all
from gpucf.engine.matrix import Matrix
from gpucf.engine.model import Model
from gpucf.engine.saving import load_model, save_model
from gpucf.files import as_ratings
from gpucf.kernels.backend import Backend
from gpucf.kernels.choose import choose_backend
from gpucf.queries import CachedKind, Query
from gpucf.results import (
    Explanation,
    Item,
    Pair,
    Prediction,
    Ranking,
    RankingTable,
    Receipt,
    Similarity,
)
from gpucf.settings import Feedback, Scale, Settings, SettingsSource, merge
from gpucf.validation import Id, as_ids
from gpucf.vocabulary import Queries, Writes
from gpucf.writes import Write


class Recommender(
    Queries[
        Ranking, list[Ranking], Prediction, list[Prediction], Similarity, list[Pair], Explanation
    ],
    Writes[Receipt],
):
    """Answers reflect every write at once. Calls from several threads take turns."""

    def __init__(
        self,
        ratings: Any = (),
        device: str | torch.device = "auto",
        *,
        backend: str = "auto",
        memory_bytes: int | None = None,
        settings: SettingsSource = None,
        **changes: Any,
    ) -> None:
        """`ratings` is a path, a table, a SciPy matrix, or (user, item[, rating]) rows.

        `settings` is a mapping or a JSON file, and further keywords are settings too.
        `memory_bytes` bounds the scratch memory of a computation.
        """
        chosen = merge(Settings(), settings, changes)
        matrix = _matrix(choose_backend(device, backend, memory_bytes), ratings, chosen)
        self._model = Model(matrix, chosen)
        self._lock = threading.Lock()

    @classmethod
    def load(cls, path: str | Path, device: str | torch.device = "auto", **options: Any) -> Self:
        """Open what `save` wrote. Options are those of the constructor."""
        saved = load_model(path)
        settings = merge(Settings.of(**saved.settings), options.pop("settings", None), {})
        recommender = cls((), device, settings=settings, **options)
        recommender._model.apply(saved.writes)
        recommender._model.version = saved.version
        return recommender

    @classmethod
    def of_model(cls, model: Model) -> Self:
        """Answer from a model that nothing else uses any more, such as a copy of the service's."""
        recommender = cls.__new__(cls)
        recommender._model, recommender._lock = model, threading.Lock()
        return recommender

    def save(self, path: str | Path) -> None:
        """Write everything to one file. This refits, so that the loaded copy answers alike."""
        with self._lock:
            save_model(self._model, path)

    @property
    def device(self) -> torch.device:
        return self._model.backend.device

    @property
    def backend(self) -> str:
        return self._model.backend.name

    @property
    def settings(self) -> Settings:
        return self._model.settings

    @property
    def feedback(self) -> Feedback:
        """As set, or as inferred from the ratings."""
        return self._model.fit.feedback

    @property
    def scale(self) -> Scale:
        """As set, or as inferred from the ratings."""
        return self._model.fit.scale

    def ratings(self) -> Interactions:
        """A copy of the current ratings. Iterating gives (user, item, rating) rows."""
        with self._lock:
            ratings = self._model.ratings()
            return replace(ratings, values=ratings.values.copy())

    def items(self, ids: Iterable[Id]) -> list[Item]:
        """Titles and tags. An item that was never described has neither."""
        return [self._model.catalogue.items.get(id_, Item(id_)) for id_ in as_ids(ids)]

    def all_similar_users(self, n: int = 10) -> RankingTable:
        return self._all("similar_users", n)

    def all_similar_items(self, n: int = 10) -> RankingTable:
        return self._all("similar_items", n)

    def all_recommendations(self, n: int = 10) -> RankingTable:
        return self._all("recommend", n)

    def configure(self, settings: SettingsSource = None, **changes: Any) -> Receipt:
        """Change the given settings and keep the others."""
        with self._lock:
            self._model.settings = merge(self.settings, settings, changes)
            return self._apply(Write("configure"))

    def recompute(self) -> None:
        """Fit the statistics that may lag, such as biases and item tables, to the ratings now."""
        with self._lock:
            self._model.refit()

    def _all(self, kind: CachedKind, n: int) -> RankingTable:
        with self._lock:
            return answer_all(self._model, kind, n)

    def _ask(self, query: Query, fresh: bool = True) -> object:
        with self._lock:
            return answer(self._model, query)

    def _write(self, build: Callable[[], Write]) -> Receipt:
        write = build()
        with self._lock:
            write.check_scale(self.settings.scale)
            return self._apply(write)

    def _apply(self, write: Write) -> Receipt:
        self._model.apply([write])
        self._model.version += 1
        return Receipt(self._model.version)


def _matrix(backend: Backend, source: Any, settings: Settings) -> Matrix:
    is_csr = not isinstance(source, str) and getattr(source, "format", None) == "csr"
    plain_csr = is_csr and source.ndim == 2 and source.dtype.kind in "fib"
    if plain_csr and source.has_canonical_format and settings.scale is None:
        return Matrix.from_csr(backend, source)
    ratings = as_ratings(source)
    ratings.check_scale(settings.scale)
    return Matrix.from_ratings(backend, ratings)
