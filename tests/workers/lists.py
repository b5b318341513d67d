"""Data for the tests of workers, and checks of all that a service holds."""

from pytest import approx

from gpucf import Recommender
from tests.oracle import Oracle, assert_matches, random_ratings

ROWS = random_ratings(0, users=40, items=30, density=0.3)
USERS, ITEMS = Oracle(ROWS).ids("user"), Oracle(ROWS).ids("item")
PREFIX = "gpucf:ns:default:"


def assert_published(client, rows, version, **settings):
    """Every list is cached, at that version, and is that of a model built from the rows."""
    model, oracle = Recommender(rows, **settings), Oracle(rows)
    for kind, side in [("recommend", "user"), ("similar_users", "user"), ("similar_items", "item")]:
        ids = oracle.ids(side)
        found = getattr(client.cached, f"{kind}_many")(ids, 100)
        assert [getattr(ranking, "version", None) for ranking in found] == [version] * len(ids)
        for ranking, expected in zip(found, getattr(model, f"{kind}_many")(ids, 100), strict=True):
            assert scores_of(ranking) == approx(scores_of(expected), abs=1e-5)


def assert_answers(job, rows):
    """The job asked for the similar users of all users, in id order."""
    expected = Oracle(rows).similar("user", "mean")
    for found, whole in zip(job.result(60), expected.values(), strict=True):
        assert_matches(found, whole, 10)


def ask(client, rows):
    return client.submit.similar_users_many(Oracle(rows).ids("user"))


def scores_of(ranking):
    return dict(zip(ranking.ids, ranking.scores, strict=True))


def leftovers(server):
    """Keys and entries that only unfinished work may leave."""
    patterns = ["*:run", "*:staged:*", "gpucf:claims:*", "gpucf:waiters:*", "gpucf:line:*"]
    patterns += ["gpucf:turns:*", "rq:queue:*", "rq:wip:*", "rq:deferred:*"]
    return [key for pattern in patterns for key in server.redis.keys(pattern)]
