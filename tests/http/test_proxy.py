"""Behind a proxy that serves the API under /recs, and strips that."""

import httpx
import pytest

OUTSIDE = "https://example.com/recs"
WRITER = {"Authorization": "Bearer write-secret"}


def proxied(api, **added):
    """The proxy is this client's transport, so nothing is sent to example.com."""

    def forward(request):
        if not (url := str(request.url)).startswith(f"{OUTSIDE}/"):
            return httpx.Response(404)
        url, headers = api.url + url.removeprefix(OUTSIDE), {**request.headers, **added}
        return httpx.request(request.method, url, headers=headers, content=request.content)

    return httpx.Client(transport=httpx.MockTransport(forward), headers=WRITER)


@pytest.mark.parametrize("added", [{}, {"X-Forwarded-Prefix": "/recs/"}])
@pytest.mark.parametrize("route", ["recompute", "submit/trending"])
def test_jobs_can_be_polled(guarded, added, route):
    base = f"{OUTSIDE}/v1/a%2Fb"
    with proxied(guarded, **added) as web:
        receipt = web.post(f"{base}/rate", json={"user": "u", "item": "i", "rating": 1}).json()
        assert web.get(OUTSIDE + receipt["job"]["url"]).json()["id"] == receipt["job"]["id"]
        reply = web.post(f"{base}/{route}")
        job = reply.json()
        urls = [reply.url.join(reply.headers["location"]), OUTSIDE + job["url"]]
        for url in urls + ([reply.url.join(job["url"])] if added else []):
            assert web.get(f"{url}&wait=0").json()["id"] == job["id"] == job["url"].split("=")[-1]


@pytest.mark.parametrize("prefix", ["//example.org", "https://example.org", "/\\example", "/a?b"])
def test_a_prefix_that_is_no_path_is_ignored(guarded, prefix):
    with proxied(guarded, **{"X-Forwarded-Prefix": prefix}) as web:
        receipt = web.post(f"{OUTSIDE}/v1/a/ratings", json=[["u", "i"]]).json()
    assert receipt["job"]["url"].startswith("/v1/a/job?id=")
