"""The routes under /v1/{namespace}/. Each is the client's method of the same name."""

from collections.abc import Awaitable, Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from operator import attrgetter
from typing import Any

from pydantic import BaseModel

from gpucf.client import AsyncClient
from gpucf.data.rows import from_event_rows
from gpucf.errors import GpucfError, NotFound
from gpucf.http import arguments as takes
from gpucf.http import replies as gives
from gpucf.http.endpoints import Endpoint
from gpucf.http.failures import Error
from gpucf.settings import Settings
from gpucf.vocabulary import ListQueries

Call = Callable[[Any, Any], Awaitable[object]]

_RANKING: Any = gives.Ranking

# Routes are tried in order, so the busiest come first.
_QUERIES: dict[str, tuple[type[BaseModel], Any, str]] = {
    "recommend": (takes.Recommend, _RANKING, "What a user should see next"),
    "similar_items": (takes.SimilarItems, _RANKING, "Items like an item"),
    "similar_users": (takes.SimilarUsers, _RANKING, "Users like a user"),
    "trending": (takes.Trending, _RANKING, "What is used most lately"),
    "recommend_again": (takes.RecommendAgain, _RANKING, "A user's own items, to be wanted again"),
    "predict": (takes.UserAndItem, gives.Prediction, "How a user would rate an item"),
    "explain": (takes.Explain, gives.Explanation, "The terms behind a score or a prediction"),
    "user_ratings": (takes.UserRatings, _RANKING, "A user's ratings, highest first"),
    "item_ratings": (takes.ItemRatings, _RANKING, "An item's ratings, highest first"),
    "user_similarity": (takes.Compare, gives.Similarity, "How alike two users are"),
    "item_similarity": (takes.Compare, gives.Similarity, "How alike two items are"),
    "similar_user_pairs": (takes.Pairs, list[gives.Pair], "The most similar pairs of users"),
    "similar_item_pairs": (takes.Pairs, list[gives.Pair], "The most similar pairs of items"),
    "recommend_for": (takes.RecommendFor, _RANKING, "Recommend for a history that is not stored"),
    "recommend_many": (takes.RecommendMany, list[_RANKING], "Recommend for many users"),
    "similar_items_many": (takes.SimilarItemsMany, list[_RANKING], "Items like each of many"),
    "similar_users_many": (takes.SimilarUsersMany, list[_RANKING], "Users like each of many"),
    "predict_many": (takes.PredictMany, list[gives.Prediction], "Predict many ratings"),
}

_WRITES: dict[str, tuple[type[BaseModel], Call | None, str]] = {
    "ratings": (takes.Ratings, lambda c, a: c.rate_many(a.interactions()), "Set ratings"),
    "rate": (
        takes.Rating,
        lambda c, a: c.rate(a.user, a.item, a.rating, a.timestamp),
        "Set a rating",
    ),
    "rate_many": (
        takes.Ratings,
        lambda c, a: c.rate_many(a.interactions()),
        "The same as /ratings",
    ),
    "replace_all": (
        takes.Ratings,
        lambda c, a: c.replace_all(a.interactions()),
        "Swap all ratings",
    ),
    "record": (takes.Event, None, "Add an event, such as a view or a purchase"),
    "record_many": (
        takes.Events,
        lambda c, a: c.record_many(from_event_rows(a.root)),
        "Add many events",
    ),
    "increment": (takes.Increment, None, "Add to a count of clicks, purchases or plays"),
    "increment_many": (
        takes.Increments,
        lambda c, a: c.increment_many(
            [(row.user, row.item, row.by, row.timestamp) for row in a.root]
        ),
        "Add to many counts",
    ),
    "unrate": (takes.UserAndItem, None, "Remove a rating"),
    "delete_user": (takes.User, None, "Remove all of a user's ratings"),
    "delete_item": (takes.Item, None, "Remove all of an item's ratings"),
    "hide_item": (takes.Item, None, "Keep an item out of every list"),
    "show_item": (takes.Item, None, "Let a hidden item be listed again"),
    "describe_items": (
        takes.Descriptions,
        lambda c, a: c.describe_items(a.root),
        "Set titles and tags",
    ),
}


def all_endpoints() -> list[Endpoint]:
    reads = [*_queries(), *_cached_reads()]
    # Whatever a GET can ask, a POST can ask with filters too long for a URL.
    posted = [replace(read, method="POST") for read in reads if read.method == "GET"]
    return [*reads, *_writes(), *posted, *_jobs(), *_management()]


def _queries() -> Iterator[Endpoint]:
    for name, (arguments, result, summary) in _QUERIES.items():
        call = _method(name)
        yield Endpoint(_verb(name), _path(name), "Queries", summary, arguments, result, call)
    summary, items = "Titles and tags", list[gives.Item]
    yield Endpoint("GET", "items", "Queries", summary, takes.ItemIds, items, _method("items"))


def _cached_reads() -> Iterator[Endpoint]:
    for name, (arguments, result, summary) in _QUERIES.items():
        if hasattr(ListQueries, name):
            path, call = f"cached/{_path(name)}", _found(_method(f"cached.{name}"))
            result = result if result is _RANKING else list[_RANKING | None]
            yield Endpoint(_verb(name), path, "Cached only", summary, arguments, result, call)


def _writes() -> Iterator[Endpoint]:
    for name, (arguments, special, summary) in _WRITES.items():
        path, call = _path(name), special or _method(name)
        yield Endpoint(
            "POST", path, "Writes", summary, arguments, gives.Receipt, call, writes=True, once=True
        )


def _jobs() -> Iterator[Endpoint]:
    yield Endpoint("GET", "job", "Jobs", "Poll a job", takes.Poll, gives.Progress, _poll)
    for name, (arguments, _, summary) in _QUERIES.items():
        path, call = f"submit/{_path(name)}", _method(f"submit.{name}")
        yield Endpoint("POST", path, "Jobs", summary, arguments, gives.Job, call, status=202)


def _management() -> Iterator[Endpoint]:
    def read(name: str, summary: str, result: Any) -> Endpoint:
        return Endpoint("GET", name, "Management", summary, takes.Nothing, result, _method(name))

    def change(name: str, summary: str, arguments: Any, result: Any, status: int) -> Endpoint:
        call = _method(name)
        return Endpoint(
            "POST", name, "Management", summary, arguments, result, call, writes=True, status=status
        )

    yield read("status", "Workers, queues, lag and recomputes", gives.Status)
    yield read("settings", "The settings in force", Settings)
    configure = change("configure", "Change settings", takes.Changes, gives.Receipt, 200)
    yield replace(configure, call=lambda client, changes: client.configure(changes.root))
    yield change("recompute", "Refit and publish every list", takes.Nothing, gives.Job, 202)
    yield change("schedule", "Recompute periodically", takes.When, None, 204)
    yield change("unschedule", "Stop recomputing periodically", takes.Nothing, None, 204)


def _path(name: str) -> str:
    return name.replace("_", "-")


def _verb(name: str) -> Any:
    return "POST" if name.endswith(("_many", "_for")) else "GET"


def _method(name: str) -> Call:
    """Call the client's method with the arguments that the request gave."""
    find = attrgetter(name)

    def call(client: AsyncClient, arguments: BaseModel) -> Any:
        return find(client)(**{key: getattr(arguments, key) for key in arguments.model_fields_set})

    return call


def _found(read: Call) -> Call:
    async def require(pending: Awaitable[object]) -> object:
        if (found := await pending) is None:
            raise NotFound("no such list is cached; leave out /cached to have it computed")
        return found

    return lambda client, arguments: require(read(client, arguments))


async def _poll(client: AsyncClient, asked: takes.Poll) -> gives.Progress:
    job = await client.job(asked.id)
    if asked.wait:
        with suppress(GpucfError):  # the status tells a failed job from one that is still going
            return gives.Progress(job.id, "finished", result=await job.result(asked.wait))
    progress = gives.Progress(job.id, await job.status())
    if progress.status == "finished":
        progress.result = await job.result()
    elif progress.status == "failed":
        try:
            await job.result()
        except GpucfError as error:
            progress.error = Error.of(error)
    return progress
