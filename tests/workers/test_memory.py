"""A worker keeps to its memory, whatever the namespaces and queries."""

import gc
import tracemalloc

import pytest

from gpucf import InvalidInput, Overloaded, UnknownNamespace
from gpucf.calls.rankings import RecommendMany
from gpucf.kernels.choose import choose_backend
from gpucf.store.keys import Namespace
from gpucf.store.link import Link
from gpucf.store.payloads import SUCCESSFUL, unpack_outcome
from gpucf_workers import batching, memory
from gpucf_workers.memory import Memory
from gpucf_workers.replicas import Replicas
from tests.services import work_off
from tests.workers.lists import ROWS, USERS


def within(server, copies):
    return Replicas(Link(server.url), choose_backend("cpu"), Memory(1 << 30, copies, None, 1 << 30))


def load(replicas, name):
    with replicas.using(Namespace(name)) as replica:
        replica.catch_up()
        return replica


def traced(work):
    """What the work leaves allocated, and its peak."""
    gc.collect()
    tracemalloc.start()
    work()
    gc.collect()
    found = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return found


def test_the_least_recently_used_namespace_makes_room_unless_it_is_in_use(server, lone):
    for name in "abc":
        lone.in_namespace(name).rate_many(ROWS)
    replicas = within(server, 2 * load(within(server, 1), "a").size_bytes)
    for name in "abac":
        load(replicas, name)
    assert list(replicas.versions()) == ["a", "c"]
    with replicas.using(Namespace("a")):
        assert [len(load(replicas, name).model.matrix) for name in "cb"] == [len(ROWS)] * 2
        assert list(replicas.versions()) == ["a", "b"]


def test_small_namespaces_take_no_more_than_is_counted(server, lone):
    def serve(names):
        for name in names:
            lone.in_namespace(name).rate_many(ROWS[:20])
            load(replicas, name)
            lone.in_namespace(name).rate("u1", "new", 3)
            sizes.append((replica := load(replicas, name)).size_bytes)
            batching.Batcher(Link(server.url), replica).refresh(["u1"])

    replicas, sizes = within(server, 1 << 30), []
    serve("a")
    kept, _ = traced(lambda: serve(map(str, range(20))))
    assert kept < sum(sizes[1:]) < 20 * 100_000


@pytest.mark.parametrize(("copies", "held"), [(1 << 20, {"default": 1}), (len(ROWS), {})])
def test_only_a_real_namespace_within_the_budget_is_preloaded(server, lone, copies, held):
    lone.rate_many(ROWS)
    replicas = within(server, copies)
    for replica in replicas.followed():
        replica.catch_up()
    with pytest.raises(UnknownNamespace):
        load(replicas, "mistyped")
    assert replicas.versions() == held


def test_a_namespace_or_query_that_cannot_fit_is_refused_and_the_others_are_served(server, lone):
    large = lone.in_namespace("large")
    large.rate_many([(user, item, 1) for user in range(200) for item in range(200)])
    lone.rate_many(ROWS)
    refused, served = large.submit.trending(), lone.submit.trending()
    long = lone.submit.trending(exclude=range(300_000))
    work_off(server.url, memory_bytes=1 << 20)
    with pytest.raises(Overloaded, match=r"'large' needs over 1 MB .* raise --memory"):
        refused.result(0)
    with pytest.raises(InvalidInput, match="the query takes 2 MiB"):
        long.result(0)
    assert len(served.result(0)) == 10


@pytest.mark.parametrize("count", [6_000, 120_000])  # with and without caching
def test_a_large_batch_is_never_held_whole_as_objects(server, lone, count):
    lone.rate_many(ROWS, settings={"recommend.k": 5})  # so that scratch arrays count for little
    replica, outcomes = load(within(server, 1 << 30), "default"), {}
    worker = batching.Batcher(Link(server.url), replica)
    query = RecommendMany.of(users=USERS * (count // len(USERS)), n=1)
    expected = worker.answer({"": query.for_ids(USERS)})[""]
    _, peak = traced(lambda: outcomes.update(worker.answer({"": query})))
    assert peak < 20e6 + 300 * count
    found = unpack_outcome([b"type", SUCCESSFUL, b"return_value", outcomes[""]])
    assert [each.ids for each in found] == [each.ids for each in expected] * (count // len(USERS))


@pytest.mark.parametrize("limit", ["max", "9223372036854771712", str(2 << 30)])
def test_the_default_follows_a_container_s_limit(tmp_path, monkeypatch, limit):
    monkeypatch.setattr(memory, "_CGROUP_LIMITS", (tmp_path / "absent", tmp_path / "limit"))
    unlimited = Memory.of(None, None)
    (tmp_path / "limit").write_text(f"{limit}\n")
    expected = Memory(2 << 30, 1 << 29, 1 << 29, 1 << 27) if limit == str(2 << 30) else unlimited
    assert Memory.of(None, None) == expected
