"""All commands, under their headings in the help. Each is a plain function."""

from collections.abc import Callable, Iterator
from importlib import import_module

import typer

from gpucf.cli.application import add, new_app

# As MODULE.FUNCTION, or a module whose `commands()` makes one for each declared call.
_MENU = {
    "Run the service": "demo.demo processes.up processes.worker serve.serve",
    "Look after it": "tending.status doctor.doctor tending.recompute changing.configure",
    "Load and export": "loading.load loading.export",
    "Whole namespaces": (
        "backing_up.backup backing_up.restore backing_up.namespaces backing_up.drop_namespace"
    ),
    "Ask": "asking",
    "Change": "changing",
    "Measure quality": "quality.evaluate quality.tune",
}


def program(first_word: str | None = None) -> typer.Typer:
    """With only the command of that name, if there is one, since each takes time to load."""
    app = new_app()
    entries = [(heading, entry) for heading, line in _MENU.items() for entry in line.split()]
    name = str(first_word).replace("-", "_")
    named = [each for each in entries if each[1].endswith(f".{name}")]
    for heading, entry in named or [each for each in entries if "." not in each[1]]:
        for command in _commands(entry):
            if command.__name__.replace("_", "-") == first_word:
                add(app, heading, command)
                return app
    for heading, entry in entries:
        add(app, heading, *_commands(entry))
    return app


def _commands(entry: str) -> Iterator[Callable[..., None]]:
    name, _, function = entry.partition(".")
    module = import_module(f"gpucf.cli.{name}")
    yield from [getattr(module, function)] if function else module.commands()
