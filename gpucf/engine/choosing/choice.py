"""The values that a method chooses by itself, and the refit that hands them to every worker."""

from dataclasses import replace

import numpy as np

from gpucf.data.interactions import Interactions
from gpucf.data.numbering import scrambled
from gpucf.data.records import joined
from gpucf.engine.choosing import baselines
from gpucf.engine.choosing.holdout import Holdout, Values, margin_of
from gpucf.engine.choosing.search import Search
from gpucf.engine.choosing.splits import Protocol, rounds
from gpucf.engine.choosing.trials import Keys, Trials
from gpucf.engine.labelled import labelled_table
from gpucf.engine.model import Model
from gpucf.results import Choice
from gpucf.writes import Write

# The work is bounded by these counts, so the choice is the same on any machine.
_FEWEST_PAIRS = 2000  # in fewer, no lead could be told from noise
_MOST_PAIRS = 1_500_000  # of more, a sample of users stands for all
_MOST_PAIRS_IN_ALL_CUTS = 3_000_000
_MOST_CUTS = 10
_SHARE_PER_CUT = 0.01  # of the interactions
_RANDOM_SHARE = 0.2
_FEWEST_LISTS, _MOST_LISTS = 100, 8000  # to choose by
_FEWEST_LISTS_TO_SCORE = 30  # the fixed values beside the baselines, with a wide margin
_PRODUCTS_PER_TRIAL = 1e9
_PRODUCTS_TO_LEARN = 4e9
_MOST_TRIALS = 50
_N = 10

_LARGE_LOAD = 50_000  # pairs, and a fifth of those that were there
_GROWTH = 1.2


def prepare_refit(model: Model, now: int, choose_anew: bool) -> Write:
    """A refit that carries the choice and the item tables, so that they are worked out once.

    The model must apply it next. It is refitted already, so that two fits are never held.
    """
    is_awaited = model.awaits_tables()  # then choosing is left to the next, so that this is quick
    if model.has_changed:
        model.refit()
    view, choice = model.as_of(now), model.choice
    is_current = (
        choice is not None and choice.version == model.version and view.matrix is model.matrix
    )
    if not model.method.automatic_ladders(view.fit):
        choice = None
    elif not is_current and (choose_anew or (_has_outgrown_choice(model) and not is_awaited)):
        choice = choose(view)
    view = model if is_current and not model.learned.lag else view.under(model.settings, choice)
    items = view.matrix.ids["item"]
    tables = {
        name: labelled_table(items, view.table(name)) for name in view.method.tables(view.fit)
    }
    return Write("refit", choice=choice, tables=tables, table_basis=model.table_basis(), time=now)


def wants_refit(model: Model) -> bool:
    """Whether writes, or a change of settings, have left a choice or a table to be made."""
    if model.learned.lag or model.awaits_tables():
        return True
    if not all(map(model.has_table, model.method.tables(model.fit))):
        return True
    return _has_outgrown_choice(model) and bool(model.method.automatic_ladders(model.fit))


def choose(model: Model) -> Choice:
    """Replay the recent past, or where there are no times hold out random pairs."""
    fit = model.fit
    fixed = Choice({}, fit.is_timed, 0, 0.0, 0.0, fit.rating_count, model.version)
    holdouts = _holdouts(model) if fit.rating_count >= _FEWEST_PAIRS else []
    if (judged := sum(len(holdout.known.users) for holdout in holdouts)) < _FEWEST_LISTS_TO_SCORE:
        return fixed
    latest = holdouts[-1].model
    per_list = latest.method.cost(latest) / latest.matrix.ids["user"].capacity
    lists = int(np.clip(_PRODUCTS_PER_TRIAL / per_list, 3 * _FEWEST_LISTS, _MOST_LISTS))
    trials = Trials(holdouts, model.settings, "recommend", _N, lists)
    trials_left, most_learning = _MOST_TRIALS, max(_PRODUCTS_TO_LEARN, trials.learning_cost({}))

    def attempt(trials: Trials, keys: Keys) -> Values | None:
        nonlocal trials_left
        if not trials_left or trials.learning_cost(keys) > most_learning:
            return None
        trials_left -= 1
        return trials.marks(keys)

    search = Search(trials, start := trials.marks({}))
    if judged >= _FEWEST_LISTS:
        search.climb(search.finalists[0], model.method.automatic_ladders(fit), attempt)
    best = search.best()
    unchosen = trials.values({})
    values = {key: value for key, value in best.keys.items() if value != unchosen[key]}
    rivals = baselines.marks(holdouts, _N, trials.size_each)
    means = {name: float(marks.mean()) for name, marks in rivals.items()}
    return fixed._replace(
        values=values,
        lists=len(start),
        ndcg=float(best.marks.mean()),
        fixed_ndcg=float(start.mean()),
        most_rated_ndcg=means[baselines.MOST_RATED],
        lately_ndcg=means.get(baselines.LATELY),
        margin=margin_of(best.marks - max(rivals.values(), key=np.mean)),
    )


def _has_outgrown_choice(model: Model) -> bool:
    earlier = model.choice.pairs if model.choice else 0
    return model.has_at_least(max(earlier + _LARGE_LOAD, earlier * _GROWTH))


def _holdouts(model: Model) -> list[Holdout]:
    whole = _sample(model)
    cuts = int(np.clip(_MOST_PAIRS_IN_ALL_CUTS // len(whole), 1, _MOST_CUTS))
    protocol = Protocol(split="random", test_share=_RANDOM_SHARE)
    if model.fit.is_timed:
        protocol = Protocol(split="rolling", test_share=cuts * _SHARE_PER_CUT, cuts=cuts)
    holdouts = [
        Holdout(model.backend, train, test, model.settings, protocol)
        for train, test in rounds(whole, protocol)
    ]
    # A cut whose past has too few times would be judged under the other fixed values.
    return [
        h for h in holdouts if len(h.known.users) and h.model.fit.is_timed == model.fit.is_timed
    ]


def _sample(model: Model) -> Interactions:
    ledger, records = model.ledger, model.fit.records
    if (share := _MOST_PAIRS / model.fit.rating_count) < 1:
        drawn = scrambled(ledger.users.checksums()) < share * 2**32
        records = joined([some.take(drawn[some.pairs >> 32]) for some in records.in_pieces()])
    return replace(ledger.holding(records).interactions(), meaning=model.meaning)
