"""What `evaluate` and `tune` are given, read and parted, with errors that say what is lacking."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from gpucf.admission import State, admit
from gpucf.data.interactions import Interactions
from gpucf.data.times import are_timed, now
from gpucf.engine.choosing.holdout import Holdout
from gpucf.engine.choosing.splits import Protocol, Round, rounds
from gpucf.errors import InvalidInput
from gpucf.files import RatingsFile, ReadOptions
from gpucf.files.api import read_source
from gpucf.proposals import loading
from gpucf.settings import Settings


def whole_of(source: Any, read: ReadOptions | None, settings: Settings) -> Interactions:
    """What a `Recommender` would have held over time, with the meaning that it would give it."""
    state, found = State(settings), read_source(source, read or ReadOptions())
    if isinstance(found, RatingsFile) and found.history is not None:
        found = replace(found, ratings=found.history)
    admitted = admit(loading("rate", found), state, now())
    assert admitted.write.interactions is not None
    return replace(admitted.write.interactions, meaning=admitted.after(state).meaning)


def rounds_of(whole: Interactions, protocol: Protocol, fold: int = 0) -> Iterator[Round]:
    """At least one."""
    if protocol.split in ("time", "rolling") and not are_timed(whole.times):
        raise InvalidInput("a split by time needs timestamps that differ, on over 5% of the rows")
    if protocol.repeats and protocol.split in ("random", "user"):
        raise InvalidInput(
            f"a {protocol.split} split holds out whole pairs, so it has no repeats to count; "
            "split by time, or hold out each user's last"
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
