"""The commands that change the service's data. None needs a worker."""

import json
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated

import typer

from gpucf.cli.options import AsJson, Changes, Item, Service, User, option
from gpucf.cli.terminal import print_json, say

if TYPE_CHECKING:
    from gpucf.client import Client, Job, JobReceipt

Timestamp = Annotated[
    str | None,
    option("When it happened, if not now: ISO 8601 or a Unix time.", "--timestamp", metavar="TIME"),
]
Amount = Annotated[float, typer.Argument(metavar="AMOUNT", help="A negative one takes away.")]


def rate(
    user: User,
    item: Item,
    value: Annotated[str, typer.Argument(metavar="RATING", help="A number, like or dislike.")],
    service: Service,
    timestamp: Timestamp = None,
    as_json: AsJson = False,
) -> None:
    """Set a rating, replacing an earlier one of the same pair."""
    from gpucf.data.rows import as_rating

    rating = as_rating(value)
    done = f"user {user} rated item {item} with {rating:g}"
    done += ", unless a later rating is stored" if timestamp else ""
    _write(service, lambda client: client.rate(user, item, rating, timestamp), done, as_json)


def record(
    user: User,
    item: Item,
    event: Annotated[str, typer.Argument(metavar="EVENT", help="Such as view or purchase.")],
    service: Service,
    amount: Amount = 1.0,
    timestamp: Timestamp = None,
    as_json: AsJson = False,
) -> None:
    """Add an event."""
    done = f"recorded {event} ({amount:g}) of item {item} by user {user}"
    _write(service, lambda c: c.record(user, item, event, amount, timestamp), done, as_json)


def increment(
    user: User,
    item: Item,
    service: Service,
    by: Amount = 1.0,
    timestamp: Timestamp = None,
    as_json: AsJson = False,
) -> None:
    """Add to a count of clicks, purchases or plays."""
    done = f"added {by:g} to the count of item {item} for user {user}"
    _write(service, lambda client: client.increment(user, item, by, timestamp), done, as_json)


def unrate(user: User, item: Item, service: Service, as_json: AsJson = False) -> None:
    """Remove a pair's rating and events, if it has any."""
    done = f"user {user} now has no rating of item {item}"
    _write(service, lambda client: client.unrate(user, item), done, as_json)


def delete_user(user: User, service: Service, as_json: AsJson = False) -> None:
    """Remove all of a user's ratings and events."""
    _write(service, lambda client: client.delete_user(user), f"deleted user {user}", as_json)


def delete_item(item: Item, service: Service, as_json: AsJson = False) -> None:
    """Remove all of an item's ratings and events."""
    _write(service, lambda client: client.delete_item(item), f"deleted item {item}", as_json)


def hide_item(item: Item, service: Service, as_json: AsJson = False) -> None:
    """Keep an item out of every list. Its ratings still count."""
    _write(service, lambda client: client.hide_item(item), f"item {item} is hidden", as_json)


def show_item(item: Item, service: Service, as_json: AsJson = False) -> None:
    """Let a hidden item into lists again."""
    _write(service, lambda client: client.show_item(item), f"item {item} is shown", as_json)


def configure(changes: Changes, service: Service, as_json: AsJson = False) -> None:
    """Print the settings. With --set or --settings, store those first."""
    with service.client() as client:
        if changes:
            client.configure(changes.in_order())
        settings = client.settings()
    values, chosen = settings.model_dump(mode="json"), dict(_dotted(settings.chosen()))
    if as_json:
        print_json(values)
        return
    for key, value in _dotted(values):
        text = value if isinstance(value, str) else json.dumps(value)
        say(f"{key} = {text}" + ("  (set)" if key in chosen else ""))


def _dotted(settings: dict[str, object]) -> list[tuple[str, object]]:
    entries: list[tuple[str, object]] = []
    for key, value in settings.items():
        if isinstance(value, dict) and value:
            entries += [(f"{key}.{name}", inner) for name, inner in value.items()]
        else:
            entries.append((key, value))
    return entries


def _write(
    service: Service, write: "Callable[[Client], JobReceipt[Job[object]]]", done: str, as_json: bool
) -> None:
    with service.client() as client:
        receipt = write(client)
    if as_json:
        print_json({"version": receipt.version, "job": receipt.job.id})
    else:
        say(f"{done} (version {receipt.version})", *receipt.report)
