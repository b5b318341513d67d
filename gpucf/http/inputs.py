"""What the routes take that no declaration covers: rows in bulk, jobs and upkeep."""

from dataclasses import replace
from typing import Annotated, Any, Self

from pydantic import Field, RootModel, SkipValidation, model_validator
from pydantic_core import to_json

from gpucf.calls.arguments import EMPTY, Item, Tags, User, Value, When, about
from gpucf.calls.changes import Increment, Record
from gpucf.data.interactions import Interactions
from gpucf.data.meaning import RATINGS, Meaning
from gpucf.data.rows import from_rows
from gpucf.validation import Checked

LONGEST_WAIT_S = 30

_MOST_SETTINGS_BYTES = 1 << 13


class Nothing(Checked):
    pass


class Poll(Checked):
    id: str
    wait: float = Field(0, ge=0, le=LONGEST_WAIT_S, description="Seconds to wait for its end")


class Restoring(Checked):
    replace: bool = Field(False, description="Also over what the namespace holds")


class RatingRow(Checked):
    user: User
    item: Item
    rating: Annotated[Value, about("Leave it out of every row for clicks", 4.5)] = 1.0
    timestamp: When = None
    event: str | None = Field(None, description="Makes the row an event, and `rating` its amount")


class Description(Checked):
    item: Item
    title: Annotated[str | None, about("Leave it out to keep the stored one")] = None
    tags: Annotated[Tags, about("Leave them out to keep those that it has")] = EMPTY
    hidden: Annotated[bool, about("true hides it too; false leaves it as it is")] = False


class Timing(Checked):
    every: float | str | None = Field(None, description="Seconds, or an interval such as 15m")
    cron: str | None = Field(None, description="Five cron fields or a name such as @daily, in UTC")


# The client takes text for a file's path, so these bodies must be lists or objects.


class Ratings(RootModel[list[SkipValidation[RatingRow]]]):
    def interactions(self) -> Interactions:
        """Counts go under `rating` here too, so that key declares nothing."""
        rows = from_rows(self.root)
        return replace(rows, meaning=Meaning()) if rows.meaning == RATINGS else rows


class Events(RootModel[list[SkipValidation[Record]]]):
    pass


class Increments(RootModel[list[Increment]]):
    root: list[Increment] = Field(fail_fast=True)

    def rows(self) -> list[tuple[object, ...]]:
        return [(row.user, row.item, row.by, row.timestamp) for row in self.root]


class Descriptions(RootModel[list[SkipValidation[Description]]]):
    pass


class Changes(RootModel[dict[str, Any]]):
    """Settings to change, nested or with dotted keys such as `predict.k`. null restores one."""

    @model_validator(mode="after")
    def _is_small(self) -> Self:
        if len(to_json(self.root)) > _MOST_SETTINGS_BYTES:
            raise ValueError(f"settings may take {_MOST_SETTINGS_BYTES:,} bytes at most")
        return self
