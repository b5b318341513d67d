"""A real browser, and the questions that the tests ask of a page."""

import os
import shutil
from contextlib import contextmanager
from urllib.parse import urlencode

import pytest
from selenium import webdriver
from selenium.webdriver.common.by import By

from tests.services import wait_until

WIDE, NARROW = 1400, 390
FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync"
)
_HEIGHT = 800
_PATIENCE_S = 20


@contextmanager
def chromium():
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


class Page:
    def __init__(self, browser, width):
        self.browser, self.run = browser, browser.execute_script
        self.resize(width)

    def resize(self, width):
        size = {"width": width, "height": _HEIGHT, "deviceScaleFactor": 1, "mobile": False}
        self.browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", size)

    def open(self, url, **place):
        self.browser.get(f"{url}#{urlencode(place, doseq=True)}")

    def all(self, selector):
        return self.browser.find_elements(By.CSS_SELECTOR, selector)

    def one(self, selector):
        script = "return [...document.querySelectorAll(arguments[0])].find(e=>e.checkVisibility())"
        return wait_until(lambda: self.run(script, selector), _PATIENCE_S)

    def texts(self, selector):
        script = "return [...document.querySelectorAll(arguments[0])].map((e) => e.innerText)"
        return [text.strip() for text in self.run(script, selector)]

    def shows(self, selector, text):
        self._eventually(selector, lambda texts: any(text in found for found in texts))

    def lists(self, selector, expected):
        self._eventually(selector, lambda texts: texts == expected)

    def is_in_view(self, selector):
        script = """
            const box = document.querySelector(arguments[0]).getBoundingClientRect();
            return box.top >= 0 && box.left >= 0
                && box.bottom <= innerHeight + 1 && box.right <= innerWidth;
        """
        return self.run(script, selector)

    def has_focus(self, selector):
        return self.run("return document.activeElement.matches(arguments[0])", selector)

    def fits(self):
        """Whether the page needs no scrolling sideways, once its panels have loaded."""
        wait_until(lambda: not self.all("[aria-busy=true]"), _PATIENCE_S)
        return self.run("const e = document.documentElement; return e.scrollWidth <= e.clientWidth")

    def shows_at_both_widths(self, selector, text):
        """For a state that takes too long to bring about twice."""
        for width in (NARROW, WIDE):
            self.resize(width)
            self.shows(selector, text)
            assert self.is_in_view(selector), width

    def unfold(self, group, operation):
        """Open a route in Swagger UI. Returns the selector of its block."""
        if (title := self.one(f"h3[data-tag='{group}']")).get_attribute("data-is-open") != "true":
            title.click()
        block = f"[id$='-{operation}']"
        self.one(f"{block} .opblock-summary-control").click()
        self.one(f"{block} .execute")
        return block

    def _eventually(self, selector, holds):
        try:
            wait_until(lambda: holds(self.texts(selector)), _PATIENCE_S)
        except AssertionError:
            raise AssertionError(f"{selector} shows {self.texts(selector)}") from None
