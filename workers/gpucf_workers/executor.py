"""Run claimed jobs on the device. This is where a worker first needs torch."""

import logging
import reprlib
import resource
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from typing import Any

import torch

from gpucf.errors import GpucfError, InvalidInput, JobFailed, ServerUnreachable
from gpucf.kernels.choose import place
from gpucf.store.claims import Claimed
from gpucf.store.keys import Namespace
from gpucf.store.link import Link
from gpucf.store.submitting import BULK, Call
from gpucf_workers.following import follow_up, keep_up
from gpucf_workers.jobs import ALLOWED, Context, Outcomes
from gpucf_workers.memory import Memory
from gpucf_workers.placement import usable_cores
from gpucf_workers.replicas import Replicas
from gpucf_workers.worker_options import WorkerOptions

logger = logging.getLogger(__name__)

_BULK_LULL_S = 1.0  # with no bulk job for this long, no further shard is expected


def is_fatal(error: BaseException) -> bool:
    """After a CUDA error other than running out of memory, every later call fails too."""
    if isinstance(error, torch.OutOfMemoryError):
        return False
    signs = ("CUDA error", "CUDA driver error", "Triton Error [CUDA]", "CUBLAS_STATUS")
    return isinstance(error, RuntimeError) and any(sign in str(error) for sign in signs)


class Executor:
    def __init__(self, link: Link, options: WorkerOptions) -> None:
        torch.set_num_threads(options.threads or min(torch.get_num_threads(), usable_cores()))
        placement = place(options.device, options.backend)
        device, self.fallback = placement.device, placement.fallback
        gpu_bytes = torch.cuda.mem_get_info(device)[1] if device.type == "cuda" else None
        self._memory = Memory.of(options.memory_bytes, gpu_bytes)
        self.backend = placement.build(self._memory.scratch)
        self.backend.warm_up()
        self.replicas = Replicas(link, self.backend, self._memory)
        self._link = link
        self._worker = options.name
        self._bulk_in_hand: set[str] = set()  # the jobs of all lanes
        self._release_after = 0.0

    def memory_bytes(self) -> int:
        """What tensors take on a GPU; on a CPU, the most that the process has held."""
        if self.backend.device.type == "cuda":
            return torch.cuda.memory_allocated(self.backend.device)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        return peak if sys.platform == "darwin" else peak * 1024

    def execute(
        self, batch: Sequence[Claimed], on_progress: Callable[[], None] = lambda: None
    ) -> Iterator[tuple[str, Outcomes]]:
        """The kind and the outcomes of each group of jobs, as soon as it is done."""
        groups: defaultdict[tuple[str, Namespace], dict[str, Any]] = defaultdict(dict)
        refused: Outcomes = {}
        for job in batch:
            try:
                call, argument = _validated(job, max(self._memory.largest_answer, 1 << 20))
                groups[call.function, call.namespace][job.id] = argument
            except InvalidInput as error:
                refused[job.id] = error
        if refused:
            yield "refused", refused
        claimed = {job.id: job for job in batch}
        # A job of writes may hold some that came after the queries, which need not wait for those.
        for function, namespace in sorted(groups, key=lambda group: group[0].endswith(".update")):
            with self._noting_bulk(batch[0]), self.replicas.using(namespace) as replica:
                most = self._memory.largest_answer
                context = Context(self._link, replica, self._worker, claimed, most, on_progress)
                outcomes = self._outcomes(function, context, groups[function, namespace])
            yield function.rpartition(".")[2], outcomes

    def tend(self) -> None:
        """Between jobs: follow the logs in use, so that no query or trim finds us behind."""
        with closing(self.replicas.followed()) as replicas:
            for replica in replicas:
                replica.drop_idle_copy()
                try:
                    replica.catch_up()
                    after = follow_up if replica.owes_refresh else keep_up
                    after(self._link, replica)
                except Exception as error:  # the next job for it will say why
                    self._recover_from(error)
                    replica.clear()
        if not self._bulk_in_hand and time.monotonic() >= self._release_after:
            self.backend.release()

    @contextmanager
    def _noting_bulk(self, job: Claimed) -> Iterator[None]:
        if job.queue == BULK:
            self._bulk_in_hand.add(job.id)
        try:
            yield
        finally:
            if job.queue == BULK:
                self._release_after = time.monotonic() + _BULK_LULL_S
                self._bulk_in_hand.discard(job.id)

    def _outcomes(self, function: str, context: Context, arguments: dict[str, Any]) -> Outcomes:
        handler, _ = ALLOWED[function]
        try:
            return handler(context, arguments)
        except Exception as error:
            failure = self._recover_from(error)
            if len(arguments) == 1 or failure is error:
                return dict.fromkeys(arguments, failure)
        try:
            context.replica.catch_up()
        except Exception as error:  # loading it again for each job would fail as often
            return dict.fromkeys(arguments, self._recover_from(error))
        outcomes: Outcomes = {}
        for job_id, argument in arguments.items():  # only the job at fault should fail
            outcomes |= self._outcomes(function, context, {job_id: argument})
        return outcomes

    def _recover_from(self, error: Exception) -> GpucfError:
        """The error to report. Raises where the jobs should be tried again instead."""
        if isinstance(error, ServerUnreachable) or is_fatal(error):
            raise error
        if isinstance(error, GpucfError):
            return error
        logger.error("unexpected error", exc_info=error)
        if isinstance(error, MemoryError | torch.OutOfMemoryError):
            self.replicas.clear()
        return JobFailed(f"{type(error).__name__}: {error}")


def _validated(job: Claimed, most_bytes: int) -> tuple[Call, Any]:
    if len(job.data) > most_bytes:
        raise InvalidInput(
            f"the query takes {len(job.data) / 2**20:,.0f} MiB, which is too much for the worker's "
            "memory; ask in smaller batches, or raise --memory"
        )
    call = Call.parse(job.data)
    if call.function not in ALLOWED:
        raise InvalidInput(f"{reprlib.repr(call.function)} is not a gpucf job")
    if job.has_hooks:
        raise InvalidInput("gpucf workers run no callbacks or webhooks")
    try:
        return call, ALLOWED[call.function][1](*call.arguments)
    except TypeError:
        raise InvalidInput(f"wrong arguments for {call.function}") from None
