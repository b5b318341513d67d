"""The fields of a model of options as a command's options, each with a variable."""

from collections.abc import Sequence
from inspect import Parameter, Signature
from typing import Annotated, Any, Literal, get_origin

from pydantic import BaseModel

from gpucf.cli.application import Group
from gpucf.cli.options import option

_VARIABLES = {"name": "GPUCF_WORKER_NAME"}


class Configured(Group):
    """As `Annotated[dict, Configured(model)]`, a parameter that gets what was given."""

    def __init__(self, model: type[BaseModel], panel: str, without: Sequence[str] = ()) -> None:
        parameters = []
        for name, field in model.model_fields.items():
            if name in without:
                continue
            word = str(field.validation_alias or name)
            source = option(
                f"{field.description}.",
                f"--{word.replace('_', '-')}",
                panel=panel,
                envvar=_VARIABLES.get(word, f"GPUCF_{word.upper()}"),
                show_default=isinstance(field.default, str | int | float) and str(field.default),
            )
            is_typed = field.annotation in (int, float) or get_origin(field.annotation) is Literal
            kind: Any = field.annotation if is_typed else str  # the model itself reads the text
            annotation = Annotated[kind | None, source]
            parameters.append(
                Parameter(word, Parameter.KEYWORD_ONLY, default=None, annotation=annotation)
            )
        self.__signature__ = Signature(parameters)

    def __call__(self, **values: Any) -> dict[str, Any]:
        return {word: value for word, value in values.items() if value is not None}
