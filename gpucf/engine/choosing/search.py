"""Climbing from some settings to better ones, one key at a time, without chasing noise."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from gpucf.engine.choosing.holdout import Values
from gpucf.engine.choosing.trials import Keys, Trials
from gpucf.engine.methods.method import Ladders

# In standard errors of the paired difference: to take a step, and to leave the start with and
# without further folds to confirm it.
_STEP_EVIDENCE, _CONFIRMED_EVIDENCE, _UNCONFIRMED_EVIDENCE = 1.0, 2.5, 3.0
_FEWEST_MARKS = 30  # with fewer, a standard error means little
_LEAST_GAIN = 0.001  # of the mean mark

# Runs a trial, or returns None if the budget has no room for it.
Attempt = Callable[[Trials, Keys], Values | None]


class Tried(NamedTuple):
    keys: Keys
    marks: Values


class Search:
    """Keys that the starting settings set are never changed."""

    def __init__(self, trials: Trials, start: Values) -> None:
        """`start` holds the marks of the starting settings."""
        self.trials = trials
        self.finalists = [Tried({}, start)]
        self._marks = {repr(trials.values({})): start}
        self._searched = len(start)
        self._leader = self.finalists[0]

    def tried(self, keys: Keys, attempt: Attempt) -> Tried | None:
        identity = repr(self.trials.values(keys))
        if identity not in self._marks:
            if (marks := attempt(self.trials, keys)) is None:
                return None
            self._marks[identity] = marks
        found = Tried(keys, self._marks[identity])
        self._leader = max(self._leader, found, key=_mean)
        return found

    def climb(self, first: Tried, ladders: Ladders, attempt: Attempt) -> None:
        """Step to a value nearby while that helps, for each key in turn, until none does."""
        ladders = {key: values for key, values in ladders.items() if key not in self.trials.given}
        here, before = first, None
        while here is not before:
            before = here
            for key, ladder in ladders.items():
                while better := self._step(here, key, ladder, attempt):
                    here = better
        for found in (first, here, self._cheapened(here, ladders, attempt)):
            if _mean(found) > _mean(self.finalists[0]) and all(
                found is not f for f in self.finalists
            ):
                self.finalists.append(found)

    def confirm(self, trials: Trials, attempt: Attempt) -> bool:
        """Add the marks of another fold to all finalists, or to none if the budget runs out."""
        longer = []
        for keys, marks in self.finalists:
            if (more := attempt(trials, keys)) is None:
                return False
            longer.append(Tried(keys, np.concatenate([marks, more])))
        self.finalists = longer
        return True

    def best(self) -> Tried:
        """Of those that clearly beat the start, the cheapest that is within noise of the best."""
        proven = [found for found in self.finalists[1:] if not self._objection(found)]
        if not proven:
            return self.finalists[0]
        top = max(proven, key=_mean)
        near = [found for found in proven if not _beats(top.marks, found.marks)]
        return min(near, key=lambda found: (self.trials.serving_cost(found.keys), -_mean(found)))

    def passed_over(self) -> tuple[Keys, str] | None:
        """The trial that led the search and why it was not taken, unless it was."""
        leader, best = self._leader, self.best()
        if _mean(leader) <= best.marks[: self._searched].mean():
            return None
        leader = next((found for found in self.finalists if found.keys == leader.keys), leader)
        objection = self._objection(leader) if best is self.finalists[0] else None
        return leader.keys, objection or "its lead over the chosen settings is within noise"

    def _objection(self, found: Tried) -> str | None:
        """Finalists were picked for their marks on the first fold, so the others must agree."""
        start, fresh = self.finalists[0].marks[: len(found.marks)], slice(self._searched, None)
        is_confirmed = len(start) > self._searched
        needed = _CONFIRMED_EVIDENCE if is_confirmed else _UNCONFIRMED_EVIDENCE
        if len(start) < _FEWEST_MARKS:
            return f"{len(start)} marks are too few to tell"
        if (lead := _lead(found.marks, start)) <= needed:
            return f"it leads the start by {lead:.1f} standard errors, and {needed:g} are needed"
        if is_confirmed and not _beats(found.marks[fresh], start[fresh]):
            return "the further folds did not agree"
        return None

    def _step(self, here: Tried, key: str, ladder: Sequence[Any], attempt: Attempt) -> Tried | None:
        value = self.trials.values(here.keys)[key]
        at = ladder.index(value)
        # Names have no order, and a little of what was off says nothing about a lot of it.
        tries_all = isinstance(value, str) or (value == 0 and at == 0)
        nearby = ladder if tries_all else ladder[max(at - 1, 0) : at + 2]
        tried = (self.tried({**here.keys, key: v}, attempt) for v in nearby if v != value)
        better = [found for found in tried if found and _beats(found.marks, here.marks)]
        return max(better, key=_mean, default=None)

    def _cheapened(self, top: Tried, ladders: Ladders, attempt: Attempt) -> Tried:
        """With all turned off that costs work and adds only noise."""
        here, cost = top, self.trials.serving_cost
        for key in (key for key, ladder in ladders.items() if ladder[0] == 0):
            keys = {**here.keys, key: 0}
            found = self.tried(keys, attempt) if cost(keys) < cost(here.keys) else None
            if found and not _beats(top.marks, found.marks):
                here = found
        return here


def _mean(found: Tried) -> float:
    return float(found.marks.mean())


def _beats(challenger: Values, holder: Values) -> bool:
    return len(holder) >= _FEWEST_MARKS and _lead(challenger, holder) > _STEP_EVIDENCE


def _lead(challenger: Values, holder: Values) -> float:
    """In standard errors. A gain too small to matter is none."""
    gains = challenger - holder
    if gains.mean() <= _LEAST_GAIN * abs(holder.mean()):
        return 0.0
    return float(gains.mean() / max(gains.std(ddof=1) / math.sqrt(len(gains)), 1e-300))
