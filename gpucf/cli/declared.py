"""A declared call's fields as a command's arguments and options."""

from collections.abc import Sequence
from inspect import Parameter, Signature
from typing import Annotated, Any, Literal, get_origin

import typer
from pydantic.fields import FieldInfo

from gpucf.calls.arguments import is_plural
from gpucf.calls.declaring import Call
from gpucf.cli.application import Group
from gpucf.cli.options import option
from gpucf.limits import MAX_ID_LENGTH

# Where the command line has a word of its own.
_FLAGS = {"n": ("-n", "--n"), "tags": ("--tag",)}
_FLAGS |= {"exclude_tags": ("--exclude-tags", "--exclude-tag")}
_METAVARS = {"n": "N", "offset": "N", "tags": "TAG", "timestamp": "TIME", "ids": "ITEM..."}
_METAVARS |= {"value": "RATING", "by": "AMOUNT", "items": "ITEM...", "boost": "TAG=FACTOR"}
_METAVARS |= {"all_tags": "TAG", "exclude_tags": "TAG", "max_per_tag": "N"}
_OPTIONAL_ARGUMENTS = ("amount", "by")
_WITH_COMMAS = ("only", "exclude")
_MARK = "_"  # after the name of an argument, which may also be that of an option: `items`


class Declared(Group):
    """As `Annotated[dict, Declared(call)]`, a parameter that gets the fields that were given."""

    def __init__(self, call: type[Call], without: Sequence[str] = ()) -> None:
        self._fields = {n: field for n, field in call.arguments().items() if n not in without}
        self.__signature__ = Signature([_parameter(*each) for each in self._fields.items()])

    def __call__(self, **values: Any) -> dict[str, Any]:
        values = {name.removesuffix(_MARK): value for name, value in values.items()}
        given = {n: v for n, v in values.items() if v not in (None, self._fields[n].default)}
        return {n: _parted(v) if n in _WITH_COMMAS else v for n, v in given.items()}


def _parameter(name: str, field: FieldInfo) -> Parameter:
    is_argument = field.is_required() or name in _OPTIONAL_ARGUMENTS
    kind: Any = field.annotation
    default = Parameter.empty if field.is_required() else field.default
    metavar = "ID,..." if name in _WITH_COMMAS else _METAVARS.get(name)
    if is_plural(field):
        kind, default = (list[str], default) if is_argument else (list[str] | None, None)
    elif kind not in (int, int | None, bool) and get_origin(kind) is not Literal:
        kind = str if is_argument else str | None  # the call itself reads the text
    flags = _FLAGS.get(name, [f"--{name.replace('_', '-')}"])
    parameter, about = name, f"{field.description}."
    if is_argument:
        parameter += _MARK
        source = typer.Argument(metavar=metavar or name.upper(), help=about)
    else:
        source = option(about, *flags, metavar=metavar)
    return Parameter(
        parameter, Parameter.KEYWORD_ONLY, default=default, annotation=Annotated[kind, source]
    )


def _parted(given: Sequence[str]) -> list[str]:
    """Commas part the values. With a comma in it, the whole counts too: an id may hold one."""
    ids = []
    for value in given:
        is_list = "," in value
        if not is_list or len(value) <= MAX_ID_LENGTH:
            ids.append(value)
        if is_list:
            ids += filter(None, map(str.strip, value.split(",")))
    return ids


def named_as(call: type[Call], command: Any) -> Any:
    command.__name__, command.__doc__ = call.name, call.summary()
    return command
