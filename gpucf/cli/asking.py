"""A command for each declared query."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from typing import Annotated, Any

import typer

from gpucf.calls.declaring import Query
from gpucf.calls.lookups import Explain, Predict
from gpucf.calls.queries import QUERIES
from gpucf.calls.rankings import ListQuery, RecommendFor
from gpucf.cli import pairs, showing
from gpucf.cli.declared import Declared, named_as
from gpucf.cli.options import option
from gpucf.cli.output import Output
from gpucf.cli.source import Source
from gpucf.cli.terminal import progress
from gpucf.errors import InvalidInput, NotFound

Command = Callable[..., None]
Given = dict[str, Any]
Cached = Annotated[bool, option("The cached list, however old.", "--cached")]

_ALWAYS_SET = ("titles",)


def commands() -> Iterator[Command]:
    """A command takes several ids, so batches need none of their own."""
    own: dict[type[Query], Command] = {
        RecommendFor: _recommend_for,
        Predict: pairs.predict,
        Explain: pairs.explain,
    }
    for name, query in QUERIES.items():
        if name.endswith("_many"):
            continue
        command = own.get(query) or (
            _for_lists(query) if issubclass(query, ListQuery) else _for_lookup(query)
        )
        yield named_as(query, command)


def _for_lookup(declaration: type[Query]) -> Command:
    def command(
        given: Annotated[Given, Declared(declaration)], output: Output, source: Source
    ) -> None:
        query = declaration.of(**given)
        with source.answerer(None if query.is_bulk else 1, query.recommends) as answerer:
            with progress("computing"):
                found = answerer._ask(query)
            pairs.show(query, found, answerer, output)

    return command


def _for_lists(declaration: type[ListQuery]) -> Command:
    owner = declaration.owner
    named = declaration.positional[:1] if owner else ()
    fields = Declared(declaration, without=(*named, *_ALWAYS_SET))
    takes_more = any(declaration.model_fields[n].is_required() for n in declaration.positional[1:])

    def of_nobody(
        given: Annotated[Given, fields], output: Output, source: Source, cached: Cached = False
    ) -> None:
        _answer(_titled(declaration, given), [], cached, source, output)

    def of_one(
        given: Annotated[Given, Declared(declaration, _ALWAYS_SET)], output: Output, source: Source
    ) -> None:
        query = _titled(declaration, given)
        _answer(query, query.ids, False, source, output)

    def of_each(
        given: Annotated[Given, fields],
        output: Output,
        source: Source,
        ids: Annotated[
            list[str] | None, typer.Argument(metavar=f"{owner}...".upper(), help=f"The {owner}s.")
        ] = None,
        everyone: Annotated[bool, option("For every id.", "--all")] = False,
        cached: Cached = False,
    ) -> None:
        if bool(ids) == everyone:
            raise InvalidInput(f"name one or more {owner}s, or give --all")
        query = _titled(declaration, given | {named[0]: ids[0] if ids else "any"})
        if ids:
            _answer(query, ids, cached, source, output)
        elif cached:
            raise InvalidInput("--cached cannot go with --all")
        else:
            showing.show_all(source.engine(), query, output)

    return of_nobody if owner is None else of_one if takes_more else of_each


def _recommend_for(
    given: Annotated[Given, Declared(RecommendFor, without=("history", *_ALWAYS_SET))],
    output: Output,
    source: Source,
    liked: Annotated[
        list[str] | None, typer.Argument(metavar="ITEM...", help="Liked items, the latest last.")
    ] = None,
    rated: Annotated[
        list[str] | None, option("An item with its rating.", metavar="ITEM=RATING")
    ] = None,
) -> None:
    history = [*(liked or ()), *map(_rated, rated or ())]
    if not history:
        raise InvalidInput("name at least one item, or give --rated ITEM=RATING")
    _answer(_titled(RecommendFor, given | {"history": history}), [], False, source, output)


def _titled(declaration: type[ListQuery], given: Given) -> ListQuery:
    return declaration.of(**given, **{"titles": True} if declaration.target == "item" else {})


def _answer(
    query: ListQuery, ids: Sequence[str], cached: bool, source: Source, output: Output
) -> None:
    """The query stands for the like of it for each of the ids."""
    is_fresh = getattr(query, "fresh", False)
    if cached and (is_fresh or source.is_local):
        raise InvalidInput("--cached cannot go with --fresh, --ratings or other settings")
    if cached and not query.is_cacheable:
        flags = " and ".join(f"--{name.replace('_', '-')}" for name in query.uncached_options)
        raise InvalidInput(f"{f'lists with {flags}' if flags else 'these lists'} are never cached")
    may_be_cached = query.is_cacheable and not (is_fresh or source.is_local)
    if may_be_cached and _shown_from_cache(query, ids, cached, source, output):
        return
    with source.answerer(len(ids), query.recommends) as answerer:
        with progress("computing"):
            lists = showing.lists_of(answerer, query, ids)
        showing.show(answerer.items, query, [lists], output)


def _shown_from_cache(
    query: ListQuery, ids: Sequence[str], however_old: bool, source: Source, output: Output
) -> bool:
    """Without the client, whose writing side loads NumPy and much else."""
    from gpucf.store import descriptions
    from gpucf.store.keys import Namespace
    from gpucf.store.link import Link
    from gpucf.store.unaided import cached_lists

    namespace, [batch] = Namespace.of(source.service.namespace), showing.queries_for(query, ids)
    with closing(Link(source.service.address)) as link:
        found = link.run(cached_lists(namespace, batch, however_old))
        hits = [(id_, hit) for id_, hit in zip(batch.ids, found, strict=True) if hit is not None]
        if len(hits) == len(found):
            showing.show(
                lambda ids: link.run(descriptions.read(namespace, ids)), query, [hits], output
            )
            return True
    if however_old:
        whose = f" for {query.owner} {ids[found.index(None)]!r}" if ids else ""
        raise NotFound(f"no list is cached{whose}; run `gpucf recompute`, or leave out --cached")
    return False


def _rated(entry: str) -> tuple[str, Any]:
    item, equals, rating = entry.rpartition("=")
    if not equals:
        raise InvalidInput(f"--rated takes ITEM=RATING, not {entry!r}")
    return item, rating
