"""Count a ledger's interactions by period and by kind of event, in one pass that copies little."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from gpucf.calls.overview import Activity, Series, Step
from gpucf.data import times
from gpucf.data.blocks import in_blocks
from gpucf.data.ledger import Ledger
from gpucf.data.records import Records
from gpucf.data.sorted_runs import Run
from gpucf.data.times import HOUR, NO_TIME, NO_TIMES, Times

_DAY = 24 * HOUR
# Per step, numpy's unit and roughly its length.
_STEPS: dict[Step, tuple[str, int]] = {
    "minute": ("m", HOUR // 60),
    "hour": ("h", HOUR),
    "day": ("D", _DAY),
    "week": ("W", 7 * _DAY),
    "month": ("M", 30 * _DAY),
    "year": ("Y", 365 * _DAY),
}
_MONDAY = -3 * _DAY  # numpy's weeks start on a Thursday, as 1970 did
_MOST_PERIODS = 100  # for the span that a step is picked by
_OUTER_SHARE = 0.05  # of the distinct times, at either end, that may be strays
_FEWEST_TO_TELL_STRAYS = 5
_CALENDAR = np.array(["0001-01-01", "9999-12-31T23:59:59.999999"], "datetime64[us]").astype(
    np.int64
)

Counts = NDArray[np.int64]


def activity(
    ledger: Ledger, sample: Records, worths: Sequence[float], days: int | None
) -> Activity:
    """`worths` are by event code, and the last is for ratings."""
    step, edges = _periods(sample, days)
    # A row per kind. The columns are the untimed, the earlier, each period, and the later.
    table = np.zeros((len(worths), max(len(edges), 1) + 2), np.int64)
    for run in ledger.runs:
        table += _counted(run, step, edges, len(worths))
    inner, used = slice(0, len(edges) - 1), np.flatnonzero(table[:, 2:-1].any(0))
    if days is None and len(used):
        inner = slice(used[0], used[-1] + 1)
    series = [
        Series(name, worth, int(row.sum()), row[2:-1][inner].tolist())
        for name, worth, row in zip([*ledger.events.names, None], worths, table, strict=True)
        if row.any()
    ]
    series.sort(key=lambda each: (-each.total, each.event or ""))
    starts = np.datetime_as_string(edges[inner].astype("datetime64[us]"), "s", "UTC").tolist()
    return Activity(step, starts, series, *table[:, [0, 1, -1]].sum(0).tolist())


def _periods(sample: Records, days: int | None) -> tuple[Step | None, Times]:
    """The step, and the edges of periods that take in all but the strays."""
    if days is not None:
        last = times.now()
        first = last - days * _DAY
        span = last - first
    elif len(seen := np.setdiff1d(sample.column("times"), [NO_TIME])):
        outer = int(np.ceil(len(seen) * _OUTER_SHARE)) * (len(seen) >= _FEWEST_TO_TELL_STRAYS)
        low, high = seen[outer], seen[-1 - outer]
        reach = max(high - low, _DAY)
        first, last = np.clip([low - reach, high + reach], *_CALENDAR)
        span = np.ptp(seen[(seen >= min(first, low)) & (seen <= max(last, high))])
    else:
        return None, NO_TIMES
    fitting = (step for step, (_, length) in _STEPS.items() if span <= length * _MOST_PERIODS)
    step: Step = next(fitting, "year")
    unit, shift = _STEPS[step][0], _MONDAY * (step == "week")
    ends = (np.array([first, last]) - shift).astype("datetime64[us]").astype(f"datetime64[{unit}]")
    return step, np.arange(ends[0], ends[1] + 2).astype("datetime64[us]").astype(np.int64) + shift


def _counted(run: Run, step: Step | None, edges: Times, kinds: int) -> Counts:
    width = max(len(edges), 1) + 2
    if not run.has_columns:
        table = np.zeros((kinds, width), np.int64)
        table[-1, 0] = len(run) - np.count_nonzero(run.struck)
        return table
    # Every edge lies on a whole tick, so a lookup finds a time's column, which a search is slow at.
    tick = min(_STEPS[step][1], _DAY) if step else _DAY
    first, last = (edges[0] // tick - 1, edges[-1] // tick) if step else (0, 0)
    columns = edges.searchsorted(np.arange(first, last + 1) * tick, "right") + 1

    def count(block: slice) -> Counts:
        some = run.records.take(block)
        moments = some.column("times")
        cells = columns.take(moments // tick - first, mode="clip")
        cells[moments == NO_TIME] = 0
        if some.events is not None:
            cells += (some.events + 1) * width
        if (struck := run.struck[block]).any():
            cells = cells[~struck]
        return np.bincount(cells, minlength=kinds * width)

    return np.roll(sum(in_blocks(len(run), count), np.zeros(1, int)).reshape(kinds, width), -1, 0)
