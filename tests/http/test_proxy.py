"""Behind a proxy that serves the API under /recs, and strips that."""

from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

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


@pytest.fixture
def prefixed(api):
    """A real proxy's address for the API, and the paths outside /recs that it was asked for."""
    strays = []

    class Forward(BaseHTTPRequestHandler):
        def forward(self):
            if not self.path.startswith("/recs/"):
                strays.append(self.path)
                return self.send_error(404)
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            url, headers = api.url + self.path.removeprefix("/recs"), dict(self.headers)
            reply = upstream.request(self.command, url, headers=headers, content=body)
            self.send_response(reply.status_code)
            for name in reply.headers.keys() - {"transfer-encoding"}:
                self.send_header(name, reply.headers[name])
            with suppress(ConnectionError):  # the browser has moved on
                self.end_headers()
                self.wfile.write(reply.content)
            return None

        do_GET = do_POST = forward

    with httpx.Client() as upstream, ThreadingHTTPServer(("127.0.0.1", 0), Forward) as proxy:
        Thread(target=proxy.serve_forever, args=(0.05,)).start()
        yield f"http://127.0.0.1:{proxy.server_port}/recs/", strays
        proxy.shutdown()


def test_the_console_and_the_reference_stay_under_the_prefix(prefixed, page, client, films):
    url, strays = prefixed
    client.trending()
    page.open(url, namespace=client.namespace, view="cart", **{"with": "Batman"})
    page.one(".results summary").click()
    page.shows(".results pre", f"{url}v1/{client.namespace}/recommend-for")
    page.one(".results a").click()
    page.shows(".raters", "User Alice")
    page.one("#tabs a[href^=docs]").click()
    page.unfold("Cached only", "get-cached-trending")
    page.one(".execute").click()
    page.shows(".request-url", f"{url}v1/{client.namespace}/cached/trending")
    page.shows(".live-responses-table", '"id": "Batman"')
    page.one("#console").click()
    page.shows(".trending", "Batman")
    assert strays == []
