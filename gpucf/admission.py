"""Whether a data set takes a write, and what that does to its settings and meaning.

The library and the clients decide alike, before anything is applied, and with no need of a worker.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from gpucf.data.interactions import INCREMENT, Interactions
from gpucf.data.meaning import (
    ENOUGH_TO_GUESS,
    RATINGS,
    Meaning,
    Values,
    all_equal,
    cannot_be_ratings,
    guess,
)
from gpucf.data.scale import FEWEST_FOR_SHARES
from gpucf.data.times import cutoff, expired
from gpucf.errors import InvalidInput
from gpucf.settings import Settings
from gpucf.writes import Write

NO_VALUES = np.empty(0, np.float32)
_EARLY_RATINGS = Meaning("explicit", "first values")
_ELSEWHERE = "keep them in another namespace, or set feedback"


class State(NamedTuple):
    """All that a write is judged by."""

    settings: Settings
    meaning: Meaning = Meaning()
    evidence: Values = NO_VALUES  # the values written since the guess was last made or checked

    def reading(self) -> Meaning:
        return self.meaning.under(self.settings)


class Proposal(NamedTuple):
    write: Write
    changes: Mapping[str, Any] | None = None  # to the settings
    report: tuple[str, ...] = ()  # how its source was read
    state: State | None = None  # of a restore, which brings its own and is judged by nothing


class Admitted(NamedTuple):
    """Evidence only grows or starts anew, so that concurrent writers need not take turns."""

    write: Write  # with the settings and the meaning, where it changes them
    report: tuple[str, ...]
    evidence: Values = NO_VALUES
    keeps_evidence: bool = True

    def after(self, state: State) -> State:
        evidence = self.evidence
        if self.keeps_evidence:
            evidence = (
                np.concatenate([state.evidence, evidence]) if len(evidence) else state.evidence
            )
        return State(
            self.write.settings or state.settings, self.write.meaning or state.meaning, evidence
        )


def admit(proposal: Proposal, state: State, now: int) -> Admitted:
    write, report, settings = proposal.write, proposal.report, state.settings
    if own := proposal.state:
        write = replace(write, settings=own.settings, meaning=own.meaning)
        return Admitted(write, report, own.evidence, keeps_evidence=False)
    if proposal.changes is not None:
        settings = settings.updated(proposal.changes)
        write = replace(write, settings=settings)
    if (rows := write.interactions) is None or write.kind == "unrate":
        return Admitted(write, report)

    rows.check_scale(settings.scale)
    start = State(settings) if write.kind == "replace" else state._replace(settings=settings)
    meaning = _declared(rows, start) if len(rows) else start.meaning
    values = NO_VALUES if rows.events else rows.values
    meaning, evidence, keeps = guessed(meaning, start.evidence, values)
    if meaning != state.meaning:
        write = replace(write, meaning=meaning)
    admitted = Admitted(write, report, evidence, keeps and write.kind != "replace")
    if report:
        reading = admitted.after(state).reading()
        admitted = admitted._replace(report=(*report, f"feedback: {reading.describe()}"))
    return _retained(admitted, rows, settings.retention, now) if settings.retention else admitted


def _retained(admitted: Admitted, rows: Interactions, retention: str, now: int) -> Admitted:
    """Events that are too old already are never stored."""
    if (old := expired(rows.times, rows.event_codes, cutoff(now, retention))) is None:
        return admitted
    if old.all() and admitted.write.kind == "replace":
        raise InvalidInput(f"every event is older than the retention of {retention}")
    return admitted._replace(
        write=replace(admitted.write, interactions=rows.take(~old)),
        report=(*admitted.report, f"events left out as older than {retention}: {old.sum():,}"),
    )


def _declared(rows: Interactions, state: State) -> Meaning:
    """The first declaration stays. Rows that contradict it are refused, not misread."""
    stored, declared = state.meaning, rows.meaning
    if declared == RATINGS and cannot_be_ratings(rows.values):
        declared = Meaning()
    if rows.events and stored == _EARLY_RATINGS and len(state.evidence) >= FEWEST_FOR_SHARES:
        stored = Meaning("explicit")  # so that one stray event turns no stars into counts
    holding = stored.under(state.settings)
    _refuse_clicks_among_ratings(rows, holding, state.evidence)
    is_guess = stored.is_guess
    if declared.feedback is None:
        return stored
    if not stored.is_settled or (is_guess and stored.feedback == declared.feedback):
        return declared
    if declared.source == "call":  # an increment adds to whatever is there
        return stored._replace(doubted=is_guess)
    # Totals that have grown to look like stars may still come in a column named `rating`.
    is_lenient = holding.source in ("setting", "upgrade") or (is_guess and declared == RATINGS)
    if declared.feedback != holding.feedback and not is_lenient:
        raise InvalidInput(
            f"these values are {declared.describe()}, but the data set's are "
            f"{holding.describe()}; {_ELSEWHERE} to say how all are to be read"
        )
    return stored


def _refuse_clicks_among_ratings(rows: Interactions, holding: Meaning, evidence: Values) -> None:
    are_ratings = holding.feedback == "explicit"
    # A few equal values are guessed to be counts, but a 1 must not overwrite a 4.
    may_be_ratings = not holding.is_settled and all_equal(evidence) and (evidence != 1).any()
    if rows.valueless and (are_ratings or may_be_ratings):
        cause = "the settings say" if holding.source == "setting" else "the data set holds"
        raise InvalidInput(f"the rows have no value, but {cause} ratings; {_ELSEWHERE} to implicit")
    named = [name for name in rows.events if name != INCREMENT]
    if named and are_ratings and holding.is_settled and rows.meaning.feedback != "explicit":
        raise InvalidInput(
            f"events such as {named[0]!r} are no ratings, which the data set holds; "
            f"{_ELSEWHERE} to implicit"
        )


def guessed(meaning: Meaning, earlier: Values, new: Values) -> tuple[Meaning, Values, bool]:
    """The meaning, the values to add to the evidence, and whether the earlier ones stay."""
    if not meaning.is_guess or not len(new):
        return meaning, NO_VALUES, meaning.is_guess
    values = np.concatenate([earlier, new]) if len(earlier) else new
    if len(values) < ENOUGH_TO_GUESS or all_equal(values):
        if not meaning.is_settled:
            meaning = Meaning(guess(values), "first values")
        return meaning, values[len(earlier) : ENOUGH_TO_GUESS].copy(), True
    found = guess(values)
    feedback = meaning.feedback if meaning.is_settled else found
    return Meaning(feedback, "guess", doubted=found != feedback), NO_VALUES, False
