"""From a request's bytes to checked arguments."""

import reprlib
from codecs import BOM_UTF8
from collections.abc import Container
from typing import Any, TypeVar
from urllib.parse import parse_qsl, unquote

from pydantic import BaseModel, RootModel, ValidationError
from pydantic_core import from_json
from starlette.exceptions import HTTPException

from gpucf.errors import InvalidInput
from gpucf.validation import describe

ModelT = TypeVar("ModelT", bound=BaseModel)

_NOT_UTF8 = "the URL must be percent-encoded UTF-8"
_MOST_KEYS = 100


def path_segment(segment: str) -> str:
    try:
        return unquote(segment, errors="strict")
    except UnicodeDecodeError:
        raise HTTPException(400, _NOT_UTF8) from None


def query_fields(query_string: bytes, repeatable: Container[str]) -> dict[str, Any]:
    try:
        pairs = parse_qsl(query_string.decode(), keep_blank_values=True, errors="strict")
    except UnicodeDecodeError:
        raise HTTPException(400, _NOT_UTF8) from None
    fields: dict[str, Any] = {}
    for name, value in pairs:
        if name in repeatable:
            fields.setdefault(name, []).append(value)
        elif name in fields:
            raise InvalidInput(f"{name!r} is given more than once")
        else:
            fields[name] = value
    return fields


def parse_json(body: bytearray) -> object:
    """The parser refuses NaN, lone surrogates, endless digits and nesting past 200 levels."""
    try:
        return from_json(body.removeprefix(BOM_UTF8) or b"{}", allow_inf_nan=False)
    except ValueError as error:
        raise HTTPException(400, f"the body is not valid JSON: {error}") from None


def checked(model: type[ModelT], given: object) -> ModelT:
    # Pydantic would build an error for each unknown key.
    if isinstance(given, dict) and len(given) > _MOST_KEYS and not issubclass(model, RootModel):
        raise InvalidInput(f"expected a few arguments, not {len(given):,} keys")
    try:
        return model.model_validate(given)
    except ValidationError as error:
        problem = error.errors()[0]
        if problem["type"] == "model_type":
            raise InvalidInput(
                f"expected a JSON object, not {reprlib.repr(problem['input'])}"
            ) from None
        raise InvalidInput(describe(error)) from None
