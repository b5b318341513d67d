"""The types of arguments: what a caller may give, how it is checked, and what a call holds."""

import reprlib
from collections.abc import Iterable, Mapping, Sequence, Set
from contextlib import suppress
from datetime import date
from typing import TYPE_CHECKING, Annotated, Any, Generic, TypeAlias, TypeVar, get_args, get_origin

from pydantic import BeforeValidator, Field, PlainValidator, SkipValidation, WithJsonSchema
from pydantic.fields import FieldInfo

from gpucf.errors import InvalidInput
from gpucf.limits import (
    MAX_BATCH,
    MAX_BOOST,
    MAX_ID_LENGTH,
    MAX_N,
    MAX_RATING,
    MAX_TAGS,
    MAX_TITLE_LENGTH,
)
from gpucf.validation import Id, as_id, as_ids, as_list, as_rating, as_text

GivenT = TypeVar("GivenT")
HeldT = TypeVar("HeldT")

EMPTY: Any = ()

if TYPE_CHECKING:

    class Converted(Generic[GivenT, HeldT]):
        """Tells a type checker that a field takes the first type and holds the second."""

        def __set__(self, call: object, value: GivenT) -> None: ...
        def __get__(self, call: object, owner: object) -> HeldT: ...

else:

    class Converted:
        def __class_getitem__(cls, types):
            return types[1]


def about(description: str, example: object = None) -> Any:
    """For the API's spec and the commands' help."""
    return Field(description=description, examples=None if example is None else [example])


def is_plural(field: FieldInfo) -> bool:
    """Whether it holds several values, so that a URL or a command line may repeat it."""
    kinds = (field.annotation, *get_args(field.annotation))
    return any(get_origin(kind) in (tuple, list, dict) for kind in kinds)


def _tags(given: object) -> tuple[str, ...]:
    tags = [given] if isinstance(given, str) else as_list(given, "tags")
    return tuple(as_id(tag, "tag") for tag in tags)


def _boost(given: object) -> tuple[tuple[str, float], ...]:
    """In the order of the tags, so that equal boosts are equal."""
    if isinstance(given, Mapping):
        given = given.items()
    entries = [given] if isinstance(given, str) else as_list(given, "tags with their factors")
    if len(entries) > MAX_TAGS:
        raise InvalidInput(f"a boost may hold {MAX_TAGS} tags at most")
    factors: dict[str, float] = {}
    for entry in entries:
        if isinstance(entry, str) and "=" not in entry:
            raise InvalidInput(f"a boost is TAG=FACTOR, not {reprlib.repr(entry)}")
        tag, factor = entry.rsplit("=", 1) if isinstance(entry, str) else _pair(entry)
        if (tag := as_id(tag, "tag")) in factors:
            raise InvalidInput(f"the tag {tag!r} is boosted more than once")
        factors[tag] = _factor(factor)
    return tuple(sorted(factors.items()))


def _factor(given: Any) -> float:
    with suppress(TypeError, ValueError, OverflowError):
        if 1 / MAX_BOOST <= (factor := float(given)) <= MAX_BOOST:
            return factor
    raise InvalidInput(
        f"a boost's factor is a number from {1 / MAX_BOOST:f} to {MAX_BOOST:,.0f}, "
        f"not {reprlib.repr(given)}; exclude_tags leaves items out"
    )


def _candidates(given: object) -> tuple[str, ...]:
    if len(listed := as_list(given, "ids")) > MAX_N:
        raise InvalidInput(f"{MAX_N:,} items at most can be ranked at once")
    return tuple(dict.fromkeys(as_ids(listed)))


def _pair(given: object) -> Sequence[Any]:
    fields = given if isinstance(given, tuple) else as_list(given, "two values")
    if len(fields) != 2 or isinstance(given, Mapping | Set):
        raise InvalidInput(f"expected a pair, not {reprlib.repr(given)}")
    return fields


def _batch(given: object, what: str) -> list[Any]:
    if len(listed := as_list(given, what)) > MAX_BATCH:
        raise InvalidInput(f"a query may hold {MAX_BATCH:,} {what} at most")
    return listed


def _pairs(given: object) -> list[tuple[str, str]]:
    pairs = map(_pair, _batch(given, "(user, item) pairs"))
    return [(as_id(user, "user id"), as_id(item, "item id")) for user, item in pairs]


def _history(given: object) -> dict[str, float | None]:
    if hasattr(given, "iloc"):  # a Series could hold items, or ratings by item
        raise InvalidInput("a history is a list of items or a dict of ratings; convert it first")
    rated: dict[str, float | None] = {}
    for entry in _batch(given.items() if isinstance(given, Mapping) else given, "items"):
        item, rating = _pair(entry) if isinstance(entry, tuple | list) else (entry, None)
        rated.pop(item := as_id(item, "item id"), None)  # one that comes again takes a later place
        rated[item] = None if rating is None else as_rating(rating)
    return rated


_ID = {"type": ["string", "integer"], "minLength": 1, "maxLength": MAX_ID_LENGTH}
_RATING = {"type": "number", "minimum": -MAX_RATING, "maximum": MAX_RATING}
_FACTOR = {"type": "number", "minimum": 1 / MAX_BOOST, "maximum": MAX_BOOST}


def _array(items: object) -> dict[str, object]:
    return {"type": "array", "items": items}


def _two(first: object, second: object) -> dict[str, object]:
    return {"type": "array", "prefixItems": [first, second], "minItems": 2, "maxItems": 2}


User: TypeAlias = Annotated[
    Converted[Id, str],
    BeforeValidator(lambda given: as_id(given, "user id")),
    WithJsonSchema(_ID),
    about("A user id", "1"),
]
Item: TypeAlias = Annotated[
    Converted[Id, str],
    BeforeValidator(lambda given: as_id(given, "item id")),
    WithJsonSchema(_ID),
    about("An item id", "260"),
]
Ids: TypeAlias = Annotated[
    Converted[Iterable[Id], tuple[str, ...]],
    BeforeValidator(lambda given: as_ids(_batch(given, "ids"))),
    WithJsonSchema(_array(_ID)),
]
IdsOrAll: TypeAlias = Annotated[
    Converted[Iterable[Id] | None, tuple[str, ...] | None],
    BeforeValidator(lambda given: None if given is None else as_ids(_batch(given, "ids"))),
    WithJsonSchema(_array(_ID)),
]
Users: TypeAlias = Annotated[Ids, about("User ids", ["1", "2"])]
Items: TypeAlias = Annotated[Ids, about("Item ids", ["260", "1196"])]
Candidates: TypeAlias = Annotated[
    Converted[Iterable[Id], tuple[str, ...]],
    BeforeValidator(_candidates),
    WithJsonSchema(_array(_ID)),
    about("Item ids", ["260", "1196"]),
]
Boost: TypeAlias = Annotated[
    Converted[Mapping[str, float], tuple[tuple[str, float], ...]],
    BeforeValidator(_boost),
    WithJsonSchema(
        {"anyOf": [{"type": "object", "additionalProperties": _FACTOR}, _array({"type": "string"})]}
    ),
    about("Multiply the scores of the items with a tag, given as TAG=FACTOR"),
]
Tags: TypeAlias = Annotated[
    Converted[str | Iterable[str], tuple[str, ...]],
    Field(max_length=MAX_TAGS),
    BeforeValidator(_tags),
]
Words: TypeAlias = Annotated[
    Converted[Id, str],
    Field(max_length=MAX_TITLE_LENGTH),
    BeforeValidator(
        lambda given: as_text(given, "text") if isinstance(given, str) else as_id(given)
    ),
    about("Words, or parts of words", "toy story"),
]
Count: TypeAlias = Annotated[int, Field(ge=1, le=MAX_N), about("How many")]
Offset: TypeAlias = Annotated[int, Field(ge=0), about("How many to skip first")]
Value: TypeAlias = Annotated[float, BeforeValidator(as_rating), WithJsonSchema(_RATING)]
When: TypeAlias = Annotated[
    date | str | float | None,
    SkipValidation,  # as with the rows of a batch, it is read when the write is built
    WithJsonSchema({"type": ["string", "number", "null"]}),
    about("When it happened, if not now: ISO 8601 or a Unix time", "2027-01-04T12:00:00Z"),
]
Pairs: TypeAlias = Annotated[
    Converted[Iterable[Sequence[Id]], list[tuple[str, str]]],
    PlainValidator(_pairs),
    WithJsonSchema(_array(_two(_ID, _ID))),
    about("[user, item] pairs", [["1", "260"]]),
]
History: TypeAlias = Annotated[
    Converted[Mapping[Any, float] | Iterable[Id | tuple[Id, float]], dict[str, float | None]],
    PlainValidator(_history),
    WithJsonSchema(
        {
            "anyOf": [
                _array({"anyOf": [_ID, _two(_ID, _RATING)]}),
                {"type": "object", "additionalProperties": _RATING},
            ]
        }
    ),
    about("Items, [item, rating] pairs or ratings by item; the latest last", ["260", "1196"]),
]
