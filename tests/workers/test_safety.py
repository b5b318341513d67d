"""Workers run only gpucf's own jobs, and users' text stays text."""

import pytest
from rq import Callback, Queue
from rq.serializers import JSONSerializer

from gpucf import Recommender
from gpucf.store.submitting import INTERACTIVE
from tests.oracle import EXAMPLE
from tests.services import wait_until, work_off
from tests.workers.lists import ROWS, assert_published, leftovers

QUERY = "gpucf_workers.jobs.query"
GOOD = {"call": "similar_users", "user": "Bob"}
ODD = [
    "a:meta",
    "a",
    "a%3Ameta",
    "*",
    "{x}",
    "a b\r\nPING",
    "<<JobFailed|x>>",
    '"]--',
    "é😀",
    "%s\\",
]


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return self.path.mkdir, ()


def test_pickled_foreign_and_malformed_jobs_are_refused(server, lone, tmp_path):
    lone.rate_many(EXAMPLE)
    made = tmp_path / "made"
    queue = Queue(INTERACTIVE, server.redis, serializer=JSONSerializer)
    hooked = {"on_success": Callback("os.mkdir"), "on_failure": Callback("os.mkdir")}
    refused = [
        (Queue(INTERACTIVE, server.redis).enqueue(QUERY, "default", Trap(made)), "in JSON"),
        (queue.enqueue("os.mkdir", str(made)), "'os.mkdir' is not a gpucf job"),
        (queue.enqueue("gpucf_workers.jobs._nothing", "default"), "is not a gpucf job"),
        (queue.enqueue(QUERY, "default", GOOD, **hooked), "no callbacks"),
        (queue.enqueue(QUERY, "default", GOOD, extra=1), "in JSON"),
        (queue.enqueue(QUERY, "default"), "wrong arguments"),
        (queue.enqueue(QUERY, ["default"], GOOD), "namespace must be text"),
        (queue.enqueue(QUERY, "default", GOOD | {"n": 10**9}), "n: Input should be less"),
        (queue.enqueue(QUERY, "default", GOOD | {"user": "x" * 513}), "longer than 512"),
        (queue.enqueue("gpucf_workers.jobs.update", "default", [None]), "id must be text"),
        (queue.enqueue("gpucf_workers.jobs.shard", "default", {"index": -1}), "kind"),
    ]
    good = queue.enqueue(QUERY, "default", GOOD)
    work_off(server.url)
    for job, cause in refused:
        assert cause in job.latest_result().exc_string
    assert lone.job(good.id).result(0).ids == ["Alice"]
    assert not made.exists()
    assert not leftovers(server)


def test_odd_ids_and_namespaces_stay_text(server, lone):
    def rows(turn):
        return [
            (ODD[u], ODD[(u + step) % 10], 1 + step + turn) for u in range(10) for step in range(3)
        ]

    clients = [lone.in_namespace(name) for name in ODD]
    for turn, client in enumerate(clients):
        client.rate_many(rows(turn))
        client.describe_items([(id_, id_, [id_]) for id_ in ODD])
        client.recompute()
    work_off(server.url)
    for turn, client in enumerate(clients):
        assert_published(client, rows(turn), 2)
        assert [item.title for item in client.items(ODD)] == ODD
    expected = Recommender(rows(0)).recommend("*", only=[ODD[6]])
    assert clients[0].cached.recommend("*", tags=ODD[6]).ids == expected.ids == [ODD[6]]
    assert sorted(lone.status().namespaces) == sorted(ODD)
    assert len({key.split(b":")[2] for key in server.redis.keys("gpucf:ns:*")}) == len(ODD)


@pytest.mark.parametrize("method", ["user", "ease"])
def test_a_deleted_user_leaves_every_key(server, lone, method):
    def keys_with_the_id():
        return [
            key
            for key in server.redis.keys("*")
            if b"Erika" in key + (server.redis.dump(key) or b"")
        ]

    server.redis.config_set("rdbcompression", "no")
    lone.configure(recommend={"method": method})
    lone.replace_all(ROWS + [("Erika", item, value) for user, item, value in ROWS if user == "u1"])
    lone.recompute()
    work_off(server.url, result_ttl_s=1)
    lone.rate("Erika", "i3", 2)
    lone.submit.similar_users("u1")
    work_off(server.url, result_ttl_s=1)
    assert lone.cached.similar_users("u1")[0].id == "Erika"

    lone.delete_user("Erika")
    assert "Erika" not in lone.cached.similar_users("u1", 100).ids
    assert len(keys_with_the_id()) >= 5
    lone.submit.similar_users("Erika")
    lone.recompute()
    work_off(server.url, result_ttl_s=1, failure_ttl_s=1)
    assert not [key for key in keys_with_the_id() if not key.startswith((b"rq:job", b"rq:results"))]
    wait_until(lambda: not keys_with_the_id(), 10)
