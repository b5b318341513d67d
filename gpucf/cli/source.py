"""Who answers a query: the service, or the engine in this process."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, TypeAlias

from gpucf.cli.options import Changes, Compute, ReaderWithItems, Service, option
from gpucf.cli.reading import items_in, ratings_in
from gpucf.cli.terminal import note, progress
from gpucf.errors import InvalidInput

if TYPE_CHECKING:
    from gpucf.client import Client
    from gpucf.engine.recommender import Recommender

Answerer: TypeAlias = "Client | Recommender"

# Up to here, plain torch on the CPU is as quick as loading Numba, and never has to compile.
_FEW_RATINGS = 200_000
_FEW_RATINGS_FOR_A_TABLE = 3000
_FEW_QUESTIONS = 10


@dataclass(frozen=True)
class Source:
    service: Service
    changes: Changes
    compute: Compute
    reader: ReaderWithItems
    ratings: Annotated[
        str | None,
        option("Answer from this file, with no server.", metavar="FILE", panel="Without a server"),
    ] = None
    items: Annotated[
        str | None, option("Titles and tags for it.", metavar="FILE", panel="Without a server")
    ] = None

    def __post_init__(self) -> None:
        if self.items is not None and self.ratings is None:
            raise InvalidInput("--items goes with --ratings; for the service, `gpucf load` them")

    @property
    def is_local(self) -> bool:
        return self.ratings is not None or bool(self.changes)

    @contextmanager
    def answerer(self, questions: int | None = 1, recommends: bool = False) -> Iterator[Answerer]:
        """`questions` is how many rows will be computed, or None for all."""
        if self.is_local:
            yield self.engine(questions, recommends)
        else:
            with self.service.client() as client:
                yield client

    def engine(self, questions: int | None = None, recommends: bool = False) -> "Recommender":
        """On the file's ratings, or on a current copy of the service's."""
        if self.ratings is None:
            return self._copy()
        return self._from_file(self.ratings, questions, recommends)

    def _from_file(self, path: str, questions: int | None, recommends: bool) -> "Recommender":
        settings = self.changes.applied_to()
        items = [] if self.items is None else items_in(self.items, self.reader, path)
        found = ratings_in(path, self.reader)
        if found.skipped:
            note(*found.describe())
        device, backend = self.compute.device, self.compute.backend
        method = settings.recommend.method
        needs_table = method != "user" and (method != "auto" or found.ratings.times is not None)
        most = _FEW_RATINGS_FOR_A_TABLE if recommends and needs_table else _FEW_RATINGS
        is_small = len(found.ratings) <= most
        is_brief = is_small and questions is not None and questions <= _FEW_QUESTIONS
        if is_brief and backend == "auto" and device in ("auto", "cpu"):
            device, backend = "cpu", "torch"
        with progress("building the matrix"):
            from gpucf.engine.recommender import Recommender

            engine = Recommender(found, device, backend=backend, settings=settings)
        if items:
            engine.describe_items(items)
        return engine

    def _copy(self) -> "Recommender":
        from gpucf.store import state
        from gpucf.store.keys import Namespace
        from gpucf.store.link import Link

        namespace = Namespace.of(self.service.namespace)
        with closing(Link(self.service.address)) as link, progress("copying the ratings"):
            self.changes.applied_to(link.run(state.settings(namespace)))  # fail before torch loads
            from gpucf.engine.recommender import Recommender
            from gpucf.kernels.choose import choose_backend
            from gpucf_workers.replica import Replica

            backend = choose_backend(self.compute.device, self.compute.backend)
            replica = Replica(link, backend, namespace)
            replica.catch_up()
        engine = Recommender.of_model(replica.model)
        if self.changes:
            engine.configure(self.changes.in_order())
            replica.model.version = replica.position.version  # nothing was written to the service
        return engine
