"""A model's item tables: when each is learned, and how far it may lag behind the data."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

from gpucf.data.blocks import give_back_memory
from gpucf.data.meaning import Meaning
from gpucf.engine.fit import Fit
from gpucf.engine.ids import Ids
from gpucf.engine.labelled import adopt_table, labelled_table
from gpucf.engine.matrix import Matrix
from gpucf.engine.methods import method_named
from gpucf.engine.orientation import resized
from gpucf.kernels.operands import Sparse
from gpucf.settings import Settings
from gpucf.writes import ItemTable

if TYPE_CHECKING:
    from gpucf.engine.methods.method import Method

_TABLE_SETTINGS = ("feedback", "scale", "events")


def basis_of(settings: Settings, meaning: Meaning) -> dict[str, Any]:
    """What an item table depends on, besides the interactions."""
    chosen = settings.chosen()
    return {key: chosen.get(key) for key in _TABLE_SETTINGS} | {
        "recommend": method_named(settings.recommend.method).table_settings(settings.recommend),
        "meaning": [*meaning[:2]],
    }


@dataclass
class Learned:
    by_name: dict[str, Sparse] = field(default_factory=dict)
    # The copies in a service get their tables from refits, and use older ones meanwhile.
    is_shared: bool = False
    lag: Literal["small", "large"] | None = None

    @property
    def size_bytes(self) -> int:
        return sum(table.size_bytes for table in self.by_name.values())

    def has(self, fit: Fit, name: str) -> bool:
        return name in self.by_name or _method(fit).learns_when_asked(fit, name)

    def table(self, fit: Fit, name: str) -> Sparse:
        if name not in self.by_name:
            self.by_name[name] = _method(fit).learn(fit, name)
            give_back_memory(fit.rating_count)
        size = fit.ids["item"].capacity
        self.by_name[name] = resized(self.by_name[name], size, size)
        return self.by_name[name]

    def are_awaited(self, fit: Fit, older_will_do: bool) -> bool:
        method, is_outgrown = _method(fit), self.lag == "large" and not older_will_do
        return self.is_shared and any(
            method.learns_when_asked(fit, name) and (is_outgrown or name not in self.by_name)
            for name in method.tables(fit)
        )

    def outdate(self, fit: Fit, is_small: bool, is_gradual: bool) -> None:
        """After a refit. On small data, even a copy in a service learns its own."""
        due = {name for name in self.by_name if _method(fit).learns_when_asked(fit, name)}
        if is_small or not self.is_shared:
            self.by_name = {name: t for name, t in self.by_name.items() if name not in due}
        elif due and self.lag != "large":
            self.lag = "small" if is_gradual else "large"

    def adopt(self, matrix: Matrix, tables: Mapping[str, ItemTable]) -> None:
        items = matrix.ids["item"]
        self.by_name = {name: adopt_table(matrix.backend, items, t) for name, t in tables.items()}

    def renumber(self, old_items: Ids, matrix: Matrix) -> None:
        self.adopt(matrix, {name: labelled_table(old_items, t) for name, t in self.by_name.items()})


def _method(fit: Fit) -> "Method":
    return method_named(fit.settings.recommend.method)
