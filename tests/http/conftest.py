import httpx
import pytest

from tests.http.browsing import NARROW, WIDE, Page, chromium
from tests.http.servers import serving
from tests.services import Server

FILMS = {
    "Alice": {"Batman": 5, "X-Men": 4.5, "Star Wars": 5, "Notebook": 2, "Titanic": 1},
    "Bob": {"Batman": 4.5, "X-Men": 4, "Notebook": 2, "Titanic": 2},
    "Carol": {"Batman": 2, "X-Men": 3, "Star Wars": 1, "Notebook": 5, "Titanic": 5},
    "Dan": {"Batman": 5, "Titanic": 1},
}


@pytest.fixture(scope="session")
def api(service):
    """With no token."""
    with serving(service.url) as api:
        yield api


@pytest.fixture(scope="session")
def idle_server():
    server = Server()
    yield server
    server.close()


@pytest.fixture(scope="session")
def guarded(idle_server):
    """With tokens, small limits and no worker."""
    tokens = {"token": "write-secret\n", "read_token": "read-secret"}
    with serving(idle_server.url, **tokens, max_body_mib=1, timeout_s=0.2) as api:
        yield api


@pytest.fixture
def web(api, client):
    """Calls the routes of `client`'s namespace."""
    with httpx.Client(base_url=f"{api.url}/v1/{client.namespace}", timeout=60) as web:
        yield web


@pytest.fixture
def films(client):
    client.rate_many([(u, i, r) for u, rated in FILMS.items() for i, r in rated.items()])


@pytest.fixture(scope="session")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def page(browser):
    yield Page(browser, WIDE)
    browser.execute_script("sessionStorage.clear()")
    browser.get("about:blank")
    # Scripts' errors and breaches of the content security policy are both logged.
    assert [entry for entry in browser.get_log("browser") if entry["source"] != "network"] == []


@pytest.fixture(params=[WIDE, NARROW])
def each_width(request, page):
    page.resize(request.param)
