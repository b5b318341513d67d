"""Trying settings on a validation split, and foreseeing how long a trial will take."""

import time
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any

import torch

from gpucf.engine import ease
from gpucf.engine.item_table import item_neighbours, solved_count, table_of
from gpucf.engine.model import Model
from gpucf.engine.recommendation import (
    Audience,
    item_scores,
    neighbour_scores,
    neighbours,
    rank_scores,
)
from gpucf.evaluation.holdout import Holdout, Values
from gpucf.kernels.operands import Selection, TopK
from gpucf.settings import Settings

LARGEST_K = 600
_FIRST_SAMPLE, _LARGEST_SAMPLE, _GROWTH = 500, 32_000, 4
_BYTES_PER_NEIGHBOUR = 64  # in the kept similarities, and while a trial works on them
_TIMED_ITEMS = 1000
_SPARSE_SLOWDOWN = 20  # of a multiplication in a sparse product against one in a solve


class Trials:
    """A trial gives one mark per user or rating, always the same ones. Higher is better."""

    def __init__(self, holdout: Holdout, start: Settings, n: int) -> None:
        self._holdout, self._start, self._n = holdout, start, n
        self._sizes = {"recommend": len(holdout.users), "predict": len(holdout.rows)}
        self._slowest: dict[tuple[str, str], float] = {}
        self._nearest = lru_cache(maxsize=3)(self._find_nearest)

    def on(self, holdout: Holdout) -> "Trials":
        """Trials of the same size on another split. These give up their similarities."""
        self._nearest.cache_clear()
        other = Trials(holdout, self._start, self._n)
        other._sizes, other._slowest = self._sizes, self._slowest
        return other

    def settings(self, group: str, keys: Mapping[str, Any]) -> Settings:
        return self._start.updated({group: keys})

    def shrink(self, keys: Mapping[str, Any]) -> float:
        """What `recommend.shrink` comes to under those keys."""
        return self._holdout.model(self.settings("recommend", keys)).fit.recommend_shrink

    def first(self, group: str, seconds: float) -> Values:
        """Mark the starting settings, on a sample that is as large as `seconds` allow."""
        room = self._holdout.matrix.backend.memory_bytes // _BYTES_PER_NEIGHBOUR
        most = min(self._sizes[group], _LARGEST_SAMPLE, room // max(LARGEST_K, self._n) + 1)
        size = _FIRST_SAMPLE
        while True:
            self._sizes[group] = min(size, most)
            started = time.perf_counter()
            marks = self.marks(group, self._start)
            if size >= most or (time.perf_counter() - started) * _GROWTH > seconds:
                return marks
            size *= _GROWTH

    def marks(self, group: str, settings: Settings) -> Values:
        started = time.perf_counter()
        holdout, size = self._holdout, self._sizes[group]
        model = holdout.model(settings)
        if group == "predict":
            marks = -(holdout.errors(model, holdout.rows[:size]) ** 2)
        else:
            marks = self._ndcg(model, holdout.users[:size])
        kind = (group, getattr(settings, group).method)
        self._slowest[kind] = max(self._slowest.get(kind, 0), time.perf_counter() - started)
        return marks

    def seconds_for(self, group: str, settings: Settings) -> float:
        """The longest that a trial of this method took, or before the first an estimate."""
        kind = (group, getattr(settings, group).method)
        if kind in self._slowest:
            return self._slowest[kind]
        ranking = self._slowest[group, getattr(self._start, group).method]
        return ranking + self._seconds_to_learn(settings)

    def _ndcg(self, model: Model, users: torch.Tensor) -> Values:
        settings, audience = model.settings.recommend, Audience.of_users(model, users)
        # Similarities are kept for the largest k, and serve every k and power.
        depth = {"k": max(settings.k, LARGEST_K), "power": 1.0}
        shared = model.settings.model_copy(update={"recommend": settings.model_copy(update=depth)})
        deepest = self._nearest(shared, len(users) if settings.method == "user" else 0)
        nearest = TopK(*(part[:, : settings.k].contiguous() for part in deepest))
        if settings.method == "user":
            scores = neighbour_scores(model, nearest)
        else:
            scores = item_scores(model, audience, table_of(model.fit, nearest))
        lists = rank_scores(model, scores, audience, self._n, None)
        return self._holdout.marks(users, lists.columns, self._n).ndcg

    def _find_nearest(self, settings: Settings, user_count: int) -> TopK:
        model = self._holdout.model(settings)
        if settings.recommend.method != "user":
            return item_neighbours(model.fit)
        return neighbours(model, Audience.of_users(model, self._holdout.users[:user_count]))

    def _seconds_to_learn(self, settings: Settings) -> float:
        """An item table is learned in one piece, so time a small part of the work first."""
        model, recommend = self._holdout.model(settings), settings.recommend
        if recommend.method == "user":
            return 0.0
        matrix, backend = model.matrix, model.backend
        count = matrix.ids["item"].capacity
        items = torch.arange(0, count, count // _TIMED_ITEMS + 1, device=backend.device)
        cosines = model.vectors.cosines("item", recommend, "liking")
        selection = Selection(min(LARGEST_K, count), matrix.ids["item"].tie_order())
        seconds = _timed(lambda: backend.top_k(cosines, items, selection)) * count / len(items)
        if recommend.method == "ease":
            solved = solved_count(matrix)
            size = min(solved, _TIMED_ITEMS)
            dense = torch.ones(size, size, device=backend.device).fill_diagonal_(size + 1)
            per_step = min(_timed(lambda: ease.invert(dense)) for _ in range(3)) / size**3
            terms = len(matrix) + matrix.ids["user"].capacity + solved
            seconds += per_step * solved * (solved**2 + _SPARSE_SLOWDOWN * terms)
        return seconds


def _timed(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return time.perf_counter() - started
