"""A data set at a glance."""

import heapq
from collections.abc import Iterable

import numpy as np

from gpucf.calls.overview import Share, Summary, Tally
from gpucf.data.interactions import NO_EVENT
from gpucf.data.ledger import Ledger
from gpucf.data.records import Records, joined
from gpucf.engine.activity import activity
from gpucf.engine.model import Model
from gpucf.engine.signal import Signal

_LARGEST_SAMPLE = 50_000  # records
_MOST_VALUES = 21  # as on a scale from -10 to 10


def summary(model: Model, n: int, days: int | None) -> Summary:
    ledger, fit = model.ledger, model.fit
    sample = _sample(ledger)
    worths = Signal.of(model.settings, model.meaning).worths_of(ledger.events.names).tolist()
    has_ratings = fit.feedback == "explicit" and fit.rating_count > 0
    return Summary(
        activity(ledger, sample, worths, days),
        fit.scale if has_ratings else None,
        fit.neutral if has_ratings else None,
        _shares(sample) if has_ratings else [],
        _most_active(model, n),
        _largest(model.catalogue.tag_counts().items(), n),
    )


def _sample(ledger: Ledger) -> Records:
    """All of a small ledger. Of a large one, a like share of each run and at least one record."""
    share = _LARGEST_SAMPLE / max(sum(map(len, ledger.runs)), 1)
    chance, parts = np.random.default_rng(0), []
    for run in ledger.runs:
        size = min(int(np.ceil(len(run) * share)), len(run))
        places = np.sort(chance.choice(len(run), size, replace=False))
        parts.append(run.take(places[~run.struck[places]]))
    return joined(parts)


def _shares(sample: Records) -> list[Share]:
    ratings = sample.values[sample.column("events") == NO_EVENT]
    values, counts = np.unique(ratings, return_counts=True)
    if len(values) > _MOST_VALUES:
        return []
    # By way of text, float32's 0.1 stays 0.1.
    return list(map(Share, map(float, values.astype(str)), (counts / len(ratings)).tolist()))


def _most_active(model: Model, n: int) -> list[Tally]:
    ids = model.matrix.ids["user"]
    counts = model.matrix.counts("user", np.arange(len(ids.names)))
    least = np.partition(counts, -n)[-n] if len(counts) > n else 0
    leaders = np.flatnonzero(counts >= max(least, 1))
    leaders = leaders[np.lexsort((ids.ranks()[leaders], -counts[leaders]))[:n]]
    return [Tally(ids.names[at], int(counts[at])) for at in leaders]


def _largest(counts: Iterable[tuple[str, int]], n: int) -> list[Tally]:
    return [Tally(*each) for each in heapq.nsmallest(n, counts, lambda each: (-each[1], each[0]))]
