"""A whole namespace to a file and back, and its interactions. Only one user's need a worker."""

import math
from dataclasses import replace

from gpucf.admission import Proposal
from gpucf.archive import File, Saved, blaming, read_archive, write_archive
from gpucf.calls.lookups import UserHistory
from gpucf.client.replaying import folded
from gpucf.client.requests import Requests
from gpucf.client.vetting import vetted
from gpucf.data.interactions import Interactions
from gpucf.data.rows import from_rows
from gpucf.errors import InvalidInput
from gpucf.limits import MAX_N
from gpucf.results import History, Receipt
from gpucf.store import schedule, state, status
from gpucf.store.appending import Appended
from gpucf.store.copying import copy_of
from gpucf.store.keys import Namespace
from gpucf.store.operations import Operation, to_json
from gpucf.validation import Id

_ADVICE = "restore into another namespace, or say `replace` (--replace) to lose what it holds"


def save(namespace: Namespace, file: File, most_bytes: float = math.inf) -> Operation[Receipt]:
    saved = folded((yield from copy_of(namespace, most_bytes)))
    write_archive(saved, file, is_private=True)
    return Receipt(saved.version, report=(f"saved {_contents(saved)}",))


def restore(
    requests: Requests, file: File, replaces: bool, once: str | None
) -> Operation[Appended]:
    before = yield from status.read(requests.namespace)
    if before.version and not replaces:
        raise InvalidInput(
            f"the namespace {before.namespace!r} is at version {before.version}, with "
            f"{before.describe_size()}; {_ADVICE}"
        )
    saved = read_archive(file)
    with blaming(file):
        saved = vetted(saved)
        timing = None if saved.schedule is None else schedule.Schedule.of(**saved.schedule)
    report = [f"restored {_contents(saved)}"]
    if before.version:
        report.append(
            f"replaced version {before.version}: {before.describe_size()}, with all settings, "
            f"titles and hidden items{' and a schedule' if before.schedule else ''}"
        )
    write = replace(saved.whole, restores=True)
    proposal = Proposal(write, report=tuple(report), state=saved.state)
    options = {
        "choice": write.choice and to_json(write.choice._asdict()),
        "restores": True,
        "refusal_unless_new": None if replaces else f"the namespace was just written to; {_ADVICE}",
    } | (yield from schedule.as_options(timing))
    return (yield from requests.write(lambda: proposal, once, options))


def interactions(requests: Requests, user: Id | None) -> Operation[Interactions]:
    """A history of several pages could change between them, so a long one comes from a copy."""
    if user is not None:
        query = UserHistory.of(user=user, n=MAX_N)
        history = yield from requests.ask(query)
        assert isinstance(history, History)
        if history.total <= MAX_N:
            reading = (yield from state.read(requests.namespace)).state().reading()
            return replace(from_rows(history.interactions), meaning=reading.exported())
    saved = folded((yield from copy_of(requests.namespace, math.inf)))
    rows = saved.whole.interactions
    assert rows is not None
    if user is not None:
        code = rows.users.index(query.user) if query.user in rows.users else -1
        rows = rows.take(rows.user_codes == code).newest_first()
    return replace(rows, meaning=saved.state.reading().exported())


def _contents(saved: Saved) -> str:
    whole, rows = saved.whole, saved.whole.interactions or Interactions.empty()
    return (
        f"{len(rows):,} interactions by {len(rows.users):,} users with {len(rows.items):,} items; "
        f"described items: {len(whole.items):,}, hidden: {len(whole.hidden):,}, "
        f"schedule: {'yes' if saved.schedule else 'none'}"
    )
