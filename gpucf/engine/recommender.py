"""The whole engine in one process, with no server."""

import threading
from collections.abc import Callable
from dataclasses import replace
from itertools import compress
from typing import Any, Self

import numpy as np
import torch

from gpucf.admission import Proposal, State, admit, guessed
from gpucf.archive import File, Saved, read_archive, write_archive
from gpucf.calls.declaring import Query
from gpucf.calls.queries import Now, Queries
from gpucf.data import times
from gpucf.data.interactions import Interactions
from gpucf.engine.answers import answer
from gpucf.engine.choosing.choice import prepare_refit
from gpucf.engine.history import history_of
from gpucf.engine.listing import answer_all, known
from gpucf.engine.model import Model
from gpucf.engine.signal import Signal
from gpucf.files import ReadOptions
from gpucf.kernels.backend import Backend
from gpucf.kernels.choose import choose_backend
from gpucf.loads import Writes
from gpucf.proposals import loading
from gpucf.results import Choice, RankingTable, Receipt, Side
from gpucf.settings import CachedKind, Feedback, Scale, Settings, SettingsSource, merge
from gpucf.validation import Id, as_id, as_rating


class Recommender(Queries[Now], Writes[Receipt]):
    """Answers reflect every write at once. Calls from several threads take turns."""

    _schedule: dict[str, Any] | None = None  # of a backup, kept only to be saved again

    def __init__(
        self,
        ratings: Any = (),
        device: str | torch.device = "auto",
        *,
        backend: str = "auto",
        memory_bytes: int | None = None,
        read: ReadOptions | None = None,
        settings: SettingsSource = None,
        **changes: Any,
    ) -> None:
        """`ratings` is whatever `rate_many` takes, and `read` says how to read a file or a table.

        `settings` is a mapping or a JSON file, and further keywords are settings too.
        `memory_bytes` bounds the scratch memory of a computation.
        """
        state = State(merge(Settings(), settings, changes))
        kernels = choose_backend(device, backend, memory_bytes)
        self.report: tuple[str, ...] = ()  # how the latest file or table was read
        self._lock = threading.Lock()
        if _is_plain_csr(ratings) and state.settings.scale is None:
            self._model, self._state = _of_csr(kernels, ratings, state)
        else:
            self._state = state
            self._model = Model.of(kernels, Interactions.empty(), state.settings, state.meaning)
            self._write(lambda: loading("rate", ratings, read))
            self._model.version = 0

    @classmethod
    def load(cls, path: File, device: str | torch.device = "auto", **options: Any) -> Self:
        """Open what `save` or a backup wrote. Options are those of the constructor."""
        version, state, whole, schedule = read_archive(path)
        settings = merge(state.settings, options.pop("settings", None), {})
        recommender = cls((), device, settings=settings, **options)
        recommender._state = state._replace(settings=recommender.settings)
        recommender._model.apply([replace(whole, meaning=state.meaning, time=times.now())])
        recommender._schedule = schedule
        # Other settings count as a write, after which a recompute chooses again.
        recommender._model.version = version + (recommender.settings != state.settings)
        return recommender

    @classmethod
    def of_model(cls, model: Model) -> Self:
        """Answer from a model that nothing else uses any more, such as a copy of the service's."""
        recommender = cls.__new__(cls)
        recommender._model, recommender._state = model, State(model.settings, model.meaning)
        recommender.report, recommender._lock = (), threading.Lock()
        return recommender

    def save(self, path: File) -> None:
        """Write everything to one file. This refits, so that the loaded copy answers alike."""
        with self._lock:
            model = self._model
            refit = prepare_refit(model, times.now(), choose_anew=False)
            model.apply([refit])
            items, hidden = model.catalogue.items.values(), sorted(model.catalogue.hidden)
            whole = replace(model.snapshot(refit), items=tuple(items), hidden=tuple(hidden))
            write_archive(Saved(model.version, self._state, whole, self._schedule), path)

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
        """As set, declared or guessed."""
        return self._model.fit.feedback

    @property
    def scale(self) -> Scale:
        """As set, or as inferred from the ratings."""
        return self._model.fit.scale

    @property
    def choice(self) -> Choice | None:
        """What `auto` chose at the last recompute."""
        return self._model.choice if self._model.settings.recommend.is_automatic else None

    def ratings(self) -> Interactions:
        """A copy of each pair's current value. Iterating gives (user, item, rating) rows."""
        with self._lock:
            return self._copy(self._model.ratings())

    def interactions(self, user: Id | None = None) -> Interactions:
        """All that is stored, or all of one user's with the newest first. See its `rows()`."""
        with self._lock:
            if user is None:
                return self._copy(self._model.ledger.interactions())
            rows = history_of(self._model, as_id(user, "user id"))
            return replace(rows, meaning=self._state.reading().exported())

    def all_similar_users(self, n: int = 10) -> RankingTable:
        return self._all("similar_users", n)

    def all_similar_items(self, n: int = 10) -> RankingTable:
        return self._all("similar_items", n)

    def all_recommendations(self, n: int = 10) -> RankingTable:
        return self._all("recommend", n)

    def recompute(self) -> None:
        """Choose the blend again, and fit all that may lag, such as biases and item tables."""
        with self._lock:
            self._model.apply([prepare_refit(self._model, times.now(), choose_anew=True)])
            self._model.backend.release()

    def _all(self, kind: CachedKind, n: int) -> RankingTable:
        with self._lock:
            table = answer_all(self._model, kind, n)
            self._model.backend.release()
            return table

    def _owners(self, side: Side) -> list[str]:
        """The ids that have lists."""
        with self._lock:
            return list(compress(self._model.matrix.ids[side].names, known(self._model, side)))

    def _ask(self, query: Query) -> object:
        with self._lock:
            return answer(query, self._model)

    def _write(self, build: Callable[[], Proposal]) -> Receipt:
        proposal = build()
        with self._lock:
            admitted = admit(proposal, self._state, now := times.now())
            self._model.apply([replace(admitted.write, time=now)])
            self._model.version += 1
            self._state, self.report = admitted.after(self._state), admitted.report or self.report
            return Receipt(self._model.version, report=admitted.report)

    def _copy(self, stored: Interactions) -> Interactions:
        """It declares what makes it load back with the same meaning."""
        return replace(stored.copy(), meaning=self._model.fit.declaration())


def _is_plain_csr(source: Any) -> bool:
    is_csr = not isinstance(source, str) and getattr(source, "format", None) == "csr"
    return (
        is_csr and source.ndim == 2 and source.dtype.kind in "fib" and source.has_canonical_format
    )


def _of_csr(backend: Backend, csr: Any, state: State) -> tuple[Model, State]:
    """Its layout is already that of the matrix, so no id or pair need be looked at."""
    values = csr.data[: csr.nnz].astype(np.float32, copy=False)
    for extreme in (values.min(initial=0), values.max(initial=0)):
        as_rating(extreme)
    meaning, evidence, _ = guessed(state.meaning, state.evidence, values)
    matrix = Signal.of(state.settings, meaning).csr_matrix(backend, csr, values)
    return Model(matrix, state.settings, meaning), State(state.settings, meaning, evidence)
