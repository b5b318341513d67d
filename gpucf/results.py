"""What queries and writes return."""

import math
from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cache
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Self, get_type_hints, overload

from gpucf.notebook import html_table

if TYPE_CHECKING:
    import numpy as np
    import pandas as pd
    import pyarrow as pa
    from numpy.typing import NDArray


Side = Literal["user", "item"]


class _WithExtras:
    """A named tuple with further attributes, which leave it short enough to unpack."""

    def with_extras(self, **extras: Any) -> Self:
        vars(self).update(extras)
        return self

    def __repr__(self) -> str:
        extras = "".join(f", {name}={value!r}" for name, value in vars(self).items())
        return f"{super().__repr__()[:-1]}{extras})"


@cache
def attributes(result: type) -> dict[str, Any]:
    """All that a result shows, with the types: its fields, its extras and its properties."""
    computed = {name: got.fget for name, got in vars(result).items() if isinstance(got, property)}
    return get_type_hints(result) | {n: get_type_hints(f)["return"] for n, f in computed.items()}


class _Entry(NamedTuple):
    id: str
    score: float
    popular: bool = False


class Entry(_WithExtras, _Entry):
    title: str | None = None  # in a list that was asked for with `titles=True`


@dataclass(slots=True, eq=False, repr=False)
class Ranking(Sequence[Entry]):
    """Entries, best first. Those from position `personal` on are popular items, scored 0."""

    ids: Sequence[str]
    scores: Sequence[float]
    personal: int
    version: int
    timestamp: float
    cached: bool = False
    titles: Sequence[str | None] | None = None

    @property
    def computed_at(self) -> datetime:
        return datetime.fromtimestamp(self.timestamp, UTC)

    def __len__(self) -> int:
        return len(self.ids)

    def __iter__(self) -> Iterator[Entry]:
        popular = (at >= self.personal for at in range(len(self)))
        entries = map(Entry, self.ids, self.scores, popular)
        if self.titles is None:
            return entries
        return (e.with_extras(title=t) for e, t in zip(entries, self.titles, strict=True))

    def __contains__(self, wanted: object) -> bool:
        """An entry, or just its id."""
        return wanted in (list(self) if isinstance(wanted, tuple) else self.ids)

    @overload
    def __getitem__(self, at: int) -> Entry: ...
    @overload
    def __getitem__(self, at: slice) -> list[Entry]: ...
    def __getitem__(self, at: int | slice) -> Entry | list[Entry]:
        if isinstance(at, slice):
            return list(self)[at]
        entry = Entry(self.ids[at], self.scores[at], at % len(self) >= self.personal)
        return entry if self.titles is None else entry.with_extras(title=self.titles[at])

    def __eq__(self, other: object) -> bool:
        """Equal entries make equal rankings, whenever they were computed."""
        return isinstance(other, Ranking | list) and list(self) == list(other)

    def __repr__(self) -> str:
        return f"Ranking({list(self)}, version={self.version}, cached={self.cached})"

    def _repr_html_(self) -> str:
        rows = ((rank, e.id, e.title, e.score, e.popular) for rank, e in enumerate(self, 1))
        caption = f"{len(self):,} entries at version {self.version}" + ", cached" * self.cached
        return html_table(caption, ("#", "id", "title", "score", "popular"), rows)

    def page(self, offset: int, n: int, without: Set[str] = frozenset()) -> "Ranking":
        """`n` entries from `offset` on, counted after dropping the ids in `without`."""
        kept: Sequence[int] = range(len(self))
        if without:
            kept = [at for at in kept if self.ids[at] not in without]
        kept = kept[offset : offset + n]
        ids, scores = [self.ids[at] for at in kept], [self.scores[at] for at in kept]
        personal = sum(at < self.personal for at in kept)
        titles = None if self.titles is None else [self.titles[at] for at in kept]
        return Ranking(ids, scores, personal, self.version, self.timestamp, self.cached, titles)


class Prediction(NamedTuple):
    value: float
    neighbours: int
    fallback: str | None = None


class _Similarity(NamedTuple):
    cosine: float
    overlap: int


class Similarity(_WithExtras, _Similarity):
    shrink: float = 0.0  # above 0, `cosine` is the score in lists, and less than the plain cosine

    @property
    def degrees(self) -> float:
        return math.degrees(math.acos(self.cosine))


class Pair(NamedTuple):
    a: str
    b: str
    score: float


class Contribution(NamedTuple):
    """A neighbour or a rated item, its similarity (or learned weight), and its share."""

    id: str
    similarity: float
    rating: float
    contribution: float
    source: Literal["user", "item"] = "user"
    reason: str | None = None  # for an item, such as "because you bought Tea"


class Explanation(NamedTuple):
    """`base` plus the contributions, largest first, add up to `value`."""

    value: float
    base: float
    source: Literal["users", "items", "both"]
    contributions: list[Contribution]
    fallback: str | None = None

    def _repr_html_(self) -> str:
        caption = f"{self.value:.4f} = {self.base:.4f} + these contributions"
        caption += f" ({self.fallback})" if self.fallback else ""
        return html_table(caption, Contribution._fields, self.contributions)


class Interaction(NamedTuple):
    user: str
    item: str
    value: float
    timestamp: datetime | None = None
    event: str | None = None  # None for a rating or a total


class History(NamedTuple):
    """A page of a user's interactions, newest first, and how many there are in all."""

    total: int
    interactions: list[Interaction]


class _NotGiven(tuple[str, ...]):
    def __reduce__(self) -> str:
        """It is told by identity, so copying or pickling an item must not make another."""
        return "TAGS_NOT_GIVEN"


TAGS_NOT_GIVEN = _NotGiven()  # equal to (), but describing an item with it keeps the item's tags


class _Item(NamedTuple):
    id: str
    title: str | None = None
    tags: tuple[str, ...] = TAGS_NOT_GIVEN


class Item(_WithExtras, _Item):
    hidden: bool = False


@dataclass(frozen=True)
class Receipt:
    version: int
    # How a file or a table was read, in lines for a person.
    report: tuple[str, ...] = field(default=(), kw_only=True, compare=False, repr=False)


class Choice(NamedTuple):
    """What `auto` chose, and the nDCG@10 of that and of the fixed values on the data's own past."""

    values: dict[str, Any]  # only those that differ from the fixed ones
    timed: bool  # whether the recent past was replayed, or random pairs were held out
    lists: int  # that it was judged on
    ndcg: float
    fixed_ndcg: float
    pairs: int  # in the data set then
    version: int
    # The baselines on the same lists. "Most used lately" needs times.
    most_rated_ndcg: float | None = None
    lately_ndcg: float | None = None
    margin: float | None = None  # half of the 95% interval of the lead over the better baseline

    def describe(self) -> str:
        if not self.lists:
            return "the fixed values; there was too little to choose by"
        past = "replaying the recent past" if self.timed else "holding out random pairs"
        evidence = f"on {self.lists:,} lists, by {past}"
        if not self.values:
            return f"the fixed values (nDCG@10 {self.ndcg:.4f} {evidence})"
        values = " ".join(f"{key}={value:g}" for key, value in self.values.items())
        return f"{values} (nDCG@10 {self.ndcg:.4f} against {self.fixed_ndcg:.4f} {evidence})"


class Generation(NamedTuple):
    """A published recompute."""

    version: int
    users: int
    items: int
    seconds: float


@dataclass(frozen=True, eq=False)
class RankingTable:
    """One list per id: row r holds `targets[indices[r]]`, and index -1 where it runs short."""

    ids: "NDArray[Any]"
    targets: "NDArray[Any]"
    indices: "NDArray[np.int32]"
    scores: "NDArray[np.float32]"
    personal: "NDArray[np.int32]"  # per row, the entries before the popular ones begin

    def __len__(self) -> int:
        return len(self.ids)

    def to_arrow(self, rows: slice = slice(None)) -> "pa.Table":
        """One line per entry of those rows: id, rank (from 1), target, score, popular."""
        import numpy as np
        import pyarrow as pa

        indices = self.indices[rows]
        row, rank = np.nonzero(indices >= 0)
        columns = {
            "id": pa.array(self.ids[rows], pa.large_string()).take(row),
            "rank": (rank + 1).astype(np.int32),
            "target": pa.array(self.targets, pa.large_string()).take(indices[row, rank]),
            "score": self.scores[rows][row, rank],
            "popular": rank >= self.personal[rows][row],
        }
        return pa.table(columns)

    def to_frame(self) -> "pd.DataFrame":
        """The same lines as a pandas data frame. Needs pandas."""
        return self.to_arrow().to_pandas()
