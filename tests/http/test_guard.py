import httpx
import pytest

from gpucf import InvalidInput
from gpucf.http.server_options import ServerOptions
from gpucf.loads import Writes

READER = {"Authorization": "Bearer read-secret"}
WRITER = {"Authorization": "bearer write-secret"}
PAIR = {"user": "u", "item": "i"}
ROW = PAIR | {"rating": 1}


@pytest.fixture
def locked(guarded):
    with httpx.Client(base_url=guarded.url, timeout=30) as locked:
        yield locked


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "192.0.2.1", "localhost.example.com"])
def test_other_addresses_need_a_token(host):
    with pytest.raises(InvalidInput, match="needs a token"):
        ServerOptions.of(host=host)
    assert ServerOptions.of(host=host, read_token="secret").host == host


@pytest.mark.parametrize(
    "tokens", [{"token": " "}, {"token": "hidden é"}, {"token": "hidden", "read_token": "hidden"}]
)
def test_unusable_tokens_are_refused_without_being_shown(tokens):
    with pytest.raises(InvalidInput, match="token") as raised:
        ServerOptions.of(**tokens)
    assert "hidden" not in str(raised.value)


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "example.com"},
        {"Host": "127.0.0.1.example.com:8000"},
        {"Host": "example.com", "Origin": "http://example.com", "Sec-Fetch-Site": "same-origin"},
        {"Origin": "https://example.com"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
    ],
)
def test_with_no_token_other_sites_can_neither_read_nor_write(web, api, client, headers):
    assert web.post("rate", json=ROW, headers=headers).status_code == 403
    assert web.post("recompute", headers=headers).status_code == 403
    assert web.get("status", headers=headers).status_code == 403
    assert web.get(f"{api.url}/metrics", headers=headers).status_code == 403
    assert client.status().version == 0


@pytest.mark.parametrize("host", ["localhost:9000", "[::1]:8000", "127.0.0.1"])
def test_the_servers_own_pages_may_call_it(web, host):
    headers = {"Host": host, "Origin": f"http://{host}", "Sec-Fetch-Site": "same-origin"}
    assert web.post("rate", json=ROW, headers=headers).status_code == 200


@pytest.mark.parametrize("kind", [None, "text/plain", "application/x-www-form-urlencoded"])
def test_bodies_that_a_form_could_send_are_refused(web, kind):
    headers = {"Content-Type": kind} if kind else {}
    assert web.post("ratings", content='[["u", "i"]]', headers=headers).status_code == 415
    if kind:
        assert web.post("recompute", headers=headers).status_code == 415


def test_another_site_may_link_to_the_console_but_not_frame_it(api):
    response = httpx.get(api.url, headers={"Sec-Fetch-Site": "cross-site"}).raise_for_status()
    assert "frame-ancestors 'none'" in response.headers["content-security-policy"]


def test_probes_need_no_token_and_take_any_host(api, guarded):
    for url in (f"{s.url}/{probe}" for s in (api, guarded) for probe in ("healthz", "readyz")):
        assert httpx.get(url, headers={"Host": "192.0.2.7:8000"}).status_code == 200


@pytest.mark.parametrize("given", ["", "Bearer", "Bearer read-secre", "Basic write-secret"])
def test_a_wrong_token_is_refused(locked, given):
    for path in ("/v1/a/status", "/metrics"):
        response = locked.get(path, headers={"Authorization": given})
        assert (response.status_code, response.headers["www-authenticate"]) == (401, "Bearer")


def test_each_route_needs_the_right_token(locked, guarded):
    changes = {name.replace("_", "-") for name in dir(Writes) if not name.startswith("_")}
    changes |= {"ratings", "configure", "recompute", "schedule", "unschedule"}
    changes |= {"backup", "restore", "drop-namespace"}
    refused = set()
    for path, methods in locked.get("/openapi.json").json()["paths"].items():
        for method in methods if path.startswith("/v1/") else ():
            url = path.format(namespace="each") + "?stop=here"
            assert locked.request(method, url).status_code == 401
            assert locked.request(method, url, headers=WRITER).status_code == 422
            if locked.request(method, url, headers=READER).status_code != 422:
                refused.add(path.removeprefix("/v1/{namespace}/"))
    assert refused == changes
    assert locked.post("/v1/each/rate", json=ROW, headers=READER).status_code == 403
    assert "secret" not in guarded.log.read_text()


def test_with_no_worker_writes_and_submissions_succeed_and_queries_say_why_not(locked):
    named = {"Host": "recommendations.example.com"}
    assert locked.post("/v1/idle/rate", json=ROW, headers=WRITER | named).status_code == 200
    url = locked.post("/v1/idle/submit/predict", json=PAIR, headers=READER).json()["url"]
    assert locked.get(f"{url}&wait=0.01", headers=READER).json()["status"] == "queued"
    response = locked.get("/v1/idle/predict", params=PAIR, headers=READER)
    assert (response.status_code, response.json()["error"]) == (504, "ResultTimeout")
    assert "no worker" in response.json()["message"]
