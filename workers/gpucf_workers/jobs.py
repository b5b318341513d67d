"""The only functions that a worker runs. Each takes all waiting jobs of one namespace.

They return an outcome per job id: its result or its error. A job with no outcome has been parked.
"""

import time
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from gpucf.calls.declaring import Query
from gpucf.calls.queries import query_from_json
from gpucf.data import format_1, times
from gpucf.engine.choosing.choice import prepare_refit, wants_refit
from gpucf.engine.model import REFIT_SHARE
from gpucf.errors import GpucfError, ServerUnreachable
from gpucf.results import Generation, Receipt
from gpucf.store import room, upkeep
from gpucf.store.cache_writing import sweep
from gpucf.store.claims import Claimed
from gpucf.store.link import Link
from gpucf.store.runs import Run, Superseded, bulk_devices
from gpucf.store.submitting import new_id
from gpucf.validation import as_ids
from gpucf_workers.batching import Batcher
from gpucf_workers.following import follow_up
from gpucf_workers.lanes import Stopping
from gpucf_workers.planning import plan
from gpucf_workers.replica import Replica
from gpucf_workers.shards import Shard, ShardRun
from gpucf_workers.sizing import refusal

_MOST_ROUNDS = 3  # of one compaction
_PAUSE_FACTOR = 3  # times a compaction's length, so that they take a quarter of the time at most

Arguments = Mapping[str, Any]  # per job id
Outcomes = dict[str, object]


class Context(NamedTuple):
    link: Link
    replica: Replica
    worker: str
    claimed: Mapping[str, Claimed]
    largest_answer_bytes: int
    on_progress: Callable[[], None]  # for long work to call; it may raise Stopping

    def catch_up(self, jobs: Arguments) -> None:
        """With the writes that came before the jobs, and with what any of them has waited for."""
        claimed = [self.claimed[job_id] for job_id in jobs]
        versions = [job.version for job in claimed if job.version and not job.was_parked]
        self.replica.catch_up(version=max(versions) if len(versions) == len(jobs) else None)


def query(context: Context, queries: Mapping[str, Query]) -> Outcomes:
    if not context.replica.stands_at(context.claimed[next(iter(queries))].head):
        context.catch_up(queries)
    link, replica, model = context.link, context.replica, context.replica.model
    outcomes: Outcomes = {}
    ready, parked = {}, []
    awaits_tables = model.awaits_tables()
    for job_id, asked in queries.items():
        job = context.claimed[job_id]
        if error := refusal(link, model, asked, context.largest_answer_bytes):
            outcomes[job_id] = error
        # After one wait, older tables will do, or steady loads could keep it waiting for ever.
        elif not (awaits_tables and asked.recommends and model.awaits_tables(job.was_parked)):
            ready[job_id] = asked
        elif job.awaited_error:
            outcomes[job_id] = job.awaited_error
        else:
            parked.append(job_id)
    if parked:
        link.run(upkeep.request_compaction(replica.namespace, context.worker, parked))
    return outcomes | Batcher(link, replica).answer(ready)


def update(context: Context, jobs: Arguments) -> Outcomes:
    """Apply the log, and refresh the lists of the users that small writes have named."""
    context.catch_up(jobs)
    follow_up(context.link, context.replica)
    return dict.fromkeys(jobs, Receipt(context.replica.position.version))


def recompute(context: Context, jobs: Arguments) -> Outcomes:
    """Runs twice: to fix a version and enqueue its shards, and after them to publish."""

    def start(run: Run) -> None:
        _pin_and_fold(context, run, choose_anew=True)
        link, position = context.link, context.replica.position
        Batcher(link, context.replica).refresh_for_anyone()  # publishing voids the older ones
        model = context.replica.at(position)
        parts = plan(model, position, link.run(bulk_devices()), link.run(room.budget_bytes()))
        users, items = (int(model.matrix.live(side).sum()) for side in ("user", "item"))
        link.run(run.fan_out([(part.model_dump(), long) for part, long in parts], users, items))

    return _ended({job_id: _attempt(context, job_id, start, lists=True) for job_id in jobs})


def compact(context: Context, jobs: Arguments) -> Outcomes:
    """Fold the log into a snapshot, with the tables and the choice that are wanted."""
    return _ended({job_id: _compact(context, job_id) for job_id in jobs})


def shard(context: Context, shards: Mapping[str, Shard]) -> Outcomes:
    link, replica = context.link, context.replica
    for job_id, part in shards.items():
        run = Run(replica.namespace, part.position.entry_id, context.worker, job_id)
        try:
            link.run(run.report(0))
            model = replica.at(part.position)
            with replica.unlocked():
                ShardRun(link, run, part, context.on_progress).compute_and_stage(model)
        except Superseded:  # the recompute will begin again
            continue
        except Stopping:  # the worker hands the job back as it leaves
            return {}
    return {job_id: Receipt(part.position.version) for job_id, part in shards.items()}


def _ended(outcomes: Outcomes) -> Outcomes:
    return {job_id: outcome for job_id, outcome in outcomes.items() if outcome is not None}


def _compact(context: Context, job_id: str) -> object:
    """Tables that queries wait for come in a round of their own, before any choosing."""
    started, replica = time.monotonic(), context.replica

    def fold(run: Run) -> bool:
        is_outgrown = _pin_and_fold(context, run, choose_anew=False)
        pause_s = _PAUSE_FACTOR * (time.monotonic() - started)
        context.link.run(run.release(pause_s, wakes=not is_outgrown))
        return is_outgrown or wants_refit(replica.model)

    for _ in range(_MOST_ROUNDS):
        if (goes_on := _attempt(context, job_id, fold, lists=False)) is None:
            return None
        if not goes_on:
            break
    return Receipt(replica.position.version)


def _attempt(context: Context, job_id: str, work: Callable[[Run], object], lists: bool) -> object:
    """Take the namespace's run and do the work. None if the job has been parked."""
    link, namespace = context.link, context.replica.namespace
    while True:
        run = Run(namespace, new_id(), context.worker, job_id)
        try:
            state = link.run(run.advance(lists))
            if isinstance(state, GpucfError):
                raise state
            if isinstance(state, Generation):
                link.run(sweep(namespace))
                return state
            return None if state == "waiting" else work(run)
        except Superseded:
            continue
        except Exception as error:
            if not isinstance(error, ServerUnreachable):
                link.run(run.release())
            raise


def _pin_and_fold(context: Context, run: Run, choose_anew: bool) -> bool:
    """Refit at the end of the log, where a snapshot needs no fitted statistics.

    Returns whether the data has outgrown the tables while they were learned.
    """
    replica = context.replica
    replica.catch_up()
    with replica.changing() as model:
        refit = prepare_refit(model, times.now(), choose_anew)
        sizes, changes = replica.sizes, model.changes_ever
        position = context.link.run(run.pin(refit, replica.position.version, sizes))
        replica.catch_up(position)
    replica.note_counts()  # events may have expired
    if (
        replica.snapshot_version < position.version
        or refit.tables
        or refit.choice
        or replica.compaction_due
        or replica.model.settings.retention  # events may have expired with no write
    ):
        context.link.run(run.snapshot(replica.model.snapshot(refit)))
    must_follow = any(model.method.learns_when_asked(model.fit, name) for name in refit.tables)
    return must_follow and model.changes_ever - changes >= REFIT_SHARE * sizes.pairs


def _nothing() -> None:
    return None


Handler = Callable[[Context, Any], Outcomes]

# Per dotted name, the function and what validates one job's arguments for it.
ALLOWED: dict[str, tuple[Handler, Callable[..., Any]]] = {
    f"{__name__}.{handler.__name__}": (handler, parse)
    for handler, parse in list[tuple[Handler, Callable[..., Any]]](
        [
            (update, lambda users=(): as_ids(users)),  # a waiting job of format 1 names its users
            (query, lambda fields: query_from_json(format_1.current_query(fields))),
            (recompute, _nothing),
            (compact, _nothing),
            (shard, lambda fields: Shard.of(**fields)),
        ]
    )
}
