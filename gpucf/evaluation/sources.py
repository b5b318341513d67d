"""What `evaluate` and `tune` are given, read and parted, with errors that say what is lacking."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from gpucf.admission import State, admit
from gpucf.data.interactions import Interactions
from gpucf.data.times import now
from gpucf.engine.choosing.holdout import Holdout
from gpucf.engine.choosing.splits import Protocol, Round, has_all_times, rounds
from gpucf.errors import InvalidInput
from gpucf.files import ReadOptions
from gpucf.settings import Settings
from gpucf.vocabulary.writes import loading


def whole_of(source: Any, read: ReadOptions | None, settings: Settings) -> Interactions:
    """What a `Recommender` would hold, with the meaning that it would give it."""
    state = State(settings)
    admitted = admit(loading("rate", source, read), state, now())
    assert admitted.write.interactions is not None
    return replace(admitted.write.interactions, meaning=admitted.after(state).meaning)


def rounds_of(whole: Interactions, protocol: Protocol, fold: int = 0) -> Iterator[Round]:
    """At least one."""
    if protocol.split in ("time", "rolling") and not has_all_times(whole):
        raise InvalidInput(
            "a split by time needs a timestamp on every row, and timestamps that differ"
        )
    found = False
    for found_round in rounds(whole, protocol, fold):
        found = True
        yield found_round
    if not found:
        raise InvalidInput(
            f"too few ratings: a {protocol.split} split of {len(whole):,} leaves none to train "
            "or to test on"
        )


def nothing_to_judge(holdout: Holdout) -> InvalidInput:
    least = "" if holdout.relevant is None else f" of {holdout.relevant:g} or more"
    return InvalidInput(
        f"nothing to judge lists by: no user in training has a new test rating{least}"
    )
