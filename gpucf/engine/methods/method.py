"""What a way of recommending must do, and what those that apply an item table share."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any

from gpucf.engine.audience import Audience
from gpucf.engine.fit import Fit
from gpucf.engine.matrix import Matrix
from gpucf.engine.model import Model
from gpucf.engine.scores import Scores, stacked
from gpucf.engine.trend import Floats
from gpucf.kernels.backend import Backend
from gpucf.kernels.operands import Sparse, TopK
from gpucf.kernels.transfer import to_host
from gpucf.results import Side
from gpucf.settings import RecommendSettings

# Per key, the values to try in order. Each ladder holds the key's defaults.
Ladders = Mapping[str, Sequence[Any]]

K_LADDER = (20, 50, 100, 200, 300, 600)
_SHRINK_FACTORS = (0, 0.3, 1, 3, 10)  # of the default, which depends on the scale


class Method(ABC):
    """Explanations need nothing more, since they are read from the terms of the scores."""

    def tables(self, fit: Fit) -> Sequence[str]:
        """The names of the [items, items] tables that it learns ahead of any question."""
        return ()

    def table_settings(self, settings: RecommendSettings) -> dict[str, Any]:
        """The values that its tables depend on. A change in any of them drops the tables."""
        return settings.model_dump(mode="json") | {"centre": settings.centre or "liking"}

    def learn(self, fit: Fit, table: str) -> Sparse:
        """Row j holds what having item j adds to the scores of other items."""
        raise NotImplementedError

    def learns_when_asked(self, fit: Fit, table: str) -> bool:
        """Otherwise the table is learned only by a recompute, and kept until the next."""
        return True

    @abstractmethod
    def score(self, audience: Audience) -> Scores: ...

    @abstractmethod
    def cost(self, model: Model) -> float:
        """Roughly how many products all users' lists take."""

    def neighbours(self, model: Model) -> int:
        """How many entries a user's terms may hold, beside their own ratings."""
        return min(model.settings.recommend.k, model.matrix.ids["user"].capacity)

    def symmetric_cost(self, model: Model) -> float:
        """How many of `cost`'s products are for `user.nearest_users`, with no recency."""
        return 0.0

    @abstractmethod
    def ladders(self, fit: Fit) -> Ladders:
        """What `tune` tries."""

    def automatic_ladders(self, fit: Fit) -> Ladders:
        """What a recompute chooses by itself."""
        return {}

    def chosen_values(self, fit: Fit) -> Mapping[str, Any]:
        """The values in force for the keys that it chooses."""
        return {}

    def learning_cost(self, fit: Fit) -> float:
        """Roughly how many products its tables take."""
        return 0.0

    def fillers(self, model: Model) -> Floats:
        """Per item, how well it suits an unknown user, or the end of a short list."""
        return to_host(model.vectors.popularity())


def cosine_ladders(fit: Fit) -> Ladders:
    shrink = fit.recommend_shrink
    return {
        "power": (0.5, 1, 1.5, 2, 3, 4, 6),
        "k": K_LADDER,
        "norm_power": (0.3, 0.45, 0.6, 0.75, 0.9, 1),
        "weighting": ("none", "idf", "bm25"),
        "shrink": [None if f == 1 else float(f"{shrink * f:.3g}") for f in _SHRINK_FACTORS],
    }


def products_between(matrix: Matrix, side: Side) -> float:
    """What comparing all of a side's rows takes."""
    other = matrix.rows("item" if side == "user" else "user")
    return float(other.counts().double().square().sum())


def own_weights(audience: Audience) -> Sparse:
    by_liking = audience.model.settings.recommend.weight == "liking"
    return audience.likings if by_liking else audience.ratings


def table_of(backend: Backend, nearest: TopK) -> Sparse:
    """Without gaps. A row's columns stay in order of weight."""
    return stacked(backend, [nearest.as_matrix(len(nearest.columns))])
