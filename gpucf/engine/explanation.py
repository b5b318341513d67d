"""The terms behind a recommendation's score or a prediction."""

from dataclasses import replace
from typing import Literal

import torch
from torch import Tensor

from gpucf.data.numbering import UNKNOWN
from gpucf.engine.audience import Audience
from gpucf.engine.model import Model
from gpucf.engine.prediction import Ballot, ballot, predict
from gpucf.engine.reasons import reasons
from gpucf.engine.scores import Term
from gpucf.engine.similarity import require
from gpucf.kernels.operands import Selection, Sparse
from gpucf.kernels.transfer import all_to_device
from gpucf.results import Contribution, Explanation, Side

_SOURCES: dict[Side, Literal["users", "items"]] = {"user": "users", "item": "items"}


def explain_score(model: Model, user: str, item: str) -> Explanation:
    asked, asker = require(model, "item", [item]), model.matrix.find("user", [user])
    if not model.matrix.counts("item", asked):
        return Explanation(0.0, 0.0, "items", [], "new item")
    if asker == UNKNOWN:
        return Explanation(0.0, 0.0, "users", [], "unknown user")
    users, items = all_to_device([asker, asked], model.backend.device)
    scores = model.method.score(Audience.of_users(model, asker))
    boost = 1.0 if scores.boosts is None else float(scores.boosts[items])
    sides = sorted({term.inner for term in scores.terms})
    terms: list[Contribution] = []
    for side in sides:
        parts = [_behind(term, items) for term in scores.terms if term.inner == side]
        sources, weights = (torch.cat(column) for column in zip(*parts, strict=True))
        sources, slots = sources.unique(return_inverse=True)  # an item may be in several tables
        similarities, shares = weights.new_zeros((len(sources), 2)).index_add_(0, slots, weights).T
        terms += _terms(model, side, users, items, sources, similarities, shares * boost)
    terms.sort(key=_largest_first)
    total, source = sum(term.contribution for term in terms), _SOURCES[sides[0]]
    return Explanation(
        total, 0.0, "both" if sides[1:] else source, terms, None if terms else "no neighbours"
    )


def _behind(term: Term, item: Tensor) -> tuple[Tensor, Tensor]:
    """The users or items behind the item's score, and for each its similarity and its share."""
    _, inner, left = term.left.entries()
    entries, columns, right = term.right.take(inner).entries()
    entries, right = entries[columns == item], right[columns == item]
    left = left[entries]
    similarities = left if term.inner == "user" else right
    shares = left * right if term.scales is None else left * right * term.scales
    return inner[entries], torch.stack([similarities ** (1 / term.power), shares], 1)


def explain_prediction(model: Model, user: str, item: str) -> Explanation:
    """Clipping to the scale goes into the base, so that the parts add up."""
    [(value, count, fallback)] = predict(model, [user], [item])
    method = model.settings.predict.method
    side: Side = "item" if method in ("item", "baseline") else "user"
    if fallback:
        return Explanation(value, value, _SOURCES[side], [], fallback)
    pair = model.matrix.find("user", [user]), model.matrix.find("item", [item])
    users, items = all_to_device(pair, model.backend.device)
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
    ids = model.matrix.ids[side].at(sources)
    said = reasons(model, user, sources) if side == "item" else [None] * len(ids)
    terms = map(Contribution, ids, *columns, [side] * len(ids), said)
    return sorted(terms, key=_largest_first)


def _largest_first(term: Contribution) -> tuple[float, str]:
    return -abs(term.contribution), term.id
