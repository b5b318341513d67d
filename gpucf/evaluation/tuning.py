"""`tune`: search on one validation fold, and choose among the finalists on several."""

import json
import os
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from typing import Annotated, Any

import torch
from pydantic import Field

from gpucf.engine.choosing.holdout import Holdout
from gpucf.engine.choosing.search import Attempt, Search, Tried
from gpucf.engine.choosing.splits import Protocol, SplitKind, rounds
from gpucf.engine.choosing.trials import Keys, Trials
from gpucf.evaluation.budget import Budget, Trial, score
from gpucf.evaluation.parting import nothing_to_judge, rounds_of, whole_of
from gpucf.files import ReadOptions
from gpucf.files.destination import opened
from gpucf.kernels.choose import choose_backend
from gpucf.settings import METHOD_DEFAULTS, RecommendSettings, Settings, SettingsSource, merge

_PREDICT: dict[str, Sequence[Any]] = {
    "bias_regularisation": (0.5, 1, 2, 5, 10, 25),
    "damping": (0.05, 0.1, 0.25, 0.5, 1, 2),
    "k": (10, 20, 30, 50, 100),
    "weighting": ("none", "idf", "bm25"),
}
_SEARCHED = RecommendSettings.model_fields.keys() - {"centre", "weight", "neutral"}
_MOST_FOLDS = 5
_CUTS = 10
_MOST_ROWS_IN_ALL_CUTS = 10_000_000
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
    passed_over: dict[str, str]  # per group, why the trial that led was not taken

    def to_dict(self) -> dict[str, Any]:
        return {**asdict(self), "settings": self.settings.chosen()}

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the settings as `Recommender(settings=path)` and `configure(path)` take them."""
        chosen = self.settings.chosen()
        for key in sorted(_SEARCHED):  # a null overrides any earlier value
            chosen["recommend"].setdefault(key, None)
        with opened(os.fspath(path)) as file:
            file.write(json.dumps(chosen, indent=2).encode() + b"\n")


def tune(
    ratings: Any,
    *,
    budget_s: float = 60.0,
    progress: Callable[[Trial], None] | None = None,
    split: SplitKind = "auto",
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
    request = request.settled(whole)
    kernels.warm_up()
    budget, budget_s = Budget(kernels.device, progress), request.budget_s
    usable, _ = next(rounds_of(whole, request.model_copy(update={"cuts": 1})))
    cuts = max(min(_MOST_ROWS_IN_ALL_CUTS // len(usable), _CUTS), 1)
    inner = request.model_copy(update={"seed": request.seed + 1, "cuts": cuts})
    if inner.split == "rolling":  # each cut looks as far ahead as one of `evaluate`'s
        inner = inner.model_copy(update={"test_share": request.test_share * cuts / (2 * _CUTS)})

    holdouts = [Holdout(kernels, *parts, start, inner) for parts in rounds_of(usable, inner)]
    if not (first := [holdout for holdout in holdouts if len(holdout.known.users)]):
        raise nothing_to_judge(holdouts[-1])
    split_s, searches = budget.elapsed_s(), {}
    for group in ("recommend", "predict")[: 1 + (first[-1].model.fit.feedback == "explicit")]:
        searches[group] = budget.begin(Trials(first, start, group, n, 0), budget_s * _TRIAL_SHARE)
    if predict := searches.get("predict"):
        predict.climb(predict.finalists[0], _PREDICT, budget.until(budget_s * _PREDICT_SHARE))
    climb_s = budget_s * (_CLIMB_SHARE if request.folds > 1 else 1)
    untried = _search_methods(searches["recommend"], budget.until(budget_s), budget.until(climb_s))

    undecided = [search for search in searches.values() if len(search.finalists) > 1]
    for fold in range(1, min(request.folds, _MOST_FOLDS)):
        if not undecided or not budget.has_room(split_s, budget_s):
            break
        further = [Holdout(kernels, *parts, start, inner) for parts in rounds(usable, inner, fold)]
        if further and len(
            further[0].known.users
        ):  # a fold of few ratings may have no one to judge
            undecided = [
                search
                for search in undecided
                if search.confirm(search.trials.on(further), budget.until(budget_s, fold))
            ]

    kernels.release()
    tuned = start.updated({group: _spelled_out(search) for group, search in searches.items()})
    reasons = {group: search.passed_over() for group, search in searches.items()}
    return Tuning(
        settings=tuned,
        before={group: score(group, s.finalists[0].marks) for group, s in searches.items()},
        after={group: score(group, s.best().marks) for group, s in searches.items()},
        trials=budget.trials,
        untried=untried,
        seconds=budget.elapsed_s(),
        passed_over={g: f"{json.dumps(r[0])} led, but {r[1]}" for g, r in reasons.items() if r},
    )


def _search_methods(search: Search, trying: Attempt, climbing: Attempt) -> list[str]:
    """Try each method, then climb from each, the best first. Returns those left untried."""
    trials, methods = search.trials, list(METHOD_DEFAULTS)
    if "method" in trials.given:
        methods = [trials.settings({}).recommend.method]
    firsts = {method: search.tried({"method": method}, trying) for method in methods}

    def promise(found: Tried) -> tuple[bool, float]:
        """A method that chooses for itself is not judged by the values that it starts from."""
        model = trials.model(found.keys)
        return bool(model.method.automatic_ladders(model.fit)), found.marks.mean()

    for first in sorted(filter(None, firsts.values()), key=promise, reverse=True):
        model = trials.model(first.keys)
        search.climb(first, model.method.ladders(model.fit), climbing)
    return [method for method, found in firsts.items() if not found]


def _spelled_out(search: Search) -> Keys:
    """With the keys that make the result override any earlier one."""
    best = search.best().keys
    named = set(_PREDICT) if search.trials.group == "predict" else {"method"}
    return {key: search.trials.values(best)[key] for key in sorted(named)} | best
