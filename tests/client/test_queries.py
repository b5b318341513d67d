import asyncio
import subprocess
import sys
import uuid

import pyarrow as pa
import pytest
from hypothesis import given, settings
from pytest import approx

from gpucf import (
    AsyncClient,
    Client,
    InvalidInput,
    Recommender,
    ResultTimeout,
    ServerUnreachable,
    UnknownId,
    UnknownJob,
    UnknownNamespace,
)
from gpucf.store import descriptions, waiting
from tests.oracle import EXAMPLE, Oracle, assert_matches, random_ratings
from tests.services import work_off
from tests.strategies import writes

ROWS = random_ratings(0)
TITLES = [(f"i{i}", f"Title {i}", ["even"] if i % 2 == 0 else []) for i in range(20)]
CALLS = [
    lambda m: m.recommend("u1", 3),
    lambda m: m.recommend("nobody"),
    lambda m: m.recommend("u2", 3, offset=1, tags="even", exclude=["i2"]),
    lambda m: m.recommend("u2", 150, include_seen=True),
    lambda m: m.recommend_many(["u3", "nobody", "u3"], 4),
    lambda m: m.recommend_many([]),
    lambda m: m.recommend_for({"i1": 5, "i2": 1}, 3),
    lambda m: m.similar_users("u1", least=True),
    lambda m: m.similar_users_many(["u1", "u2"]),
    lambda m: m.similar_items("i1", only=["i2", "i3", "i4"]),
    lambda m: m.similar_items_many(["i1", "i2"], 2),
    lambda m: m.predict("u1", "i1"),
    lambda m: m.predict_many([("u1", "i2"), ("nobody", "i2")]),
    lambda m: m.user_similarity("u1", "u2"),
    lambda m: m.item_similarity("i1", "i2"),
    lambda m: m.similar_user_pairs(3),
    lambda m: m.similar_item_pairs(3, least=True),
    lambda m: m.explain("u1", "i1"),
    lambda m: m.explain("u1", "i1", "prediction"),
    lambda m: m.user_ratings("u1"),
    lambda m: m.item_ratings("i1", 2, offset=1),
]


def test_every_form_of_every_query_agrees_with_the_library(service, client):
    model = Recommender()
    for target in (model, client):
        target.rate_many(ROWS)
        target.describe_items(TITLES)
        target.hide_item("i5")
    expected = [call(model) for call in CALLS]
    submitted = [call(client.submit) for call in CALLS]
    assert [job.result(60) for job in submitted] == expected
    assert [call(client) for call in CALLS] == expected

    async def ask_all():
        async with AsyncClient(service.url, client.namespace) as later:
            waited = await asyncio.gather(*(call(later) for call in CALLS))
            jobs = [await call(later.submit) for call in CALLS]
            return waited, [await job.result() for job in jobs]

    assert asyncio.run(ask_all()) == (expected, expected)


def test_the_async_client_has_all_of_the_client(service, client):
    def public(cls):
        return {name for name in dir(cls) if not name.startswith("_")}

    assert public(AsyncClient) == public(Client)

    async def use():
        async with AsyncClient(service.url, client.namespace) as later:
            receipt = await later.rate_many(EXAMPLE)
            await later.configure(predict={"k": 3})
            generation = await (await later.recompute()).result()
            found = await later.job(receipt.job.id)
            await found.result()
            assert (receipt.version, generation.version, await found.status()) == (1, 2, "finished")
            assert (await later.cached.similar_users("Bob")).ids == ["Alice"]
            assert (await later.settings()).predict.k == 3

    asyncio.run(use())


@settings(max_examples=15)
@given(writes)
def test_any_writes_give_the_answers_of_a_rebuild_on_both_workers(service, sequence):
    """Enough other ratings that no refit hides a stale value."""
    others = random_ratings(1, users=60, items=25, density=0.8)
    oracle = Oracle(others)
    with Client(service.url, uuid.uuid4().hex) as client:
        client.configure(feedback="explicit", similar_items={"centre": "mean"})
        client.rate_many(others)
        for number, (call, *arguments) in enumerate(sequence, 1):
            version = getattr(client, call)(*arguments).version
            getattr(oracle, call)(*arguments)
            for side in ("user", "item") if number % 10 == 0 or number == len(sequence) else ():
                expected = oracle.similar(side, "mean")
                lists = getattr(client, f"similar_{side}s_many")(expected, fresh=True)
                for found, whole in zip(lists, expected.values(), strict=True):
                    assert found.version == version
                    assert_matches(found, whole, 10)


def test_jobs_wait_for_a_worker_and_are_found_by_id(server, lone):
    receipt = lone.rate_many(EXAMPLE)
    good, bad = lone.submit.similar_users("Bob"), lone.submit.similar_users("Eve")
    assert (receipt.version, good.status()) == (1, "queued")
    with pytest.raises(ResultTimeout, match="no worker is running"):
        good.result(0.01)
    work_off(server.url)
    with Client(server.url) as other:
        assert other.job(good.id).result() == [("Alice", approx(0.872738, abs=1e-6), False)]
        with pytest.raises(UnknownId, match="'Eve'"):
            other.job(bad.id).result()
        assert (good.status(), bad.status()) == ("finished", "failed")
        for job_id in ("nothing", f"{good.id}:dependents", None):
            with pytest.raises(UnknownJob):
                other.job(job_id)
        with pytest.raises(UnknownJob):
            other.in_namespace("elsewhere").job(good.id)


def test_a_wait_with_no_worker_ends_soon(lone, monkeypatch):
    monkeypatch.setattr(waiting, "_NO_WORKER_S", 0.1)
    lone.rate_many(EXAMPLE)
    with pytest.raises(ResultTimeout, match="`gpucf worker`"):
        lone.recommend("Bob")


def test_a_namespace_that_was_never_written_to_is_named(client):
    with pytest.raises(UnknownNamespace, match=client.namespace):
        client.recommend("Bob")
    with pytest.raises(UnknownNamespace, match=client.namespace):
        client.recompute().result()
    assert client.cached.recommend("Bob") is None


def test_no_server_is_one_clear_error(tmp_path):
    with pytest.raises(ServerUnreachable, match="gpucf up"):
        Client(f"unix://{tmp_path}/none.sock", retry=0).rate("a", "x", 1)


def test_a_set_scale_rejects_the_whole_batch(client):
    client.configure(scale=(1, 5))
    with pytest.raises(InvalidInput, match="rating 6 of item 'y' by user 'a' is outside"):
        client.rate_many([("a", "x", 3), ("a", "y", 6)])
    with pytest.raises(InvalidInput, match="unknown key"):
        client.configure(predict={"kk": 1})
    assert client.status().version == 1


def test_a_named_write_applies_once(client):
    receipts = [client.once("order-17").increment("a", "x", 2) for _ in range(3)]
    assert receipts[0] == receipts[1] == receipts[2]
    assert client.user_ratings("a").scores == [2]
    with pytest.raises(InvalidInput, match="already used for a different write"):
        client.once("order-17").increment("a", "y", 2)


def test_apps_never_load_torch(service, client):
    code = f"""
import sys, gpucf
client = gpucf.Client({service.url!r}, {client.namespace!r})
client.rate_many({EXAMPLE!r})
assert client.recommend("Bob").ids == client.cached.recommend("Bob").ids == ["Star Wars"]
assert not {{"torch", "numba", "pyarrow"}} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", code], check=True)


def test_workers_that_replay_the_log_or_load_a_snapshot_agree_on_counts(server, lone):
    def z_is_liked():
        job = lone.submit.recommend("a")
        work_off(server.url)  # a new worker each time
        return job.result().ids == ["z"]

    lone.increment_many([("a", "x", 5), ("a", "y", 4), ("b", "x", 5), ("b", "z", 1)])
    assert z_is_liked()
    lone.recompute()
    work_off(server.url)
    assert z_is_liked()

    lone.replace_all([("a", "x", 5), ("a", "y", 3), ("b", "x", 5), ("b", "z", 1)])
    lone.configure(feedback="implicit")
    lone.recompute()
    work_off(server.url)
    lone.configure(feedback=None)
    assert not z_is_liked()


def test_a_write_is_judged_again_if_the_settings_changed_just_before(server, lone):
    other = lone.in_namespace(lone.namespace)
    lone.rate_many([("a", "x", 1, None, "view")], settings={"retention": "30d"})
    lone.record("a", "x", "view")
    other.configure(retention=None)
    lone.record_many([("a", "old", "view", 1, "2020-01-01"), ("a", "new", "view")])
    job = lone.submit.user_ratings("a")
    work_off(server.url)
    assert sorted(job.result(0).ids) == ["new", "old", "x"]


def test_a_load_is_one_write_and_its_titles_leave_the_tags(client, monkeypatch):
    def orders(titles):
        columns = {"user": ["a", "a"], "sku": ["tea", "mug"], "description": titles}
        return pa.table(columns | {"qty": [2, 1], "date": ["2024-01-31"] * 2})

    described = [("tea", "Tea", ["drinks"])]
    receipt = client.rate_many(orders(["-", "Mug"]), items=described, settings={"cache.size": 7})
    assert (receipt.version, client.settings().cache.size) == (1, 7)
    assert "feedback: implicit" in receipt.report[-1]
    for most in (2000, 1):
        monkeypatch.setattr(descriptions, "ITEMS_PER_CALL", most)
        client.rate_many(orders([f"Tea {most}", "Cup"]))
        assert client.items(["tea", "mug"]) == [
            ("tea", f"Tea {most}", ("drinks",)),
            ("mug", "Cup", ()),
        ]
        assert client.recommend("b", tags="drinks").ids == ["tea"]
