"""Compute the lists of some ids or of all, and show them."""

from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, cast

from gpucf.calls.documents import document
from gpucf.calls.queries import QUERIES, Asker
from gpucf.calls.rankings import ListQuery
from gpucf.cli.output import Describe, Output, Row, arrow_table, print_array, text_table, titles_of
from gpucf.cli.terminal import progress, say
from gpucf.results import Side

if TYPE_CHECKING:
    import pyarrow as pa

    from gpucf.engine.recommender import Recommender
    from gpucf.results import Ranking

_ENTRIES_PER_BATCH = 200_000
_COLUMNS = {"id": "string", "rank": "int32", "target": "string", "score": "float32"}
_COLUMNS["popular"] = "bool"
_WHOLE_TABLES = {
    "recommend": "all_recommendations",
    "similar_users": "all_similar_users",
    "similar_items": "all_similar_items",
}

Batch = Sequence[tuple[str, "Ranking"]]  # each list with whose it is


def queries_for(query: ListQuery, ids: Sequence[str]) -> list[Any]:
    """The like of a query for those ids, as one batch if it has that form."""
    if not ids or list(ids) == list(query.ids):
        return [query]
    subject = query.positional[0]
    given = {name: getattr(query, name) for name in query.model_fields_set - {subject}}
    if many := QUERIES.get(f"{query.name}_many"):
        return [many.given((ids,), given)]
    return [query.given((id_,), given) for id_ in ids]


def lists_of(answerer: Asker[Any], query: ListQuery, ids: Sequence[str]) -> Batch:
    lists: list[tuple[str, Ranking]] = []
    for each in queries_for(query, ids):
        found: Any = answerer._ask(each)
        lists += zip(each.ids, found if each.is_batch else [found], strict=True)
    return lists


def show_all(engine: "Recommender", query: ListQuery, output: Output) -> None:
    with progress("computing every list", beside_output=output.file in (None, "-")) as report:
        if output.is_table and query.name in _WHOLE_TABLES and not (query.options or query.offset):
            output.write(_all_tables(engine, query))
            return

        def batches() -> Iterator[Batch]:
            ids = engine._owners(cast(Side, query.owner))
            size = max(_ENTRIES_PER_BATCH // query.depth, 1)
            for start in range(0, max(len(ids), 1), size):
                report(start, len(ids))
                yield lists_of(engine, query, ids[start : start + size]) if ids else []

        show(engine.items, query, batches(), output)


def show(describe: Describe, query: ListQuery, batches: Iterable[Batch], output: Output) -> None:
    if output.is_table:
        output.write(_table(query, batch) for batch in batches)
    elif output.as_json:
        print_array(
            ({query.owner: id_} if query.owner else {}) | document(ranking)
            for batch in batches
            for id_, ranking in batch
        )
    else:
        texts = (text for batch in batches for text in _texts(describe, query, batch))
        for number, lines in enumerate(texts):
            say(*(["", *lines] if number else lines))


def _rows(query: ListQuery, ranking: "Ranking") -> Iterator[Row]:
    for rank, entry in enumerate(ranking, query.offset + 1):
        yield rank, *entry, entry.title


def _table(query: ListQuery, batch: Batch) -> "pa.Table":
    columns = _COLUMNS | ({"title": "string"} if query.target == "item" else {})
    rows = [(id_ or None, *row) for id_, ranking in batch for row in _rows(query, ranking)]
    return arrow_table(columns, rows)


def _texts(describe: Describe, query: ListQuery, batch: Batch) -> Iterator[list[str]]:
    titles = titles_of(describe, (id_ for id_, _ in batch if query.owner == "item"))
    for id_, ranking in batch:
        heading = "Least similar to" if "least" in query.options else query.heading
        if query.owner:
            heading += f" {query.owner} {id_}" + (f", {titles[id_]}" if id_ in titles else "")
        if ranking.cached:
            heading += f" (cached at version {ranking.version})"
        rows = [
            (rank, target, score, title, "popular" if popular else None)
            for rank, target, score, popular, title in _rows(query, ranking)
        ]
        lines = text_table(["#", query.target, query.score_label, "title", "note"], rows)
        yield [heading, *(lines or ["none"])]


def _all_tables(engine: "Recommender", query: ListQuery) -> Iterator["pa.Table"]:
    """The same columns, with no Python object per entry."""
    import pyarrow as pa

    lists = getattr(engine, _WHOLE_TABLES[query.name])(query.n)
    titles = None
    if query.target == "item":
        known = titles_of(engine.items, lists.targets)
        titles = pa.array(map(known.get, lists.targets), pa.string())
    size = max(10 * _ENTRIES_PER_BATCH // query.n, 1)
    for start in range(0, max(len(lists), 1), size):
        rows = slice(start, start + size)
        table = lists.to_arrow(rows).cast(pa.schema(_COLUMNS))
        if titles is not None:
            indices = lists.indices[rows]
            table = table.append_column("title", titles.take(indices[indices >= 0]))
        yield table
