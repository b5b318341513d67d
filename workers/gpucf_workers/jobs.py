"""The only functions that a worker runs. Each takes all waiting jobs of one namespace.

They return an outcome per job id: its result or its error. A job with no outcome has been parked.
"""

from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from gpucf.data import times
from gpucf.data.blocks import give_back_memory
from gpucf.engine.choosing.choice import prepare_refit, wants_refit
from gpucf.errors import GpucfError, InvalidInput, ServerUnreachable
from gpucf.queries import Query, query_from_json
from gpucf.results import Generation, Receipt
from gpucf.store import cache, runs
from gpucf.store.appending import SMALL_WRITE
from gpucf.store.jobs import new_id
from gpucf.store.keys import Namespace
from gpucf.store.link import Link
from gpucf.store.runs import Run, Superseded
from gpucf.validation import as_ids
from gpucf_workers.answering import Answering
from gpucf_workers.replica import Replica
from gpucf_workers.replicas import Replicas
from gpucf_workers.shards import Shard, plan

# Users times ratings. Past this, writes only invalidate lists, so that no backlog grows.
_LARGEST_REFRESH = 1e9

Arguments = Mapping[str, Any]  # per job id
Outcomes = dict[str, object]


class Context(NamedTuple):
    link: Link
    replicas: Replicas
    worker: str
    namespace: Namespace


def query(context: Context, queries: Mapping[str, Query]) -> Outcomes:
    replica = context.replicas.current(context.namespace)
    return Answering(context.link, replica).answer(queries)


def update(context: Context, users_written: Mapping[str, tuple[str, ...]]) -> Outcomes:
    """Apply the log, and refresh the lists of the users that the writes name."""
    replica = context.replicas.current(context.namespace)
    users = {user for written in users_written.values() for user in written}
    if len(users) * len(replica.model.matrix) <= _LARGEST_REFRESH or len(users) == 1:
        Answering(context.link, replica).refresh(users)
    if replica.compaction_due or wants_refit(replica.model):
        with suppress(GpucfError):  # the next write asks again
            context.link.run(runs.request_compaction(context.namespace))
    return dict.fromkeys(users_written, Receipt(replica.position.version))


def recompute(context: Context, jobs: Arguments) -> Outcomes:
    """Runs twice: to fix a version and enqueue its shards, and after them to publish."""
    return _runs(context, jobs, lists=True)


def compact(context: Context, jobs: Arguments) -> Outcomes:
    """Fold the log into a snapshot."""
    return _runs(context, jobs, lists=False)


def shard(context: Context, shards: Mapping[str, Shard]) -> Outcomes:
    for job_id, part in shards.items():
        run = Run(context.namespace, part.position.entry_id, context.worker, job_id)
        with suppress(Superseded):  # the recompute will begin again
            context.link.run(run.stage(part.kind, {}))
            model = context.replicas.at(context.namespace, part.position).model
            give_back_memory(len(model.matrix))
            for lists in cache.pack_table(part.compute(model), part.position.version):
                context.link.run(run.stage(part.kind, lists))
    return {job_id: Receipt(part.position.version) for job_id, part in shards.items()}


def _runs(context: Context, jobs: Arguments, lists: bool) -> Outcomes:
    outcomes = {job_id: _run(context, job_id, lists) for job_id in jobs}
    return {job_id: outcome for job_id, outcome in outcomes.items() if outcome is not None}


def _run(context: Context, job_id: str, lists: bool) -> object:
    link = context.link
    while True:
        run = Run(context.namespace, new_id(), context.worker, job_id)
        try:
            state = link.run(run.advance(lists))
            if isinstance(state, GpucfError):
                raise state
            if isinstance(state, Generation):
                link.run(cache.sweep(context.namespace))
                return state
            if state == "waiting":
                return None
            replica = _pin_and_fold(context, run, choose_anew=lists)
            if not lists:
                link.run(run.release())
                return Receipt(replica.position.version)
            shards = [part.model_dump() for part in plan(replica.model, replica.position)]
            users, items = (int(replica.model.matrix.live(s).sum()) for s in ("user", "item"))
            link.run(run.fan_out(shards, users, items))
            return None
        except Superseded:
            continue
        except Exception as error:
            if not isinstance(error, ServerUnreachable):
                link.run(run.release())
            raise


def _pin_and_fold(context: Context, run: Run, choose_anew: bool) -> Replica:
    """Refit at the end of the log. A snapshot taken there needs no fitted statistics."""
    replica = context.replicas.current(context.namespace)
    with replica.changing() as model:
        refit = prepare_refit(model, times.now(), choose_anew)
        position = context.link.run(run.pin(refit, replica.position.version))
        replica.catch_up(position)
    if (
        replica.snapshot_version < position.version
        or refit.tables
        or refit.choice
        or replica.compaction_due
        or replica.model.settings.retention  # events may have expired with no write
    ):
        context.link.run(run.snapshot(replica.model.snapshot(refit)))
    return replica


def _written_users(users: object) -> tuple[str, ...]:
    ids = as_ids(users)
    if len(ids) > SMALL_WRITE:
        raise InvalidInput(f"an update names at most {SMALL_WRITE} users")
    return ids


def _nothing() -> None:
    return None


Handler = Callable[[Context, Any], Outcomes]

# Per dotted name, the function and what validates one job's arguments for it.
ALLOWED: dict[str, tuple[Handler, Callable[..., Any]]] = {
    f"{__name__}.{handler.__name__}": (handler, parse)
    for handler, parse in list[tuple[Handler, Callable[..., Any]]](
        [
            (update, _written_users),
            (query, query_from_json),
            (recompute, _nothing),
            (compact, _nothing),
            (shard, lambda fields: Shard.of(**fields)),
        ]
    )
}
