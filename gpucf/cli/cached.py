"""Reading the cache without the client, whose writing side loads NumPy and much else."""

from collections.abc import Iterable, Sequence
from typing import Any

from gpucf.cli.options import Service
from gpucf.queries import ListQuery
from gpucf.results import Item, Ranking
from gpucf.store import cache, catalogue
from gpucf.store.keys import Namespace
from gpucf.store.link import Link


class CacheReader:
    def __init__(self, service: Service) -> None:
        self._namespace = Namespace.of(service.namespace)
        self._link = Link(service.address)

    def lists(
        self, kind: str, ids: Sequence[str], n: int, however_old: bool, **options: Any
    ) -> list[Ranking | None]:
        """None where a list would have to be computed."""
        query = ListQuery.of(kind=kind, ids=ids, n=n, **options)
        return [
            hit.ranking if hit and (however_old or hit.is_good) else None
            for hit in self._link.run(cache.read(self._namespace, query))
        ]

    def items(self, ids: Iterable[str]) -> list[Item]:
        return self._link.run(catalogue.read(self._namespace, list(ids)))

    def close(self) -> None:
        self._link.close()
