"""`tune`: climb from the defaults to better settings, one key at a time."""

import json
import math
import os
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Annotated, Any, NamedTuple

import numpy as np
import torch
from pydantic import Field

from gpucf.evaluation.holdout import Holdout, Values
from gpucf.evaluation.splits import Protocol, SplitKind, Timed
from gpucf.evaluation.trials import LARGEST_K, Trials
from gpucf.files.output import opened
from gpucf.kernels.choose import choose_backend
from gpucf.settings import Settings, SettingsSource, merge

Keys = dict[str, Any]

_WEIGHTINGS = ("none", "idf", "bm25")
_K = (20, 50, 100, 200, 300, LARGEST_K)
_SHRINK_FACTORS = (0, 0.3, 1, 3, 10)  # of the default, which depends on the scale
_NEIGHBOURHOOD = {
    "power": (0.5, 1, 1.5, 2, 3, 4, 6),
    "k": _K,
    "norm_power": (0.3, 0.45, 0.6, 0.75, 0.9, 1),
    "weighting": _WEIGHTINGS,
}
_EASE = {
    "regularisation": (5, 10, 25, 50, 100, 200, 400, 800, 1600, 3200, 6400),
    "weighting": _WEIGHTINGS[:2],
    "k": _K,
}
_PREDICT = {
    "bias_regularisation": (0.5, 1, 2, 5, 10, 25),
    "damping": (0.05, 0.1, 0.25, 0.5, 1, 2),
    "k": (10, 20, 30, 50, 100),
    "weighting": _WEIGHTINGS,
}
# In standard errors of the paired difference: to take a step, and to leave the defaults.
_STEP_EVIDENCE, _FINAL_EVIDENCE = 1.0, 2.0
_FEWEST_MARKS = 30  # with fewer, a standard error means little
_TRIAL_SHARE = 1 / 40  # of the budget
_PREDICT_SHARE = 0.2
_TIME_MARGIN = 1.5


class _Request(Protocol):
    budget_s: Annotated[float, Field(gt=0)]


@dataclass(frozen=True)
class Trial:
    """`score` is nDCG for the group "recommend", and RMSE for "predict"."""

    group: str
    changes: Keys
    score: float
    elapsed_s: float


@dataclass(frozen=True)
class Tuning:
    """Scores are on the validation split, per group. They flatter; `evaluate` does not."""

    settings: Settings
    before: dict[str, float]
    after: dict[str, float]
    trials: list[Trial]
    untried: list[str]  # methods that the budget had no room for
    seconds: float

    def to_dict(self) -> dict[str, Any]:
        return {**asdict(self), "settings": self.settings.chosen()}

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the settings as `Recommender(settings=path)` and `configure(path)` take them."""
        with opened(os.fspath(path)) as file:
            file.write(json.dumps(self.settings.chosen(), indent=2).encode() + b"\n")


def tune(
    ratings: Any,
    *,
    budget_s: float = 60.0,
    progress: Callable[[Trial], None] | None = None,
    split: SplitKind = "random",
    test_share: float = 0.2,
    seed: int = 0,
    n: int = 10,
    relevant: float | None = None,
    device: str | torch.device = "auto",
    backend: str = "auto",
    memory_bytes: int | None = None,
    settings: SettingsSource = None,
    **changes: Any,
) -> Tuning:
    """Search for the best settings. Keys that are given stay as they are.

    The ratings that `evaluate` tests on, with the same options, are never looked at. The budget
    starts once the ratings are read and the kernels compiled; the start is always scored.
    """
    request = _Request.of(
        split=split, test_share=test_share, seed=seed, n=n, relevant=relevant, budget_s=budget_s
    )
    start = merge(Settings(), settings, changes)
    kernels = choose_backend(device, backend, memory_bytes)
    whole, random = Timed.of(ratings, request.split), np.random.default_rng(request.seed)
    whole.ratings.check_scale(start.scale)
    kernels.warm_up()

    log = _Log(progress)
    train, held = whole.parted(request, random)[0].parted(request, random)
    holdout = Holdout(kernels, train.ratings, held.ratings, start, request.relevant, random)
    trials, budget_s = Trials(holdout, start, request.n), request.budget_s
    groups = ("predict", "recommend") if holdout.feedback == "explicit" else ("recommend",)
    searches = {group: _Search(trials, group, log, budget_s) for group in groups}
    if "predict" in searches:
        searches["predict"].climb({}, _PREDICT, budget_s * _PREDICT_SHARE)
    untried = _search_methods(searches["recommend"], trials, budget_s)

    best = {group: search.best() for group, search in searches.items()}
    tuned = start.updated({group: found.keys for group, found in best.items()})
    return Tuning(
        settings=_spelled_out(trials, tuned, groups),
        before={group: _score(group, search.start.marks) for group, search in searches.items()},
        after={group: _score(group, found.marks) for group, found in best.items()},
        trials=log.trials,
        untried=untried,
        seconds=log.elapsed_s(),
    )


class _Tried(NamedTuple):
    keys: Keys
    marks: Values


class _Log:
    def __init__(self, progress: Callable[[Trial], None] | None) -> None:
        self.trials: list[Trial] = []
        self._progress, self._started = progress, time.perf_counter()

    def elapsed_s(self) -> float:
        return time.perf_counter() - self._started

    def add(self, group: str, tried: _Tried) -> None:
        self.trials.append(Trial(group, tried.keys, _score(group, tried.marks), self.elapsed_s()))
        if self._progress:
            self._progress(self.trials[-1])


class _Search:
    """The trials of one group of settings."""

    def __init__(self, trials: Trials, group: str, log: _Log, budget_s: float) -> None:
        self._trials, self._group, self._log = trials, group, log
        self.given = getattr(trials.settings(group, {}), group).model_fields_set
        self.start = _Tried({}, trials.first(group, budget_s * _TRIAL_SHARE))
        self._tried = {self._values({}): self.start}
        self._summits = [self.start]
        log.add(group, self.start)

    def attempt(self, keys: Keys, until_s: float) -> _Tried | None:
        """None if the trial might not end in time."""
        if (values := self._values(keys)) not in self._tried:
            settings, elapsed_s = self._trials.settings(self._group, keys), self._log.elapsed_s
            if elapsed_s() >= until_s:
                return None
            needed_s = self._trials.seconds_for(self._group, settings) * _TIME_MARGIN
            if elapsed_s() + needed_s > until_s:
                return None
            self._tried[values] = _Tried(keys, self._trials.marks(self._group, settings))
            self._log.add(self._group, self._tried[values])
        return _Tried(keys, self._tried[values].marks)

    def climb(self, keys: Keys, ladders: Mapping[str, Sequence[Any]], until_s: float) -> None:
        """Step to a value nearby while that helps, for each key in turn, until none does."""
        here, before = self.attempt(keys, until_s), None
        while here is not None and here is not before:
            before = here
            for key in (key for key in ladders if key not in self.given):
                while better := self._step(here, key, ladders[key], until_s):
                    here = better
        self._summits += [here] if here else []

    def best(self) -> _Tried:
        proven = [s for s in self._summits if _beats(s, self.start, _FINAL_EVIDENCE)]
        return max(proven, key=lambda summit: summit.marks.mean(), default=self.start)

    def _step(self, here: _Tried, key: str, ladder: Sequence[Any], until_s: float) -> _Tried | None:
        value = getattr(self._values(here.keys), key)
        at = ladder.index(value) if value in ladder else len(ladder) // 2
        nearby = ladder if key == "weighting" else ladder[max(at - 1, 0) : at + 2]
        tried = (self.attempt({**here.keys, key: v}, until_s) for v in nearby if v != value)
        better = [found for found in tried if found and _beats(found, here, _STEP_EVIDENCE)]
        return max(better, key=lambda found: found.marks.mean(), default=None)

    def _values(self, keys: Keys) -> Any:
        return getattr(self._trials.settings(self._group, keys), self._group)


def _search_methods(search: _Search, trials: Trials, budget_s: float) -> list[str]:
    """Try each method, then climb from each, the best first. Returns those left untried."""
    methods = [trials.settings("recommend", {}).recommend.method]
    if "method" not in search.given:
        methods = ["user", "ease", "item"]
    firsts = {method: search.attempt({"method": method}, budget_s) for method in methods}
    tried = [found for found in firsts.values() if found]
    for found in sorted(tried, key=lambda found: -found.marks.mean()):
        shrink = trials.fit(trials.settings("recommend", found.keys)).recommend_shrink
        shrinks = [None if f == 1 else float(f"{shrink * f:.3g}") for f in _SHRINK_FACTORS]
        is_ease = found.keys["method"] == "ease"
        search.climb(
            found.keys, _EASE if is_ease else {**_NEIGHBOURHOOD, "shrink": shrinks}, budget_s
        )
    return [method for method, found in firsts.items() if not found]


def _spelled_out(trials: Trials, tuned: Settings, groups: Sequence[str]) -> Settings:
    """Set every key that was searched, so that the result overrides any earlier one."""
    searched = {"predict": set(_PREDICT), "recommend": {"method", *_EASE}}
    if tuned.recommend.method != "ease":
        searched["recommend"] = {"method", "shrink", *_NEIGHBOURHOOD}
        tuned = tuned.updated({"recommend.shrink": trials.fit(tuned).recommend_shrink})
    return tuned.updated({g: getattr(tuned, g).model_dump(include=searched[g]) for g in groups})


def _beats(challenger: _Tried, holder: _Tried, evidence: float) -> bool:
    gains = challenger.marks - holder.marks
    if len(gains) < _FEWEST_MARKS:
        return False
    return bool(gains.mean() > evidence * gains.std(ddof=1) / math.sqrt(len(gains)))


def _score(group: str, marks: Values) -> float:
    return math.sqrt(abs(marks.mean())) if group == "predict" else float(marks.mean())
