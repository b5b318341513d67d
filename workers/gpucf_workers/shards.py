"""One job of a recompute: compute some lists of one kind, and stage them."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext, suppress
from typing import Annotated, Self

from pydantic import Field, model_validator
from torch import Tensor

from gpucf.calls.rankings import SIDES
from gpucf.engine.listing import answer_all
from gpucf.engine.lists import tiles
from gpucf.engine.methods.user import knowing
from gpucf.engine.model import Model
from gpucf.errors import Overloaded, Unavailable
from gpucf.kernels import keeping, progress
from gpucf.results import RankingTable, Side
from gpucf.settings import CachedKind
from gpucf.store import cache
from gpucf.store.link import Link
from gpucf.store.log import Position
from gpucf.store.runs import Run
from gpucf.validation import Checked
from gpucf_workers import neighbours

_REPORT_EVERY_S = 0.5
_NEARLY_DONE = 0.99
_ENTRIES_AT_ONCE = 50_000  # larger buffers cost several times as much in page faults
_STAGING_THREADS = 2  # one packs lists while Redis takes the other's


class Shard(Checked, extra="ignore"):  # a waiting shard of format 1 also holds the settings
    """Every `count`-th list of one kind in id order, starting from the `index`-th."""

    kind: CachedKind
    index: Annotated[int, Field(ge=0)]
    count: Annotated[int, Field(le=1 << 31)]
    position: Position
    share: Annotated[float, Field(ge=0, le=1)] = 0.0  # of the recompute's work
    shares_neighbours: bool = False  # the first shard finds them for all

    @model_validator(mode="after")
    def _exists(self) -> Self:
        if self.index >= self.count:
            raise ValueError("a shard's index must be below their count")
        return self


class ShardRun:
    """`on_progress` is called while the lists are computed, and may end that by raising."""

    def __init__(self, link: Link, run: Run, shard: Shard, on_progress: Callable[[], None]) -> None:
        self._link, self._run, self._shard, self._on_progress = link, run, shard, on_progress
        self._lock = threading.Lock()
        self._rows_done, self._rows_to_do = 0.0, 1
        self._report_at = time.monotonic() + _REPORT_EVERY_S

    def compute_and_stage(self, model: Model) -> None:
        shard, size = self._shard, model.settings.cache.size
        own = _own_rows(model, shard)
        # Recommendations mostly take two products: for the neighbours, and for their items.
        self._rows_to_do = max(len(own), 1) * (2 if shard.kind == "recommend" else 1)
        with (
            progress.listening(self._advance),
            self._keeping(model),
            ThreadPoolExecutor(1) as aside,
        ):
            model, sharing = self._with_neighbours(model, own, aside)
            pieces = list(tiles(model, own, size))
            for piece in pieces:
                table = answer_all(model, shard.kind, size, piece, hide=False)
                if piece is pieces[-1]:
                    if sharing:
                        sharing.result()
                    self._link.run(self._run.report(shard.share, is_computed=True))
                self._stage(model, table)
                del table

    def _keeping(self, model: Model) -> AbstractContextManager[None]:
        """What one shard prepares serves this worker's next, and goes with the model."""
        if self._shard.count == 1:
            return nullcontext()
        return keeping.lending(model.kept("prepared", keeping.Keeper), model.backend.memory_bytes)

    def _with_neighbours(
        self, model: Model, own: Tensor, aside: Executor
    ) -> tuple[Model, Future[None] | None]:
        """A shard that comes too early for them, or finds them gone, finds its own."""
        shard = self._shard
        if not (shard.shares_neighbours and len(own)):
            return model, None
        users, share = _in_id_order(model, "user"), slice(shard.index, None, shard.count)
        if shard.index == 0:
            self._rows_to_do = len(users) + len(own)
            found = neighbours.Neighbours(model, users)
            return knowing(model, found.of(share)), aside.submit(self._share, found)
        if packed := self._link.run(self._run.take_neighbours(shard.index)):
            model = knowing(model, neighbours.unpacked(packed, users, share))
        return model, None

    def _share(self, found: neighbours.Neighbours) -> None:
        with suppress(Overloaded):
            for index in range(1, self._shard.count):
                packed = found.packed(slice(index, None, self._shard.count))
                self._link.run(self._run.stage("neighbours", index, packed))
        self._link.run(self._run.keep_staged("neighbours"))

    def _advance(self, rows: float) -> None:
        with self._lock:
            self._rows_done += rows
            if time.monotonic() < self._report_at:
                return
            self._report_at = time.monotonic() + _REPORT_EVERY_S
        self._on_progress()
        done = min(self._rows_done / self._rows_to_do, _NEARLY_DONE)
        with suppress(Unavailable):  # Redis may be back by the time the lists are ready
            self._link.run(self._run.report(self._shard.share * done))

    def _stage(self, model: Model, table: RankingTable) -> None:
        from gpucf_workers.packed_tables import TablePacker, Texts  # a GPU starts without Numba

        targets = model.kept(("texts", self._shard.kind), lambda: Texts.of(table.targets))
        packer = TablePacker(table, targets, self._shard.position.version)
        step = min(_ENTRIES_AT_ONCE // table.indices.shape[1], cache.LISTS_PER_CALL)

        def stage(start: int) -> None:
            lists = packer.pack(slice(start, start + step))
            self._link.run(self._run.stage(self._shard.kind, lists))

        with ThreadPoolExecutor(_STAGING_THREADS, "staging") as threads:
            list(threads.map(stage, range(0, len(table), step)))
        self._link.run(self._run.keep_staged(self._shard.kind))


def _own_rows(model: Model, shard: Shard) -> Tensor:
    """Ascending."""
    side = SIDES[shard.kind][0]
    if shard.count == 1:
        return model.matrix.live(side).nonzero().flatten()
    return _in_id_order(model, side)[shard.index :: shard.count].sort().values


def _in_id_order(model: Model, side: Side) -> Tensor:
    """Positions differ between workers. Id order does not."""

    def ordered() -> Tensor:
        rows = model.matrix.live(side).nonzero().flatten()
        return rows[model.matrix.ids[side].tie_order()[rows].argsort()]

    return model.kept(("in id order", side), ordered)
