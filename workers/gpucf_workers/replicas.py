"""The replicas that a worker holds: the most recently used, within a memory budget."""

import threading
from collections import Counter
from collections.abc import Generator, Iterator
from contextlib import contextmanager

from gpucf.errors import Overloaded
from gpucf.kernels.backend import Backend
from gpucf.store import log, namespaces
from gpucf.store.keys import Namespace
from gpucf.store.link import Link
from gpucf_workers.memory import Memory
from gpucf_workers.replica import Replica

_GROWTH_ON_LOADING = 6  # from packed bytes to a replica
_LEAST_BYTES_PER_PAIR = {"cpu": 33, "cuda": 20}  # on a GPU, the interactions stay on the host
_MOST_HELD = 1000
_FOLLOWED = 8


class Replicas:
    """For several threads, of which one at a time uses any one replica."""

    def __init__(self, link: Link, backend: Backend, memory: Memory) -> None:
        self._link = link
        self._backend = backend
        self._memory = memory
        self._lock = threading.Lock()
        self._held: dict[Namespace, Replica] = {}  # the least recently used first
        self._sizes: Counter[Namespace] = Counter()
        self._users: Counter[Namespace] = Counter()
        self._preloaded: Namespace | None = None

    def versions(self) -> dict[str, int]:
        with self._lock:
            return {r.namespace.name: r.position.version for r in self._held.values()}

    @contextmanager
    def using(self, namespace: Namespace) -> Iterator[Replica]:
        """The replica as it stands, which may be empty. It waits for any other user."""
        with self._lock:
            replica = self._used(namespace)
            self._users[namespace] += 1
        with self._in_use(replica):
            yield replica

    def followed(self) -> Generator[Replica, None, None]:
        """Those in recent use or with something to free, if idle. Each is held until the next."""
        # One that is too large would kill the worker at each start, with no job to take the blame.
        latest = self._link.run(log.latest_namespace(self._memory.copies // _GROWTH_ON_LOADING))
        with self._lock:
            if latest is not None and latest != self._preloaded:
                self._preloaded = latest
                self._used(latest)
            held = list(self._held)
            with_copies = [each for each in held[:-_FOLLOWED] if self._held[each].has_copy]
        dropped = self._link.run(namespaces.missing(held[:-_FOLLOWED]))
        for namespace in (*dropped, *with_copies, *held[-_FOLLOWED:]):
            with self._lock:
                if self._users[namespace] or not (replica := self._held.get(namespace)):
                    continue
                self._users[namespace] += 1
            with self._in_use(replica):
                yield replica

    def clear(self) -> None:
        with self._lock:
            self._evict(0)

    def _used(self, namespace: Namespace) -> Replica:
        replica = self._held.pop(namespace, None)
        replica = replica or Replica(self._link, self._backend, namespace, self._make_room)
        self._held[namespace] = replica
        return replica

    @contextmanager
    def _in_use(self, replica: Replica) -> Iterator[None]:
        namespace = replica.namespace
        with replica.lock:
            before = replica.stamp
            try:
                yield
            finally:
                size = None if replica.stamp == before else replica.size_bytes
                with self._lock:
                    self._users[namespace] -= 1
                    if not (replica.position.version or self._users[namespace]):
                        self._drop(namespace)  # mistyped names must not push real ones out
                    elif size is not None:
                        self._sizes[namespace] = size
                        self._evict(self._memory.copies, spared=1)

    def _make_room(self, namespace: Namespace, pairs: int) -> None:
        """Before a replica takes on that many."""
        needed = pairs * _LEAST_BYTES_PER_PAIR[self._backend.device.type]
        if needed > self._memory.largest_copy:
            raise Overloaded(
                f"the namespace {namespace.name!r} needs over {needed / 1e6:,.0f} MB of a worker's "
                f"memory, and this one has {self._memory.largest_copy / 1e6:,.0f}; raise --memory"
            )
        if needed > self._sizes[namespace]:
            with self._lock:
                self._sizes[namespace] = needed
                self._evict(self._memory.copies)

    def _evict(self, most_bytes: int, spared: int = 0) -> None:
        """Those in use stay, and so do the `spared` most recently used."""
        excess = self._sizes.total() - most_bytes
        if excess > 0 or len(self._held) > _MOST_HELD:
            for namespace in list(self._held)[: len(self._held) - spared]:
                if (excess > 0 or len(self._held) > _MOST_HELD) and not self._users[namespace]:
                    excess -= self._drop(namespace)

    def _drop(self, namespace: Namespace) -> int:
        del self._held[namespace], self._users[namespace]
        return self._sizes.pop(namespace, 0)
