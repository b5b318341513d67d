"""The query that sums up a data set, and its answer."""

from typing import Annotated, Literal, NamedTuple

from pydantic import Field, TypeAdapter

from gpucf.calls.arguments import Count, about
from gpucf.calls.declaring import Query, Returns

Step = Literal["minute", "hour", "day", "week", "month", "year"]


class Series(NamedTuple):
    """The interactions of one kind."""

    event: str | None  # None for ratings and totals
    worth: float
    total: int  # whatever their times
    counts: list[int]  # per period


class Activity(NamedTuple):
    """Interactions over time, in periods of one `step`. The rest are counted beside them."""

    step: Step | None
    starts: list[str]  # of the periods, in ISO 8601 and UTC
    series: list[Series]  # the largest first
    untimed: int
    earlier: int
    later: int


class Share(NamedTuple):
    value: float
    share: float


class Tally(NamedTuple):
    name: str
    items: int


class Summary(NamedTuple):
    activity: Activity
    scale: tuple[float, float] | None  # of ratings; None for implicit feedback
    neutral: float | None  # the rating that parts likes from dislikes
    values: list[Share]  # of a sample of the ratings, if they take only a few values
    users: list[Tally]  # those with the most items
    tags: list[Tally]  # those on the most items

    @classmethod
    def of_json(cls, *fields: object) -> "Summary":
        return TypeAdapter(cls).validate_python(fields)


class Overview(Query, Returns[Summary]):
    """Interactions over time, what the values mean, the most active users and the commonest tags.

    The periods span the bulk of the times, so that a stray date does not stretch them.
    """

    n: Annotated[Count, about("How many users, and how many tags")] = 10
    days: Annotated[
        int | None, Field(ge=1, le=36_500), about("Span this many days up to now instead")
    ] = None
