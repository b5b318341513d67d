import os
import shutil
from urllib.parse import urlencode

import pytest
from selenium import webdriver
from selenium.webdriver.common.by import By
from selenium.webdriver.support.select import Select

from gpucf import Client, JobFailed, UnknownId
from gpucf.store.keys import Namespace
from tests.services import wait_until

MARKUP = "<img src=x onerror=alert(1)>"
FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync --window-size=1400,1000"
)


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium") or shutil.which("google-chrome")
    driver = shutil.which("chromedriver")
    if not (program and driver):
        pytest.skip("the console's tests need chromium and chromedriver on PATH")
    options = webdriver.ChromeOptions()
    options.binary_location = program
    options.set_capability("goog:loggingPrefs", {"browser": "WARNING"})
    for flag in FLAGS.split() + ["--no-sandbox"] * (os.geteuid() == 0):
        options.add_argument(flag)
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as browser:
        yield browser


@pytest.fixture
def page(browser):
    yield Page(browser)
    browser.get("about:blank")
    # Scripts' errors and breaches of the content security policy are both logged.
    assert [entry for entry in browser.get_log("browser") if entry["source"] != "network"] == []


class Page:
    def __init__(self, browser):
        self.browser = browser

    def open(self, url, **place):
        self.browser.get(f"{url}#{urlencode(place)}")

    def all(self, selector):
        return self.browser.find_elements(By.CSS_SELECTOR, selector)

    def one(self, selector):
        return wait_until(lambda: [e for e in self.all(selector) if e.is_displayed()], 20)[0]

    def texts(self, selector):
        script = "return [...document.querySelectorAll(arguments[0])].map((e) => e.innerText)"
        return self.browser.execute_script(script, selector)

    def shows(self, selector, text):
        return wait_until(lambda: any(text in found for found in self.texts(selector)), 20)


def test_status_and_a_look_up(page, api, client, films):
    client.describe_items([("X-Men", "The X-Men (2000)", ["Action"])])
    client.recompute().result()
    client.schedule(every="3h")
    page.open(api.url, namespace=client.namespace)
    page.shows("#figures", "4 users, 5 items")
    page.shows("#figures", "in 3 h")
    client.unschedule()
    assert page.texts("#workers td:first-child") == [w.name for w in client.status().workers]

    page.one("#id").send_keys("Dan\n")
    page.shows(".history", "Titanic")
    assert page.texts(".history td") == ["Batman", "5", "Titanic", "1"]
    page.shows(".neighbours", "User Alice")
    page.shows(".recommended", "The X-Men (2000)")
    page.all(".recommended button")[client.recommend("Dan").ids.index("Star Wars")].click()
    page.shows(".why", "Star Wars scores")
    voters = [f"User {term.id}" for term in client.explain("Dan", "Star Wars").contributions]
    assert page.texts(".why td:first-child") == voters

    page.one(".recommended a[title='item X-Men']").click()
    page.shows(".about", "Action")
    page.shows(".neighbours", "Batman")
    page.browser.back()
    page.shows(".neighbours", "User Alice")


def test_ids_titles_and_namespaces_stay_text(service, page, api, client):
    client = client.in_namespace(f"{MARKUP}/{client.namespace}")
    user, other, item = (f"{MARKUP}&{name}=#" for name in ("user", "other", "item"))
    client.rate_many([(user, MARKUP), (other, MARKUP), (other, item)])
    client.describe_items([(item, f"{MARKUP} title", [f"{MARKUP} tag"])])
    page.open(api.url, namespace=client.namespace, user=user)
    page.shows(".history", MARKUP)
    page.shows(".neighbours", other)
    page.shows(".why", other)
    assert page.all("img") == page.all("h1 img")
    page.one(".recommended a").click()
    page.shows(".about", f"{MARKUP} title")
    page.shows(".about", f"{MARKUP} tag")
    assert page.all("img") == page.all("h1 img")

    with pytest.raises(UnknownId):
        client.similar_users("<img src=y>")
    broken = {"format": 2, "version": 1, "logged_bytes": 0}
    service.redis.hset(Namespace("<img src=y>").key("meta"), mapping=broken)
    with pytest.raises(JobFailed):
        client.in_namespace("<img src=y>").trending()
    page.open(api.url, namespace=client.namespace, user="<img src=y>")
    page.shows(".neighbours", "<img src=y>")
    page.shows("#failures", "<img src=y>")
    assert page.all("img") == page.all("h1 img")


def test_it_asks_for_the_token(page, guarded, idle_server):
    with Client(idle_server.url, "second") as client:
        client.rate_many([("u", "i")])
        client.in_namespace("latest").rate("u", "i", 1)
    page.open(guarded.url)
    page.one("#token").send_keys("wrong\n")
    page.shows("#sign-in", "That token is wrong")
    page.one("#token").send_keys("read-secret\n")
    page.shows("#notices", "no worker serves")
    namespaces = Select(page.one("#namespace"))
    assert namespaces.first_selected_option.text == "latest"
    namespaces.select_by_value("second")
    wait_until(lambda: page.browser.current_url == f"{guarded.url}/#namespace=second")


def test_a_running_recompute_shows_its_progress(page, api, client):
    page.open(api.url, namespace=client.namespace)
    page.shows("#figures", "Never")
    status = client.status().model_dump(mode="json")
    status["running_recompute"] = {"job": "j", "shards": 8, "shards_done": 3, "progress": 0.375}
    script = """
        const { showStatus } = await import("./assets/status.js");
        showStatus(arguments[0]);
        return document.querySelector("progress").position;
    """
    assert page.browser.execute_script(script, status) == 3 / 8


def test_the_reference_lists_routes_and_tries_them(page, api, client, films):
    page.open(f"{api.url}/docs")
    page.shows("summary", "/v1/{namespace}/ratings")
    page.one("summary").click()
    page.one("details[open] [name=namespace]").clear()
    page.one("details[open] [name=namespace]").send_keys(client.namespace)
    page.one("details[open] [name=user]").send_keys("Bob\n")
    page.shows("details[open] .outcome", '"id": "Star Wars"')
