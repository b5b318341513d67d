"""The terms behind a recommendation's score or a prediction."""

from dataclasses import replace
from typing import Literal

import torch
from torch import Tensor

from gpucf.data.numbering import UNKNOWN
from gpucf.engine.model import Model
from gpucf.engine.prediction import Ballot, ballot, predict
from gpucf.engine.recommendation import Audience, scores
from gpucf.kernels.operands import Selection, Sparse
from gpucf.queries import Side
from gpucf.results import Contribution, Explanation

_SOURCES: dict[Side, Literal["users", "items"]] = {"user": "users", "item": "items"}


def explain_score(model: Model, user: str, item: str) -> Explanation:
    settings = model.settings.recommend
    side: Side = "user" if settings.method == "user" else "item"
    items, users = model.matrix.require("item", [item]), model.matrix.find("user", [user])
    if users == UNKNOWN:
        return Explanation(0.0, 0.0, _SOURCES[side], [], "unknown user")
    product = scores(model, Audience.of_users(model, users))
    _, inner, left = product.left.entries()
    entries, columns, right = product.right.take(inner).entries()
    entries, right = entries[columns == items], right[columns == items]
    sources, left = inner[entries], left[entries]
    similarities = left if side == "user" else right
    if settings.method != "ease":
        similarities = similarities ** (1 / settings.power)
    terms = _terms(model, side, users, items, sources, similarities, left * right)
    total = sum(term.contribution for term in terms)
    return Explanation(total, 0.0, _SOURCES[side], terms, None if terms else "no neighbours")


def explain_prediction(model: Model, user: str, item: str) -> Explanation:
    """Clipping to the scale goes into the base, so that the parts add up."""
    [(value, count, fallback)] = predict(model, [user], [item])
    method = model.settings.predict.method
    side: Side = "item" if method in ("item", "baseline") else "user"
    if fallback:
        return Explanation(value, value, _SOURCES[side], [], fallback)
    users, items = model.matrix.find("user", [user]), model.matrix.find("item", [item])
    if method == "average":
        _, voters, votes = model.matrix.rows("item").take(items).entries()
        similarities, damping = torch.ones_like(votes), 0.0
    else:
        poll = ballot(model, users, items)
        voters, similarities = _voters(model, poll, count)
        votes, damping = _dense(poll.votes)[voters], poll.damping
    shares = similarities * votes / (similarities.abs().sum() + damping)
    terms = _terms(model, side, users, items, voters, similarities, shares)
    return Explanation(value, value - float(shares.sum()), _SOURCES[side], terms)


def _voters(model: Model, poll: Ballot, count: int) -> tuple[Tensor, Tensor]:
    """The `count` voters that weigh most, and their similarities."""
    voted = _dense(
        replace(poll.votes, binary=True, offset=0.0, row_offsets=None, column_offsets=None)
    )
    order = model.matrix.ids[poll.side].tie_order()
    everyone = Selection(int(poll.votes.counts()), order, least=True, allowed=voted > 0)
    top = model.backend.top_k(poll.cosines, poll.rows, everyone)
    voters, similarities = top.columns[0].long(), top.scores[0].double()
    weights = similarities.abs() if model.settings.predict.negatives else similarities
    heaviest = weights.argsort(descending=True, stable=True)[:count]
    return voters[heaviest], similarities[heaviest]


def _dense(row: Sparse) -> Tensor:
    _, columns, values = row.entries()
    return values.new_zeros(row.width).index_copy_(0, columns, values)


def _terms(
    model: Model,
    side: Side,
    user: Tensor,
    item: Tensor,
    sources: Tensor,
    similarities: Tensor,
    shares: Tensor,
) -> list[Contribution]:
    """A source is a user who rated the item, or an item that the user rated."""
    rated = (
        model.matrix.rows("item").take(item)
        if side == "user"
        else model.matrix.rows("user").take(user)
    )
    columns = (similarities.tolist(), _dense(rated)[sources].tolist(), shares.tolist())
    terms = map(Contribution, model.matrix.ids[side].at(sources), *columns)
    return sorted(terms, key=lambda term: (-abs(term.contribution), term.id))
