"""From a checked change, or from rows, to the write that is proposed for the log."""

from dataclasses import replace
from functools import singledispatch
from itertools import starmap
from typing import Any

import numpy as np

from gpucf.admission import Proposal
from gpucf.calls import changes
from gpucf.data.interactions import INCREMENT, Interactions
from gpucf.data.items import hidden_among, merged
from gpucf.data.meaning import RECORDED
from gpucf.data.rows import from_rows
from gpucf.data.times import NO_TIME
from gpucf.files import RatingsFile, ReadOptions, as_items, read_source
from gpucf.results import Item
from gpucf.settings import SettingsSource, changes_in
from gpucf.writes import Write, WriteKind


@singledispatch
def proposal_of(change: changes.Change) -> Proposal:
    raise NotImplementedError(f"nothing says what {change.name} writes")


@proposal_of.register
def _(change: changes.Rate) -> Proposal:
    row = from_rows([(change.user, change.item, change.value, change.timestamp)])
    return Proposal(Write("rate", _arriving_now(row)))


@proposal_of.register
def _(change: changes.Record) -> Proposal:
    row = change.user, change.item, change.amount, change.timestamp, change.event
    return recording(from_rows([row]))


@proposal_of.register
def _(change: changes.Increment) -> Proposal:
    return recording(
        from_rows([(change.user, change.item, change.by, change.timestamp, INCREMENT)])
    )


@proposal_of.register
def _(change: changes.Unrate) -> Proposal:
    return Proposal(Write("unrate", from_rows([(change.user, change.item)])))


@proposal_of.register
def _(change: changes.DeleteUser) -> Proposal:
    return Proposal(Write("delete_user", ids=(change.user,)))


@proposal_of.register
def _(change: changes.DeleteItem) -> Proposal:
    return Proposal(Write("delete_item", ids=(change.item,)))


@proposal_of.register
def _(change: changes.MergeUsers) -> Proposal:
    return Proposal(Write("merge_users", ids=(change.source, change.into)))


@proposal_of.register
def _(change: changes.HideItem) -> Proposal:
    return Proposal(Write("hide", ids=(change.item,)))


@proposal_of.register
def _(change: changes.ShowItem) -> Proposal:
    return Proposal(Write("show", ids=(change.item,)))


@proposal_of.register
def _(change: changes.HideItems) -> Proposal:
    return Proposal(Write("hide", ids=change.ids))


@proposal_of.register
def _(change: changes.ShowItems) -> Proposal:
    return Proposal(Write("show", ids=change.ids))


def loading(
    kind: WriteKind,
    rows: Any,
    read: ReadOptions | None = None,
    items: Any = None,
    settings: SettingsSource = None,
) -> Proposal:
    given = [] if items is None else as_items(items)
    write, _, report, _ = _of_source(kind, read_source(rows, read or ReadOptions()))
    write = replace(write, items=tuple(merged([*write.items, *given])), hidden=hidden_among(given))
    return Proposal(write, changes_in(settings) or None, report)


def recording(source: RatingsFile | Interactions) -> Proposal:
    write, _, report, _ = _of_source("record", source)
    assert write.interactions is not None
    events = replace(write.interactions.as_events(), meaning=RECORDED, valueless=False)
    return Proposal(replace(write, interactions=_arriving_now(events)), report=report)


def _of_source(kind: WriteKind, source: RatingsFile | Interactions) -> Proposal:
    if isinstance(source, Interactions):
        return Proposal(Write(kind, source))
    write = Write(kind, source.ratings, items=tuple(starmap(Item, source.titles.items())))
    return Proposal(write, report=tuple(source.describe()))


def _arriving_now(rows: Interactions) -> Interactions:
    """The rows with no time get theirs when the write is accepted, from the one clock."""
    live = np.ones(len(rows), bool) if rows.times is None else rows.times == NO_TIME
    return replace(rows, live=live if live.any() else None)
