"""The `gpucf` command. Its modules import heavy libraries only inside the commands.

A command is a plain function. Register it below with `add("Heading in the help", function)`.
"""

from gpucf.cli.application import add, app

__all__ = ["add", "app", "main"]


def main() -> None:
    app(prog_name="gpucf")
