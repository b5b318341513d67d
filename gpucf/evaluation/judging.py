"""`evaluate`: the figures of a model beside those of simple baselines."""

import math
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Annotated, Any

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from gpucf.data.numbering import UNKNOWN
from gpucf.engine.again import recommend_again
from gpucf.engine.choosing import baselines
from gpucf.engine.choosing.choice import choose
from gpucf.engine.choosing.holdout import Holdout, Marks, Values, margin_of
from gpucf.engine.choosing.splits import Protocol, SplitKind
from gpucf.engine.lists import at_most, tiles
from gpucf.engine.recommendation import recommend
from gpucf.evaluation.figures import Evaluation, Figures
from gpucf.evaluation.parting import nothing_to_judge, rounds_of, whole_of
from gpucf.files import ReadOptions
from gpucf.kernels.choose import choose_backend
from gpucf.kernels.timing import clock_s
from gpucf.kernels.transfer import to_host
from gpucf.results import Choice
from gpucf.settings import Settings, SettingsSource, merge

_MARKING_COPIES = 8  # of a list, in the memory that judging it takes


class _Request(Protocol):
    sample: Annotated[int, Field(ge=1)] | None


@dataclass
class _Tally:
    """One contender's marks and errors over all rounds."""

    marks: list[Marks] = field(default_factory=list)
    errors: list[Values] = field(default_factory=list)
    listed: set[str] = field(default_factory=set)
    seconds: float = 0.0

    def ndcg(self) -> Values:
        return np.concatenate([np.empty(0), *(marks.ndcg for marks in self.marks)])

    def figures(self, items: int) -> Figures:
        found: dict[str, Any] = {"seconds": self.seconds}
        if len(ndcg := self.ndcg()):
            recall = np.concatenate([marks.recall for marks in self.marks])
            found |= {"ndcg": float(ndcg.mean()), "ndcg_margin": margin_of(ndcg)}
            found |= {"recall": float(recall.mean()), "coverage": len(self.listed) / items}
        if self.errors and len(errors := np.concatenate(self.errors)):
            found |= {"rmse": math.sqrt(np.mean(errors**2)), "mae": float(np.abs(errors).mean())}
        return Figures(**found)


def evaluate(
    ratings: Any,
    test: Any = None,
    *,
    split: SplitKind = "auto",
    test_share: float = 0.2,
    cuts: int = 20,
    repeats: bool = False,
    seed: int = 0,
    n: int = 10,
    relevant: float | None = None,
    sample: int | None = None,
    device: str | torch.device = "auto",
    backend: str = "auto",
    memory_bytes: int | None = None,
    read: ReadOptions | None = None,
    settings: SettingsSource = None,
    **changes: Any,
) -> Evaluation:
    """Train on `ratings` and judge on `test`, or else on a held-out share of `ratings`.

    `sample` limits the number of lists, and of predictions, that are judged. Ratings, settings
    and the other options are as for `Recommender`. docs/quality.md gives the protocol.
    """
    protocol = {"split": split, "test_share": test_share, "cuts": cuts, "repeats": repeats}
    request = _Request.of(**protocol, seed=seed, n=n, relevant=relevant, sample=sample)
    chosen = merge(Settings(), settings, changes)
    kernels = choose_backend(device, backend, memory_bytes)
    whole = whole_of(ratings, read, chosen)
    request = request.settled(whole)
    parts = rounds_of(whole, request) if test is None else [(whole, whole_of(test, read, chosen))]
    rounds = request.cuts if test is None and request.split == "rolling" else 1
    kernels.warm_up()

    judging = _Judging(request, request.sample and -(-request.sample // rounds))
    for train, held in parts:
        judging.judge(Holdout(kernels, train, held, chosen, request))
    kernels.release()
    return judging.outcome(request.split if test is None else "given")


class _Judging:
    def __init__(self, request: _Request, most_per_round: int | None) -> None:
        self._request, self._most = request, most_per_round
        self._tallies: defaultdict[str, _Tally] = defaultdict(_Tally)
        self._choice: Choice | None = None
        self._train_ratings = self._test_ratings = 0
        self._latest: Holdout

    def judge(self, holdout: Holdout) -> None:
        model, repeats = holdout.model, self._request.repeats
        self._latest, self._test_ratings = holdout, self._test_ratings + len(holdout.rows)
        if not self._train_ratings:  # chosen once, from what precedes every test
            self._train_ratings = len(model.matrix)
            if model.method.automatic_ladders(model.fit):
                self._choice = self._timed("model", partial(choose, model))
        model = model.under(model.settings, self._choice)
        for table in model.method.tables(model.fit):
            self._timed("model", partial(model.table, table))

        self._lists(
            "model", lambda us, n: recommend(model, to_host(us), n, include_seen=repeats).columns
        )
        for name, counts in baselines.counts(model).items():
            self._lists(name, partial(baselines.most_used, model, counts, repeats))
        if repeats:
            self._lists("again", lambda us, n: recommend_again(model, to_host(us), n).columns)
        if len(new := holdout.new.users[: self._most]) and len(model.matrix):
            nobody = np.array([UNKNOWN])
            columns = self._timed("new", lambda: recommend(model, nobody, self._request.n)).columns
            self._tallies["new"].marks.append(holdout.new.marks(new, columns, self._request.n))
            self._note_listed("new", columns)
        if model.fit.feedback == "explicit":
            means = model.under(model.settings.updated({"predict.method": "average"}))
            for name, predictor in (("model", model), ("average", means)):
                errors = self._timed(
                    name, partial(holdout.errors, predictor, holdout.rows[: self._most])
                )
                self._tallies[name].errors.append(errors)

    def outcome(self, split: str) -> Evaluation:
        tallies, latest = self._tallies, self._latest
        if not len(tallies["model"].ndcg()):
            raise nothing_to_judge(latest)
        items = latest.model.matrix.ids["item"].capacity

        def figures(name: str | None) -> Figures | None:
            return tallies[name].figures(items) if name and name in tallies else None

        windows = [name for name in tallies if name.startswith(baselines.LATELY)]
        lately = max(windows, key=lambda name: tallies[name].ndcg().mean(), default=None)
        rivals = {"the most-rated items": baselines.MOST_RATED, "what was most used lately": lately}
        marks = {words: tallies[name].ndcg() for words, name in rivals.items() if name}
        return Evaluation(
            model=tallies["model"].figures(items),
            popularity=tallies[baselines.MOST_RATED].figures(items),
            lately=figures(lately),
            average=figures("average"),
            again=figures("again"),
            newcomers=figures("new"),
            verdict=_verdict(tallies["model"].ndcg(), marks),
            choice=self._choice,
            n=self._request.n,
            split=split,
            feedback=latest.model.fit.feedback,
            relevant=latest.relevant,
            train_ratings=self._train_ratings,
            test_ratings=self._test_ratings,
            users=len(tallies["model"].ndcg()),
            new_users=len(tallies["new"].ndcg()),
            settings=latest.model.settings,
        )

    def _lists(self, name: str, rank: Callable[[Tensor, int], Tensor]) -> None:
        holdout, n = self._latest, self._request.n
        width = at_most(n, holdout.model.matrix.ids["item"].capacity)
        users = holdout.positions(holdout.known.users[: self._most])
        for tile in tiles(holdout.model, users, width * _MARKING_COPIES) if len(users) else ():
            columns = self._timed(name, partial(rank, tile, width))
            self._tallies[name].marks.append(holdout.known.marks(to_host(tile), columns, n))
            self._note_listed(name, columns)

    def _note_listed(self, name: str, columns: Tensor) -> None:
        listed = columns[columns >= 0].unique()
        self._tallies[name].listed.update(self._latest.model.matrix.ids["item"].at(listed))

    def _timed(self, name: str, work: Callable[[], Any]) -> Any:
        device = self._latest.model.backend.device
        started, result = clock_s(device), work()
        self._tallies[name].seconds += clock_s(device) - started
        return result


def _verdict(ours: Values, rivals: dict[str, Values]) -> str:
    rival, theirs = max(rivals.items(), key=lambda named: named[1].mean())
    lead, margin = float((ours - theirs).mean()), margin_of(ours - theirs)
    size = f"by {abs(lead):.4f} ± {margin:.4f}" if margin is not None else f"by {abs(lead):.4f}"
    noise = "" if margin is not None and abs(lead) > margin else ", which is within noise"
    if lead < 0:
        return f"A baseline wins: listing {rival} beats gpucf {size}{noise}."
    return f"gpucf beats listing {rival} {size}{noise}."
