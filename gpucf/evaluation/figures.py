"""What `evaluate` finds, and how a person is shown it."""

from dataclasses import asdict, dataclass
from typing import Any

from gpucf.notebook import html_table
from gpucf.results import Choice
from gpucf.settings import Feedback, Settings


@dataclass(frozen=True)
class Figures:
    """None where a figure does not apply. Coverage is the share of items that some list holds."""

    rmse: float | None = None
    mae: float | None = None
    ndcg: float | None = None
    recall: float | None = None
    coverage: float | None = None
    seconds: float = 0.0
    ndcg_margin: float | None = None  # half of its 95% interval


@dataclass(frozen=True)
class Evaluation:
    model: Figures
    popularity: Figures  # lists of the most-rated items
    lately: Figures | None  # lists of what was most used lately, where there are times
    average: Figures | None  # each item's mean rating, as a prediction
    again: Figures | None  # `recommend_again`, where repeats count
    newcomers: Figures | None  # the model's list for users who are not in training
    verdict: str  # on the model's lists against the best baseline's
    choice: Choice | None
    n: int
    split: str
    feedback: Feedback
    relevant: float | None  # the lowest rating that counts as a hit; None if all likes do
    train_ratings: int  # at the first cut
    test_ratings: int
    users: int  # lists that were judged
    new_users: int
    settings: Settings

    def to_dict(self) -> dict[str, Any]:
        choice = self.choice and self.choice._asdict()
        return {**asdict(self), "choice": choice, "settings": self.settings.chosen()}

    def table(self) -> tuple[list[str], list[list[str]]]:
        """A header, and a row per contender."""
        named = {
            "gpucf": self.model,
            "gpucf, again": self.again,
            "most used lately": self.lately,
            "most rated": self.popularity,
            "item average": self.average,
            f"gpucf, {self.new_users:,} new users": self.newcomers,
        }
        rows = []
        for name, f in named.items():
            if f:
                values = (f.rmse, f.mae, f.ndcg, f.ndcg_margin, f.recall, f.coverage)
                cells = ("" if value is None else f"{value:.4f}" for value in values)
                rows.append([name, *cells, f"{f.seconds:.2f}"])
        of_lists = [f"nDCG@{self.n}", "± (95%)", f"recall@{self.n}", "coverage"]
        return ["model", "RMSE", "MAE", *of_lists, "seconds"], rows

    def _repr_html_(self) -> str:
        return html_table(
            f"{self.split} split, {self.users:,} lists. {self.verdict}", *self.table()
        )
