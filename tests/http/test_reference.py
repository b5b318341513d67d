"""Swagger UI at /docs, in a real browser."""

from selenium.webdriver import ActionChains, Keys

from tests.http.browsing import NARROW


def test_lists_are_sent_as_lists_and_writes_once(page, api, client, films):
    client.trending()
    page.open(f"{api.url}/docs?namespace={client.namespace}")
    block = page.unfold("Cached only", "get-cached-trending")
    row = f"{block} [data-param-name=only]"
    for at, item in enumerate(["Batman", "Titanic"], 1):
        page.one(f"{row} .json-schema-form-item-add").click()
        field = page.one(f"{row} .json-schema-form-item:nth-child({at}) input")
        field.send_keys(Keys.CONTROL, "a", Keys.NULL, item, Keys.TAB)
    page.one(f"{block} .execute").click()
    page.shows(f"{block} .request-url", "only=Batman&only=Titanic")
    page.shows(f"{block} .live-responses-table", '"id": "Titanic"')
    page.one("h3[data-tag='Cached only']").click()

    page.resize(NARROW)
    block = page.unfold("Writes", "post-increment")
    page.run("arguments[0].scrollIntoView({block: 'center'})", execute := page.one(".execute"))
    ActionChains(page.browser).double_click(execute).perform()
    page.shows(f"{block} .live-responses-table", '"version": 2')
    assert client.user_ratings("1").scores == [1]

    block = page.unfold("Writes", "post-replace-all")  # it erases, so it asks first
    page.one(f"{block} .execute").click()
    page.browser.switch_to.alert.dismiss()
    page.one(f"{block} .execute").click()
    page.browser.switch_to.alert.accept()
    page.shows(f"{block} .live-responses-table", '"version": 3')


def test_a_token_with_curly_quotes_leaves_the_console_usable(page, guarded):
    page.open(f"{guarded.url}/docs")
    page.one(".btn.authorize").click()
    page.one(".auth-container input").send_keys("\u201cread-secret\u201d\n")
    page.one(".btn-done").click()
    page.one("#console").click()
    page.shows_at_both_widths("#sign-in", "This server needs a token")
    page.one("#token").send_keys("read-secret\n")
    page.one("#tabs a[href^=docs]").click()  # which takes the console's token along
    page.one(".btn.authorize.locked")


def test_signing_out_on_either_page_leaves_no_token(page, guarded):
    def sign_in_and_open_the_reference():
        page.open(guarded.url)
        page.one("#token").send_keys("read-secret\n")
        page.one("#tabs a[href^=docs]").click()
        return page.one(".btn.authorize.locked")

    sign_in_and_open_the_reference().click()
    page.one(".auth-btn-wrapper .auth:not(.btn-done)").click()
    page.browser.refresh()
    page.one(".btn.authorize.unlocked")

    sign_in_and_open_the_reference()
    page.one("#console").click()
    page.one("#sign-out").click()
    page.browser.back()
    page.one(".btn.authorize.unlocked")
