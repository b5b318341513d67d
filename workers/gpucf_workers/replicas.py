"""The replicas that a worker holds: the most recently used, within a memory budget."""

import time

from gpucf.errors import GpucfError, ServerUnreachable, UnknownNamespace
from gpucf.kernels.backend import Backend
from gpucf.store import log
from gpucf.store.keys import Namespace
from gpucf.store.link import Link
from gpucf.store.log import Position
from gpucf_workers.replica import Replica

_PINNED_IDLE_S = 5.0
_GROWTH_ON_LOADING = 6  # from packed bytes to a replica
_MOST_HELD = 1000
_REFRESHED_PER_TURN = 8


class Replicas:
    def __init__(self, link: Link, backend: Backend, budget_bytes: int) -> None:
        self._link = link
        self._backend = backend
        self._budget_bytes = budget_bytes
        self._held: dict[Namespace, Replica] = {}  # the least recently used first
        self._pinned: Replica | None = None
        self._pinned_until = 0.0
        self._preloaded: Namespace | None = None

    def versions(self) -> dict[str, int]:
        """Safe to call from another thread."""
        return {r.namespace.name: r.position.version for r in list(self._held.values())}

    def current(self, namespace: Namespace) -> Replica:
        """The namespace with every write acknowledged so far."""
        replica = self._used(namespace)
        try:
            replica.catch_up()
        except UnknownNamespace:
            del self._held[namespace]  # mistyped names must not push real ones out
            raise
        self._evict()
        return replica

    def at(self, namespace: Namespace, position: Position) -> Replica:
        """The namespace as it was at a position: a second copy, if the first has moved on."""
        replica = self._used(namespace)
        if replica.position[:2] <= position[:2]:
            replica.catch_up(position)
            self._evict()
            return replica
        pinned = self._pinned
        if pinned is None or (pinned.namespace, pinned.position) != (namespace, position):
            self._pinned = pinned = Replica(self._link, self._backend, namespace)
            pinned.catch_up(position)
        self._pinned_until = 0.0
        return pinned

    def tend(self) -> None:
        """Between jobs: follow the logs in use, so that no query or trim finds us behind."""
        if not self._pinned_until:
            self._pinned_until = time.monotonic() + _PINNED_IDLE_S
        elif time.monotonic() > self._pinned_until:
            self._pinned = None
        # One that is too large would kill the worker at each start, with no job to take the blame.
        latest = self._link.run(log.latest_namespace(self._budget_bytes // _GROWTH_ON_LOADING))
        if latest is not None and latest != self._preloaded:
            self._preloaded = latest
            self._used(latest)
        for namespace in list(self._held)[-_REFRESHED_PER_TURN:]:
            try:
                self._held[namespace].catch_up()
            except ServerUnreachable:
                raise
            except Exception as error:  # the next job for it will say why
                del self._held[namespace]
                if not isinstance(error, GpucfError):
                    raise
        self._evict()

    def clear(self) -> None:
        self._held, self._pinned = {}, None

    def _used(self, namespace: Namespace) -> Replica:
        replica = self._held.pop(namespace, None) or Replica(self._link, self._backend, namespace)
        self._held[namespace] = replica
        return replica

    def _evict(self) -> None:
        """The latest stays, whatever its size."""
        total = sum(replica.size_bytes for replica in self._held.values())
        while len(self._held) > 1 and (total > self._budget_bytes or len(self._held) > _MOST_HELD):
            total -= self._held.pop(next(iter(self._held))).size_bytes
