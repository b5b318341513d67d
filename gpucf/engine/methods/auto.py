"""A blend of the other methods and the trend, in shares that the data's own past has chosen."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import torch

from gpucf.engine.audience import Audience
from gpucf.engine.fit import HALF_LIFE, Fit
from gpucf.engine.methods import ease, nearby, user
from gpucf.engine.methods.method import Ladders, Method, cosine_ladders, own_weights
from gpucf.engine.model import Model
from gpucf.engine.ridge import ALWAYS_SOLVABLE
from gpucf.engine.scores import Scores, Term, over
from gpucf.engine.trend import Floats
from gpucf.kernels.operands import Sparse
from gpucf.settings import RecommendSettings


class Blend(NamedTuple):
    """The keys of `recommend` that are chosen unless they are set."""

    user_share: float = 1.0
    nearby_share: float = 0.0
    ease_share: float = 0.0
    trend: float = 0.0
    half_life: float | str = HALF_LIFE
    popularity: float = 0.0
    recency: float = 0.0
    power: float = 3.0


UNTIMED = Blend(ease_share=4.0)
TIMED = Blend(nearby_share=0.5, trend=1.0, recency=0.5, power=2.0)

_LADDERS: Ladders = {
    "ease_share": (0, 1, 4, 16),
    "half_life": (0.001, 0.002, 0.004, HALF_LIFE, 0.03, 0.1, 0.3),
    "nearby_share": (0, 0.5, 2, 8),
    "recency": (0, 0.5, 1, 1.5),
    "popularity": (-0.3, -0.15, 0, 0.15, 0.3, 0.5),
    "trend": (0, 0.25, 0.5, 0.75, 1, 1.5, 2),
    "power": (1, 2, 3, 4),
    "user_share": (0.1, 1),  # never none: only similar users know items newer than the tables
}
_BY_TIME = ("half_life", "recency", "trend")
_TABLE_K = 300
_TABLE_KEYS = ("method", "neutral", "regularisation", "centre", "shrink", "norm_power")
_USER_RECENCY = 0.5  # of `recency`: a taste lasts longer than what leads from one item to the next
_CART_TREND = 0.5  # of `trend`: a cart says what is wanted now, and a stored history may be old
_FEWEST_PAIRS_FOR_EASE, _MOST_PAIRS_FOR_EASE = 2000, 1_000_000
_MOST_PAIRS_TO_LEARN_WHEN_ASKED = 2_000_000


class Auto(Method):
    def tables(self, fit: Fit) -> list[str]:
        blend = blend_of(fit)
        return ["nearby"] * bool(blend.nearby_share) + ["ease"] * bool(blend.ease_share)

    def table_settings(self, settings: RecommendSettings) -> dict[str, Any]:
        """A share that is set has its table learned when asked, which only some copies will be."""
        values = super().table_settings(settings)
        asked = {key: bool(values[key]) for key in ("nearby_share", "ease_share")}
        return {key: values[key] for key in _TABLE_KEYS} | asked

    def learn(self, fit: Fit, table: str) -> Sparse:
        if table == "nearby":
            return nearby.nearby_table(fit, _TABLE_K)
        return ease.ease_table(fit, _TABLE_K, "none", ALWAYS_SOLVABLE)

    def learns_when_asked(self, fit: Fit, table: str) -> bool:
        is_cheap = table == "nearby" and fit.rating_count <= _MOST_PAIRS_TO_LEARN_WHEN_ASKED
        return is_cheap or bool(getattr(fit.settings.recommend, f"{table}_share"))

    def score(self, audience: Audience) -> Scores:
        model = audience.model
        blend, top = _in_force(model), model.fit.top_liking
        if audience.users is None and model.settings.recommend.trend is None:
            blend = blend._replace(trend=blend.trend * _CART_TREND)
        boosts = model.trends.boosts(blend.trend, blend.popularity)
        terms = []
        if blend.user_share:
            term = user.neighbours_term(audience, blend.power, blend.recency * _USER_RECENCY)
            if not (blend.nearby_share or blend.ease_share or blend.trend):
                return Scores([term], boosts)  # alone, it needs no scale
            terms.append(_averaged(model, term, blend.user_share / top))
        if blend.nearby_share:
            term = nearby.nearby_term(audience, blend.recency)
            terms.append(_averaged(model, term, blend.nearby_share / top**2))
        if blend.ease_share:
            scales = audience.ratings.starts.new_full(
                (len(audience),), blend.ease_share / top, dtype=torch.float64
            )
            terms.append(Term("item", own_weights(audience), model.table("ease"), scales=scales))
        return Scores(terms, boosts)

    def cost(self, model: Model) -> float:
        blend = blend_of(model.fit)
        by_tables = bool(blend.nearby_share) * nearby.latest_entries(model)
        by_tables += bool(blend.ease_share) * len(model.matrix)
        return bool(blend.user_share) * user.METHOD.cost(model) + by_tables * _TABLE_K

    def symmetric_cost(self, model: Model) -> float:
        blend = blend_of(model.fit)
        return user.METHOD.symmetric_cost(model) if blend.user_share and not blend.recency else 0.0

    def learning_cost(self, fit: Fit) -> float:
        costs = {
            "nearby": nearby.METHOD.learning_cost(fit),
            "ease": ease.solving_cost(fit, ALWAYS_SOLVABLE),
        }
        return sum(costs[table] for table in self.tables(fit))

    def ladders(self, fit: Fit) -> Ladders:
        automatic = self.automatic_ladders(fit)
        return {**automatic, **cosine_ladders(fit), **automatic}  # they lead, and they win

    def automatic_ladders(self, fit: Fit) -> Ladders:
        skipped = set() if _affords_ease(fit) else {"ease_share"}
        skipped.update(() if fit.is_timed else _BY_TIME)
        return {key: ladder for key, ladder in _LADDERS.items() if key not in skipped}

    def chosen_values(self, fit: Fit) -> Mapping[str, Any]:
        return blend_of(fit)._asdict()

    def fillers(self, model: Model) -> Floats:
        return model.trends.demand()


def blend_of(fit: Fit) -> Blend:
    """As set, or else as chosen, or else the fixed values."""
    choice = fit.choice
    blend = TIMED if (fit.is_timed if choice is None else choice.timed) else UNTIMED
    if blend.ease_share and not _affords_ease(fit):
        blend = blend._replace(ease_share=0.0)
    if choice is not None:
        blend = blend._replace(**choice.values)
    given = {key: getattr(fit.settings.recommend, key) for key in Blend._fields}
    blend = blend._replace(**{key: value for key, value in given.items() if value is not None})
    has_source = blend.user_share or blend.nearby_share or blend.ease_share
    return blend if has_source else blend._replace(user_share=1.0)


def _in_force(model: Model) -> Blend:
    """Similar users stand in for a table that waits for a recompute."""
    blend = blend_of(model.fit)
    missing = {
        f"{name}_share": 0.0 for name in METHOD.tables(model.fit) if not model.has_table(name)
    }
    return blend._replace(**missing, user_share=blend.user_share or 1.0) if missing else blend


def _affords_ease(fit: Fit) -> bool:
    """On very little data it would add nothing either."""
    return _FEWEST_PAIRS_FOR_EASE <= fit.rating_count <= _MOST_PAIRS_FOR_EASE


def _averaged(model: Model, term: Term, share: float) -> Term:
    """As a weighted mean, so that sources weigh alike for long and short histories."""
    sizes = term.left  # similarities are positive, and likings may not be
    if term.inner == "item":
        sizes = replace(sizes, values=sizes.values.abs())
    totals = model.backend.row_sums(sizes, None)[0]
    return term._replace(scales=over(share, totals))


METHOD = Auto()
