"""Check a file's contents before they enter the log, where a bad write would stop workers."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import TypeAdapter

from gpucf.archive import Saved
from gpucf.data.interactions import NO_EVENT, Interactions
from gpucf.data.items import as_item, merged
from gpucf.data.meaning import ENOUGH_TO_GUESS, Meaning
from gpucf.data.times import NO_TIME, as_datetime
from gpucf.results import Choice
from gpucf.settings import RecommendSettings
from gpucf.validation import as_id, as_ids, as_rating
from gpucf.writes import ItemTable, Write


def vetted(saved: Saved) -> Saved:
    """With only what a restore needs. Raises where the contents are none that gpucf writes."""
    state, whole = saved.state, saved.whole
    _check_values(state.evidence, min(len(state.evidence), ENOUGH_TO_GUESS))
    if whole.interactions is None:
        raise ValueError("it holds no interactions")
    _check_interactions(whole.interactions)
    for table in whole.tables.values():
        _check_table(table)
    write = Write(
        "replace",
        whole.interactions,
        items=tuple(merged(as_item(*item) for item in whole.items)),
        hidden=as_ids(whole.hidden),
        choice=whole.choice and _vetted_choice(whole.choice),
        tables=whole.tables,
        table_basis=dict(whole.table_basis),
    )
    meaning = TypeAdapter(Meaning).validate_python(state.meaning)
    return saved._replace(state=state._replace(meaning=meaning), whole=write)


def _check_interactions(rows: Interactions) -> None:
    count = len(rows)
    _check_values(rows.values, count)
    _check_codes(rows.user_codes, rows.users, count)
    _check_codes(rows.item_codes, rows.items, count)
    if rows.event_codes is not None:
        _check_codes(rows.event_codes, rows.events, count, lowest=NO_EVENT)
    if rows.live is not None:
        _check_column(rows.live, np.bool_, count)
    if rows.times is not None:
        _check_column(rows.times, np.int64, count)
        as_datetime(int(rows.times.min(initial=0, where=rows.times != NO_TIME)))
        as_datetime(int(rows.times.max(initial=0)))


def _check_table(table: ItemTable) -> None:
    count = len(table.weights)
    _check_column(table.weights, np.float32, count)
    _check_codes(table.sources, table.items, count)
    _check_codes(table.targets, table.items, count)
    if not np.isfinite(table.weights).all():
        raise ValueError("a table's weight is not a finite number")


def _vetted_choice(given: Choice) -> Choice:
    """A recompute keeps a choice of the current version, so that of another log must not pass."""
    choice = TypeAdapter(Choice).validate_python(given)
    RecommendSettings.of(**choice.values)
    if not np.isfinite([choice.ndcg, choice.fixed_ndcg, *choice.values.values()]).all():
        raise ValueError("the choice holds what is not a finite number")
    return choice._replace(version=0)


def _check_values(values: NDArray[Any], count: int) -> None:
    _check_column(values, np.float32, count)
    as_rating(values.min(initial=0))
    as_rating(values.max(initial=0))


def _check_codes(codes: NDArray[Any], texts: Sequence[str], count: int, lowest: int = 0) -> None:
    _check_column(codes, np.int32, count)
    if not isinstance(texts, list) or len(set(map(as_id, texts))) < len(texts):
        raise ValueError("its ids are not distinct texts")
    if count and not lowest <= codes.min() <= codes.max() < len(texts):
        raise ValueError("a row names an id that is not listed")


def _check_column(column: NDArray[Any], kind: type, count: int) -> None:
    if column.dtype != kind or column.shape != (count,):
        raise ValueError("a column has the wrong type or length")
