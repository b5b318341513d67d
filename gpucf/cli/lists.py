"""The commands that answer with ranked lists."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import Annotated, Any

import typer

from gpucf.cli import rankings
from gpucf.cli.options import option
from gpucf.cli.output import Output
from gpucf.cli.rankings import Kind
from gpucf.cli.source import Source
from gpucf.cli.terminal import progress
from gpucf.errors import InvalidInput, NotFound
from gpucf.limits import MAX_ID_LENGTH

Users = Annotated[list[str] | None, typer.Argument(metavar="USER...", help="User ids.")]
Items = Annotated[list[str] | None, typer.Argument(metavar="ITEM...", help="Item ids.")]
Count = Annotated[int, option("How many.", "-n", "--n", metavar="N")]
Offset = Annotated[int, option("How many to skip first.", metavar="N")]
Everyone = Annotated[bool, option("For every id.", "--all")]
Least = Annotated[bool, option("From the most opposite.", "--least")]
Tags = Annotated[
    list[str] | None, option("Only items with this tag, or any of several.", "--tag", metavar="TAG")
]
IncludeSeen = Annotated[bool, option("Also items that were rated.", "--include-seen")]


@dataclass(frozen=True)
class Page:
    n: Count = 10
    offset: Offset = 0
    only: Annotated[list[str] | None, option("Only these ids.", metavar="ID,...")] = None
    exclude: Annotated[list[str] | None, option("Not these ids.", metavar="ID,...")] = None

    def options(self, **others: Any) -> dict[str, Any]:
        """Those that were given, as the vocabulary takes them."""
        own = {"offset": self.offset, "only": _ids(self.only), "exclude": _ids(self.exclude)}
        return {key: value for key, value in (own | others).items() if value}


@dataclass(frozen=True)
class Reach:
    everyone: Everyone = False
    fresh: Annotated[bool, option("Compute, even if a good list is cached.", "--fresh")] = False
    cached: Annotated[bool, option("The cached list, however old.", "--cached")] = False


def recommend(
    page: Page,
    reach: Reach,
    output: Output,
    source: Source,
    users: Users = None,
    tags: Tags = None,
    include_seen: IncludeSeen = False,
) -> None:
    """What users should see next. An unknown user gets popular items."""
    options = page.options(tags=tags, include_seen=include_seen)
    _answer(rankings.RECOMMEND, users, page.n, options, reach, source, output)


def recommend_for(
    page: Page,
    output: Output,
    source: Source,
    liked: Items = None,
    rated: Annotated[
        list[str] | None, option("An item with its rating.", metavar="ITEM=RATING")
    ] = None,
    tags: Tags = None,
    include_seen: IncludeSeen = False,
) -> None:
    """Recommend for a visitor who liked these items, the latest last, and store nothing."""
    history = [*(liked or ()), *map(_rated, rated or ())]
    if not history:
        raise InvalidInput("name at least one item, or give --rated ITEM=RATING")
    options = page.options(tags=tags, include_seen=include_seen)
    with source.answerer(recommends=True) as answerer:
        with progress("computing"):
            ranking = answerer.recommend_for(history, page.n, **options)
        rankings.show(answerer, rankings.FOR_HISTORY, [[(None, ranking)]], output, page.offset)


def recommend_again(
    page: Page,
    output: Output,
    source: Source,
    users: Users = None,
    tags: Tags = None,
    everyone: Everyone = False,
) -> None:
    """Users' own items, by how likely they are to be wanted again."""
    _answer(rankings.AGAIN, users, page.n, page.options(tags=tags), Reach(everyone), source, output)


def trending(page: Page, output: Output, source: Source, tags: Tags = None) -> None:
    """What is used most lately."""
    with source.answerer() as answerer:
        with progress("computing"):
            ranking = answerer.trending(page.n, **page.options(tags=tags))
        rankings.show(answerer, rankings.TRENDING, [[(None, ranking)]], output, page.offset)


def similar_users(
    page: Page,
    reach: Reach,
    output: Output,
    source: Source,
    users: Users = None,
    least: Least = False,
) -> None:
    """Who is like these users."""
    kind = _from_end(rankings.SIMILAR_USERS, least)
    _answer(kind, users, page.n, page.options(least=least), reach, source, output)


def similar_items(
    page: Page,
    reach: Reach,
    output: Output,
    source: Source,
    ids: Items = None,
    tags: Tags = None,
    least: Least = False,
) -> None:
    """What is like these items."""
    kind = _from_end(rankings.SIMILAR_ITEMS, least)
    _answer(kind, ids, page.n, page.options(tags=tags, least=least), reach, source, output)


def user_ratings(
    output: Output,
    source: Source,
    users: Users = None,
    n: Count = 10,
    offset: Offset = 0,
    everyone: Everyone = False,
) -> None:
    """What users rated, highest first."""
    options = Page(n, offset).options()
    _answer(rankings.USER_RATINGS, users, n, options, Reach(everyone), source, output)


def item_ratings(
    output: Output,
    source: Source,
    ids: Items = None,
    n: Count = 10,
    offset: Offset = 0,
    everyone: Everyone = False,
) -> None:
    """Who rated items, highest first."""
    options = Page(n, offset).options()
    _answer(rankings.ITEM_RATINGS, ids, n, options, Reach(everyone), source, output)


def _answer(
    kind: Kind,
    ids: Sequence[str] | None,
    n: int,
    options: dict[str, Any],
    reach: Reach,
    source: Source,
    output: Output,
) -> None:
    if bool(ids) == reach.everyone:
        raise InvalidInput(f"name one or more {kind.owner}s, or give --all")
    if reach.cached and (reach.fresh or reach.everyone or source.is_local):
        raise InvalidInput("--cached cannot go with --fresh, --all, --ratings or other settings")
    if reach.cached and options.keys() & {"least", "include_seen"}:
        raise InvalidInput("lists with --least or --include-seen are never cached")
    if not ids:
        rankings.show_all(source.engine(), kind, n, options, output)
        return
    offset = options.get("offset", 0)
    if kind.call_for_all and not (reach.fresh or source.is_local):
        from gpucf.cli.cached import CacheReader

        with closing(CacheReader(source.service)) as reader:
            found = reader.lists(kind.name, ids, n, reach.cached, **options)
            hits = [(id_, hit) for id_, hit in zip(ids, found, strict=True) if hit is not None]
            if len(hits) == len(ids):
                rankings.show(reader, kind, [hits], output, offset)
                return
        if reach.cached:
            raise NotFound(
                f"no list is cached for {kind.owner} {ids[found.index(None)]!r}; "
                "run `gpucf recompute`, or leave out --cached"
            )
    fresh = {"fresh": True} if reach.fresh else {}
    with source.answerer(len(ids), kind is rankings.RECOMMEND) as answerer:
        with progress("computing"):
            lists = rankings.lists_of(answerer, kind, ids, n, **options, **fresh)
        rankings.show(answerer, kind, [list(zip(ids, lists, strict=True))], output, offset)


def _from_end(kind: Kind, least: bool) -> Kind:
    return kind._replace(heading="Least similar to") if least else kind


def _ids(given: Sequence[str] | None) -> list[str]:
    """Commas part ids. A value also counts whole, since an id may hold a comma."""
    ids = []
    for value in given or ():
        is_list = "," in value
        if not is_list or len(value) <= MAX_ID_LENGTH:
            ids.append(value)
        if is_list:
            ids += filter(None, map(str.strip, value.split(",")))
    return ids


def _rated(entry: str) -> tuple[str, Any]:
    item, equals, rating = entry.rpartition("=")
    if not equals:
        raise InvalidInput(f"--rated takes ITEM=RATING, not {entry!r}")
    return item, rating
