"""The clock that `tune` runs by, and the trials that it has had room for."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import torch

from gpucf.engine.choosing.holdout import Values
from gpucf.engine.choosing.search import Attempt, Search
from gpucf.engine.choosing.trials import Keys, Trials
from gpucf.kernels.timing import clock_s

_FIRST_SAMPLE, _LARGEST_SAMPLE, _GROWTH = 500, 32_000, 4
_BYTES_PER_LIST = 40_000  # in the kept neighbours, and while a trial works on them
_TIME_MARGIN = 1.5
# Rough, for a table that has not been learned yet. The figure for CUDA is an estimate.
_SECONDS_PER_PRODUCT = {"cpu": 1e-9, "cuda": 5e-11}


@dataclass(frozen=True)
class Trial:
    """`score` is nDCG for the group "recommend", and RMSE for "predict"."""

    group: str
    changes: Keys
    fold: int  # the search is on fold 0, and its finalists go on to the others
    score: float
    elapsed_s: float


def score(group: str, marks: Values) -> float:
    return math.sqrt(abs(marks.mean())) if group == "predict" else float(marks.mean())


class Budget:
    def __init__(self, device: torch.device, progress: Callable[[Trial], None] | None) -> None:
        self.trials: list[Trial] = []
        self._device, self._progress, self._started = device, progress, clock_s(device)
        self._first_s: dict[str, float] = {}  # per group
        self._slowest_s: dict[tuple[str, str, float], float] = {}  # per kind of trial

    def elapsed_s(self) -> float:
        return clock_s(self._device) - self._started

    def has_room(self, seconds: float, until_s: float) -> bool:
        return self.elapsed_s() + seconds * _TIME_MARGIN < until_s

    def begin(self, trials: Trials, trial_s: float) -> Search:
        """Mark the starting settings, on a sample that is as large as `trial_s` allows."""
        room = trials.holdouts[0].model.backend.memory_bytes // _BYTES_PER_LIST + 1
        size, most, judged = _FIRST_SAMPLE, min(room, _LARGEST_SAMPLE), 0
        while True:
            trials.sample, started = min(size, most), self.elapsed_s()
            marks = trials.marks({})
            seconds = self._first_s[trials.group] = self.elapsed_s() - started
            if size >= most or len(marks) == judged or seconds * _GROWTH > trial_s:
                self._log(trials.group, {}, 0, marks)
                return Search(trials, marks)
            size, judged = size * _GROWTH, len(marks)

    def until(self, until_s: float, fold: int = 0) -> Attempt:
        """A trial starts only if it should end in time."""

        def attempt(trials: Trials, keys: Keys) -> Values | None:
            if not self.has_room(0, until_s):
                return None
            group, device = trials.group, self._device
            learning = trials.learning_cost(keys) if group == "recommend" else 0.0
            kind = (group, trials.values(keys)["method"], learning)
            foreseen = self._first_s[group] + learning * _SECONDS_PER_PRODUCT[device.type]
            if not self.has_room(self._slowest_s.get(kind, foreseen), until_s):
                return None
            started, marks = self.elapsed_s(), trials.marks(keys)
            self._slowest_s[kind] = max(self._slowest_s.get(kind, 0), self.elapsed_s() - started)
            self._log(group, keys, fold, marks)
            return marks

        return attempt

    def _log(self, group: str, keys: Keys, fold: int, marks: Values) -> None:
        self.trials.append(Trial(group, keys, fold, score(group, marks), self.elapsed_s()))
        if self._progress:
            self._progress(self.trials[-1])
