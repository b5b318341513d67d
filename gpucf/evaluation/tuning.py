"""`tune`: search on one validation fold, and choose among the finalists on several."""

import json
import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, dataclass
from typing import Annotated, Any

import torch
from pydantic import Field

from gpucf.errors import InvalidInput
from gpucf.evaluation.holdout import Holdout
from gpucf.evaluation.search import Log, Search, Trial
from gpucf.evaluation.splits import Protocol, SplitKind, parted, whole_of
from gpucf.evaluation.trials import LARGEST_K, Trials
from gpucf.files import ReadOptions
from gpucf.files.output import opened
from gpucf.kernels.choose import choose_backend
from gpucf.settings import Settings, SettingsSource, merge

# The values to try per key. Each ladder holds the key's defaults.
_WEIGHTINGS = ("none", "idf", "bm25")
_K = (20, 50, 100, 200, 300, LARGEST_K)
_SHRINK_FACTORS = (0, 0.3, 1, 3, 10)  # of the default, which depends on the scale
_NEIGHBOURHOOD: dict[str, Sequence[Any]] = {
    "power": (0.5, 1, 1.5, 2, 3, 4, 6),
    "k": _K,
    "norm_power": (0.3, 0.45, 0.6, 0.75, 0.9, 1),
    "weighting": _WEIGHTINGS,
}
_EASE: dict[str, Sequence[Any]] = {
    "regularisation": (5, 10, 25, 50, 100, 200, 400, 800, 1600, 3200, 6400),
    "weighting": ("none", "idf"),
    "k": _K,
}
_PREDICT: dict[str, Sequence[Any]] = {
    "bias_regularisation": (0.5, 1, 2, 5, 10, 25),
    "damping": (0.05, 0.1, 0.25, 0.5, 1, 2),
    "k": (10, 20, 30, 50, 100),
    "weighting": _WEIGHTINGS,
}
_MOST_FOLDS = 5
# Shares of the budget: for one trial, and by when each climb must end.
_TRIAL_SHARE, _PREDICT_SHARE, _CLIMB_SHARE = 0.025, 0.15, 0.55


class _Request(Protocol):
    budget_s: Annotated[float, Field(gt=0)]


@dataclass(frozen=True)
class Tuning:
    """Scores are per group, on the validation folds. They flatter; `evaluate` does not."""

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
        chosen = self.settings.chosen()
        chosen["recommend"].setdefault("shrink", None)  # its default is no fixed number
        with opened(os.fspath(path)) as file:
            file.write(json.dumps(chosen, indent=2).encode() + b"\n")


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
    read: ReadOptions | None = None,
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
    whole = whole_of(ratings, read, start)
    kernels.warm_up()
    log, budget_s = Log(progress), request.budget_s
    usable, _ = parted(whole, request)

    def holdout(fold: int) -> Holdout:
        train, held = parted(usable, request.model_copy(update={"seed": request.seed + 1}), fold)
        return Holdout(kernels, train, held, start, request)

    first = holdout(0)
    trials, split_s = Trials(first, start, request.n), log.elapsed_s()
    groups = ("recommend", "predict") if first.feedback == "explicit" else ("recommend",)
    searches = {group: Search(trials, group, log, budget_s * _TRIAL_SHARE) for group in groups}
    if predict := searches.get("predict"):
        predict.climb(predict.finalists[0], _PREDICT, budget_s * _PREDICT_SHARE)
    climb_s = budget_s * (_CLIMB_SHARE if request.folds > 1 else 1)
    untried = _search_methods(searches["recommend"], trials, budget_s, climb_s)

    undecided = [search for search in searches.values() if len(search.finalists) > 1]
    for fold in range(1, min(request.folds, _MOST_FOLDS)):
        if not undecided or not log.has_room(split_s, budget_s):
            break
        try:
            trials = trials.on(holdout(fold))
        except InvalidInput:  # a fold of very few ratings may have nothing to judge by
            continue
        undecided = [search for search in undecided if search.retry(trials, fold, budget_s)]

    tuned = start.updated({group: search.best().keys for group, search in searches.items()})
    return Tuning(
        settings=_spelled_out(tuned, groups),
        before={group: s.score(s.finalists[0].marks) for group, s in searches.items()},
        after={group: s.score(s.best().marks) for group, s in searches.items()},
        trials=log.trials,
        untried=untried,
        seconds=log.elapsed_s(),
    )


def _search_methods(search: Search, trials: Trials, try_s: float, climb_s: float) -> list[str]:
    """Try each method, then climb from each, the best first. Returns those left untried."""
    methods = ["user", "ease", "item"]
    if "method" in search.given:
        methods = [trials.settings("recommend", {}).recommend.method]
    firsts = {method: search.attempt({"method": method}, try_s) for method in methods}
    for first in sorted(filter(None, firsts.values()), key=lambda found: -found.marks.mean()):
        shrink = trials.shrink(first.keys)
        shrinks = [None if f == 1 else float(f"{shrink * f:.3g}") for f in _SHRINK_FACTORS]
        is_ease = first.keys["method"] == "ease"
        search.climb(first, _EASE if is_ease else {**_NEIGHBOURHOOD, "shrink": shrinks}, climb_s)
    return [method for method, found in firsts.items() if not found]


def _spelled_out(tuned: Settings, groups: Iterable[str]) -> Settings:
    """Set every key that was searched, so that the result overrides any earlier one."""
    searched = {"predict": set(_PREDICT), "recommend": {"method", *_EASE}}
    if tuned.recommend.method != "ease":
        searched["recommend"] = {"method", *_NEIGHBOURHOOD}
    return tuned.updated({g: getattr(tuned, g).model_dump(include=searched[g]) for g in groups})
