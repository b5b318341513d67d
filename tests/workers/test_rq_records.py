"""Our Lua writes RQ's records, so RQ itself must be able to read them."""

import pytest
from rq import Queue, Worker
from rq.job import Job
from rq.serializers import JSONSerializer
from rq.suspension import resume, suspend

from gpucf import Client, ResultTimeout, UnknownId
from gpucf.store.link import Link
from gpucf.store.submitting import INTERACTIVE
from gpucf_workers import jobs
from gpucf_workers.worker_options import WorkerOptions
from tests.oracle import EXAMPLE
from tests.services import work_off
from tests.workers.lanes import Lanes
from tests.workers.lists import leftovers


@pytest.fixture
def queue(server):
    return Queue(INTERACTIVE, server.redis, serializer=JSONSerializer)


def test_rq_reads_our_jobs_and_results(server, lone, queue):
    write = lone.rate_many(EXAMPLE).job
    good, bad = lone.submit.predict("Eve", "Up"), lone.submit.similar_users("Eve")
    assert [(job.id, job.func) for job in queue.jobs] == [
        (write.id, jobs.update),
        (good.id, jobs.query),
        (bad.id, jobs.query),
    ]
    work_off(server.url)
    done, failed = Job.fetch_many([good.id, bad.id], server.redis, JSONSerializer)
    assert done.is_finished
    assert done.enqueued_at <= done.started_at <= done.ended_at
    assert done.return_value() == {"type": "Prediction", "one": list(good.result())}
    assert failed.latest_result().exc_string.startswith("UnknownId: unknown user 'Eve'")
    assert set(queue.finished_job_registry.get_job_ids()) == {good.id}
    assert queue.failed_job_registry.get_job_ids() == [bad.id]
    assert queue.started_job_registry.count == 0
    assert 0 < server.redis.ttl(done.key) < server.redis.ttl(failed.key) <= 3600


def test_we_run_jobs_that_rq_enqueued_and_wake_their_dependents(server, lone, queue):
    lone.rate_many(EXAMPLE)
    query = {"call": "similar_users", "user": "Bob"}
    first = queue.enqueue("gpucf_workers.jobs.query", "default", query)
    second = queue.enqueue(
        "gpucf_workers.jobs.query", "default", {**query, "user": "Eve"}, depends_on=first
    )
    work_off(server.url)
    assert lone.job(first.id).result(0).ids == ["Alice"]
    with pytest.raises(UnknownId):
        lone.job(second.id).result(0)


def test_a_requeued_job_is_waited_for(server, lone, queue):
    lone.rate_many(EXAMPLE)
    job = lone.submit.user_ratings("Eve")
    work_off(server.url)
    lone.rate("Eve", "Up", 4)
    queue.failed_job_registry.requeue(job.id)
    with pytest.raises(ResultTimeout):
        job.result(0.05)
    work_off(server.url)
    assert job.result(0).ids == ["Up"]


def test_a_job_that_rq_cancels_in_its_line_is_not_run(server, lone, queue):
    lone.rate_many(EXAMPLE)
    other = lone.in_namespace("other")
    cancelled, kept = other.submit.trending(), lone.submit.trending()
    claims = WorkerOptions().claims()
    Link(server.url).run(claims.claim(0, [INTERACTIVE], [INTERACTIVE]))  # sorts them into lines
    Link(server.url).run(claims.dismiss(crashed=False))
    queue.fetch_job(cancelled.id).cancel()
    work_off(server.url)
    assert (cancelled.status(), kept.status()) == ("canceled", "finished")


def test_a_job_that_rq_deletes_while_it_runs_stops_counting(server, queue):
    client, worker = Client(server.url, max_queue=1), Lanes(server, [INTERACTIVE])
    job, batch = client.submit.trending(), worker.claim()
    queue.fetch_job(job.id).delete()
    worker.run(batch), worker.beat()
    assert not leftovers(server)
    assert client.submit.trending().status() == "queued"


def test_rq_can_suspend_our_workers(server, lone):
    job = lone.rate_many(EXAMPLE).job
    suspend(server.redis)
    work_off(server.url)
    assert job.status() == "queued"
    resume(server.redis)
    work_off(server.url)
    assert job.status() == "finished"


def test_rq_lists_our_workers(service):
    workers = Worker.all(service.redis, serializer=JSONSerializer)
    assert [worker.queue_names() for worker in workers] == [[INTERACTIVE, "gpucf-bulk"]] * 2
