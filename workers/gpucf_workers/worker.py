"""The RQ worker: one process that keeps its tensors, claims jobs in batches and holds a lease."""

import gc
import logging
import os
import signal
import socket
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any

from redis import Redis, RedisError
from rq import Queue, SimpleWorker
from rq.serializers import JSONSerializer
from rq.utils import now

from gpucf.errors import GpucfError, Unavailable
from gpucf.store import schedule, state, upkeep
from gpucf.store.claims import LANES, Claimed
from gpucf.store.keys import Namespace
from gpucf.store.link import Link
from gpucf.store.status import WorkerStatus
from gpucf.store.submitting import BULK, INTERACTIVE
from gpucf_workers.job_metrics import Metrics
from gpucf_workers.lanes import Lanes, Stopping
from gpucf_workers.worker_options import WorkerOptions

if TYPE_CHECKING:
    from gpucf_workers.executor import Executor

logger = logging.getLogger(__name__)

_IDLE_WAIT_S = 0.5
_TEND_EVERY_S = 1.0
_HEARTBEAT_EVERY_S = 1.0
_BULK_TURN_EVERY_S = 5.0  # steady queries must not starve a lone worker's recompute
_RETRY_S = 2.0
_REST_S = 0.002  # after a bell for a namespace that another lane is at
_SWITCH_INTERVAL_S = 0.0005  # Python's own lets one lane hold up another for 5 ms at each step


class Worker(SimpleWorker):
    """RQ's own loop spends 57 commands on each job and can lose one, so `work` replaces it."""

    def __init__(self, url: str | None, options: WorkerOptions) -> None:
        self._link = Link(url, _RETRY_S)
        super().__init__(
            list(options.queues),
            options.name,
            connection=Redis(connection_pool=Link(url).pool),
            serializer=JSONSerializer,
            prepare_for_work=False,
        )
        self.hostname, self.pid, self.birth_date = socket.gethostname(), os.getpid(), now()
        self._options = options
        self._claims = options.claims()
        self._metrics = Metrics()
        self._executor: Executor | None = None
        self._lanes = Lanes(LANES)
        self._tend_at = self._bulk_turn_at = 0.0
        self._stopping = False
        self._stopped = threading.Event()

    def work(self, burst: bool = False, *_: Any, **__: Any) -> bool:
        """Until SIGTERM or SIGINT, which let a short batch finish; with `burst`, until idle."""
        self._link.run(state.settings(Namespace("")))  # refuses a server that may evict ratings
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                signal.signal(number, lambda *_: self.stop())
            sys.setswitchinterval(_SWITCH_INTERVAL_S)
        self._link.run(self._claims.dismiss(crashed=True))  # an earlier worker of this name
        self._beat()  # before the slow start, so that callers know that a worker is coming
        pulse = threading.Thread(target=self._pulse, name="heartbeat", daemon=True)
        pulse.start()
        crashed = True
        try:
            self._serve(self._start(), burst)
            crashed = False
        finally:
            self._stopped.set()
            pulse.join()
            with suppress(GpucfError):  # then the lease runs out
                self._link.run(self._claims.dismiss(crashed))
        logger.info("worker %s stopped", self.name)
        return True

    def stop(self) -> None:
        self._stopping = True

    def _start(self) -> "Executor":
        logger.info("worker %s is loading torch and its kernels", self.name)
        gc.disable()  # searching torch's new objects for garbage would take a fifth of the start
        try:
            from gpucf_workers.executor import Executor

            executor = self._executor = Executor(self._link, self._options)
            gc.freeze()  # or each later search would stop all lanes for a quarter of a second
        finally:
            gc.enable()
        device, backend = executor.backend.device, executor.backend.name
        queues = " and ".join(self._options.queues)
        logger.info("worker %s is ready on %s (%s) for %s", self.name, device, backend, queues)
        return executor

    def _serve(self, executor: "Executor", burst: bool) -> None:
        """The further lanes step in while the first is held up. The last is kept for queries."""
        count = 1 if burst else LANES if INTERACTIVE in self._options.queues else LANES - 1
        with ThreadPoolExecutor(LANES - 1, "lane") as threads:
            others = range(1, count)
            lanes = [threads.submit(self._run_lane, executor, lane) for lane in others]
            self._run_lane(executor, 0, burst)
        for lane in lanes:
            lane.result()

    def _run_lane(self, executor: "Executor", lane: int, burst: bool = False) -> None:
        has_backlog = not lane
        try:
            while not self._stopping:
                try:
                    if not lane:
                        self._tend_if_due(executor)
                    if has_backlog or burst or self._lanes.is_needed(lane, _IDLE_WAIT_S):
                        has_backlog = self._take_turn(executor, lane, has_backlog or burst)
                    if burst and not has_backlog:
                        return
                except Unavailable as error:
                    has_backlog = True  # the jobs in hand come back with the next claim
                    logger.warning("%s", error)
                    time.sleep(_IDLE_WAIT_S)
        finally:
            self.stop()  # what ends one lane ends them all

    def _tend_if_due(self, executor: "Executor") -> None:
        if time.monotonic() >= self._tend_at:
            with self._lanes.occupying(0):
                executor.tend()
            self._tend_at = time.monotonic() + _TEND_EVERY_S

    def _take_turn(self, executor: "Executor", lane: int, at_once: bool) -> bool:
        """Claim a batch and run it. Returns whether more jobs may be waiting."""
        served = self._options.queues
        queues = served if lane < LANES - 1 else (INTERACTIVE,)
        has_rung = not at_once and self._link.run(self._claims.wait(queues, _IDLE_WAIT_S))
        is_bulk_turn = BULK in queues and time.monotonic() >= self._bulk_turn_at
        overdue_s = _BULK_TURN_EVERY_S if is_bulk_turn else None
        has_backlog = False
        if batch := self._link.run(self._claims.claim(lane, queues, served, overdue_s)):
            with self._lanes.occupying(lane):
                has_backlog = self._execute(executor, lane, batch)
        elif has_rung:
            time.sleep(_REST_S)
        if is_bulk_turn or (batch and batch[0].queue == BULK):
            self._bulk_turn_at = time.monotonic() + _BULK_TURN_EVERY_S
        return has_backlog

    def _execute(self, executor: "Executor", lane: int, batch: list[Claimed]) -> bool:
        started, jobs, has_backlog = time.monotonic(), {job.id: job for job in batch}, True
        for kind, outcomes in executor.execute(batch, partial(self._on_progress, lane)):
            if not outcomes:
                has_backlog = True
                continue
            finished = self._link.run(self._claims.finish(outcomes, self._options.queues))
            has_backlog = finished.has_backlog or bool(finished.with_dependents)
            for job_id in finished.with_dependents:
                self._enqueue_dependents(jobs[job_id])
            took_s = time.monotonic() - started
            self._metrics.record(kind, outcomes, [jobs[i].waited_s + took_s for i in outcomes])
            level = logging.INFO if kind in ("recompute", "compact") else logging.DEBUG
            logger.log(level, "ended %d %s job(s)", len(outcomes), kind)
        return has_backlog

    def _on_progress(self, lane: int) -> None:
        if self._stopping:
            raise Stopping
        self._lanes.note_progress(lane)

    def _enqueue_dependents(self, job: Claimed) -> None:
        queue = Queue(job.queue, self.connection, serializer=JSONSerializer)
        try:
            if finished := queue.fetch_job(job.id):
                queue.enqueue_dependents(finished)
        except RedisError as error:
            logger.warning("cannot enqueue the jobs that depend on job %s: %s", job.id, error)

    def _pulse(self) -> None:
        while not self._stopped.wait(min(_HEARTBEAT_EVERY_S, self._options.lease_s / 4)):
            if self._lanes.longest_s() > self._options.job_timeout_s:
                # A kernel cannot be interrupted. Exiting hands the jobs to another worker.
                logger.error("a job has run for over %g s; exiting", self._options.job_timeout_s)
                os._exit(1)
            try:
                self._beat()
                self._link.run(upkeep.tend())
                for namespace in self._link.run(schedule.fire_due()):
                    logger.info("enqueued the scheduled recompute of %r", namespace.name)
            except Exception as error:  # without this thread, the lease would run out
                logger.warning("heartbeat failed: %s", error)

    def _beat(self) -> None:
        self.last_heartbeat = now()
        status = self._status()
        record = self.serialize() | {
            "state": "started" if status.state == "starting" else status.state,
            "successful_job_count": self._metrics.succeeded,
            "failed_job_count": self._metrics.failed,
            "gpucf": status.model_dump_json(),
        }
        for name in self._link.run(self._claims.heartbeat(self._options.queues, record)):
            logger.warning("worker %s is gone; its jobs are queued again", name)

    def _status(self) -> WorkerStatus:
        executor = self._executor
        return WorkerStatus(
            name=self.name,
            queues=list(self._options.queues),
            state="starting" if not executor else "busy" if self._lanes.longest_s() else "idle",
            device=str(executor.backend.device) if executor else None,
            backend=executor.backend.name if executor else None,
            fallback=executor.fallback if executor else None,
            memory_bytes=executor.memory_bytes() if executor else 0,
            versions=executor.replicas.versions() if executor else {},
            metrics=self._metrics.text(),
        )
