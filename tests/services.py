"""Real Redis servers and worker processes that the tests start and stop themselves."""

import multiprocessing
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import redis

from gpucf import Client

DURABLE = ("--appendonly", "yes", "--appendfsync", "always")


def wait_until(condition, timeout_s=60):
    """The condition's first true value."""
    deadline = time.monotonic() + timeout_s
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still not true after {timeout_s} s"
        time.sleep(0.02)
    return value


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def server_program():
    """GPUCF_TEST_SERVER names another, such as valkey-server."""
    chosen = os.environ.get("GPUCF_TEST_SERVER")
    program = chosen or shutil.which("redis-server") or shutil.which("valkey-server")
    assert program, "the tests need redis-server or valkey-server on PATH; `make test` sees to it"
    return program


class Server:
    """On a socket in a folder of its own. Arguments are added to the server's command line."""

    def __init__(self, *arguments):
        self.folder = Path(tempfile.mkdtemp(prefix="gpucf-"))
        self.socket = self.folder / "redis.sock"
        self.url = f"unix://{self.socket}"
        self.redis = redis.Redis.from_url(self.url)
        self._arguments = arguments
        self.start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def start(self):
        place = ["--port", "0", "--unixsocket", self.socket, "--dir", self.folder, "--save", ""]
        command = [server_program(), *place, *self._arguments]
        self.process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
        wait_until(self._answers)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def close(self):
        self.redis.close()
        self.kill()
        shutil.rmtree(self.folder)

    def _answers(self):
        assert self.process.poll() is None, "the server exited"
        try:
            return self.redis.ping()
        except redis.AuthenticationError:
            return True
        except redis.ConnectionError:
            return False


_WORKER = """
import logging, sys
from gpucf_workers.worker_options import WorkerOptions
from gpucf_workers.worker import Worker
logging.basicConfig(level=logging.INFO)
{prelude}
Worker(sys.argv[1], WorkerOptions(**{options!r})).work()
"""


def start_worker(url, prelude="", **options):
    """`prelude` is code that runs in the worker's process first, to plant a fault."""
    code = _WORKER.format(prelude=prelude, options={"threads": 1, **options})
    return subprocess.Popen([sys.executable, "-c", code, url])


_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload(["pytest", "tests.warm_start"])


def fork_worker(url, prelude="", **options):
    """`start_worker` in a fraction of the time, on the CPU, as a `multiprocessing.Process`."""
    options = {"threads": 1, "device": "cpu", **options}
    code = _WORKER.replace("sys.argv[1]", "url").format(prelude=prelude, options=options)
    process = _FORKS.Process(target=exec, args=(code, {"url": url}), daemon=True)
    process.start()
    return process


def stop(*processes):
    for process in processes:
        process.terminate()
    for process in processes:
        try:
            process.wait(20)
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()


def ready_workers(client):
    return [worker for worker in client.status().workers if worker.state != "starting"]


def wait_until_ready(url, *workers):
    def all_ready():
        assert all(worker.poll() is None for worker in workers), "a worker exited"
        return len(ready_workers(client)) >= len(workers)

    with Client(url) as client:
        wait_until(all_ready, 300)  # a first start compiles the kernels


def work_off(url, **options):
    """Run the waiting jobs in this process, and return when the queues are empty."""
    from concurrent.futures import ThreadPoolExecutor

    from gpucf_workers.worker import Worker
    from gpucf_workers.worker_options import WorkerOptions

    with ThreadPoolExecutor(1) as thread:  # off the main thread, it leaves signals alone
        thread.submit(Worker(url, WorkerOptions(**options)).work, burst=True).result()
