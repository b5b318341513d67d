"""The console's views in a real browser."""

import json
import shlex
import uuid

import pytest
from selenium.webdriver.support.select import Select

from gpucf import Client, JobFailed
from gpucf.store.keys import Namespace
from tests.http.browsing import NARROW
from tests.services import wait_until
from tests.timeline import fads

MARKUP = "<img src=x onerror=alert(1)>"
DAY_S = 86_400
FIRST_S = 1_500_000_000  # 14 July 2017

both_widths = pytest.mark.usefixtures("each_width")


# A fan of 1,700 films, rated an hour apart, and 20 others.
RATINGS = [("fan", film, 1 + film % 5, FIRST_S + 3600 * film) for film in range(1700)] + [
    (f"u{user}", (user + step) % 30, 5 - step % 3, FIRST_S + DAY_S * step)
    for user in range(20)
    for step in range(8)
]


@pytest.fixture(scope="module")
def cinema(service):
    """Its namespace and one title are too long for a line."""
    titles = {1: "Toy Story (1995)", 2: "Toy Story 2 (1999)", 8: "W" * 300}
    with Client(service.url, uuid.uuid4().hex * 3) as client:
        client.rate_many(RATINGS)
        client.describe_items(
            (n, titles.get(n, f"Film {n}"), ["odd" if n % 2 else "even", f"{n % 3}=third"])
            for n in range(30)
        )
        client.hide_item(2).job.result()
        yield client


@both_widths
def test_an_empty_or_mistyped_namespace_says_how_to_load(page, api, cinema):
    page.open(api.url, namespace="it's mine")
    page.shows("h1", "No ratings yet")
    load = shlex.split(page.texts("pre")[0].splitlines()[0])
    assert load == ["gpucf", "load", "ratings.csv", "--namespace=it's mine"]
    assert page.all(".welcome a[href^='#namespace=']")
    assert not page.all(".figure")
    assert page.fits()


def test_the_page_fills_in_after_a_load_and_says_why_there_is_no_score(page, api, client, request):
    page.open(api.url, namespace=client.namespace)
    page.shows("h1", "No ratings yet")
    request.getfixturevalue("films")
    page.shows(".quality", "No recompute has scored")
    page.shows(".activity", "None of the 16 interactions has a time")
    for reason in ("too little data", "The method is fixed to item"):
        client.recompute().result()
        page.browser.refresh()
        page.shows(".quality", reason)
        client.configure({"recommend.method": "item"})


@both_widths
def test_the_overview(page, api, cinema):
    page.open(api.url, namespace=cinema.namespace)
    page.shows(".meaning", "Ratings from 1 to 5")
    assert page.texts(".figure strong")[:3] == ["21", "1,700", "1,860"]
    assert page.browser.title == f"Overview · {cinema.namespace} · gpucf"
    trending = cinema.trending(titles=True, fresh=True)
    page.lists(".trending td:first-child", [entry.title or entry.id for entry in trending])
    assert len(page.all(".activity .columns div")) == 71  # days
    page.one(".activity summary").click()
    assert page.texts(".activity tbody tr:nth-child(2) td") == ["15 Jul 2017", "44"]
    assert page.fits()
    page.one(".tools button:last-child").click()
    page.shows(".activity", "None in this span. Not shown: 1,860 earlier.")


def test_scores_stand_beside_the_baselines(page, api, client):
    rows, scores = fads(4000), []
    client.configure(recommend=dict.fromkeys(("ease_share", "nearby_share", "recency"), 0))  # quick
    for part in (rows[:3500], rows[3500:]):
        client.record_many(part)
        client.recompute().result()
        choice = client.status().choice
        scores.append(
            [f"{s:.4f}" for s in (choice.ndcg, choice.lately_ndcg, choice.most_rated_ndcg)]
        )
    page.open(api.url, namespace=client.namespace)
    page.lists(".scores .amount", scores[1])
    lead = choice.ndcg - choice.lately_ndcg
    verdict = "Level" if abs(lead) <= choice.margin else "better" if lead > 0 else "Worse"
    page.shows_at_both_widths(".verdict", verdict)
    assert len(page.all(".quality circle")) == 6
    page.one(".quality summary").click()
    assert page.texts(".quality details td:nth-child(n+4)") == scores[1] + scores[0]
    page.shows(".meaning", "view\t4,000\t1")
    assert page.texts(".age") == [""]
    client.configure({"recommend.k": 1})
    page.shows(".age", "before the last 1 write")
    page.resize(NARROW)
    assert page.fits()


@both_widths
def test_a_title_finds_matches_and_each_result_is_in_view_with_the_focus(page, api, cinema):
    def opens(heading, panel):
        page.shows("#view h1", heading)
        page.one(f"{panel} td")
        assert page.has_focus("h1")
        assert page.is_in_view(f"{panel} td")
        assert page.browser.title.startswith(heading.replace("“", "").replace("”", ""))
        assert page.fits()

    page.open(api.url, namespace=cinema.namespace)
    page.one("#words").send_keys("toy story\n")
    opens("Matches for “toy story”", ".matches")
    assert page.texts(".matches a") == [
        "Toy Story 2 (1999)",
        "Toy Story (1995)",
    ]  # by their ratings
    assert page.texts(".matches .warn") == ["hidden"]
    assert page.texts(".most-active td")[:2] == ["User fan", "1,700"]

    page.one(".matches a").click()
    opens("Toy Story 2 (1999)", ".neighbours")
    page.shows(".about", "This item is hidden")
    assert "W" * 300 in page.texts(".neighbours a")
    page.one(".raters a[href$='user=u0']").click()
    opens("User u0", ".recommended")

    page.all(".opener")[-1].click()
    page.shows(".why", "It scores")
    wait_until(lambda: page.is_in_view(".why"), 5)
    assert page.has_focus(".why .panel")
    last = cinema.recommend("u0")[-1]
    top = cinema.explain("u0", last.id).contributions[0]
    assert page.texts(".why .amount")[0] == f"{top.contribution:#.3g}"
    assert page.fits()
    page.browser.refresh()
    opens("User u0", ".recommended")
    page.browser.back()
    opens("Toy Story 2 (1999)", ".neighbours")


@both_widths
def test_a_long_history_is_by_time_in_pages(page, api, cinema):
    page.open(api.url, namespace=cinema.namespace, view="explore", q="fan ")
    page.one(".matches a").click()
    page.shows(".history", "1\u201310 of 1,700")
    assert page.texts(".history td")[:3] == ["1699", "5", "22 Sept 2017"]
    page.one(".older").click()
    page.lists(".history td:first-child", [str(film) for film in range(1689, 1679, -1)])
    wait_until(lambda: page.has_focus(".older"), 5)
    page.one(".oldest").click()
    page.shows(".history", "1,691\u20131,700 of 1,700")
    assert page.texts(".history td:first-child")[-3] == "Toy Story 2 (1999) hidden"
    assert page.fits()


def test_a_cached_list_says_so_and_can_be_refreshed(page, api, client):
    client.rate_many(RATINGS)
    client.recompute().result()
    first = client.recommend("u0")[0]
    neighbour = next(c for c in client.explain("u0", first.id).contributions if c.source == "user")
    client.rate(neighbour.id, first.id, 1).job.result()
    old, new = f"{first.score:#.3g}", f"{client.explain('u0', first.id).value:#.3g}"
    page.open(api.url, namespace=client.namespace, user="u0")
    page.shows(".recommended .lead", "Cached")
    page.shows_at_both_widths(".recommended .lead", "before the last 1 write")
    page.one(".opener").click()
    page.shows(".why", f"It scores {new}")
    page.shows_at_both_widths(".why", f"The list's {old} is older")
    page.one(".refresh").click()
    page.shows(".recommended .lead", "Computed")
    page.one(".opener").click()
    page.shows(".why", f"It scores {page.texts('.recommended td.number')[0]}")
    assert not page.all(".why .notice")


@both_widths
def test_a_cart_with_filters_and_boosts(page, api, cinema):
    def add_rule(kind, tag):
        Select(page.one(".filters select")).select_by_value(kind)
        page.one(".filters input").send_keys(f"{tag}\n")

    def shows(ranking):
        page.lists(".results td a", [entry.title or entry.id for entry in ranking])

    page.open(api.url, namespace=cinema.namespace, view="cart")
    shows(cinema.recommend_for([], titles=True))
    page.one(".finder input").send_keys("toy story 1995\n")
    shows(cinema.recommend_for([1], titles=True))
    add_rule("exclude_tags", "even")
    add_rule("boost", "0=third")
    page.one(".cap input").send_keys("3\n")
    options = {"exclude_tags": ["even"], "boost": ["0=third=2"], "max_per_tag": 3}
    for _ in ("as built", "from its URL"):
        shows(cinema.recommend_for([1], titles=True, **options))
        page.lists(".chips bdi", ["Toy Story (1995)", "Without: even", "Boost: 0=third \u00d7 2"])
        page.browser.refresh()
    page.one(".results summary").click()
    assert json.loads(shlex.split(page.texts(".results pre")[0])[-1]) == {
        "history": ["1"],
        **options,
    }
    assert page.fits()
    page.one(".rules button").click()
    shows(cinema.recommend_for([1], titles=True, **options | {"exclude_tags": []}))


def test_enter_adds_only_a_match_for_what_was_typed(page, api, cinema):
    page.open(api.url, namespace=cinema.namespace, view="cart")
    page.one(".finder td")
    page.one(".finder input").send_keys("\n")
    assert page.fits()
    page.one(".finder input").send_keys("toy story 1995")
    page.run(
        "const form = document.querySelector('.finder'); [1, 2].map(() => form.requestSubmit())"
    )
    page.lists(".chips bdi", ["Toy Story (1995)"])


def test_a_new_item_says_so_and_a_blank_title_gives_way_to_the_id(page, api, client, films):
    client.describe_items([("Batman", " ", ["hero"]), ("Robin", "Robin", ["hero"])])
    page.open(api.url, namespace=client.namespace, item="Robin")
    page.shows(".about", "This item is new")
    page.shows(".neighbours a", "Batman")
    page.one(".neighbours a[href$=Batman]").click()
    page.shows(".about p", "Item Batman")
    assert page.texts("#view h1") == ["Item Batman"]
    assert not page.all(".about .notice")


def test_times_are_by_the_servers_clock(page, api, client, films):
    client.recompute().result()
    client.schedule(every="3h")
    a_year_ahead = {"source": "{ const now = Date.now; Date.now = () => now() + 3.2e10; }"}
    added = page.browser.execute_cdp_cmd("Page.addScriptToEvaluateOnNewDocument", a_year_ahead)
    try:
        page.open(api.url, namespace=client.namespace, view="service")
        page.shows(".figures", "in 3 h")
    finally:
        page.browser.execute_cdp_cmd("Page.removeScriptToEvaluateOnNewDocument", added)
        client.unschedule()
    assert page.texts(".figure strong")[3].endswith(("just now", " s ago"))
    assert page.texts(".workers td:first-child") == [w.name for w in client.status().workers]


def test_ids_titles_tags_events_and_namespaces_stay_text(service, page, api, client):
    client = client.in_namespace(f"{MARKUP}/{client.namespace}")
    user, other, item = (f"{MARKUP}&{name}=#" for name in ("user", "other", "item"))
    for pair in [(user, MARKUP), (other, MARKUP), (other, item)]:
        client.record(*pair, f"{MARKUP} event")
    client.describe_items([(item, f"{MARKUP} title", [f"{MARKUP} tag"])]).job.result()
    broken = {"format": 2, "version": 1, "logged_bytes": 0}
    service.redis.hset(Namespace("<img src=y>").key("meta"), mapping=broken)
    with pytest.raises(JobFailed):
        client.in_namespace("<img src=y>").trending()

    for place, shown in [
        ({}, {".legend": f"{MARKUP} event", ".trending": f"{MARKUP} title"}),
        ({"user": user}, {".history": f"{MARKUP} event", ".neighbours": other}),
        ({"user": "<img src=y>"}, {".neighbours": "<img src=y>"}),
        ({"item": item}, {"#view h1": f"{MARKUP} title", ".about": f"{MARKUP} tag"}),
        ({"view": "explore", "q": user}, {".matches": user, ".most-rated": item}),
        ({"view": "cart", "with": MARKUP}, {".chips": MARKUP, ".results": f"{MARKUP} tag"}),
        ({"view": "service"}, {".failures": "<img src=y>"}),
    ]:
        page.open(api.url, namespace=client.namespace, **place)
        for selector, text in shown.items():
            page.shows(selector, text)
        assert page.all("img") == page.all(".brand img")


def test_it_asks_for_the_token_and_can_sign_out(page, guarded, idle_server):
    with Client(idle_server.url, "second") as client:
        client.rate_many([("u", "i")])
        client.in_namespace("latest").rate("u", "i", 1)
    page.open(guarded.url)
    page.one("#token").send_keys("wrong\n")
    page.shows("#sign-in", "That token is wrong")
    page.one("#token").send_keys("\u201cread-secret\u201d\n")
    page.shows_at_both_widths("#sign-in", "a curly quote")
    page.browser.refresh()
    page.one("#sign-out")
    page.one("#token").send_keys("read-secret\n")
    page.shows("#notices", "No worker serves")
    namespaces = Select(page.one("#namespace"))
    assert namespaces.first_selected_option.text == "latest"
    namespaces.select_by_value("second")
    wait_until(lambda: page.browser.title == "Overview · second · gpucf")
    page.resize(NARROW)
    page.one("#sign-out").click()
    page.shows("#sign-in", "This server needs a token")
    assert page.run("return sessionStorage.length") == 0
