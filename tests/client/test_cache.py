import pytest
from pytest import approx

from gpucf import Recommender, ResultTimeout
from gpucf.store import appending, blobs, descriptions
from tests.oracle import random_ratings
from tests.services import work_off

ROWS = random_ratings(0, users=40, items=60, density=0.2)
USERS = sorted({user for user, _, _ in ROWS})


@pytest.fixture
def published(server, lone):
    """Recomputed lists and no worker, so that whatever is not served from the cache times out."""
    lone.rate_many(ROWS)
    lone.describe_items([(f"i{i}", None, ["odd"] * (i % 2)) for i in range(60)])
    lone.recompute()
    work_off(server.url)
    return type(lone)(server.url, timeout=0)


def assert_would_compute(call, *arguments, **options):
    with pytest.raises(ResultTimeout):
        call(*arguments, **options)


def test_a_recompute_caches_every_list(published):
    model = Recommender(ROWS)
    model.describe_items(published.items([f"i{i}" for i in range(60)]))
    items = sorted({item for _, item, _ in ROWS})
    for call, ids in [("recommend", USERS), ("similar_users", USERS), ("similar_items", items)]:
        lists = getattr(published, f"{call}_many")(ids, 100)
        for found, expected in zip(lists, getattr(model, f"{call}_many")(ids, 100), strict=True):
            assert (found.cached, found.version, found.personal) == (True, 2, expected.personal)
            assert dict(zip(found.ids, found.scores, strict=True)) == approx(
                dict(zip(expected.ids, expected.scores, strict=True)), abs=1e-5
            )
    assert published.cached.similar_users_many(["nobody", "u1"]) == [
        None,
        published.similar_users("u1"),
    ]
    assert_would_compute(published.recommend, "u1", fresh=True)
    assert_would_compute(published.similar_users, "u1", least=True)


def test_a_cached_list_is_capped_where_it_reaches_far_enough(published):
    model = Recommender(ROWS)
    model.describe_items(published.items([f"i{i}" for i in range(60)]))
    for page in ({"n": 4}, {"n": 4, "offset": 4}, {"n": 60}):
        found = published.recommend_many(["u1", "u2"], max_per_tag=1, **page)
        expected = model.recommend_many(["u1", "u2"], max_per_tag=1, **page)
        assert [(f.ids, f.cached) for f in found] == [(e.ids, True) for e in expected]
    assert_would_compute(published.recommend, "u1", boost={"odd": 2})
    published.describe_items([(f"i{i}", None, ["same"]) for i in range(60)])
    assert_would_compute(published.recommend, "u1", 2, max_per_tag=1)


def test_capped_pages_go_on_past_the_end_of_a_cached_list(client):
    model = Recommender(ROWS)
    for each in (model, client):
        each.rate_many(ROWS)
        each.configure(cache={"size": 8})
        each.describe_items([(f"i{i}", None, [f"t{i % 6}"]) for i in range(60)])
    client.recommend("u1", 8)
    pages = [client.recommend("u1", 3, offset=at, max_per_tag=2) for at in range(0, 15, 3)]
    assert (pages[0].cached, pages[-1].cached) == (True, False)
    assert [id_ for page in pages for id_ in page.ids] == model.recommend(
        "u1", 15, max_per_tag=2
    ).ids


def test_a_description_outdates_its_own_list_and_many_outdate_all(published):
    published.describe_items([("i1", "Green tea", [])])
    assert_would_compute(published.similar_items, "i1")
    assert published.similar_items("i3").cached
    published.describe_items([(f"i{i}", "Black tea") for i in (5, 7, 9)])
    assert_would_compute(published.similar_items, "i3")
    assert published.recommend("u1").cached


@pytest.mark.parametrize("others", [0, descriptions.ITEMS_PER_CALL])
def test_only_descriptions_that_change_outdate_lists(server, published, others):
    items = [(f"i{i}", f"Thé 1/{i}", ["tea"]) for i in range(60 + others)]
    published.describe_items(items)
    assert_would_compute(published.similar_items, "i3")
    published.recompute()
    work_off(server.url)
    published.describe_items(items)
    published.describe_items([item[:2] for item in items])
    assert published.similar_items("i1").cached
    published.describe_items([*items, ("i1", "Coffee")])
    assert_would_compute(published.similar_items, "i1")
    assert published.similar_items("i3").cached


def test_a_whole_cached_list_does_not_stand_for_one_that_may_end_in_new_items(published):
    whole = published.recommend("u1", 99).ids
    published.describe_items([("new", "Tea", [])])
    assert published.recommend("u1", 99, exclude_tags="none").cached
    assert_would_compute(published.recommend, "u1", 99, only=[*whole, "new"])


def test_new_items_are_served_and_a_deleted_one_stays_out_after_a_compaction(
    server, lone, tmp_path
):
    model = Recommender()
    for each in (model, lone):
        each.rate_many(ROWS)
        each.describe_items([(id_, "Tea", ["tea"]) for id_ in ("i1", "i2", "i3", "new", "gone")])
        each.delete_item("i3")
        each.delete_item("gone")
        each.recompute()
    work_off(server.url)
    jobs = lone.submit.trending(tags="tea"), lone.submit.similar_items("new")
    work_off(server.url)  # another worker, which starts from the snapshot
    assert sorted(jobs[0].result().ids) == ["i1", "i2", "new"]
    assert jobs[1].result().ids == model.similar_items("new").ids != []
    assert lone.cached.similar_items("new") == jobs[1].result()
    lone.delete_item("i2")
    lone.save(tmp_path / "backup")
    assert Recommender.load(tmp_path / "backup").trending(tags="tea").ids == ["i1", "new"]


def test_an_item_deleted_before_the_first_load_stays_out(server, lone, monkeypatch):
    monkeypatch.setattr(blobs, "LARGEST_INLINE_BYTES", 1000)
    lone.describe_items([(id_, None, ["tea"]) for id_ in ("new", "gone")])
    lone.delete_item("gone")
    lone.rate_many(ROWS)
    job = lone.submit.trending(tags="tea")
    work_off(server.url)
    assert job.result().ids == ["new"]


def test_a_rated_item_leaves_the_cached_list_at_once(published):
    before = published.recommend("u1", 12).ids
    published.rate("u1", before[0], 1)
    published.increment("u1", before[2])
    assert published.cached.recommend("u1").ids == [before[1], *before[3:]]
    assert_would_compute(published.recommend, "u1")
    assert_would_compute(published.similar_users, "u1")
    assert_would_compute(published.similar_items, before[0])
    assert published.recommend("u2").cached


def test_only_a_user_with_a_cached_list_has_a_long_record_of_rated_items(server, published):
    before = published.recommend("u1", 100).ids
    for item in [before[0], *(f"a new item, number {n}" for n in range(50))]:
        published.rate_many([("u1", item, 3), ("newcomer", item, 3)])
    assert published.cached.recommend("u1").ids == before[1:11]
    assert server.redis.hstrlen("gpucf:ns:default:marks:user", "newcomer") < 300


def test_the_update_job_refreshes_the_lists(server, published):
    receipt = published.rate("u1", "i7", 5)
    work_off(server.url)
    found = published.recommend("u1")
    assert (found.cached, found.version) == (True, receipt.version)
    assert found == Recommender([*ROWS, ("u1", "i7", 5)]).recommend("u1")


def test_a_large_write_drops_only_its_users_lists(published):
    published.rate_many([("u1", f"new{i}", 3) for i in range(appending.SMALL_WRITE + 1)])
    assert published.cached.recommend("u1") is None
    assert published.cached.recommend("u2")


def test_a_huge_write_or_a_swap_drops_all_lists(server, published, monkeypatch):
    monkeypatch.setattr(appending, "MOST_MARKED_IDS", 3)
    published.rate_many([("u1", "a", 3), ("u2", "b", 3)])
    assert published.cached.recommend("u3") is None
    published.recompute()
    work_off(server.url)
    assert published.cached.recommend("u3")
    published.replace_all([("u3", "a", 3)])
    assert published.cached.recommend("u3") is None


def test_hiding_showing_and_deleting_reach_the_cache_at_once(published):
    items, users = published.recommend("u1", 11).ids, published.similar_users("u1", 4).ids
    published.hide_item(items[0])
    assert published.recommend("u1").ids == items[1:]
    published.show_item(items[0])
    assert published.recommend("u1").ids == items[:10]

    published.delete_item(items[1])
    assert items[1] not in published.recommend("u1").ids
    published.delete_user(users[0])
    assert published.cached.similar_users("u1", 3).ids == users[1:]
    assert published.cached.recommend(users[0]) is published.cached.similar_items(items[1]) is None
    published.rate("u2", items[1], 4)
    assert published.cached.recommend("u1").ids == items[:10]


@pytest.mark.parametrize("step", [1, 3, 9])
def test_a_list_is_good_until_a_twentieth_of_the_data_has_changed(server, published, step):
    def write(share):
        for start in range(0, count := round(share * len(ROWS)), step):
            published.rate_many(
                [("new", f"i{i}", 3) for i in range(start, min(start + step, count))]
            )

    write(0.04)
    assert published.recommend("u1").cached
    later = published.submit.recommend("u2")
    work_off(server.url)
    write(0.015)
    assert_would_compute(published.recommend, "u1")
    assert published.cached.recommend("u1")
    assert published.recommend("u2") == later.result(0)
    write(0.04)
    assert_would_compute(published.recommend, "u2")


def test_the_first_of_two_users_does_not_keep_an_empty_list(client):
    client.rate("first", "x", 5).job.result()
    assert not client.recommend("first")
    client.rate_many([("second", "x", 5), ("second", "y", 5)])
    assert client.recommend("first").ids == ["y"]


def test_deleted_pairs_count_towards_that_share(server, published):
    for item in ("i1", "i2", "i3", "i4", "i5"):
        published.delete_item(item)
    assert published.similar_items("i9").cached
    work_off(server.url)
    assert sum(item in ("i1", "i2", "i3", "i4", "i5") for _, item, _ in ROWS) > len(ROWS) / 20
    assert_would_compute(published.similar_items, "i9")


def test_filters_and_pages_are_served_from_the_cache(published):
    whole = published.recommend("u1", 100).ids
    odd = [item for item in whole if int(item[1:]) % 2]
    assert published.recommend("u1", 3, tags="odd", offset=2).ids == odd[2:5]
    assert published.recommend("u1", 3, exclude=whole[:2]).ids == whole[2:5]
    assert published.recommend("u1", 2, only=whole[-2:]).ids == whole[-2:]
    assert [
        i for at in range(0, 70, 7) for i in published.recommend("u1", 7, offset=at).ids
    ] == whole
    assert published.cached.recommend("u1", 3, only=whole[-2:]).ids == whole[-2:]
    assert_would_compute(published.recommend, "u1", 3, only=whole[-2:])
    assert published.cached.recommend("u1", include_seen=True) is None


def test_new_settings_outdate_the_lists(published):
    published.configure(recommend={"k": 2})
    assert published.cached.recommend("u1").version == 2
    assert_would_compute(published.recommend, "u1")


def test_an_old_list_is_good_until_anything_is_written(server, published):
    published.configure(cache={"max_age_s": 0})
    published.recompute()
    work_off(server.url)
    assert published.recommend("u1").cached
    published.rate("u2", "i1", 3)
    assert_would_compute(published.recommend, "u1")


def test_an_answer_is_left_cached_and_a_longer_one_is_computed(client):
    client.configure(cache={"size": 5})
    client.rate_many(random_ratings(1, users=60, items=60)).job.result()
    assert client.cached.recommend("u1") is None
    first = client.recommend("u1", 3)
    assert (first.cached, client.recommend("u1", 5).cached) == (False, True)
    longer = client.recommend("u1", 8)
    assert (len(longer), longer.cached) == (8, False)
    assert len(client.cached.recommend("u1", 8)) == 5
    for item in longer.ids:
        client.hide_item(item)
    assert len(client.recommend("u1", 3)) == 3
    assert not client.recommend("nobody").cached
    assert client.cached.recommend("somebody else").personal == 0


def test_pages_past_the_cached_list_repeat_none_of_it(service, client):
    client.configure(cache={"size": 12})
    client.rate_many(random_ratings(1, users=60, items=60))
    client.recompute().result()
    whole = client.recommend("u1", 60, exclude=["nothing"], fresh=True).ids
    assert [i for at in range(0, 64, 8) for i in client.recommend("u1", 8, offset=at).ids] == whole

    batch = client.recommend_many(["u1", "nobody", "u2"], 8, offset=8)
    assert [page.ids for page in batch[::2]] == [whole[8:16], client.recommend("u2", 16).ids[8:]]

    first = client.recommend("u1", 8)
    # As on large data, where the write would leave that list good.
    service.redis.hset(f"gpucf:ns:{client.namespace}:meta", "span_end", 10**6)
    others = [f"u{number}" for number in range(2, 60)]
    client.rate_many([(user, item, 5) for user in others for item in whole[14:24]]).job.result()
    later = [i for at in range(8, 32, 8) for i in client.recommend("u1", 8, offset=at).ids]
    assert len({*first.ids, *later}) == 32


def test_a_batch_of_pages_past_the_cached_lists_is_one_job(server, published):
    published.configure(cache={"size": 5})
    published.recompute()
    work_off(server.url)
    assert_would_compute(published.recommend_many, USERS, 5, offset=5)
    assert published.status().queues[0].depth == 1
