"""Whole data sets in and out: `load` and `export`."""

from typing import Annotated, Literal

import typer

from gpucf.calls import rankings
from gpucf.cli import showing
from gpucf.cli.options import AsJson, Changes, ReaderWithItems, Service, option
from gpucf.cli.output import Output
from gpucf.cli.reading import items_in, on_the_scale, ratings_in
from gpucf.cli.source import Source
from gpucf.cli.terminal import print_json, progress, say
from gpucf.errors import InvalidInput

_LISTS: dict[str, type[rankings.ListQuery]] = {
    "similar-users": rankings.SimilarUsers,
    "similar-items": rankings.SimilarItems,
    "recommendations": rankings.Recommend,
}


def load(
    service: Service,
    changes: Changes,
    reader: ReaderWithItems,
    path: Annotated[
        str | None, typer.Argument(metavar="FILE", help="Ratings or events; - is standard input.")
    ] = None,
    items: Annotated[str | None, option("Titles and tags.", metavar="FILE")] = None,
    replace: Annotated[bool, option("Swap all ratings for these.", "--replace")] = False,
    as_json: AsJson = False,
) -> None:
    """Add a file's ratings or events, titles and settings in one write. Needs no worker."""
    if path is None and (items is None or replace):
        raise InvalidInput("name a ratings file" + ("" if replace else ", or give --items FILE"))
    from gpucf.files.report import counted

    with service.client() as client:
        settings = changes.applied_to(client.settings())  # fail before the files are read
        described = [] if items is None else items_in(items, reader, path)
        if path is None:
            receipt = client.describe_items(described, settings=changes.in_order())
            lines, counts, titled = [], {}, set[str]()
        else:
            found = ratings_in(path, reader)
            ratings, write = found.ratings, client.replace_all if replace else client.rate_many
            with progress("sending the ratings"):
                receipt = write(found, items=described, settings=changes.in_order())
                lines = [*receipt.report, *on_the_scale(ratings, settings, client.status())]
            counts = {
                "ratings": len(ratings),
                "users": len(ratings.users),
                "items": len(ratings.items),
                "duplicates": found.duplicates,
                "skipped": found.skipped,
            }
            titled = set(found.titles)
    version, titled = receipt.version, titled | {item.id for item in described}
    if described:
        lines.append(f"read the titles and tags of {counted(len(described), 'item')}")
    if as_json:
        print_json({"version": version, **counts, "described": len(titled), "report": lines})
    else:
        how = "replaced the ratings of" if replace else "loaded into"
        say(*lines, f"{how} the namespace {service.namespace!r} (version {version})")


def export(
    what: Annotated[
        Literal["ratings", "items", "similar-users", "similar-items", "recommendations"],
        typer.Argument(metavar="WHAT", help="What to write."),
    ],
    output: Output,
    source: Source,
    path: Annotated[
        str | None, typer.Argument(metavar="FILE", help="The same as --output FILE.")
    ] = None,
    n: Annotated[int, option("How many in each list.", "-n", "--n", metavar="N")] = 10,
    user: Annotated[
        str | None, option("Only this user's ratings.", "--user", metavar="USER")
    ] = None,
) -> None:
    """Write all ratings and events, all items or everyone's lists to a file. Needs no worker."""
    from gpucf.files import items_table, ratings_batches

    if user is not None and what != "ratings":
        raise InvalidInput("--user goes with `export ratings`")
    if path is not None and output.file is not None:
        raise InvalidInput("name the file once, with or without --output")
    output = Output(output.as_json, path or output.file or "-", output.file_format)
    engine = source.engine()
    if what in _LISTS:
        showing.show_all(engine, _LISTS[what].given(("any", n), {}), output)
    elif what == "items":
        output.write([items_table(engine.all_items())])
    else:
        with progress("writing the ratings", beside_output=output.file == "-"):
            output.write(ratings_batches(engine.interactions(user)))
