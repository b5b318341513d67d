"""The commands that change the service's data. None needs a worker."""

import json
from collections.abc import Callable, Iterator
from typing import Annotated, Any

from gpucf.calls import changes as declared
from gpucf.calls.declaring import declared_in
from gpucf.cli.declared import Declared, named_as
from gpucf.cli.options import AsJson, Changes, Service
from gpucf.cli.terminal import print_json, say


def commands() -> Iterator[Callable[..., None]]:
    return (named_as(change, _command(change)) for change in declared_in(declared.Changes))


def _command(declaration: type[declared.Change]) -> Callable[..., None]:
    def command(
        given: Annotated[dict[str, Any], Declared(declaration)],
        service: Service,
        as_json: AsJson = False,
    ) -> None:
        change = declaration.of(**given)
        with service.client() as client:
            receipt = client._change(lambda: change)
        if as_json:
            print_json({"version": receipt.version, "job": receipt.job.id})
        else:
            say(f"{change.describe()} (version {receipt.version})", *receipt.report)

    return command


def configure(changes: Changes, service: Service, as_json: AsJson = False) -> None:
    """Print the settings. With --set or --settings, store those first."""
    with service.client() as client:
        if changes:
            client.configure(changes.in_order())
        settings = client.settings()
    values, chosen = settings.model_dump(mode="json"), dict(_dotted(settings.chosen()))
    if as_json:
        print_json(values)
        return
    for key, value in _dotted(values):
        text = value if isinstance(value, str) else json.dumps(value)
        say(f"{key} = {text}" + ("  (set)" if key in chosen else ""))


def _dotted(settings: dict[str, object]) -> list[tuple[str, object]]:
    entries: list[tuple[str, object]] = []
    for key, value in settings.items():
        if isinstance(value, dict) and value:
            entries += [(f"{key}.{name}", inner) for name, inner in value.items()]
        else:
            entries.append((key, value))
    return entries
