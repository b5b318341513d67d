"""What work on a GPU may hold, keep and repeat."""

import gc

import numpy as np
import pytest
import torch
from scipy.sparse import csr_matrix

from gpucf import Recommender, tune
from gpucf.engine import ridge
from gpucf.engine.listing import answer_all
from gpucf.kernels import tiling
from gpucf.kernels.choose import choose_backend
from gpucf.kernels.operands import Sparse
from gpucf.store.link import Link
from gpucf_workers import executor
from gpucf_workers.shards import ShardRun
from gpucf_workers.worker_options import WorkerOptions
from tests.cuda.comparing import ALL, STARS, VIEWS, assert_alike
from tests.pretend_cuda import counting
from tests.pretend_cuda.memory import allocator

pytestmark = pytest.mark.usefixtures("pretend")

BUDGET = 1 << 20
SIDE_BYTES = 11  # per rating, for the matrix by user or by item with its spare room


def test_loading_and_folding_keep_to_the_budget():
    rng = np.random.default_rng(0)
    ratings = csr_matrix(rng.integers(1, 6, (1000, 500)) * (rng.random((1000, 500)) < 0.4))
    before, size = allocator.allocated, ratings.nnz
    with counting() as loading:
        on_gpu = Recommender(ratings, "cuda:1", backend="torch", memory_bytes=BUDGET)
        assert on_gpu.scale == (1, 5)
    assert loading.peak_bytes - before <= 2 * SIDE_BYTES * size + BUDGET

    pair, rows = (on_gpu, Recommender(ratings, "cpu")), rng.integers(1, [1000, 500, 6], (3000, 3))
    with counting() as folding:
        for each in pair:
            each.rate_many(rows.tolist())
            each._model.refit()
    # The fit's snapshot, and one side while it is laid out anew.
    assert folding.peak_bytes - before <= 4 * SIDE_BYTES * size + BUDGET
    for side in ("user", "item"):
        found, expected = (each._model.matrix.rows(side).entries() for each in pair)
        assert all(torch.equal(a.cpu(), b) for a, b in zip(found, expected, strict=True))


def test_packing_a_table_keeps_to_the_budget():
    backend, size = choose_backend("cuda:1", "torch", BUDGET), 200_000
    rows, columns = torch.randint(2000, (2, size), dtype=torch.int32).to("cuda:1")
    values, before = rows.float(), allocator.allocated
    with counting() as counts:
        backend.from_entries(rows, columns, values, 2000, 2000)
    assert counts.peak_bytes - before <= 8 * size + BUDGET


def test_the_gram_matrix_takes_the_tiles_that_the_budget_allows():
    places = torch.arange(20, device="cuda:1")
    by_item = Sparse(places, places + 1, places.int(), places.float(), 1_000_000)  # 80 MB if dense
    with counting() as counts:
        ridge.solve(choose_backend("cuda:1", "torch", 1 << 30), by_item, 1.0, 5)
    assert counts.of("op", "_embedding_bag_forward_only") + counts.of("op", "_embedding_bag") == 1


def test_bulk_work_hands_its_memory_back(monkeypatch):
    monkeypatch.setattr(tiling, "MOST_SPARE_BYTES", 0)
    recommender = Recommender(STARS, "cuda:1", backend="torch")
    for work in (recommender.all_similar_users, recommender.recompute):
        with counting() as counts:
            work()
        assert allocator.reserved < counts.peak_bytes


def test_a_worker_hands_memory_back_once_no_shard_follows(monkeypatch, server, lone):
    monkeypatch.setattr(tiling, "MOST_SPARE_BYTES", 0)
    monkeypatch.setattr(executor, "_BULK_LULL_S", 1000)
    link, options = Link(server.url), WorkerOptions(queue="bulk", device="cuda:1", backend="torch")
    worker, claims = executor.Executor(link, options), options.claims()
    lone.rate_many(STARS)
    lone.recompute()
    list(worker.execute(link.run(claims.claim(0, options.queues, options.queues))))
    worker.tend()
    assert allocator.reserved > allocator.allocated
    worker._release_after -= 1000
    worker.tend()
    assert allocator.reserved == allocator.allocated


def test_a_worker_keeps_its_memory_while_another_lane_is_at_a_shard(monkeypatch, server, lone):
    monkeypatch.setattr(executor, "_BULK_LULL_S", 0)
    link, options = Link(server.url), WorkerOptions(queue="bulk", device="cuda:1", backend="torch")
    worker, claims, released = executor.Executor(link, options), options.claims(), []
    monkeypatch.setattr(worker.backend, "release", lambda: released.append(1))
    monkeypatch.setattr(ShardRun, "compute_and_stage", lambda *_: worker.tend())
    lone.rate_many(STARS)
    lone.recompute()
    for expected in ([], ["shard"]):
        batch = link.run(claims.claim(0, options.queues, options.queues))
        assert [kind for kind, outcomes in worker.execute(batch) if outcomes] == expected
    assert not released
    worker.tend()
    assert released


def test_tune_waits_for_its_own_device():
    with counting() as counts:
        tune(STARS, device="cuda:1", backend="torch", split="random", budget_s=1e-9)
    assert counts.of("sync", "synchronize cuda:1")
    assert not counts.of("sync", "synchronize cuda:0")


@pytest.fixture
def prepared(monkeypatch):
    """Names each pass over a right operand, in runs that are all bulk and all have a head."""
    from gpucf.engine import scores
    from gpucf.kernels.gpu import bulk, plan, survey, triton_backend

    def noting(module, name):
        real = getattr(module, name)
        monkeypatch.setattr(module, name, lambda *args: passes.append(name) or real(*args))

    passes = []
    choose_backend("cuda:1")
    for module, name in ((survey, "_survey_columns"), (bulk, "scaled_right"), (bulk, "Head")):
        noting(module, name)
    noting(scores, "stacked")
    monkeypatch.setattr(triton_backend, "SMALL_BATCH", 0)
    monkeypatch.setattr(plan, "MULTIPLY_PS", 0)
    return passes


def shard(recommender, kind, index):
    rows = torch.arange(index, 20, 2, device=recommender.device)
    return answer_all(recommender._model, kind, ALL, rows)


@pytest.mark.parametrize("kind", ["similar_users", "recommend"])
def test_shards_share_what_is_prepared(prepared, kind):
    pair = Recommender(VIEWS, "cuda:1"), Recommender(VIEWS, "cpu")
    shard(pair[0], kind, 0)
    assert {"_survey_columns", "scaled_right", "Head"} <= set(prepared)
    prepared.clear()
    found = shard(pair[0], kind, 1)
    assert prepared == []
    assert_alike([found, shard(pair[1], kind, 1)], lambda table: table)


def test_what_is_prepared_never_outlives_its_matrix(prepared, monkeypatch):
    monkeypatch.setattr("gpucf.engine.model.ALWAYS_REFIT_UP_TO", 0)
    settings = {"similar_users": {"centre": "none"}}  # so that only the entries tell of a write
    pair = Recommender(STARS, "cuda:1", **settings), Recommender(STARS, "cpu", **settings)
    user, item, *_ = STARS[0]
    for rating in (1, 5, 2):  # the first moves the row, and the others change it where it lies
        for each in pair:
            each.rate(user, item, rating)
        assert_alike(pair, lambda each: shard(each, "similar_users", 0))
    keeper = pair[0]._model.backend._keeper
    assert keeper.trim(1 << 30)
    pair[0].replace_all(STARS)
    gc.collect()
    assert not keeper.trim(1 << 30)
