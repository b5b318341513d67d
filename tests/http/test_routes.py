from urllib.parse import quote

import httpx
import pytest
from pytest import approx

from gpucf import AsyncClient, Ranking

ODD_IDS = ["a/b", "../x", "Amélie 🎬", "a&b=c#d?", "100%", "a+b c", " 007 ", "<b>", 'q"\\\n']

QUERIES = [
    ("recommend", {"user": "Dan", "n": 2, "offset": 1}),
    ("recommend", {"user": "Dan", "exclude": ["X-Men", "Notebook"], "fresh": True}),
    ("recommend", {"user": "Dan", "only": ["Batman", "X-Men"], "include_seen": True}),
    ("recommend", {"user": "nobody"}),
    ("trending", {"n": 2, "exclude": ["Batman"]}),
    ("recommend_users", {"item": "Star Wars", "exclude": ["Dan"]}),
    ("search_items", {"text": "t", "n": 2}),
    ("recommend", {"user": "Dan", "titles": True, "exclude_tags": ["a", "b"]}),
    ("hidden_items", {}),
    ("overview", {"n": 2}),
    ("recommend_again", {"user": "Alice", "n": 2}),
    ("rank_items", {"user": "Dan", "items": ["Notebook", "none", "X-Men"], "boost": ["a=2"]}),
    ("similar_users", {"user": "Alice", "least": True}),
    ("similar_items", {"item": "Batman", "n": 2}),
    ("predict", {"user": "Bob", "item": "Star Wars"}),
    ("explain", {"user": "Bob", "item": "Star Wars", "about": "prediction"}),
    ("user_ratings", {"user": "Bob", "offset": 1}),
    ("item_ratings", {"item": "Batman"}),
    ("user_similarity", {"a": "Alice", "b": "Bob"}),
    ("item_similarity", {"a": "Batman", "b": "X-Men"}),
    ("similar_user_pairs", {"n": 2, "least": True}),
    ("similar_item_pairs", {}),
    ("recommend_for", {"history": ["Batman", ["Titanic", 1]]}),
    ("recommend_for", {"history": {"Notebook": 5}, "n": 1}),
    ("recommend_many", {"users": ["Bob", "Dan", 7]}),
    ("recommend_many", {"users": ["Dan"], "boost": {"a": 2}, "max_per_tag": 1}),
    ("similar_users_many", {"users": ["Bob", "Dan"]}),
    ("similar_items_many", {"items": []}),
    ("predict_many", {"pairs": [["Bob", "Star Wars"], ["nobody", "Batman"]]}),
]


def assert_same(sent, result):
    """The JSON holds what the Python result holds."""
    if isinstance(result, Ranking):
        assert_same(sent["entries"], list(result))
        assert sent["version"] == result.version
    elif isinstance(result, list):
        for one, expected in zip(sent, result, strict=True):
            assert_same(one, expected)
    elif isinstance(sent, list):
        assert sent == list(result)
    elif isinstance(result, tuple):
        assert sent.keys() >= set(result._fields)
        for name, value in sent.items():
            assert_same(value, getattr(result, name))
    else:
        assert sent == approx(result, abs=1e-5)


def ids(response):
    return [entry["id"] for entry in response.raise_for_status().json()["entries"]]


def test_every_call_of_the_client_has_a_route(api):
    paths = httpx.get(f"{api.url}/openapi.json").json()["paths"]
    routes = (path.replace("/{namespace}", "") for path in paths if path.startswith("/v1/"))
    words = {route.split("/")[2].replace("-", "_") for route in routes}
    calls = {name for name in dir(AsyncClient) if not name.startswith("_")}
    calls -= {"save", "interactions"}  # these are `backup` and `user-history`
    assert calls - words == {"cache_reads", "close", "in_namespace", "namespace", "once"}


@pytest.mark.parametrize(("name", "given"), QUERIES)
def test_queries_answer_as_the_client_does(web, api, client, films, name, given):
    path, expected = name.replace("_", "-"), getattr(client, name)(**given)
    assert_same(web.post(path, json=given).json(), expected)
    if not name.endswith(("_many", "_for")):
        assert_same(web.get(path, params=given).json(), expected)

    submitted = web.post(f"submit/{path}", json=given)
    assert submitted.status_code == 202
    assert submitted.url.join(submitted.headers["location"]) == api.url + submitted.json()["url"]
    job = web.get(f"{api.url}{submitted.json()['url']}&wait=30").json()
    assert (job["status"], job["error"]) == ("finished", None)
    assert_same(job["result"], expected)


def test_any_id_comes_back_verbatim(web):
    web.post("ratings", json=[{"user": id_, "item": id_, "rating": 4} for id_ in [*ODD_IDS, 7]])
    for id_ in [*ODD_IDS, "7"]:
        assert ids(web.get("user-ratings", params={"user": id_})) == [id_]


@pytest.mark.parametrize("suffix", ["/cached", " é%2F?"])
def test_any_namespace_works(api, client, suffix):
    name = client.namespace + suffix
    row = {"user": "u", "item": "i", "rating": 1}
    receipt = httpx.post(f"{api.url}/v1/{quote(name, safe='')}/rate", json=row).json()
    assert client.in_namespace(name).user_ratings("u").ids == ["i"]
    assert httpx.get(api.url + receipt["job"]["url"]).json()["id"] == receipt["job"]["id"]


def test_writes(web, client, films):
    def post(path, body):
        return web.post(path, json=body).raise_for_status().json()["version"]

    def rated(user):
        return {entry.id: entry.score for entry in client.user_ratings(user)}

    assert post("rate", {"user": "Dan", "item": "X-Men", "rating": 0}) == 2
    post("unrate", {"user": "Dan", "item": "Titanic"})
    post("increment", {"user": "Dan", "item": "Up"})
    post("increment-many", [{"user": "Dan", "item": "Up", "by": 2}] * 2)
    post("delete-item", {"item": "Batman"})
    assert rated("Dan") == {"X-Men": 0, "Up": 5}
    post("delete-user", {"user": "Carol"})
    assert client.item_ratings("Star Wars").ids == ["Alice"]
    post("hide-item", {"item": "Star Wars"})
    assert "Star Wars" not in client.recommend("Bob").ids
    post("show-item", {"item": "Star Wars"})
    assert "Star Wars" in client.recommend("Bob").ids
    post("replace-all", [{"user": "Dan", "item": "Heat", "rating": 3}])
    post("rate-many", [["Dan", "Jaws", 2]])
    assert rated("Dan") == {"Heat": 3, "Jaws": 2}
    post("merge-users", {"source": "Dan", "into": 7})
    assert rated("7") == {"Heat": 3, "Jaws": 2}


def test_events_and_their_times_order_what_is_listed(web, client):
    bought = {"user": "u", "event": "purchase"}
    web.post("record-many", json=[{**bought, "item": "old", "timestamp": "2020-01-01"}] * 2)
    web.post("record", json={**bought, "item": "new", "timestamp": "2024-01-01T09:30:00Z"})
    web.post("record", json={**bought, "item": "between", "timestamp": 1_650_000_000})
    assert ids(web.get("trending")) == ["new", "between", "old"]
    assert set(ids(web.get("recommend-again?user=u"))) == {"new", "between", "old"}


def test_titles_and_tags(web, films):
    web.post("describe-items", json=[{"item": "X-Men", "title": "The X", "tags": ["hero"]}])
    assert web.get("items", params={"ids": ["X-Men", "Batman"]}).json() == [
        {"id": "X-Men", "title": "The X", "tags": ["hero"], "hidden": False},
        {"id": "Batman", "title": None, "tags": [], "hidden": False},
    ]
    assert ids(web.get("recommend?user=Dan&tags=hero&tags=war")) == ["X-Men"]


def test_an_idempotency_key_applies_a_write_once(web, client):
    click, key = {"user": "u", "item": "i"}, {"Idempotency-Key": "click 1"}
    first, again = (web.post("increment", json=click, headers=key).json() for _ in range(2))
    assert first == again
    assert client.user_ratings("u").scores == [1]
    other = web.post("increment", json=click | {"by": 2}, headers=key)
    assert other.status_code == 422
    assert "already used" in other.json()["message"]


def test_recompute_fills_the_cache(web, api, films):
    assert web.get("cached/similar-items?item=Batman").status_code == 404
    started = web.post("recompute")
    assert started.status_code == 202
    url = api.url + started.json()["url"]
    assert web.get(f"{url}&wait=30").json()["result"]["users"] == 4
    assert web.get(url).json()["result"]["items"] == 5
    assert web.get("status").json()["last_recompute"]["users"] == 4
    assert web.get("cached/similar-items?item=Batman").json()["cached"]
    assert web.get("recommend?user=Dan").json()["cached"]
    assert not web.get("recommend?user=Dan&fresh=true").json()["cached"]
    hit, miss = web.post("cached/similar-users-many", json={"users": ["Dan", "nobody"]}).json()
    assert hit["cached"]
    assert miss is None


def test_a_failed_job_reports_its_cause(web, api, films):
    url = api.url + web.post("submit/similar-users", json={"user": "Zed"}).json()["url"]
    job = web.get(f"{url}&wait=30").json()
    assert (job["status"], job["error"]["error"]) == ("failed", "UnknownId")
    assert "Zed" in job["error"]["message"]


def test_settings_and_schedule(web, films):
    web.post("configure", json={"predict.k": 7, "recommend": {"method": "item"}})
    settings = web.get("settings").json()
    assert (settings["predict"]["k"], settings["recommend"]["method"]) == (7, "item")
    assert web.post("schedule", json={"every": "15m"}).status_code == 204
    assert web.get("status").json()["schedule"]["every"] == 900
    assert web.post("unschedule").status_code == 204
    assert web.get("status").json()["schedule"] is None


def test_large_bodies_and_replies(web, client):
    rows = [{"user": f"u{u}", "item": f"i{(u + i) % 90}"} for u in range(300) for i in range(9)]
    web.post("ratings", json=rows).raise_for_status()
    given = {"users": [f"u{u}" for u in range(300)], "n": 60}
    response = web.post("recommend-many", json=given)
    assert len(response.content) > 1 << 19
    assert [len(ranking["entries"]) for ranking in response.json()] == [60] * 300
