"""Climbing from some settings to better ones, one key at a time, without chasing noise."""

import math
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from gpucf.evaluation.holdout import Values
from gpucf.evaluation.trials import Trials

Keys = dict[str, Any]

# In standard errors of the paired difference: to take a step, and to leave the start.
_STEP_EVIDENCE, _FINAL_EVIDENCE = 1.0, 2.5
_FEWEST_MARKS = 30  # with fewer, a standard error means little
_LEAST_GAIN = 0.001  # of the mean mark
_TIME_MARGIN = 1.5


@dataclass(frozen=True)
class Trial:
    """`score` is nDCG for the group "recommend", and RMSE for "predict"."""

    group: str
    changes: Keys
    fold: int  # the search is on fold 0, and its finalists go on to the others
    score: float
    elapsed_s: float


class Tried(NamedTuple):
    keys: Keys
    marks: Values


class Log:
    """The clock, and the trials so far."""

    def __init__(self, progress: Callable[[Trial], None] | None) -> None:
        self.trials: list[Trial] = []
        self._progress, self._started = progress, time.perf_counter()

    def elapsed_s(self) -> float:
        return time.perf_counter() - self._started

    def has_room(self, seconds: float, until_s: float) -> bool:
        return self.elapsed_s() + seconds * _TIME_MARGIN < until_s

    def add(self, group: str, keys: Keys, fold: int, score: float) -> None:
        self.trials.append(Trial(group, keys, fold, score, self.elapsed_s()))
        if self._progress:
            self._progress(self.trials[-1])


class Search:
    """For one group of settings. Keys that the starting settings set are never changed."""

    def __init__(self, trials: Trials, group: str, log: Log, trial_s: float) -> None:
        self._trials, self._group, self._log = trials, group, log
        self.given: set[str] = self._values({}).model_fields_set
        start = self._logged({}, 0, trials.first(group, trial_s))
        self._marks = {self._identity({}): start.marks}
        self._searched = len(start.marks)
        self.finalists = [start]

    def attempt(self, keys: Keys, until_s: float) -> Tried | None:
        """None if the trial might not end in time."""
        if (identity := self._identity(keys)) not in self._marks:
            # Even the estimate takes time.
            if not (
                self._log.has_room(0, until_s) and self._log.has_room(self.cost(keys), until_s)
            ):
                return None
            self._marks[identity] = self._run(self._trials, keys, 0).marks
        return Tried(keys, self._marks[identity])

    def climb(self, first: Tried, ladders: Mapping[str, Sequence[Any]], until_s: float) -> None:
        """Step to a value nearby while that helps, for each key in turn, until none does."""
        here, before = first, None
        while here is not before:
            before = here
            for key in (key for key in ladders if key not in self.given):
                while better := self._step(here, key, ladders[key], until_s):
                    here = better
        for found in [first] if here is first else [first, here]:
            if found.marks.mean() > self.finalists[0].marks.mean():
                self.finalists.append(found)

    def retry(self, trials: Trials, fold: int, until_s: float) -> bool:
        """Add the marks of another fold to all finalists, or to none if the time runs out."""
        longer = []
        for keys, marks in self.finalists:
            if not self._log.has_room(self.cost(keys), until_s):
                return False
            longer.append(Tried(keys, np.concatenate([marks, self._run(trials, keys, fold).marks])))
        self.finalists = longer
        return True

    def best(self) -> Tried:
        """Finalists were picked for their marks on fold 0, so the other folds must agree."""
        start, *others = self.finalists
        proven = [found for found in others if _beats(found.marks, start.marks, _FINAL_EVIDENCE)]
        if len(start.marks) > self._searched:
            fresh = slice(self._searched, None)
            proven = [
                f for f in proven if _beats(f.marks[fresh], start.marks[fresh], _STEP_EVIDENCE)
            ]
        return max(proven, key=lambda found: found.marks.mean(), default=start)

    def cost(self, keys: Keys) -> float:
        return self._trials.seconds_for(self._group, self._trials.settings(self._group, keys))

    def score(self, marks: Values) -> float:
        return math.sqrt(abs(marks.mean())) if self._group == "predict" else float(marks.mean())

    def _step(self, here: Tried, key: str, ladder: Sequence[Any], until_s: float) -> Tried | None:
        value = getattr(self._values(here.keys), key)
        at = ladder.index(value)
        nearby = ladder if isinstance(value, str) else ladder[max(at - 1, 0) : at + 2]
        tried = (self.attempt({**here.keys, key: v}, until_s) for v in nearby if v != value)
        better = [
            found for found in tried if found and _beats(found.marks, here.marks, _STEP_EVIDENCE)
        ]
        return max(better, key=lambda found: found.marks.mean(), default=None)

    def _run(self, trials: Trials, keys: Keys, fold: int) -> Tried:
        settings = trials.settings(self._group, keys)
        return self._logged(keys, fold, trials.marks(self._group, settings))

    def _logged(self, keys: Keys, fold: int, marks: Values) -> Tried:
        self._log.add(self._group, keys, fold, self.score(marks))
        return Tried(keys, marks)

    def _values(self, keys: Keys) -> Any:
        return getattr(self._trials.settings(self._group, keys), self._group)

    def _identity(self, keys: Keys) -> str:
        return repr(self._values(keys))


def _beats(challenger: Values, holder: Values, evidence: float) -> bool:
    gains = challenger - holder
    if len(gains) < _FEWEST_MARKS:
        return False
    noise = evidence * gains.std(ddof=1) / math.sqrt(len(gains))
    return bool(gains.mean() > max(noise, _LEAST_GAIN * abs(holder.mean())))
