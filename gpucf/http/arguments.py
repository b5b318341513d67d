"""What each route takes. The client checks the meaning; these give the shape, for the spec too."""

from dataclasses import replace
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BeforeValidator,
    Field,
    RootModel,
    SkipValidation,
    WithJsonSchema,
    model_validator,
)
from pydantic_core import to_json

from gpucf.data.interactions import Interactions
from gpucf.data.meaning import RATINGS, Meaning
from gpucf.data.rows import as_rating, from_rows
from gpucf.limits import MAX_ID_LENGTH, MAX_N, MAX_RATING
from gpucf.queries import Batch, Count, Tags
from gpucf.validation import Checked, IdText

LONGEST_WAIT_S = 30
REPEATABLE = frozenset({"ids", "only", "exclude", "tags"})  # lists, in a query string

_MOST_KEYS = 100
_MOST_SETTINGS_BYTES = 1 << 13
_ID_SCHEMA = {"type": ["string", "integer"], "minLength": 1, "maxLength": MAX_ID_LENGTH}

Id = Annotated[IdText, WithJsonSchema(_ID_SCHEMA)]
Ids = Annotated[Batch, WithJsonSchema({"type": "array", "items": _ID_SCHEMA})]
Value = Annotated[float, Field(ge=-MAX_RATING, le=MAX_RATING), BeforeValidator(as_rating)]
Timestamp = SkipValidation[str | int | float | None]


class _Arguments(Checked, defer_build=False):
    @model_validator(mode="before")
    @classmethod
    def _has_few_keys(cls, given: object) -> object:
        """Pydantic would build an error for each unknown key."""
        if isinstance(given, dict) and len(given) > _MOST_KEYS:
            raise ValueError(f"expected a few arguments, not {len(given):,} keys")
        return given


class Nothing(_Arguments):
    pass


class User(_Arguments):
    user: Id


class Item(_Arguments):
    item: Id


class UserAndItem(Item, User):
    pass


class _Users(_Arguments):
    users: Ids


class _Items(_Arguments):
    items: Ids


class _Slice(_Arguments):
    n: Count = Field(10, description="How many entries")
    offset: int = Field(0, ge=0, lt=MAX_N, description="How many to skip first")


class _Filtered(_Slice):
    only: Ids | None = Field(None, description="List none but these ids")
    exclude: Ids = Field((), description="Leave out these ids")
    fresh: bool = Field(False, description="Compute, even if a good list is cached")


class _Tagged(_Filtered):
    tags: Tags = Field((), description="List only items with one of these tags")


class _Recommended(_Tagged):
    include_seen: bool = Field(False, description="Also list items that the user has rated")


class _Least(_Arguments):
    least: bool = Field(False, description="Rank from the most opposite")


class _History(_Arguments):
    history: list[SkipValidation[Id | tuple[Id, Value]]] | dict[str, SkipValidation[Value]] = Field(
        description="Items, [item, rating] pairs, or an object of ratings by item; latest last"
    )


class Recommend(_Recommended, User):
    pass


class RecommendAgain(_Tagged, User):
    pass


class Trending(_Tagged):
    pass


class RecommendMany(_Recommended, _Users):
    pass


class RecommendFor(_Recommended, _History):
    pass


class SimilarUsers(_Least, _Filtered, User):
    pass


class SimilarUsersMany(_Least, _Filtered, _Users):
    pass


class SimilarItems(_Least, _Tagged, Item):
    pass


class SimilarItemsMany(_Least, _Tagged, _Items):
    pass


class UserRatings(_Slice, User):
    pass


class ItemRatings(_Slice, Item):
    pass


class PredictMany(_Arguments):
    pairs: list[SkipValidation[tuple[Id, Id]]] = Field(description="[user, item] pairs")


class Compare(_Arguments):
    a: Id
    b: Id


class Pairs(_Least):
    n: Count = 10


class Explain(UserAndItem):
    about: Literal["score", "prediction"] = "score"


class ItemIds(_Arguments):
    ids: Ids


class Poll(_Arguments):
    id: str
    wait: float = Field(0, ge=0, le=LONGEST_WAIT_S, description="Seconds to wait for its end")


class _Timed(UserAndItem):
    timestamp: Timestamp = Field(None, description="ISO 8601, or a Unix time")


class Rating(_Timed):
    rating: Value


class RatingRow(_Timed):
    rating: Value = Field(1.0, description="Leave it out of every row for clicks")
    event: str | None = Field(None, description="Makes the row an event, and `rating` its amount")


class Event(_Timed):
    event: str = Field(description="Such as view or purchase")
    amount: Value = Field(1.0, description="A negative one takes away")


class Increment(_Timed):
    by: Value = Field(1.0, description="A negative amount takes away")


class Description(Item):
    title: str | None = None
    tags: Tags = ()


class When(_Arguments):
    every: float | str | None = Field(None, description="Seconds, or an interval such as 15m")
    cron: str | None = Field(None, description="Five cron fields or a name such as @daily, in UTC")


# The client takes text for a file's path, so these bodies must be lists or objects.


class Ratings(RootModel[list[SkipValidation[RatingRow]]]):
    def interactions(self) -> Interactions:
        """Counts go under `rating` here too, so that key declares nothing."""
        rows = from_rows(self.root)
        return replace(rows, meaning=Meaning()) if rows.meaning == RATINGS else rows


class Events(RootModel[list[SkipValidation[Event]]]):
    pass


class Increments(RootModel[list[Increment]]):
    root: list[Increment] = Field(fail_fast=True)


class Descriptions(RootModel[list[SkipValidation[Description]]]):
    pass


class Changes(RootModel[dict[str, Any]]):
    """Settings to change, nested or with dotted keys such as `predict.k`. null restores one."""

    @model_validator(mode="after")
    def _is_small(self) -> Self:
        if len(to_json(self.root)) > _MOST_SETTINGS_BYTES:
            raise ValueError(f"settings may take {_MOST_SETTINGS_BYTES:,} bytes at most")
        return self
