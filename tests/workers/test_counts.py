"""The users, items and ratings that `status` shows."""

import random

import pytest

from gpucf.engine import model
from gpucf.store.submitting import QUEUES
from tests.workers.lanes import Lanes


def counts(client):
    status = client.status()
    return status.ratings, status.users, status.items


@pytest.mark.parametrize("refits", [True, False])
def test_they_are_exact_once_a_worker_has_applied_the_writes(server, lone, monkeypatch, refits):
    if not refits:
        monkeypatch.setattr(model, "ALWAYS_REFIT_UP_TO", 0)
        monkeypatch.setattr(model, "REFIT_SHARE", 1e9)
    assert counts(lone) == (0, 0, 0)
    lone.record("u0", "i0", "view")
    assert counts(lone) == (None, None, None)
    rng, workers, pairs = random.Random(0), [Lanes(server, QUEUES) for _ in "ab"], {("u0", "i0")}
    for _ in range(120):
        user, other, item = (f"{side}{rng.randrange(12)}" for side in "uui")
        match rng.randrange(8):
            case 0:
                lone.unrate(user, item)
                pairs.discard((user, item))
            case 1:
                lone.delete_user(user)
                pairs = {pair for pair in pairs if pair[0] != user}
            case 2:
                lone.delete_item(item)
                pairs = {pair for pair in pairs if pair[1] != item}
            case 3:
                lone.merge_users(user, other)
                pairs = {(other if u == user else u, i) for u, i in pairs}
            case _:
                lone.record_many([(user, item, "view"), (other, item, "view")])
                pairs |= {(user, item), (other, item)}
        if rng.random() < 0.4:
            rng.choice(workers).work_off()
            assert counts(lone) == (len(pairs), *(len({p[at] for p in pairs}) for at in (0, 1)))


def test_a_worker_that_is_behind_does_not_put_them_back(server, lone):
    slow, quick = Lanes(server, QUEUES), Lanes(server, QUEUES)
    lone.rate("a", "x", 1)
    slow.work_off()
    lone.rate("b", "x", 1)
    quick.work_off()
    with slow._executor.replicas.using(lone._requests.namespace) as replica:
        replica._counted = None
        replica.note_counts()
    assert counts(lone) == (2, 2, 1)
