"""A large batch of titles and tags counts at once, and is merged with the others in pages."""

import pytest

from gpucf import Client
from gpucf.store import descriptions
from tests.faults import Proxy
from tests.oracle import EXAMPLE, FILMS
from tests.services import work_off


def titles(client):
    return [item.title for item in client.items(FILMS)]


def test_no_command_carries_a_whole_large_batch(server, lone):
    sent = []
    with Proxy(server, sent.append) as proxy:
        Client(proxy.url).describe_items([(i, f"Title {i}") for i in range(10_000)])
    assert max(sum(map(len, command)) for command in sent if command[0] == b"EVALSHA") < 1000
    assert server.redis.hlen("gpucf:ns:default:items") == 10_000
    assert lone.items([9999])[0].title == "Title 9999"


@pytest.fixture
def unmerged(server, lone, monkeypatch):
    """Its writer went away before merging."""
    monkeypatch.setattr(descriptions, "ITEMS_PER_CALL", 2)
    lone.rate_many(EXAMPLE)
    lone.describe_items([(FILMS[0], "first"), (FILMS[1], "first")])
    with monkeypatch.context() as patch:
        patch.setattr(descriptions, "merge", lambda _: iter(()))
        lone.describe_items([(film, "large", ["tag"]) for film in FILMS[1:]])
    assert server.redis.exists("gpucf:ns:default:items:unmerged")


def test_every_reader_sees_an_unmerged_batch(server, lone, unmerged):
    assert titles(lone) == ["first"] + ["large"] * 4
    lone.recompute()
    work_off(server.url)
    job = lone.submit.similar_items("Batman", tags="tag")  # a worker that starts from the snapshot
    work_off(server.url)
    assert len(job.result(0)) == len(lone.cached.similar_items("Batman", tags="tag")) == 4


def test_later_descriptions_win_over_an_unmerged_batch(server, lone, unmerged):
    lone.describe_items([(FILMS[1], "small")])
    assert titles(lone) == ["first", "small", "large", "large", "large"]
    lone.describe_items([(id_, "last") for id_ in ["x", "y", FILMS[4]]])
    assert titles(lone) == ["first", "small", "large", "large", "last"]
    assert not server.redis.exists("gpucf:ns:default:items:unmerged")
