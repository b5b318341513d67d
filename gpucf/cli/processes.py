"""The commands that keep running: `up` and `worker`."""

import logging
import signal
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Annotated, Any, Literal

from gpucf.cli.logs import Logs
from gpucf.cli.options import Compute, Server, option
from gpucf.errors import InvalidInput

if TYPE_CHECKING:
    from gpucf_workers.options import WorkerOptions
    from gpucf_workers.supervisor import Supervisor

logger = logging.getLogger(__name__)


def _limit(help: str, variable: str, metavar: str = "SECONDS") -> Any:
    return option(help, envvar=variable, metavar=metavar, panel="Each worker")


Threads = Annotated[int | None, _limit("CPU threads.", "GPUCF_THREADS", "N")]


@dataclass(frozen=True)
class Limits:
    """What is left unset keeps the default of WorkerOptions."""

    memory: Annotated[
        str | None, _limit("For matrices and scratch space, such as 4GB.", "GPUCF_MEMORY", "SIZE")
    ] = None
    lease: Annotated[
        float | None, _limit("Silence after which its jobs go to others.", "GPUCF_LEASE")
    ] = None
    job_timeout: Annotated[
        float | None, _limit("A job that runs longer ends the worker.", "GPUCF_JOB_TIMEOUT")
    ] = None
    result_ttl: Annotated[int | None, _limit("How long results stay.", "GPUCF_RESULT_TTL")] = None
    failure_ttl: Annotated[int | None, _limit("How long failures stay.", "GPUCF_FAILURE_TTL")] = (
        None
    )

    def worker_options(self, **others: Any) -> "WorkerOptions":
        from gpucf_workers.options import WorkerOptions

        fields = others | {
            "memory_bytes": None if self.memory is None else _bytes(self.memory),
            "lease_s": self.lease,
            "job_timeout_s": self.job_timeout,
            "result_ttl_s": self.result_ttl,
            "failure_ttl_s": self.failure_ttl,
        }
        return WorkerOptions.of(**{key: v for key, v in fields.items() if v is not None})


def worker(
    server: Server,
    compute: Compute,
    limits: Limits,
    logs: Logs,
    queue: Annotated[
        Literal["all", "interactive", "bulk"], option("Which jobs it takes.", envvar="GPUCF_QUEUE")
    ] = "all",
    name: Annotated[
        str | None, option("Unique among the workers.", envvar="GPUCF_WORKER_NAME", metavar="TEXT")
    ] = None,
    threads: Threads = None,
) -> None:
    """Run one worker, for every namespace. SIGTERM lets it finish its batch."""
    from gpucf_workers.worker import Worker

    logs.set_up()
    options = limits.worker_options(name=name, queue=queue, threads=threads, **asdict(compute))
    Worker(server.address, options).work()


def up(
    server: Server,
    compute: Compute,
    limits: Limits,
    logs: Logs,
    workers: Annotated[
        int | None,
        option(
            "How many; by default one per GPU, or one on the CPU, and one for queries.",
            envvar="GPUCF_WORKERS",
            metavar="N",
            min=1,
            max=1024,
        ),
    ] = None,
    port: Annotated[
        int | None,
        option("Also run the HTTP API here.", envvar="GPUCF_PORT", metavar="N", min=1, max=65535),
    ] = None,
    host: Annotated[
        str, option("The address of the HTTP API.", envvar="GPUCF_HOST", metavar="ADDRESS")
    ] = "127.0.0.1",
    threads: Threads = None,
) -> None:
    """Run a private Redis server and workers until Ctrl-C. With --url, only the workers."""
    from gpucf_workers.placement import places

    logs.set_up()
    with suppress(KeyboardInterrupt), supervised(server) as supervisor:
        limits.worker_options(threads=threads)  # refuse bad values once, not in every worker
        for place in places(compute.device, compute.backend, workers, threads):
            supervisor.add_worker(place, [f"--backend={compute.backend}", *flags(limits, logs)])
        if port:
            supervisor.add_api(host, port, flags(logs))
        devices = ", ".join(str(worker.device) for worker in supervisor.wait_until_ready())
        api = f", and HTTP on {host} port {port}" if port else ""
        logger.info("gpucf is ready, with workers on %s%s; Ctrl-C stops it", devices, api)
        try:
            supervisor.run()
        finally:
            logger.info("stopping once the batches in hand are done; Ctrl-C again stops at once")
    logger.info("gpucf has stopped")


@contextmanager
def supervised(server: Server) -> Iterator["Supervisor"]:
    """A supervisor with a server. Inside, SIGTERM and a closed terminal act as Ctrl-C does."""
    from gpucf.store.address import data_dir
    from gpucf_workers.private_server import PrivateServer

    with ExitStack() as stack:
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # nohup
                previous = signal.signal(number, signal.default_int_handler)
                stack.callback(signal.signal, number, previous)
        private = None
        if not server.url:
            private = stack.enter_context(closing(PrivateServer(data_dir(server.data_dir))))
            private.start()  # before the slow imports: a command may be waiting for it already
            logger.info("keeping the data in %s, served at %s", private.folder, private.url)
        from gpucf_workers.supervisor import Supervisor

        yield stack.enter_context(Supervisor(server.address, private))


def flags(*groups: Limits | Logs) -> list[str]:
    """The options again, for another process."""
    values = {key: value for group in groups for key, value in asdict(group).items()}
    return [f"--{key.replace('_', '-')}={v}" for key, v in values.items() if v is not None]


def _bytes(size: str) -> int:
    from pydantic import ByteSize, TypeAdapter

    unit = "B" if size[-1:] in "kKmMgGtT" else ""  # 4G, as containers write it
    try:
        return int(TypeAdapter(ByteSize).validate_python(size + unit))
    except ValueError:
        raise InvalidInput(f"--memory takes a size such as 512MB or 4GB, not {size!r}") from None
