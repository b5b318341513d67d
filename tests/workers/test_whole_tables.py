"""A recompute keeps tables whole where that is quicker, and its worker stays of use meanwhile."""

import weakref

import pytest
from pytest import approx

from gpucf import InvalidInput, Recommender
from gpucf.engine.model import Model
from gpucf.store.keys import Namespace
from gpucf.store.link import Link
from gpucf.store.runs import Run
from gpucf.store.submitting import BULK
from gpucf_workers import planning
from gpucf_workers.planning import Work, cuts
from tests.oracle import random_ratings
from tests.services import wait_until, work_off
from tests.workers.lanes import Lanes
from tests.workers.lists import ITEMS, PREFIX, USERS, assert_published, leftovers, scores_of
from tests.workers.lists import ROWS as FEW

ROWS = random_ratings(3, users=80, items=60, density=0.3)  # too many to refit at every write
SLOW = """
import pathlib, time
from gpucf.kernels import progress
from gpucf_workers import shards
shards._REPORT_EVERY_S, answer_all = 0.01, shards.answer_all
def slowly(model, *arguments, **options):
    while not pathlib.Path({path!r}).exists():
        progress.listener()(0.01)
        time.sleep(0.005)
    return answer_all(model, *arguments, **options)
shards.answer_all = slowly
"""
DENSE = {
    "recommend": Work(9e10, 15e10),
    "similar_users": Work(7e10, 13e10),
    "similar_items": Work(2e10, 4e10),
}
SPARSE = {"recommend": Work(6e10, 6e10), "similar_users": Work(2e10, 2e10)}


@pytest.mark.parametrize(
    ("work", "devices", "whole"),
    [
        (DENSE, ["cpu"], set(DENSE)),
        (SPARSE, ["cuda"], set(SPARSE)),
        (DENSE, ["cpu"] * 2, set(DENSE)),
        (DENSE, ["cpu"] * 8, {"similar_items"}),
        (DENSE, ["cpu", "cuda"], set()),
        (SPARSE, ["cpu"] * 2, set()),
    ],
)
def test_a_table_is_split_only_where_that_ends_sooner(work, devices, whole):
    assert {kind for kind, cut in cuts(work, devices).items() if cut.shards == 1} == whole


@pytest.mark.parametrize(("workers", "shares"), [(1, False), (2, True), (16, False)])
def test_a_few_workers_share_the_neighbours(workers, shares):
    work = DENSE | {"recommend": DENSE["recommend"]._replace(neighbours=6e10)}
    assert cuts(work, ["cpu"] * workers)["recommend"].shares_neighbours == shares


@pytest.fixture
def slow(lone, fork, tmp_path):
    """A lone worker in the midst of its first table, the job, and what lets it go on."""
    lone.rate_many(ROWS, settings={"recommend.method": "item"})
    worker = fork(SLOW.format(path=str(tmp_path / "go")), job_timeout_s=2)
    job = lone.recompute()
    wait_until(lambda: progress_of(lone))
    return worker, job, (tmp_path / "go").touch


def progress_of(client):
    running = client.status().running_recompute
    return running.progress if running else 0


def test_queries_writes_progress_and_the_tables_of_others_flow_meanwhile(server, lone, slow):
    worker, job, go_on = slow
    begun, other = progress_of(lone), lone.in_namespace("other")
    later = [("new", "i1", 5), ("u1", "new", 4), *((user, "i2", 1) for user in USERS[:9])]
    version = lone.rate_many(later).job.result(20).version
    found = lone.submit.similar_users("u1", 100).result(20)
    assert found.version == version
    assert scores_of(found) == approx(scores_of(Recommender(ROWS + later).similar_users("u1", 100)))
    other.rate_many(FEW, settings={"recommend.method": "item"})
    assert other.submit.recommend("u1").result(20)
    wait_until(lambda: progress_of(lone) > begun + 0.01)  # which takes longer than the job timeout
    assert (lone.status().running_recompute.shards, worker.is_alive()) == (3, True)
    go_on()
    assert job.result(20)[:3] == (1, 80, 60)
    for user in set(USERS) - {row[0] for row in later}:
        expected = Recommender(ROWS).similar_users(user, 100)
        found = lone.cached.similar_users(user, 100)
        assert scores_of(found) == approx(scores_of(expected), abs=1e-5)


def test_a_worker_that_is_told_to_stop_hands_its_table_back(server, lone, slow):
    worker, job, _ = slow
    worker.terminate()
    worker.join(20)
    assert worker.exitcode == 0
    work_off(server.url)
    assert job.result(0).version == 1
    assert_published(lone, ROWS, 1, recommend={"method": "item"})
    assert not leftovers(server)


def test_a_swap_ends_the_table_in_hand(server, lone, slow):
    _, job, go_on = slow
    token = server.redis.hget(f"{PREFIX}run", "token")
    lone.replace_all(FEW)
    wait_until(lambda: server.redis.hget(f"{PREFIX}run", "token") not in (token, None))
    go_on()
    assert job.result(20).version == 2


@pytest.mark.parametrize("is_long", [False, True])
def test_beside_a_shard_a_worker_takes_only_short_bulk_work_of_others(
    server, lone, monkeypatch, is_long
):
    monkeypatch.setattr(planning, "_LONG_SHARD", 0 if is_long else 1e30)
    worker, other = Lanes(server, (BULK,)), lone.in_namespace("other")
    for client in (lone, other):
        client.rate_many(FEW)
        client.recompute()
    worker.run(worker.claim(0))
    worker.run(worker.claim(0))
    [shard] = worker.claim(0)
    beside = worker.claim(1)
    assert bool(beside) != is_long
    while beside:
        worker.run(beside)
        beside = worker.claim(1)
    assert bool(other.status().last_recompute) != is_long
    token = server.redis.hget(f"{PREFIX}run", "token").decode()
    run = Run(Namespace("default"), token, worker.claims.worker, shard.id)
    Link(server.url).run(run.report(0.5, is_computed=True))
    assert worker.claim(1)


def test_a_worker_runs_one_other_bulk_job_at_a_time(server, lone):
    worker = Lanes(server, (BULK,))
    for client in (lone, lone.in_namespace("other")):
        client.rate_many(FEW)
        client.recompute()
    assert worker.claim(0)
    assert not worker.claim(1)


def test_the_views_of_a_recompute_go_however_many_namespaces_follow(server, lone, monkeypatch):
    monkeypatch.setattr("gpucf_workers.replica._PINNED_IDLE_S", 0)
    monkeypatch.setattr("gpucf_workers.replicas._FOLLOWED", 1)
    worker, views, detached = Lanes(server, (BULK,)), weakref.WeakSet(), Model.detached
    monkeypatch.setattr(Model, "detached", lambda model: views.add(view := detached(model)) or view)
    for client in (lone, lone.in_namespace("other")):
        client.rate_many(FEW)
        client.recompute()
    worker.work_off()
    assert len(views) == 2
    worker.tend()
    assert not views


def test_kinds_that_are_left_out_are_not_computed_ahead_but_still_answered(server, lone):
    lone.rate_many(FEW)
    lone.recompute()
    work_off(server.url)
    lone.configure(cache={"kinds": "similar_items, recommend"})
    job = lone.recompute()
    work_off(server.url)
    assert job.result(0).version == 2
    assert all(lone.cached.recommend_many(USERS) + lone.cached.similar_items_many(ITEMS))
    lone.rate("u1", "i1", 5)
    asked = lone.submit.similar_users("u2")
    work_off(server.url)
    assert asked.result(0)
    assert lone.cached.recommend("u1").version == 3
    assert lone.cached.similar_users_many(["u1", "u3"]) == [None, None]
    for wrong in ([], ["trending"], 5):
        with pytest.raises(InvalidInput, match="kinds"):
            lone.configure(cache={"kinds": wrong})
