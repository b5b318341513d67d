"""Backups, exports and drops over HTTP."""

import io

import httpx
import numpy as np

from gpucf import Client, Recommender

BYTES = {"Content-Type": "application/octet-stream"}


def test_a_namespace_is_downloaded_dropped_and_uploaded(web, api, client, films):
    backup = web.get("backup").raise_for_status()
    assert backup.headers["content-type"] == "application/octet-stream"
    assert len(Recommender.load(io.BytesIO(backup.content)).ratings()) == 16
    refused = web.post("restore", content=backup.content, headers=BYTES)
    assert (refused.status_code, client.status().version) == (422, 1)
    assert web.post("restore?replace=true", content=backup.content).status_code == 415
    assert web.post("restore?replace=true", content=b"no zip", headers=BYTES).status_code == 422
    restored = web.post("restore?replace=true", content=backup.content, headers=BYTES).json()
    assert "replaced version 1" in restored["report"][1]

    assert client.namespace in httpx.get(f"{api.url}/v1/namespaces").json()
    assert web.post("drop-namespace").status_code == 204
    assert client.namespace not in httpx.get(f"{api.url}/v1/namespaces").json()
    assert web.get("backup").status_code == 404
    assert web.post("restore", content=backup.content, headers=BYTES).json()["version"] == 1
    assert len(client.user_ratings("Bob")) == 4


def test_neither_may_pass_the_largest_body(guarded, idle_server):
    values = np.random.default_rng(0).random(200_000)
    with Client(idle_server.url, "large") as client:
        client.rate_many(np.column_stack([*np.divmod(np.arange(len(values)), 500), values]))
        url, token = f"{guarded.url}/v1/large", {"Authorization": "Bearer write-secret"}
        assert "gpucf backup" in httpx.get(f"{url}/backup", headers=token).json()["message"]
        sent = httpx.post(f"{url}/restore", content=bytes((1 << 20) + 1), headers=token | BYTES)
        assert sent.status_code == 413
        client.drop_namespace()


def test_what_is_exported_can_be_posted_back(web, api, client):
    client.record_many([("ann", "tea", "view", 2, "2024-03-01"), ("ann", "pot", "view")])
    client.describe_items([{"id": "tea", "title": "Tea", "tags": ["hot"], "hidden": True}])
    history, items = web.get("user-history?user=ann").json(), web.get("all-items").json()
    assert history["total"] == 2
    copy = client.in_namespace(f"{client.namespace}-copy")
    for route, rows in (("ratings", history["interactions"]), ("describe-items", items)):
        httpx.post(f"{api.url}/v1/{copy.namespace}/{route}", json=rows).raise_for_status()
    assert copy.user_history("ann") == client.user_history("ann")
    assert (copy.all_items(), copy.hidden_items()) == (client.all_items(), ["tea"])
