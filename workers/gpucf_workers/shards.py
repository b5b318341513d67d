"""One job of a recompute: compute some lists of one kind, and stage them."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Annotated, Self

from pydantic import Field, model_validator
from torch import Tensor

from gpucf.engine.answers import answer_all
from gpucf.engine.lists import tiles
from gpucf.engine.model import Model
from gpucf.errors import Unavailable
from gpucf.kernels import progress
from gpucf.queries import SIDES
from gpucf.results import RankingTable
from gpucf.settings import CachedKind
from gpucf.store import cache
from gpucf.store.link import Link
from gpucf.store.log import Position
from gpucf.store.runs import Run
from gpucf.validation import Checked

_REPORT_EVERY_S = 0.5
_NEARLY_DONE = 0.99
_STAGING_THREADS = 2  # one packs lists while Redis takes the other's


class Shard(Checked, extra="ignore"):  # a waiting shard of format 1 also holds the settings
    """Every `count`-th list of one kind in id order, starting from the `index`-th."""

    kind: CachedKind
    index: Annotated[int, Field(ge=0)]
    count: Annotated[int, Field(le=1 << 31)]
    position: Position
    share: Annotated[float, Field(ge=0, le=1)] = 0.0  # of the recompute's work
    is_long: bool = False

    @model_validator(mode="after")
    def _exists(self) -> Self:
        if self.index >= self.count:
            raise ValueError("a shard's index must be below their count")
        return self

    def rows(self, model: Model) -> Tensor:
        side = SIDES[self.kind][0]
        rows = model.matrix.live(side).nonzero().flatten()
        if self.count == 1:
            return rows
        # Positions differ between workers. Id order does not.
        in_id_order = rows[model.matrix.ids[side].tie_order()[rows].argsort()]
        return in_id_order[self.index :: self.count].sort().values


class ShardRun:
    """`on_progress` is called while the lists are computed, and may end that by raising."""

    def __init__(self, link: Link, run: Run, shard: Shard, on_progress: Callable[[], None]) -> None:
        self._link, self._run, self._shard, self._on_progress = link, run, shard, on_progress
        self._lock = threading.Lock()
        self._rows_done, self._rows_to_do = 0.0, 1
        self._report_at = time.monotonic() + _REPORT_EVERY_S

    def compute_and_stage(self, model: Model) -> None:
        kind, size, rows = self._shard.kind, model.settings.cache.size, self._shard.rows(model)
        # Recommendations mostly take two products: for the neighbours, and for their items.
        self._rows_to_do = max(len(rows), 1) * (2 if kind == "recommend" else 1)
        pieces = list(tiles(model, rows, size))
        for piece in pieces:
            with progress.listening(self._advance):
                table = answer_all(model, kind, size, piece, hide=False)
            if piece is pieces[-1]:
                self._link.run(self._run.report(self._shard.share, is_computed=True))
            self._stage(table)
            del table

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

    def _stage(self, table: RankingTable) -> None:
        packer = cache.TablePacker(table, self._shard.position.version)

        def stage(start: int) -> None:
            self._link.run(self._run.stage(self._shard.kind, packer.pack(start)))

        with ThreadPoolExecutor(_STAGING_THREADS, "staging") as threads:
            for _ in threads.map(stage, range(0, len(table), cache.LISTS_PER_CALL)):
                self._on_progress()
