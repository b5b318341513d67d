"""Compute the lists of some ids or of all, and show them."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from gpucf.cli.output import Describer, Output, Row, arrow_table, print_array, text_table, titles_of
from gpucf.cli.terminal import progress, say

if TYPE_CHECKING:
    import pyarrow as pa

    from gpucf.engine.recommender import Recommender
    from gpucf.results import Ranking

_ENTRIES_PER_BATCH = 200_000
_COLUMNS = {"id": "string", "rank": "int32", "target": "string", "score": "float32"}
_COLUMNS["popular"] = "bool"


class Kind(NamedTuple):
    """`name` is the call's name in the vocabulary."""

    name: str
    owner: str
    target: str
    heading: str
    score: str
    call_for_all: str | None = None


RECOMMEND = Kind("recommend", "user", "item", "Recommended for", "score", "all_recommendations")
FOR_HISTORY = Kind("recommend_for", "", "item", "Recommended for these items", "score")
AGAIN = Kind("recommend_again", "user", "item", "Again for", "score")
TRENDING = Kind("trending", "", "item", "Trending", "share")
SIMILAR_USERS = Kind("similar_users", "user", "user", "Similar to", "cosine", "all_similar_users")
SIMILAR_ITEMS = Kind("similar_items", "item", "item", "Similar to", "cosine", "all_similar_items")
USER_RATINGS = Kind("user_ratings", "user", "item", "Ratings by", "rating")
ITEM_RATINGS = Kind("item_ratings", "item", "user", "Ratings of", "rating")

Batch = Sequence[tuple[str | None, "Ranking"]]


def lists_of(asked: object, kind: Kind, ids: Sequence[str], n: int, **options: Any) -> list[Any]:
    if many := getattr(asked, f"{kind.name}_many", None):
        return list(many(ids, n, **options))
    return [getattr(asked, kind.name)(id_, n, **options) for id_ in ids]


def show_all(
    engine: "Recommender", kind: Kind, n: int, options: Mapping[str, Any], output: Output
) -> None:
    with progress("computing every list", beside_output=output.file in (None, "-")) as report:
        if output.is_table and kind.call_for_all and not options:
            output.write(_all_tables(engine, kind, n))
            return

        def batches() -> Iterator[Batch]:
            ids = getattr(engine.ratings(), f"{kind.owner}s")
            size = max(_ENTRIES_PER_BATCH // max(n + options.get("offset", 0), 1), 1)
            for start in range(0, max(len(ids), 1), size):
                report(start, len(ids))
                some = ids[start : start + size]
                yield list(zip(some, lists_of(engine, kind, some, n, **options), strict=True))

        show(engine, kind, batches(), output, options.get("offset", 0))


def show(
    answerer: Describer, kind: Kind, batches: Iterable[Batch], output: Output, offset: int = 0
) -> None:
    titled = (_Titled(answerer, kind, batch, offset) for batch in batches)
    if output.is_table:
        output.write(batch.table() for batch in titled)
    elif output.as_json:
        print_array(document for batch in titled for document in batch.documents())
    else:
        for number, lines in enumerate(text for batch in titled for text in batch.texts()):
            say(*(["", *lines] if number else lines))


class _Titled:
    def __init__(self, answerer: Describer, kind: Kind, batch: Batch, offset: int) -> None:
        self._kind, self._batch, self._first_rank = kind, batch, offset + 1
        owners = (id_ for id_, _ in batch if id_ and kind.owner == "item")
        targets = (id_ for _, ranking in batch if kind.target == "item" for id_ in ranking.ids)
        self._owner_titles, self._titles = titles_of(answerer, owners), titles_of(answerer, targets)

    def table(self) -> "pa.Table":
        columns = _COLUMNS | ({"title": "string"} if self._kind.target == "item" else {})
        rows = [(id_, *row) for id_, ranking in self._batch for row in self._rows(ranking)]
        return arrow_table(columns, rows)

    def documents(self) -> Iterator[dict[str, Any]]:
        for id_, ranking in self._batch:
            entries = [entry._asdict() for entry in ranking]
            if self._kind.target == "item":
                entries = [entry | {"title": self._titles.get(entry["id"])} for entry in entries]
            yield ({self._kind.owner: id_} if id_ else {}) | {
                "version": ranking.version,
                "computed_at": ranking.computed_at.isoformat(),
                "cached": ranking.cached,
                "entries": entries,
            }

    def texts(self) -> Iterator[list[str]]:
        kind = self._kind
        for id_, ranking in self._batch:
            heading = f"{kind.heading} {kind.owner} {id_}" if id_ else kind.heading
            if id_ in self._owner_titles:
                heading += f", {self._owner_titles[id_]}"
            if ranking.cached:
                heading += f" (cached at version {ranking.version})"
            rows = [
                (rank, target, score, title, "popular" if popular else None)
                for rank, target, score, popular, title in self._rows(ranking)
            ]
            lines = text_table(["#", kind.target, kind.score, "title", "note"], rows)
            yield [heading, *(lines or ["none"])]

    def _rows(self, ranking: "Ranking") -> Iterator[Row]:
        for rank, entry in enumerate(ranking, self._first_rank):
            yield rank, *entry, self._titles.get(entry.id)


def _all_tables(engine: "Recommender", kind: Kind, n: int) -> Iterator["pa.Table"]:
    """The same columns, with no Python object per entry."""
    import pyarrow as pa

    lists = getattr(engine, str(kind.call_for_all))(n)
    titles = None
    if kind.target == "item":
        titles = pa.array([item.title for item in engine.items(lists.targets)], pa.string())
    size = max(10 * _ENTRIES_PER_BATCH // n, 1)
    for start in range(0, max(len(lists), 1), size):
        rows = slice(start, start + size)
        table = lists.to_arrow(rows).cast(pa.schema(_COLUMNS))
        if titles is not None:
            indices = lists.indices[rows]
            table = table.append_column("title", titles.take(indices[indices >= 0]))
        yield table
