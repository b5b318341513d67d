"""An app with nothing but gpucf-client. `python client_app.py NAME ARGUMENT...` runs a function."""

import asyncio
import importlib
import inspect
import os
import pkgutil
import sys
import tempfile
import uuid
from datetime import UTC, datetime
from importlib.util import find_spec

import numpy as np
from pydantic import BaseModel

import gpucf
from gpucf import AsyncClient, Client, GpucfError
from gpucf.store import faults

ROWS = [(f"u{u}", f"i{i}", 1 + u * i % 5) for u in range(12) for i in range(9) if (u + i) % 3]


async def done(result):
    return await result if inspect.isawaitable(result) else result


async def answers(client):
    """What a day of calls returns, without the times."""
    await done(client.rate_many(ROWS, settings={"recommend": {"method": "user", "k": 5}}))
    await done(client.describe_items([("i3", "Crème", ["sweet"]), ("i6", "Tea", ["hot"])]))
    await done(client.once("order 1").rate(np.int64(7), "i1", np.float32(4), "2024-03-01"))
    await done(client.rate("u2", "i0", 2, datetime(2024, 3, 2, tzinfo=UTC)))
    await done(client.unrate("u1", "i1"))
    await done(client.delete_user("u11"))
    await done(client.hide_item("i0"))
    await done(client.configure(cache={"size": 20}))
    await done(client.schedule(cron="0 0 ? * fri#2"))
    await done((await done(client.recompute())).result(60))
    shop = client.in_namespace(f"{client.namespace}-shop")
    await done(shop.record_many([(user, item, "view", 1, 1.7e9) for user, item, _ in ROWS]))
    await done(shop.record("u0", "i1", "purchase", 2, 1.7e9))
    await done(shop.merge_users("u1", "u0"))
    copy = client.in_namespace(f"{client.namespace}-copy")
    with tempfile.TemporaryDirectory() as folder:
        await done(shop.save(f"{folder}/shop"))
        await done(copy.restore(f"{folder}/shop"))
    await done(shop.drop_namespace())
    lists = [
        await done(client.cached.recommend("u0")),
        await done(client.recommend("u0", tags="sweet")),
        *await done(client.similar_users_many(["u0", "u1"], 3, fresh=True)),
        await done(client.recommend_for({"i1": 5}, exclude=["i2"])),
        await done((await done(client.submit.similar_items("i1"))).result(60)),
        await done(copy.trending(3, titles=True)),
    ]
    status = await done(client.status())
    await done(client.unschedule())
    return [
        *((ranking.ids, [round(score, 4) for score in ranking.scores]) for ranking in lists),
        round((await done(client.predict("u0", "i3"))).value, 4),
        [term.id for term in (await done(client.explain("u0", "i3"))).contributions],
        await done(client.items(["i3"])),
        (await done(client.settings())).model_dump_json(),
        status.schedule,
        await refusal(lambda: client.rate("u0", "i0", "nan")),
        await refusal(lambda: client.similar_users("nobody")),
    ]


async def refusal(call):
    try:
        await done(call())
    except (GpucfError, ImportError) as error:
        return f"{type(error).__name__}: {error}"
    return "accepted"


def with_both(url, use, **options):
    for kind in (Client, AsyncClient):
        print(asyncio.run(use(kind(url, uuid.uuid4().hex, **options))))


def day(url):
    with_both(url, answers)


def load(url, path):
    with_both(url, lambda client: refusal(lambda: client.rate_many(path)))


def write(*urls):
    """More than one piece of a transfer."""
    rows = [(uuid.uuid4().hex, "item", 1) for _ in range(10_000)]
    for url in urls:
        with_both(url, lambda client: refusal(lambda: client.rate_many(rows)), retry=0)


def stall(url):
    faults._BUSY_S = 0.2
    print(asyncio.run(refusal(Client(url, retry=0).settings)))


def fork(url):
    client, later = Client(url, "fork"), AsyncClient(url, "fork")
    client.rate("a", "x", 1)
    child = os.fork()
    for _ in range(20):
        client.rate("a", "x", 1)
        asyncio.run(later.rate("a", "x", 1))
    if child:
        print(os.wait()[1], client.status().version)


def models():
    """Pydantic builds a model on first use, so only then would it miss something."""
    for module in pkgutil.walk_packages(gpucf.__path__, "gpucf."):
        is_reader = module.name.startswith("gpucf.files.")
        if module.name != "gpucf.__main__" and (find_spec("pyarrow") or not is_reader):
            importlib.import_module(module.name)
    waiting = [BaseModel]
    while waiting:
        model = waiting.pop()
        waiting += model.__subclasses__()
        if model.__module__.startswith("gpucf."):
            model.model_rebuild()
            print(model.__name__)


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
