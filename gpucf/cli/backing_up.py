"""Whole namespaces: `backup`, `restore`, `namespaces` and `drop-namespace`. None needs a worker."""

import io
import sys
from typing import Annotated

import typer

from gpucf.cli.options import AsJson, Server, Service, option
from gpucf.cli.terminal import note, print_json, progress, say
from gpucf.errors import InvalidInput, UnknownNamespace


def backup(
    path: Annotated[str, typer.Argument(metavar="FILE", help="Where to; - is standard output.")],
    service: Service,
    as_json: AsJson = False,
) -> None:
    """Write the whole namespace to a file that only you can read."""
    is_piped = path in ("-", "/dev/stdout")
    if is_piped and (as_json or sys.stdout.isatty()):
        raise InvalidInput(
            "a backup to standard output needs a pipe or a file there, and no --json"
        )
    with service.client() as client, progress("backing up"):
        receipt = client.save(path)
    if as_json:
        print_json({"output": path, "version": receipt.version, "report": receipt.report})
    else:
        done = f"backed up the namespace {service.namespace!r} (version {receipt.version})"
        (note if is_piped else say)(*receipt.report, done)


def restore(
    path: Annotated[str, typer.Argument(metavar="FILE", help="A backup; - is standard input.")],
    service: Service,
    replace: Annotated[bool, option("Also over what the namespace holds.", "--replace")] = False,
    as_json: AsJson = False,
) -> None:
    """Make the namespace what a backup or a saved model holds, in one write."""
    file = io.BytesIO(sys.stdin.buffer.read()) if path == "-" else path
    with service.client() as client, progress("restoring"):
        receipt = client.restore(file, replace=replace)
    if as_json:
        print_json({"version": receipt.version, "job": receipt.job.id, "report": receipt.report})
    else:
        done = f"restored the namespace {service.namespace!r} (version {receipt.version})"
        say(*receipt.report, done, "no lists are cached until `gpucf recompute`")


def namespaces(server: Server, as_json: AsJson = False) -> None:
    """List the namespaces that were written to."""
    with Service(server.url, server.data_dir).client() as client:
        names = client.namespaces()
    if as_json:
        print_json(names)
    elif names:
        say(*names)


def drop_namespace(
    name: Annotated[str, typer.Argument(metavar="NAME", help="It never has a default.")],
    server: Server,
    as_json: AsJson = False,
) -> None:
    """Remove a namespace for good, with its schedule, its jobs and their results."""
    with Service(server.url, server.data_dir, name).client() as client, progress("dropping"):
        before = client.status()
        client.drop_namespace()  # in any case, since that also finishes an interrupted drop
    if not (before.version or before.schedule):
        raise UnknownNamespace(f"there is no namespace {name!r}; `gpucf namespaces` lists them")
    if as_json:
        print_json(before.model_dump(include={"namespace", "version", "ratings", "users", "items"}))
    else:
        say(f"dropped the namespace {name!r} (version {before.version}): {before.describe_size()}")
