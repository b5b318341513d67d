"""The checks that every entry point shares: ids, ratings, and models with one-line errors."""

import re
import reprlib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import timedelta
from decimal import Decimal
from numbers import Integral, Real
from typing import Annotated, Any, Self
from uuid import UUID

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError

from gpucf.errors import InvalidInput
from gpucf.limits import MAX_ID_LENGTH, MAX_RATING

Id = str | int | UUID

# Packed lists join ids with this character, so no id may hold it.
SEPARATOR = "\0"

VALUE_WORDS = {"like": 1.0, "dislike": -1.0, "true": 1.0, "false": 0.0}

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400}
_INTERVAL_PART = r"(\d+(?:\.\d+)?)\s*([smhd])\s*"


def as_id(value: object, what: str = "id") -> str:
    """The id as text. The integer 7 and "7" are one id."""
    if not isinstance(value, str | UUID):
        if not isinstance(value, Integral) or isinstance(value, bool):
            raise InvalidInput(f"{what} must be text or an integer, not {reprlib.repr(value)}")
        if abs(int(value)).bit_length() > 4 * MAX_ID_LENGTH:  # str() refuses huge integers
            raise InvalidInput(f"{what} is longer than {MAX_ID_LENGTH} characters")
    text = str.__str__(value) if isinstance(value, str) else str(value)
    if not text or text.isspace():
        raise InvalidInput(f"{what} is empty")
    if len(text) > MAX_ID_LENGTH:
        raise InvalidInput(f"{what} {reprlib.repr(text)} is longer than {MAX_ID_LENGTH} characters")
    return as_text(text, what)


def as_text(text: str, what: str) -> str:
    """Refuse what cannot be stored as UTF-8 between separators."""
    if SEPARATOR in text:
        raise InvalidInput(f"{what} {reprlib.repr(text)} holds a NUL character")
    if not text.isascii():
        try:
            text.encode()
        except UnicodeEncodeError:
            raise InvalidInput(f"{what} {reprlib.repr(text)} is not valid Unicode") from None
    return text


def as_rating(value: Any) -> float:
    if isinstance(value, str) and (word := value.strip().lower()) in VALUE_WORDS:
        return VALUE_WORDS[word]
    try:
        is_numpy_bool = type(value).__name__ == "bool"  # which is no Real
        if not (isinstance(value, float | int | Real | Decimal | str) or is_numpy_bool):
            raise TypeError
        rating = float(value)
    except (TypeError, ValueError, OverflowError):
        raise InvalidInput(f"rating {reprlib.repr(value)} is not a number") from None
    if not abs(rating) <= MAX_RATING:
        raise InvalidInput(f"rating {rating} is not a finite number within ±{MAX_RATING:g}")
    return rating


def as_list(values: object, what: str) -> list[Any]:
    """Text is iterable too, but "42" never means the ids "4" and "2"."""
    if hasattr(values, "columns"):  # iterating would give a table's columns
        raise InvalidInput(f"expected a list of {what}, not a table")
    if not isinstance(values, str | bytes) and isinstance(values, Iterable):
        with suppress(TypeError):  # an array of no dimensions only claims to be iterable
            values = iter(values)
        if isinstance(values, Iterator):
            return list(values)
    raise InvalidInput(f"expected a list of {what}, not {reprlib.repr(values)}")


def as_seconds(interval: str | timedelta) -> float:
    """Raises ValueError, for a model's validator to report."""
    if isinstance(interval, timedelta):
        return interval.total_seconds()
    if len(interval) > 100 or not re.fullmatch(f"(?:{_INTERVAL_PART})+", interval.strip()):
        raise ValueError(f"expected an interval such as 90s, 15m, 1h30m or 1d, not {interval!r}")
    return sum(float(n) * _SECONDS[unit] for n, unit in re.findall(_INTERVAL_PART, interval))


def as_ids(values: object) -> tuple[str, ...]:
    return tuple(map(as_id, as_list(values, "ids")))


IdText = Annotated[str, BeforeValidator(lambda value: as_id(value))]


class Checked(BaseModel):
    """An immutable model that rejects unknown keys."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    @classmethod
    def of(cls, /, **fields: Any) -> Self:
        """Validate, raising InvalidInput where pydantic would raise its own error."""
        try:
            return cls(**fields)
        except ValidationError as error:
            raise InvalidInput(describe(error)) from None


def describe(error: ValidationError) -> str:
    """The first problem, on one line. A misspelt key says more than the one it left missing."""
    problems = error.errors(include_url=False)
    problem = min(problems, key=lambda found: found["type"] != "extra_forbidden")
    place = ".".join(map(str, problem["loc"]))
    if problem["type"] == "extra_forbidden":
        return f"unknown key {place!r}"
    if problem["type"] == "missing":
        return f"{place} is missing"
    if problem["type"] == "value_error":
        cause = str(problem["ctx"]["error"])
    else:
        cause = f"{problem['msg']} (got {reprlib.repr(problem['input'])})"
    return f"{place}: {cause}" if place and not cause.startswith(f"{place} ") else cause
