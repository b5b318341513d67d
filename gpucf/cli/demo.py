"""`gpucf demo`: the real service, in a temporary folder."""

import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from datetime import date
from functools import partial
from typing import TYPE_CHECKING, Annotated, TypeVar

import typer

from gpucf.calls.rankings import ListQuery, Recommend, SimilarUsers
from gpucf.cli import showing
from gpucf.cli.options import Compute, ReaderWithItems, Server, Service, option
from gpucf.cli.output import Output
from gpucf.cli.processes import flags, supervised
from gpucf.cli.reading import items_in, ratings_in
from gpucf.cli.tending import wait_for_recompute
from gpucf.cli.terminal import progress, say, table

if TYPE_CHECKING:
    from gpucf.client import Client
    from gpucf.data.interactions import Interactions
    from gpucf.results import Ranking

T = TypeVar("T")

_FILMS = ("Batman", "X-Men", "Star Wars", "Notebook", "Titanic")
_EXAMPLE = {
    "Alice": (5, 4.5, 5, 2, 1),
    "Bob": (4.5, 4, None, 2, 2),
    "Carol": (2, 3, 1, 5, 5),
}
_PURCHASES = (("a tent", "a sleeping bag", "a stove"), ("coffee beans", "a grinder", "filters"))
_GENRES = ("action", "comedy", "crime", "drama", "fantasy", "horror", "romance", "western")
_USERS, _ITEMS, _RATINGS_PER_USER = 20_000, 4000, 50
_SHOWN = 5


def demo(
    compute: Compute,
    reader: ReaderWithItems,
    path: Annotated[
        str | None, typer.Argument(metavar="FILE", help="Ratings to use instead of generated ones.")
    ] = None,
    items: Annotated[str | None, option("Titles and tags for them.", metavar="FILE")] = None,
) -> None:
    """Try the whole service on a small example and on a million ratings. Keeps nothing."""
    from gpucf_workers.placement import places

    ratings = generated_ratings() if path is None else ratings_in(path, reader).ratings
    described = [] if items is None else items_in(items, reader, path)
    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="gpucf-"))
        say("Starting Redis and a worker. The first start compiles kernels, and takes longer.")
        supervisor = stack.enter_context(supervised(Server(data_dir=folder)))
        for place in places(compute.device, compute.backend, workers=1, threads=None):
            quiet = flags({"log_level": "warning"})
            supervisor.add_worker(place, [f"--backend={compute.backend}", *quiet])
        with progress("starting"):
            [worker] = supervisor.wait_until_ready()
        say(f"The worker runs on the device {worker.device}, with the {worker.backend} back end.")

        client = stack.enter_context(Service(data_dir=folder).client())
        _small_example(client.in_namespace("example"))
        _shop_example(client.in_namespace("shop"))
        if described:
            client.describe_items(described)
        _large_example(client, ratings, path or "Generated: each user favours one genre")
    say("", "Next: `gpucf up`, and beside it `gpucf load FILE` and `gpucf recommend USER`.")


def generated_ratings() -> "Interactions":
    """Each user mostly sees, and likes, the films of one genre. A few films are hits."""
    import numpy as np

    from gpucf.data.interactions import Interactions

    random, genres = np.random.default_rng(0), len(_GENRES)
    users = np.repeat(np.arange(_USERS, dtype=np.int32), _RATINGS_PER_USER)
    # Sorted draws plus 0, 1, 2, ... are distinct, so no user rates a film twice.
    draws = random.random((_USERS, _RATINGS_PER_USER)) ** 2 * (_ITEMS // genres - _RATINGS_PER_USER)
    numbers = (np.sort(draws).astype(np.int32) + np.arange(_RATINGS_PER_USER)).ravel()
    is_loyal = random.random(len(users)) < 0.5
    genre = np.where(is_loyal, users % genres, random.integers(genres, size=len(users)))
    stars = random.normal(np.where(genre == users % genres, 4.2, 2.2), 0.8).round().clip(1, 5)
    return Interactions(
        [f"{_GENRES[user % genres]}-fan-{user // genres + 1}" for user in range(_USERS)],
        [f"{_GENRES[item % genres]}-{item // genres + 1}" for item in range(_ITEMS)],
        users,
        (numbers * genres + genre).astype(np.int32),
        stars.astype(np.float32),
    ).take(slice(None))


def _small_example(client: "Client") -> None:
    cells = [[user, *(f"{v:g}" if v else "" for v in row)] for user, row in _EXAMPLE.items()]
    say("", "== A small example ==", "", *table(["", *_FILMS], cells), "")
    client.rate_many(
        (user, film, value)
        for user, row in _EXAMPLE.items()
        for film, value in zip(_FILMS, row, strict=True)
        if value
    )
    for a, b in (("Alice", "Bob"), ("Bob", "Carol"), ("Alice", "Carol")):
        found = client.user_similarity(a, b)
        say(f"{a} and {b}: similarity {found.cosine:.3f}, an angle of {found.degrees:.0f} degrees")
    client.configure(predict={"method": "user"})
    value = client.predict("Bob", "Star Wars").value
    say(f"Going by the users like him, Bob would rate Star Wars {value:.3f}.")
    say(f"Recommended for Bob: {', '.join(client.recommend('Bob').ids)}")
    client.rate_many([("Dan", "Notebook", 5), ("Dan", "Batman", 1)])
    say("Dan arrives, and gives Notebook 5 and Batman 1.")
    say(f"Most like Dan: {client.similar_users('Dan')[0].id}")
    say(f"Recommended for Dan: {client.recommend('Dan')[0].id}")


def _shop_example(client: "Client") -> None:
    say("", "== A shop ==", "", "Twenty customers bought each of these, in this order:")
    say(*(f"  {', then '.join(goods)}" for goods in _PURCHASES))
    client.record_many(
        (f"{goods[0]} buyer {customer}", item, "purchase", 1, date(2024, 5, 1 + customer + day))
        for goods in _PURCHASES
        for customer in range(20)
        for day, item in enumerate(goods)
    )
    for first, *_ in _PURCHASES:
        client.record("Eve", first, "purchase")
        following = client.recommend("Eve")[0].id
        reason = next(
            term.reason for term in client.explain("Eve", following).contributions if term.reason
        )
        say(f"Eve buys {first}. Next for her: {following}, {reason}.")


def _large_example(client: "Client", ratings: "Interactions", origin: str) -> None:
    timings: list[list[str]] = []

    def timed(step: str, work: Callable[[], T]) -> T:
        started = time.perf_counter()
        result = work()
        timings.append([step, f"{(time.perf_counter() - started) * 1000:,.1f}"])
        return result

    def show(query: ListQuery, ranking: "Ranking") -> None:
        say("")
        showing.show(client.items, query, [[(query.ids[0], ranking)]], Output())

    size = f"{len(ratings):,} ratings by {len(ratings.users):,} users of {len(ratings.items):,}"
    say("", f"== {size} items ==", origin)
    with progress("loading"):
        timed("load the ratings", lambda: client.rate_many(ratings).job.result())
    timed("recompute every list", lambda: wait_for_recompute(client, client.recompute()))

    user = ratings.users[ratings.user_codes[0]]
    similar = timed(
        "similar users, computed", lambda: client.similar_users(user, _SHOWN, fresh=True)
    )
    show(SimilarUsers.of(user=user), similar)
    recommend = partial(client.recommend, user, _SHOWN, titles=True)
    before = timed("recommendations, from the cache", recommend)
    show(Recommend.of(user=user), before)

    item = before[0].id if before else ratings.items[0]
    prediction = timed("a first prediction", lambda: client.predict(user, item))
    say("", f"User {user} would rate item {item} {prediction.value:.2f}.")
    top = float(ratings.values.max())
    timed("store a rating", lambda: client.rate(user, item, top))
    say(f"Now they rate it {top:g}, and the very next answer reflects that.")
    after = timed("recommendations after it", recommend)
    show(Recommend.of(user=user), after)
    say("", *table(["step", "milliseconds"], timings))
