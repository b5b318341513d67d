"""Whole data sets in and out: `load` and `export`."""

from typing import TYPE_CHECKING, Annotated, Literal

import typer

from gpucf.cli import rankings
from gpucf.cli.lists import Count
from gpucf.cli.options import AsJson, Changes, Reader, Service, option
from gpucf.cli.output import Output
from gpucf.cli.reading import items_in, ratings_in, understood
from gpucf.cli.source import Source
from gpucf.cli.terminal import print_json, progress, say
from gpucf.errors import InvalidInput

if TYPE_CHECKING:
    from gpucf.client import Client
    from gpucf.data.interactions import Interactions
    from gpucf.settings import Scale

_LISTS = {
    "similar-users": rankings.SIMILAR_USERS,
    "similar-items": rankings.SIMILAR_ITEMS,
    "recommendations": rankings.RECOMMEND,
}


def load(
    service: Service,
    changes: Changes,
    reader: Reader,
    path: Annotated[
        str | None, typer.Argument(metavar="FILE", help="Ratings; - is standard input.")
    ] = None,
    items: Annotated[str | None, option("Titles and tags.", metavar="FILE")] = None,
    replace: Annotated[bool, option("Swap all ratings for these.", "--replace")] = False,
    as_json: AsJson = False,
) -> None:
    """Add a file's ratings to the service, all or none. Needs no worker."""
    if path is None and (items is None or replace):
        raise InvalidInput("name a ratings file" + ("" if replace else ", or give --items FILE"))
    from gpucf.files.report import counted

    with service.client() as client:
        # Everything is read and checked before anything is written.
        stored = client.settings()
        settings = changes.applied_to(stored)
        described = [] if items is None else items_in(items, reader, path)
        lines, counts, version = [], {}, 0
        if path is not None:
            found = ratings_in(path, reader)
            ratings = found.ratings
            ratings.check_scale(settings.scale)
            with progress("sending the ratings"):
                lines = understood(found, settings)
                version = _store(client, ratings, replace, stored.scale, settings.scale)
            counts = {
                "ratings": len(ratings),
                "users": len(ratings.users),
                "items": len(ratings.items),
                "duplicates": found.duplicates,
                "skipped": found.skipped,
            }
        if changes:
            version = changes.store(client)
        if described:
            version = client.describe_items(described).version
            lines.append(f"read the titles and tags of {counted(len(described), 'item')}")
    if as_json:
        print_json({"version": version, **counts, "described": len(described), "report": lines})
    else:
        how = "replaced the ratings of" if replace else "loaded into"
        say(*lines, f"{how} the namespace {service.namespace!r} (version {version})")


def _store(
    client: "Client",
    ratings: "Interactions",
    replace: bool,
    old: "Scale | None",
    new: "Scale | None",
) -> int:
    """Settings change after the ratings are in, except a stored scale that would refuse them."""
    write = client.replace_all if replace else client.rate_many
    try:
        ratings.check_scale(old)
    except InvalidInput:
        client.configure(scale=new)
        try:
            return write(ratings).version
        except BaseException:
            client.configure(scale=old)
            raise
    return write(ratings).version


def export(
    what: Annotated[
        Literal["ratings", "similar-users", "similar-items", "recommendations"],
        typer.Argument(metavar="WHAT", help="What to write."),
    ],
    output: Output,
    source: Source,
    path: Annotated[
        str | None, typer.Argument(metavar="FILE", help="The same as --output FILE.")
    ] = None,
    n: Count = 10,
) -> None:
    """Write the ratings, or everyone's lists, as CSV, Parquet or JSON Lines. Needs no worker."""
    from gpucf.files import ratings_batches

    if path is not None and output.file is not None:
        raise InvalidInput("name the file once, with or without --output")
    output = Output(output.as_json, path or output.file or "-", output.file_format)
    engine = source.engine()
    if what in _LISTS:
        rankings.show_all(engine, _LISTS[what], n, {}, output)
    else:
        with progress("writing the ratings", beside_output=output.file == "-"):
            output.write(ratings_batches(engine.ratings()))
