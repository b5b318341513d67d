"""The commands that keep running: `up` and `worker`."""

import logging
import signal
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated, Any

from gpucf.cli.configured import Configured
from gpucf.cli.logs import Logs
from gpucf.cli.options import Compute, Server, option
from gpucf_workers.worker_options import WorkerOptions

if TYPE_CHECKING:
    from gpucf_workers.supervisor import Supervisor

logger = logging.getLogger(__name__)


_OF_ALL = ("device", "backend")  # the commands that compute share these
Own = Annotated[dict[str, Any], Configured(WorkerOptions, "The worker", without=_OF_ALL)]
Each = Annotated[
    dict[str, Any], Configured(WorkerOptions, "Each worker", without=(*_OF_ALL, "name", "queue"))
]


def worker(server: Server, compute: Compute, given: Own, logs: Logs) -> None:
    """Run one worker, for every namespace. SIGTERM lets it finish its batch."""
    from gpucf_workers.worker import Worker

    logs.set_up()
    Worker(server.address, WorkerOptions.of(**given, **asdict(compute))).work()


def up(
    server: Server,
    compute: Compute,
    given: Each,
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
) -> None:
    """Run a private Redis server and workers until Ctrl-C. With --url, only the workers."""
    from gpucf_workers.placement import places

    logs.set_up()
    with suppress(KeyboardInterrupt), supervised(server) as supervisor:
        threads = WorkerOptions.of(**given).threads  # refuse bad values once, not in every worker
        shared = given | asdict(logs) | {"backend": compute.backend, "threads": None}
        for place in places(compute.device, compute.backend, workers, threads):
            supervisor.add_worker(place, flags(shared))
        if port:
            supervisor.add_api(host, port, flags(asdict(logs)))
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


def flags(values: dict[str, Any]) -> list[str]:
    """The options again, for another process."""
    return [f"--{key.replace('_', '-')}={v}" for key, v in values.items() if v is not None]
