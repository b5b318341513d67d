"""`evaluate`: the figures of a model beside those of two baselines."""

import time
from dataclasses import asdict, dataclass, replace
from typing import Annotated, Any

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from gpucf.engine.lists import at_most, tiles
from gpucf.engine.model import Model
from gpucf.engine.recommendation import recommend
from gpucf.evaluation.holdout import Holdout, Marks
from gpucf.evaluation.splits import Protocol, SplitKind, parted, whole_of
from gpucf.files import ReadOptions
from gpucf.kernels.choose import choose_backend
from gpucf.kernels.operands import Product, Selection, Sparse
from gpucf.settings import Feedback, Settings, SettingsSource, merge

_MARKING_COPIES = 8  # of a list, in the memory that judging it takes


class _Request(Protocol):
    sample: Annotated[int, Field(ge=1)] | None


@dataclass(frozen=True)
class Figures:
    """None where a figure does not apply. Coverage is the share of items that some list holds."""

    rmse: float | None = None
    mae: float | None = None
    ndcg: float | None = None
    recall: float | None = None
    coverage: float | None = None
    seconds: float = 0.0


@dataclass(frozen=True)
class Evaluation:
    """`popularity` lists the most-rated items. `average` predicts each item's mean rating."""

    model: Figures
    popularity: Figures
    average: Figures | None
    n: int
    split: str
    feedback: Feedback
    relevant: float | None  # the lowest rating that counts as a hit; None if all do
    train_ratings: int
    test_ratings: int
    users: int  # whose lists were judged
    settings: Settings

    def to_dict(self) -> dict[str, Any]:
        return {**asdict(self), "settings": self.settings.chosen()}


def evaluate(
    ratings: Any,
    test: Any = None,
    *,
    split: SplitKind = "random",
    test_share: float = 0.2,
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
    request = _Request.of(
        split=split, test_share=test_share, seed=seed, n=n, relevant=relevant, sample=sample
    )
    chosen = merge(Settings(), settings, changes)
    kernels = choose_backend(device, backend, memory_bytes)
    whole = whole_of(ratings, read, chosen)
    train, held = parted(whole, request) if test is None else (whole, whole_of(test, read, chosen))
    holdout = Holdout(kernels, train, held, chosen, request)
    kernels.warm_up()

    model = holdout.model(chosen)
    figures, average = _of_lists(holdout, model, request, personal=True), None
    if holdout.feedback == "explicit":
        figures = _with_errors(figures, holdout, model, request)
        means = holdout.model(chosen.updated({"predict.method": "average"}))
        average = _with_errors(Figures(), holdout, means, request)
    return Evaluation(
        model=figures,
        popularity=_of_lists(holdout, model, request, personal=False),
        average=average,
        n=request.n,
        split=request.split if test is None else "given",
        feedback=holdout.feedback,
        relevant=holdout.relevant,
        train_ratings=len(holdout.matrix),
        test_ratings=len(holdout.rows),
        users=len(holdout.users[: request.sample]),
        settings=chosen,
    )


def _of_lists(holdout: Holdout, model: Model, request: _Request, personal: bool) -> Figures:
    items = model.matrix.ids["item"].capacity
    width, users = at_most(request.n, items), holdout.users[: request.sample]
    listed = torch.zeros(items + 1, dtype=torch.bool, device=users.device)  # the last is for -1
    marks: list[Marks] = []
    seconds = 0.0
    for tile in tiles(model, users, width * _MARKING_COPIES):
        started = time.perf_counter()
        if personal:
            lists = recommend(model, tile, width, None).columns
        else:
            lists = _most_rated(model, tile, width)
        seconds += time.perf_counter() - started
        listed[lists] = True
        marks.append(holdout.marks(tile, lists, request.n))
    ndcg, recall = (float(np.concatenate(part).mean()) for part in zip(*marks, strict=True))
    coverage = int(listed[:-1].sum()) / items
    return Figures(ndcg=ndcg, recall=recall, coverage=coverage, seconds=seconds)


def _with_errors(figures: Figures, holdout: Holdout, model: Model, request: _Request) -> Figures:
    started = time.perf_counter()
    errors = holdout.errors(model, holdout.rows[: request.sample])
    return replace(
        figures,
        rmse=float(np.sqrt(np.mean(errors**2))),
        mae=float(np.abs(errors).mean()),
        seconds=figures.seconds + time.perf_counter() - started,
    )


def _most_rated(model: Model, users: Tensor, n: int) -> Tensor:
    """A column of ones times one row of counts, without what each user has rated."""
    counts, seen = model.matrix.rows("item").counts(), model.matrix.rows("user").take(users)
    zeros, first = torch.zeros_like(users), users.new_zeros(1)
    items = torch.arange(len(counts), dtype=torch.int32, device=users.device)
    ones = Sparse(zeros, zeros + 1, first.int(), first.float() + 1, 1)
    product = Product(ones, Sparse(first, first + len(items), items, counts.float(), len(items)))
    selection = Selection(n, model.matrix.ids["item"].tie_order(), excluded=seen)
    rows = torch.arange(len(users), device=users.device)
    return model.backend.top_k(product, rows, selection).columns
