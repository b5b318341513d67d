"""A model that follows a namespace's log."""

import math
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import NamedTuple

from gpucf.data.interactions import Interactions
from gpucf.data.meaning import Meaning
from gpucf.engine.batch import Removal, aftermath
from gpucf.engine.model import Model
from gpucf.errors import JobFailed
from gpucf.kernels.backend import Backend
from gpucf.settings import Settings
from gpucf.store import blobs, descriptions, log, upgrade
from gpucf.store.cache_writing import CacheAt
from gpucf.store.keys import Namespace
from gpucf.store.link import Link
from gpucf.store.log import Entry, Position, Stretch
from gpucf.store.runs import Superseded
from gpucf.store.state import Sizes
from gpucf.writes import Write

_MOST_RESTARTS = 10  # each takes a compaction that overtakes this reader
_BYTES_PER_ID = 200
_BYTES_PER_ITEM_DESCRIBED = 500
_BYTES_OF_AN_EMPTY_ONE = 50_000
_PINNED_IDLE_S = 5.0


class _Pinned(NamedTuple):
    position: Position
    model: Model
    size_bytes: int


class Replica:
    """A write that is interrupted leaves no half-changed model: the replica starts afresh."""

    model: Model
    position: Position
    _counted: Position

    def __init__(
        self,
        link: Link,
        backend: Backend,
        namespace: Namespace,
        make_room: Callable[[Namespace, int], None] | None = None,
    ) -> None:
        """A worker's has `make_room`, which is told how many pairs there are. Others only read."""
        self.namespace = namespace
        self.lock = threading.Lock()
        self.compaction_due = False
        self.snapshot_version = 0
        self.crowded_at = -math.inf  # when it last found several writes waiting
        self.refresh_after = -math.inf
        self.owes_refresh = False
        self._link = link
        self._backend = backend
        self._make_room = make_room
        self._pinned: _Pinned | None = None
        self._pinned_until = 0.0
        self.clear()

    @property
    def size_bytes(self) -> int:
        ids = sum(side.capacity for side in self.model.matrix.ids.values())
        described = len(self.model.catalogue.items) * _BYTES_PER_ITEM_DESCRIBED
        own = self.model.size_bytes + ids * _BYTES_PER_ID + described + _BYTES_OF_AN_EMPTY_ONE
        pinned = self._pinned  # it shares the entries until the data changes
        return own + (pinned.size_bytes if pinned and pinned.position != self.position else 0)

    @property
    def stamp(self) -> object:
        """It changes whenever the size may have."""
        return self.position, self._pinned and self._pinned.position

    @property
    def has_copy(self) -> bool:
        return self._pinned is not None

    @property
    def sizes(self) -> Sizes:
        return Sizes(*self.model.tally.counts)

    @property
    def cache(self) -> CacheAt:
        return CacheAt(self.namespace, self.position)

    @contextmanager
    def changing(self) -> Iterator[Model]:
        """For work that leaves the model in step with the log only if it ends well."""
        try:
            yield self.model
        except BaseException:
            self.clear()
            raise

    @contextmanager
    def unlocked(self) -> Iterator[None]:
        """For long work on what `at` has given, so that queries and writes go on meanwhile."""
        self.lock.release()
        try:
            yield
        finally:
            self.lock.acquire()
            self._pinned_until = time.monotonic() + _PINNED_IDLE_S

    def at(self, position: Position) -> Model:
        """The namespace as it was at a refit, for asking without the lock. It is kept a while."""
        if not self._pinned or self._pinned.position != position:
            self._pinned, source = None, self
            if self.position[:2] > position[:2]:
                source = Replica(self._link, self._backend, self.namespace, self._make_room)
            source.catch_up(position)
            self._pinned = _Pinned(position, source.model.detached(), source.size_bytes)
        self._pinned_until = time.monotonic() + _PINNED_IDLE_S
        return self._pinned.model

    def drop_idle_copy(self) -> None:
        if time.monotonic() > self._pinned_until:
            self._pinned = None

    def stands_at(self, position: Position | None) -> bool:
        return self.position == position and not self._unreported

    def catch_up(self, last: Position | None = None, version: int | None = None) -> None:
        """Apply the writes so far, or at least those up to `version`, or just those up to `last`.

        Raises Superseded if the state at `last` can no longer be had.
        """
        restarts = 0
        while restarts < _MOST_RESTARTS:
            if last is not None and self.position[:2] > last[:2]:
                raise Superseded
            stretch = self._link.run(log.read(self.namespace, self.position, last))
            self.compaction_due, self.snapshot_version = (
                stretch.compaction_due,
                stretch.snapshot_version,
            )
            version = (
                stretch.version if version is None else version
            )  # a stream has no end to reach
            if stretch.format == 1:
                self._link.run(upgrade.from_format_1(self.namespace))
                continue
            if stretch.starts_anew:
                self.clear()  # first, so that two copies are never held
                restarts += 1
            if stretch.entries and self._make_room:
                self._make_room(self.namespace, stretch.pairs)
            if not self._apply(stretch):
                self.clear()
                restarts += not stretch.starts_anew
                continue
            self._report(stretch.reported)
            if stretch.is_last or (last is None and self.position.version > version):
                if last is not None and self.position != last:
                    raise Superseded
                return
        raise JobFailed(f"parts of the namespace {self.namespace.name!r} are missing from Redis")

    def note_counts(self) -> None:
        """Tell `status` how much there is, once per position."""
        if self._counted != self.position:
            counts = Sizes(*self.model.tally.counts)
            self._link.run(log.note_counts(self.namespace, self.position, counts))
            self._counted = self.position

    def clear(self) -> None:
        self.position = self._counted = Position()
        self.model = Model.of(self._backend, Interactions.empty(), Settings(), Meaning())
        self.model.learned.is_shared = self._make_room is not None
        self._unreported: list[Removal] = []

    def _report(self, reported: int) -> None:
        """Whichever worker applies a removal first tells the cache what else it has changed."""
        if self._unreported and self._make_room and self.position.version > reported:
            self._link.run(self.cache.report(*aftermath(self.model.matrix, self._unreported)))
        self._unreported = []

    def _apply(self, stretch: Stretch) -> bool:
        """False if an entry's blob has been freed."""
        writes: list[Write] = []
        if len(stretch.entries) > 1:
            self.crowded_at = time.monotonic()
        if stretch.entries and self.position == Position():
            writes = self._link.run(descriptions.read_all(self.namespace))
        for entry in stretch.entries:
            if (write := self._write_of(entry)) is None:
                return False
            writes.append(replace(write, kind="replace") if stretch.starts_anew else write)
            del write
            if entry.blob or entry is stretch.entries[-1]:  # one blob at a time
                self._advance(entry.position, writes)
                writes = []
        return True

    def _write_of(self, entry: Entry) -> Write | None:
        packed = entry.packed or self._link.run(blobs.download(self.namespace, entry.blob))
        return entry.write(packed) if packed else None

    def _advance(self, position: Position, writes: list[Write]) -> None:
        with self.changing() as model:
            self._unreported += model.apply(writes)
        self.position, self.model.version = position, position.version
