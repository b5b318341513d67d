"""A model that follows a namespace's log."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from gpucf.data.interactions import Interactions
from gpucf.data.meaning import Meaning
from gpucf.engine.model import Model
from gpucf.errors import JobFailed
from gpucf.kernels.backend import Backend
from gpucf.settings import Settings
from gpucf.store import blobs, catalogue, log, upgrade
from gpucf.store.keys import Namespace
from gpucf.store.link import Link
from gpucf.store.log import Entry, Page, Position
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
        return self.model.size_bytes + ids * _BYTES_PER_ID

    @contextmanager
    def changing(self) -> Iterator[Model]:
        """For work that leaves the model in step with the log only if it ends well."""
        try:
            yield self.model
        except BaseException:
            self._clear()
            raise

    def catch_up(self, last: Position | None = None) -> None:
        """Apply every write acknowledged so far, or those up to `last`.

        Raises Superseded if the state at `last` can no longer be had.
        """
        restarts = 0
        while restarts < _MOST_RESTARTS:
            if last is not None and self.position[:2] > last[:2]:
                raise Superseded
            page = self._link.run(log.read(self.namespace, self.position, last))
            self.compaction_due, self.snapshot_version = page.compaction_due, page.snapshot_version
            if page.format == 1:
                self._link.run(upgrade.from_format_1(self.namespace))
                continue
            if page.starts_anew:
                self._clear()  # first, so that two copies are never held
                restarts += 1
            if not self._apply(page):
                self._clear()
                restarts += not page.starts_anew
            elif page.is_last:
                if last is not None and self.position != last:
                    raise Superseded
                return
        raise JobFailed(f"parts of the namespace {self.namespace.name!r} are missing from Redis")

    def _apply(self, page: Page) -> bool:
        """False if an entry's blob has been freed."""
        writes: list[Write] = []
        if page.entries and self.position == Position():
            writes = self._link.run(catalogue.read_all(self.namespace))
        for entry in page.entries:
            if (write := self._write_of(entry)) is None:
                return False
            writes.append(replace(write, kind="replace") if page.starts_anew else write)
            del write
            if entry.blob or entry is page.entries[-1]:  # one blob at a time
                self._advance(entry.position, writes)
                writes = []
        return True

    def _write_of(self, entry: Entry) -> Write | None:
        packed = entry.packed or self._link.run(blobs.download(self.namespace, entry.blob))
        return entry.write(packed) if packed else None

    def _advance(self, position: Position, writes: list[Write]) -> None:
        with self.changing() as model:
            model.apply(writes)
        self.position, self.model.version = position, position.version

    def _clear(self) -> None:
        self.position = Position()
        self.model = Model.of(self._backend, Interactions.empty(), Settings(), Meaning())
