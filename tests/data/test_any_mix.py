"""Any mix of writes equals a rebuild from the interactions, in-process and through the service."""

import time
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx

from gpucf import Client, Recommender
from gpucf.data import blocks, ledger
from gpucf.engine.model import Model
from gpucf.kernels.choose import choose_backend
from gpucf.store import upkeep
from gpucf.store.keys import Namespace
from gpucf.store.link import Link
from gpucf_workers.replica import Replica
from tests.history import History
from tests.oracle import Oracle, assert_matches

DAY = 86_400
TODAY = int(time.time())
PLAIN = {
    "feedback": "implicit",
    "recommend": {"method": "user", "weighting": "none", "norm_power": 1},
}

users, items = st.sampled_from(["a", "b", "10", "é"]), st.sampled_from(["p", "q", "07", "7"])
amounts = st.sampled_from([-2.0, 0.0, 1.0, 1.0, 2.5, 48.0])
names = st.sampled_from(["view", "view", "purchase", "dislike", "return", "increment"])
moments = st.sampled_from([TODAY + days * DAY for days in (-900, -30, -29, -1, 500)])
times = st.none() | moments
log = st.lists(st.tuples(users, items, amounts, times, names | st.none()), min_size=1, max_size=8)
steps = st.lists(
    st.one_of(
        st.tuples(st.just("rate"), users, items, amounts, times),
        st.tuples(st.just("record"), users, items, names, amounts, times),
        st.tuples(st.just("record"), users, items, names, amounts, times),
        st.tuples(st.just("load"), log),
        st.tuples(st.just("unrate"), users, items),
        st.tuples(st.just("merge_users"), users, users),
        st.tuples(st.just("delete_user"), users) | st.tuples(st.just("delete_item"), items),
        st.tuples(st.just("events"), names, st.sampled_from([None, -3.0, 0.0, 0.5, 3.0])),
        st.tuples(st.sampled_from(["reload", "compact", "expire", "ask"])),
    ),
    min_size=8,
    max_size=40,
)


def follow(sequence, target, compact, check):
    history, loaded = History(), [("a", "p", 1.0, TODAY - DAY, "view")]
    for call, *arguments in [("reload",), *sequence, ("ask",)]:
        if call in ("rate", "record"):
            getattr(target, call)(*arguments)
            getattr(history, call)(*arguments, now=time.time())
        elif call in ("load", "reload"):
            loaded = arguments[0] if arguments else loaded
            target.rate_many(loaded)
            history.load(loaded)
        elif call in ("unrate", "delete_user", "delete_item"):
            getattr(target, call)(*arguments)
            sides = {"unrate": slice(2), "delete_user": slice(1), "delete_item": slice(1, 2)}[call]
            history.remove(lambda *pair, gone=tuple(arguments), sides=sides: pair[sides] == gone)
        elif call == "merge_users":
            target.merge_users(*arguments)
            history.merge_users(*arguments)
        elif call == "events":
            target.configure(events=dict([arguments]))
            worths = history.worths | dict([arguments])
            history.worths = {name: worth for name, worth in worths.items() if worth is not None}
        elif call == "expire":
            target.configure(retention="400d")
            target.configure(retention=None)
            history.expire(TODAY - 400 * DAY)
        elif call == "compact":
            target = compact(target)
        else:
            check(target, history)


def assert_follows(model, history):
    """Against the rules written out, and against a model built from what this one stores."""
    stored, expected = Counter(), Counter()
    for user, item, value, timestamp, event in model.interactions().rows():
        moment = timestamp and round((timestamp.timestamp() - TODAY) / DAY)
        stored[user, item, moment, event, value < 0] += value
    for user, item, value, moment, event in history.rows():
        expected[user, item, moment and round((moment - TODAY) / DAY), event, value < 0] += value
    assert dict(stored) == approx(dict(expected))
    assert {(user, item): value for user, item, value in model.ratings()} == history.values()

    likings = Oracle((*pair, liking) for pair, liking in history.likings().items())
    rebuilt = Recommender(model.interactions(), settings=model.settings)
    for answerer in (model, rebuilt) if likings.ratings else ():
        assert_lists(answerer, likings)


def assert_lists(answerer, likings):
    for user, whole in likings.similar("user", "none").items():
        assert_matches(answerer.similar_users(user, fresh=True), whole, 10)
    for user, whole in likings.recommendations("user", 300, 3, centre="none").items():
        found = [e for e in answerer.recommend(user, fresh=True) if e.score > 1e-6]
        assert_matches(found, [entry for entry in whole if entry[1] > 1e-6], 10)


@pytest.mark.parametrize("small_pieces", [False, True])
@settings(max_examples=40)
@given(steps)
def test_in_process(tmp_path_factory, small_pieces, sequence):
    path = tmp_path_factory.getbasetemp() / "mix.gpucf"

    def save_and_open(model):
        model.save(path)
        return Recommender.load(path)

    with pytest.MonkeyPatch.context() as patched:
        if small_pieces:  # as on large data: several runs and blocks, and seldom a refit
            patched.setattr(Model, "_refit_due", lambda self: False)
            patched.setattr(ledger, "_SMALLEST_RUN", 2)
            patched.setattr(ledger, "_RUN_GROWTH", 2)
            patched.setattr(blocks, "ROWS_PER_BLOCK", 2)
        follow(sequence, Recommender(**PLAIN), save_and_open, assert_follows)


@settings(max_examples=15)
@given(steps, st.uuids())
def test_through_the_service(service, sequence, name):
    link, namespace = Link(service.url), Namespace(name.hex + str(time.time_ns()))
    following = Replica(link, choose_backend("cpu"), namespace)

    def compact(client):
        link.run(upkeep.request_compaction(namespace))
        client.recompute().result()
        return client

    def check(client, history):
        if likings := history.likings():
            assert_lists(client, Oracle((*pair, liking) for pair, liking in likings.items()))
        for replica in (following, Replica(link, choose_backend("cpu"), namespace)):
            replica.catch_up()
            assert_follows(Recommender.of_model(replica.model), history)

    # Without refits, a replica applies runs of waiting writes as one.
    with Client(service.url, namespace.name) as client, pytest.MonkeyPatch.context() as patched:
        patched.setattr(Model, "_refit_due", lambda self: False)
        client.configure(PLAIN)
        follow(sequence, client, compact, check)
    link.close()
