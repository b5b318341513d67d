"""Show the answers that are no ranked lists, and the two commands with options of their own."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import singledispatch
from itertools import islice
from typing import TYPE_CHECKING, Annotated, Any

import typer

from gpucf.calls import lookups
from gpucf.calls.declaring import Query
from gpucf.calls.documents import document
from gpucf.calls.overview import Overview
from gpucf.cli.declared import Declared
from gpucf.cli.options import Reader, option
from gpucf.cli.output import Output, Row, text_table, titles_of
from gpucf.cli.source import Answerer, Source
from gpucf.cli.summing_up import show_summary
from gpucf.cli.terminal import print_json, progress, say
from gpucf.errors import InvalidInput

if TYPE_CHECKING:
    from gpucf.engine.recommender import Recommender
    from gpucf.results import Explanation, History, Pair, Similarity

MOST_BLANKS = 100_000_000
_PAIRS_PER_BATCH = 100_000
_PREDICTION = {"user": "string", "item": "string", "value": "float64", "neighbours": "int64"}
_PREDICTION |= {"fallback": "string", "title": "string"}
_CONTRIBUTION = {"id": "string", "similarity": "float64", "rating": "float64"}
_CONTRIBUTION |= {
    "contribution": "float64",
    "title": "string",
    "source": "string",
    "reason": "string",
}
_HISTORY: dict[str, str | None] = {
    "user": "string",
    "item": "string",
    "value": "float64",
    "timestamp": None,
}
_HISTORY |= {"event": "string", "title": "string"}
_PAIR = {"a": "string", "b": "string", "score": "float64"}
_SIMILARITY = {"a": "string", "b": "string", "cosine": "float64", "degrees": "float64"}
_SIMILARITY |= {"overlap": "int64", "shrink": "float64"}


def predict(
    output: Output,
    source: Source,
    user: Annotated[str | None, typer.Argument(metavar="USER", help="A user id.")] = None,
    ids: Annotated[list[str] | None, typer.Argument(metavar="ITEM...", help="Item ids.")] = None,
    pairs_file: Annotated[
        str | None, option("For each user and item in this file.", "--pairs", metavar="FILE")
    ] = None,
    blanks: Annotated[
        bool, option("For each item that the user, or each user, has not rated.", "--all")
    ] = False,
) -> None:
    forms = (bool(ids), pairs_file is not None, blanks)
    if sum(forms) != 1 or (pairs_file is not None and user is not None):
        raise InvalidInput(
            "give a user and items, or --pairs FILE, or --all with or without a user"
        )
    if blanks:
        engine = source.engine()
        _show_predictions(engine, *_blanks(engine, user), output)
        return
    pairs = [(str(user), item) for item in ids] if ids else _pairs_in(str(pairs_file), source)
    with source.answerer(len(pairs)) as answerer:
        _show_predictions(answerer, pairs, len(pairs), output)


def explain(
    given: Annotated[dict[str, Any], Declared(lookups.Explain)],
    output: Output,
    source: Source,
    n: Annotated[int, option("How many to print as text.", "-n", "--n", metavar="N", min=1)] = 10,
) -> None:
    query = lookups.Explain.of(**given)
    user, item, about = query.user, query.item, query.about
    with source.answerer(recommends=query.recommends) as answerer, progress("computing"):
        found = answerer.explain(user, item, about)
        named = [part.id for part in found.contributions if part.source == "item"]
        titles = titles_of(answerer.items, named)
    rows = [
        (*part[:4], titles.get(part.id) if part.source == "item" else None, *part[4:])
        for part in found.contributions
    ]
    if output.is_table:
        output.rows(_CONTRIBUTION, [rows])
    elif output.as_json:
        parts = [dict(zip(_CONTRIBUTION, row, strict=True)) for row in rows]
        print_json({"user": user, "item": item, **found._asdict(), "contributions": parts})
    else:
        say(*_explanation(f"The {about} of item {item} for user {user}", found, rows, n))


@singledispatch
def show(query: Query, found: Any, answerer: Answerer, output: Output) -> None:
    """The answer's JSON, or that as rows."""
    if output.as_json and not output.is_table:
        print_json(document(found))
        return
    listed = document(found if isinstance(found, list) else [found])
    records = [each if isinstance(each, dict) else {"id": each} for each in listed]
    columns = dict.fromkeys(records[0]) if records else {"id": "string"}
    rows = [["|".join(v) if isinstance(v, tuple) else v for v in r.values()] for r in records]
    output.rows(columns, [rows])


show.register(Overview, show_summary)


@show.register(lookups.UserSimilarity | lookups.ItemSimilarity)
def _(query: Any, found: "Similarity", _: Any, output: Output) -> None:
    row = (query.a, query.b, found.cosine, found.degrees, found.overlap, found.shrink)
    if output.is_table:
        output.rows(_SIMILARITY, [[row]])
    elif output.as_json:
        print_json(dict(zip(_SIMILARITY, row, strict=True)))
    elif found.shrink:
        say(f"similarity {found.cosine:.6f} (shrink {found.shrink:g}), {found.overlap:,} in common")
    else:
        say(f"cosine {found.cosine:.6f}, {found.degrees:.2f} degrees, {found.overlap:,} in common")


@show.register(lookups.SimilarPairs)
def _(query: lookups.SimilarPairs, found: list["Pair"], answerer: Any, output: Output) -> None:
    if query.side == "user":
        output.rows(_PAIR, [found])
        return
    titles = titles_of(answerer.items, (id_ for pair in found for id_ in (pair.a, pair.b)))
    rows = [(*pair, titles.get(pair.a), titles.get(pair.b)) for pair in found]
    output.rows(_PAIR | {"title_a": "string", "title_b": "string"}, [rows])


@show.register(lookups.UserHistory)
def _(query: lookups.UserHistory, found: "History", answerer: Any, output: Output) -> None:
    if output.as_json and not output.is_table:
        print_json(document(found))
        return
    titles = titles_of(answerer.items, (row.item for row in found.interactions))
    output.rows(_HISTORY, [[(*row, titles.get(row.item)) for row in found.interactions]])
    if not output.is_table:
        say(f"{len(found.interactions):,} of {found.total:,} interactions")


def _pairs_in(path: str, source: Source) -> list[tuple[str, str]]:
    from gpucf.files import read_ratings

    reader = source.reader if source.ratings is None else Reader(encoding=source.reader.encoding)
    found = read_ratings(path, replace(reader.options(), keep_duplicates=True))
    return [(user, item) for user, item, _ in found.ratings]


def _blanks(engine: "Recommender", user: str | None) -> tuple[Iterator[tuple[str, str]], int]:
    """The pairs that have no rating, and at most how many they are."""
    import numpy as np

    ratings = engine.ratings()
    users = ratings.users if user is None else [user]
    count = len(users) * len(ratings.items) - (len(ratings) if user is None else 0)
    if count > MOST_BLANKS:
        raise InvalidInput(
            f"--all would predict {count:,} ratings, and the limit is {MOST_BLANKS:,}; "
            "name a user, or give --pairs FILE"
        )
    codes = {name: code for code, name in enumerate(ratings.users)}
    order = np.argsort(ratings.user_codes, kind="stable")
    starts = np.searchsorted(ratings.user_codes[order], np.arange(len(codes) + 1))

    def pairs() -> Iterator[tuple[str, str]]:
        for name in users:
            is_blank = np.ones(len(ratings.items), bool)
            if (code := codes.get(name)) is not None:
                is_blank[ratings.item_codes[order[starts[code] : starts[code + 1]]]] = False
            for item in np.flatnonzero(is_blank).tolist():
                yield name, ratings.items[item]

    return pairs(), count


def _show_predictions(
    answerer: Answerer, pairs: Iterable[tuple[str, str]], count: int, output: Output
) -> None:
    def batches() -> Iterator[Sequence[Row]]:
        left, done = iter(pairs), 0
        while (some := list(islice(left, _PAIRS_PER_BATCH))) or not done:
            titles = titles_of(answerer.items, (item for _, item in some))
            answered = zip(some, answerer.predict_many(some), strict=True)
            yield [(*pair, *prediction, titles.get(pair[1])) for pair, prediction in answered]
            done += _PAIRS_PER_BATCH
            report(done, count)

    with progress("predicting", beside_output=output.file in (None, "-")) as report:
        output.rows(_PREDICTION, batches())


def _explanation(subject: str, found: "Explanation", rows: Sequence[Row], n: int) -> list[str]:
    lines = [f"{subject} is {found.value:.4f}" + (f" ({found.fallback})" if found.fallback else "")]
    if rows:
        sources = "users and items" if found.source == "both" else found.source
        lines.append(f"It is {found.base:.4f} plus what these {sources} contribute:")
        shown = [(f"{row[5]} {row[0]}", *row[1:4], row[6]) for row in rows[:n]]
        lines += text_table(["from", "similarity", "rating", "contribution", "reason"], shown)
    if rest := found.contributions[n:]:
        lines.append(f"and {sum(part.contribution for part in rest):.4f} from {len(rest):,} more")
    return lines
