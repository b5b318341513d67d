"""The server of `gpucf up` and its supervisor, in this process and with no workers."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from unittest.mock import patch

import redis

from gpucf import Client
from gpucf_workers import private_server, supervisor
from tests.services import server_program, wait_until


class Private:
    def __init__(self, server, tend, client, connection):
        self.server, self.tend, self.client, self.redis = server, tend, client, connection

    def until(self, condition):
        return wait_until(lambda: self.tend() or condition())

    def during(self, call):
        with ThreadPoolExecutor(1) as thread:
            pending = thread.submit(call)
            self.until(pending.done)
        return pending.result()


@contextmanager
def private(folder):
    with patch.object(private_server, "server_program", server_program):
        server = private_server.PrivateServer(folder)
    with closing(server), patch.object(supervisor, "_TICK_S", 0.005):
        server.start()
        with (
            supervisor.Supervisor(server.url, server) as running,
            Client(server.url) as client,
            redis.Redis.from_url(server.url) as connection,
        ):
            server.tend()
            yield Private(server, running._tend, client, connection)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}
