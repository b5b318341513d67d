"""The Typer app: how commands are registered, how arguments are read and how errors end."""

import dataclasses
import inspect
import io
import os
import re
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cache, wraps
from typing import Annotated, Any, NoReturn

import typer
from typer.core import TyperCommand, TyperGroup

from gpucf.cli.terminal import one_line
from gpucf.errors import GpucfError

_NEGATIVE_NUMBER = re.compile(r"-\.?\d")
# As a shell reports a program that SIGINT or SIGPIPE ended.
_INTERRUPTED, _PIPE_CLOSED = 130, 141


class Group(ABC):
    """Parameters that are made at run time. Its call turns their values into one."""

    __signature__: inspect.Signature

    @abstractmethod
    def __call__(self, **values: Any) -> Any: ...


def _fail(message: str, status: int = 1) -> NoReturn:
    print(f"gpucf: {one_line(message)}", file=sys.stderr)
    sys.exit(status)


class _Program(TyperGroup):
    def main(self, *arguments: Any, **options: Any) -> NoReturn:
        if isinstance(sys.stdout, io.TextIOWrapper):  # a title may not fit the locale's encoding
            sys.stdout.reconfigure(errors="backslashreplace")
        try:
            sys.exit(super().main(*arguments, **{**options, "standalone_mode": False}) or 0)
        except typer.TyperException as error:
            message = error.format_message().rstrip(".")
            if re.fullmatch(r"No such option: -[^-]", message):
                message += "; put -- before an id that starts with a dash"
            command = getattr(getattr(error, "ctx", None), "command_path", "gpucf")
            _fail(f"{message} (see `{command} --help`)", error.exit_code)
        except (GpucfError, OSError) as error:
            _fail(str(error))
        except MemoryError:
            _fail("out of memory")

    def invoke(self, ctx: Any) -> None:
        try:
            try:
                super().invoke(ctx)
            finally:
                sys.stdout.flush()
        except KeyboardInterrupt:
            _fail("interrupted", _INTERRUPTED)
        except BrokenPipeError:  # the reader has what it wanted, as with `| head`
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            sys.exit(_PIPE_CLOSED)


class _Command(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """Move the arguments behind `--`, so that a negative number is not taken for an option."""
        valued = {name for p in self.params if not getattr(p, "is_flag", False) for name in p.opts}
        options: list[str] = []
        arguments: list[str] = []
        words = iter(args)
        for word in words:
            if word == "--":
                arguments += words
            elif word == "-" or not word.startswith("-") or _NEGATIVE_NUMBER.match(word):
                arguments.append(word)
            elif word not in valued:
                options.append(word)
            elif (value := next(words, None)) is None:
                ctx.fail(f"Option {word} needs a value")
            else:
                options += (word, value)
        return super().parse_args(ctx, [*options, "--", *arguments])


def new_app() -> typer.Typer:
    app = typer.Typer(
        name="gpucf",
        cls=_Program,
        add_completion=False,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    app.callback(invoke_without_command=True)(_root)
    return app


def _root(
    context: typer.Context,
    version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
    """Exact, always-fresh collaborative filtering on GPU or CPU. Start with `gpucf demo`."""
    if version:
        from importlib import metadata

        print(f"gpucf {metadata.version('gpucf')}")
        raise typer.Exit
    if context.invoked_subcommand is None:
        print(context.get_help())


def add(app: typer.Typer, panel: str, *commands: Callable[..., None]) -> None:
    """Register commands under a heading of the help.

    A parameter whose type is a dataclass stands for that class's fields, as options, and one
    that is annotated with a `Group` for that group's.
    """
    for command in commands:
        name = command.__name__.replace("_", "-")
        app.command(name, cls=_Command, rich_help_panel=panel)(_flattened(command))


def _flattened(command: Callable[..., None]) -> Callable[..., None]:
    @wraps(command)
    def run(**values: Any) -> None:
        _call(command, values)

    run.__signature__ = inspect.Signature(_leaves(command))  # type: ignore[attr-defined]
    run.__annotations__ = {leaf.name: leaf.annotation for leaf in _leaves(command)}
    return run


@cache
def _leaves(owner: Callable[..., Any]) -> list[inspect.Parameter]:
    own, grouped = [], []
    for parameter in inspect.signature(owner).parameters.values():
        if group := _group_of(parameter):
            grouped += _leaves(group)
        else:
            own.append(parameter.replace(kind=parameter.KEYWORD_ONLY))
    return own + grouped


def _call(owner: Callable[..., Any], values: dict[str, Any]) -> Any:
    return owner(
        **{
            name: _call(group, values) if (group := _group_of(parameter)) else values[name]
            for name, parameter in inspect.signature(owner).parameters.items()
        }
    )


def _group_of(parameter: inspect.Parameter) -> Callable[..., Any] | None:
    kind = parameter.annotation
    if isinstance(declared := getattr(kind, "__metadata__", [None])[0], Group):
        return declared
    return kind if isinstance(kind, type) and dataclasses.is_dataclass(kind) else None
