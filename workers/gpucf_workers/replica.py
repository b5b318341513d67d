"""A model that follows a namespace's log."""

from dataclasses import replace

from gpucf.data.interactions import Interactions
from gpucf.engine.matrix import Matrix
from gpucf.engine.model import Model
from gpucf.errors import JobFailed
from gpucf.kernels.backend import Backend
from gpucf.settings import Settings
from gpucf.store import blobs, catalogue, log
from gpucf.store.keys import Namespace
from gpucf.store.link import Link
from gpucf.store.log import Page, Position
from gpucf.store.runs import Superseded
from gpucf.writes import Write

_MOST_RESTARTS = 10  # each takes a compaction that overtakes this reader
_BYTES_PER_RATING = 32  # two orientations, with room for changed rows
_BYTES_PER_ID = 200


class Replica:
    """A write that is interrupted leaves no half-changed model: the replica starts afresh."""

    model: Model
    position: Position

    def __init__(self, link: Link, backend: Backend, namespace: Namespace) -> None:
        self.namespace = namespace
        self.compaction_due = False
        self.snapshot_version = 0
        self._link = link
        self._backend = backend
        self._clear()

    @property
    def size_bytes(self) -> int:
        ids = sum(side.capacity for side in self.model.matrix.ids.values())
        return len(self.model.matrix) * _BYTES_PER_RATING + ids * _BYTES_PER_ID

    def catch_up(self, last: Position | None = None, settings: Settings | None = None) -> None:
        """Apply every write acknowledged so far, or those up to `last`, under stored settings.

        Raises Superseded if the state at `last` can no longer be had.
        """
        restarts = 0
        while restarts < _MOST_RESTARTS:
            if last is not None and self.position[:2] > last[:2]:
                raise Superseded
            page = self._link.run(log.read(self.namespace, self.position, last))
            self.compaction_due = page.compaction_due
            self.snapshot_version = page.snapshot[0].version if page.snapshot else 0
            page = page._replace(settings=settings or page.settings)
            if page.entries is None or not self._apply(page):
                self._restart(page)
                restarts += 1
            elif page.is_last:
                if last is not None and self.position != last:
                    raise Superseded
                return
        raise JobFailed(f"parts of the namespace {self.namespace.name!r} are missing from Redis")

    def _apply(self, page: Page) -> bool:
        """False if an entry's blob has been freed."""
        if not page.entries:
            return True
        if self.position == Position():
            self.model.apply(self._link.run(catalogue.read_all(self.namespace)))
        writes = []
        for position, body in page.entries:
            write = Write.unpack(body) if isinstance(body, bytes) else self._download(body)
            if write is None:
                return False
            writes.append(write)
            if isinstance(body, str) or position == page.entries[-1][0]:  # one blob at a time
                self._advance(position, page.settings, writes)
                writes, write = [], None
        return True

    def _restart(self, page: Page) -> None:
        self._clear()  # first, so that two copies are never held
        if page.snapshot is not None and (whole := self._download(page.snapshot[1])):
            described = self._link.run(catalogue.read_all(self.namespace))
            writes = [replace(whole, kind="replace"), *described]
            self._advance(page.snapshot[0], page.settings, writes)

    def _advance(self, position: Position, settings: Settings, writes: list[Write]) -> None:
        try:
            # A change of settings is followed by its own entry, which refits.
            self.model.settings = settings
            self.model.apply(writes)
        except BaseException:
            self._clear()
            raise
        self.position, self.model.version = position, position.version

    def _download(self, name: str) -> Write | None:
        return self._link.run(blobs.download(self.namespace, name))

    def _clear(self) -> None:
        self.position = Position()
        self.model = Model(Matrix.from_ratings(self._backend, Interactions.empty()), Settings())
