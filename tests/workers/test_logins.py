"""What `merge_users` does to the cache, before and after a worker has applied it."""

import pytest

from gpucf import Client
from tests.services import work_off
from tests.workers.lists import PREFIX, ROWS, USERS


@pytest.fixture(params=["published", "fresh", "voided"])
def shop(request, server, lone):
    """With a visitor who likes what is recommended to u1, and lists for all."""
    getattr(lone, "replace_all" if request.param == "voided" else "rate_many")(ROWS)
    job = lone.submit.recommend("u1", 3)
    work_off(server.url)
    own = [("visitor", item, value) for user, item, value in ROWS if user == "u2"]
    lone.rate_many([*own, *(("visitor", item, 5) for item in job.result().ids)])
    if request.param == "published":
        lone.recompute()
    lone.submit.recommend_many(USERS), lone.submit.similar_users_many(USERS), lone.submit.trending()
    work_off(server.url)
    return Client(server.url, timeout=0)


def neighbours(client):
    lists = client.cached.similar_users_many(USERS, 100)
    return {id_ for found in lists if found for id_ in found.ids}


@pytest.mark.parametrize("account", ["u1", "new"])
def test_a_login_takes_effect_at_once_and_costs_no_one_else_their_list(server, shop, account):
    had = shop.submit.user_ratings("visitor", 100)
    work_off(server.url)
    assert "visitor" in neighbours(shop)
    receipt = shop.once("login").merge_users("visitor", account)
    assert shop.cached.recommend(account) is None
    assert "visitor" not in neighbours(shop)
    assert shop.recommend("u5").cached
    assert not server.redis.exists("gpucf:erasures")
    assert shop.once("login").merge_users("visitor", account).version == receipt.version

    work_off(server.url)
    refreshed = shop.recommend(account, 1)
    assert (refreshed.cached, refreshed.version) == (True, receipt.version)
    assert not set(shop.cached.recommend(account, 100).ids) & set(had.result().ids)
    assert shop.recommend("u5").cached

    shop.merge_users("visitor", account), shop.merge_users(account, account)
    assert shop.recommend(account, 1) == refreshed


def test_a_login_with_no_history_leaves_the_cache_alone(server, lone):
    lone.rate_many(ROWS), lone.recompute()
    work_off(server.url)
    lone.merge_users("nobody", "u1"), lone.merge_users("nobody", "new")
    for _ in range(2):
        assert all(lone.cached.recommend_many(["nobody", "u1", "new"]))
        assert not server.redis.exists(f"{PREFIX}deleted:user", f"{PREFIX}marks:user")
        work_off(server.url)


def test_a_deleted_account_comes_back_only_with_ratings(server, shop):
    assert "u2" in neighbours(shop)
    shop.delete_user("u2")
    shop.unrate("nobody", "i1"), shop.merge_users("nobody", "u2")
    for _ in range(2):
        assert "u2" not in neighbours(shop)
        work_off(server.url)
    shop.merge_users("visitor", "u2")
    work_off(server.url)
    assert shop.recommend("u2", 1).cached


def test_a_chain_through_a_deleted_account_reaches_the_last(server, shop):
    shop.delete_user("u2")
    shop.merge_users("visitor", "u2"), shop.merge_users("u2", "u1")
    assert shop.cached.recommend("u1") is None
    work_off(server.url)
    assert not {"visitor", "u2"} & neighbours(shop)


def test_a_login_may_be_the_first_write(server, lone):
    receipt = lone.merge_users("nobody", "ann")
    work_off(server.url)
    assert receipt.job.result().version == 1
