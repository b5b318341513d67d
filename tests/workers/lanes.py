"""A worker in the test's own thread."""

from gpucf.store.link import Link
from gpucf_workers.executor import Executor
from gpucf_workers.worker_options import WorkerOptions


class Lanes:
    """A worker that claims and runs batches when the test says so."""

    def __init__(self, server, queues):
        self._link, self._queues, options = Link(server.url), queues, WorkerOptions()
        self.claims, self._executor = options.claims(), Executor(self._link, options)
        self.beat()

    def beat(self):
        self._link.run(self.claims.heartbeat(self._queues, {}))

    def leave(self):
        self._link.run(self.claims.dismiss(crashed=True))

    def claim(self, lane=0, overdue_s=None):
        return self._link.run(self.claims.claim(lane, self._queues, self._queues, overdue_s))

    def run(self, batch):
        for _, outcomes in self._executor.execute(batch):
            self._link.run(self.claims.finish(outcomes, []))

    def tend(self):
        self._executor.tend()

    def work_off(self):
        while batch := self.claim():
            self.run(batch)
