"""Chromium, driven as a person would: by the words on the page."""

import os
import shutil
import tarfile
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from tests.support.data import ROOT
from tests.support.server import until

QUIET = "--disable-background-networking --disable-component-update --disable-sync --disable-quic"
WIDE, NARROW = 1280, 390
RUN_AXE = """
axe.run({preload: false}).then(({violations}) => arguments[0](
  violations.map(({id, nodes}) => `${id}: ${nodes[0].html.slice(0, 200)}`)
));
"""
# The figures in tables whose digits are not all on one line.
BROKEN_NUMBERS = """
return [...document.querySelectorAll("td")].filter((cell) => {
  if (cell.children.length || !/^[-+]?[\\d.,]+%?$/.test(cell.textContent)) return false;
  const range = document.createRange();
  range.selectNodeContents(cell);
  return range.getClientRects().length > 1;
}).map((cell) => cell.textContent);
"""


@contextmanager
def chromium():
    from selenium import webdriver

    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    for flag in ("--headless", "--no-first-run", f"--window-size={WIDE},1600", *QUIET.split()):
        options.add_argument(flag)
    if os.geteuid() == 0:
        options.add_argument("--no-sandbox")
    options.set_capability("goog:loggingPrefs", {"browser": "WARNING"})
    service = webdriver.ChromeService(shutil.which("chromedriver"))
    with webdriver.Chrome(options, service) as driver:
        driver.set_script_timeout(120)
        yield Browser(driver)


@cache
def axe_source():
    with tarfile.open(max(ROOT.glob(".venv/axe-core-*.tgz"))) as package:
        return package.extractfile("package/axe.min.js").read().decode()


class Browser:
    def __init__(self, driver):
        self.driver, self.run = driver, driver.execute_script

    def open(self, url):
        self.driver.get(url)

    def all(self, selector, within=None):
        return (within or self.driver).find_elements("css selector", selector)

    def find(self, selector, within=None):
        return until(lambda: self.all(selector, within))[0]

    def text(self, selector="main"):
        return self.run("return document.querySelector(arguments[0])?.innerText ?? ''", selector)

    def wait_for(self, words, selector="main"):
        try:
            until(lambda: words in self.text(selector), seconds=180)
        except AssertionError:
            raise AssertionError(f"{words!r} is not in {self.text(selector)!r}") from None

    def _saying(self, selector, words):
        script = """return [...document.querySelectorAll(arguments[0])].find(
          (e) => e.checkVisibility() && e.textContent.trim().startsWith(arguments[1]))"""
        found = self.run(script, selector, words)
        assert found, f"Nothing says {words!r} in {self.text('body')!r}"
        return found

    def control(self, label):
        return self.run("return arguments[0].control", self._saying("label", label))

    def fill(self, label, text):
        control = self.control(label)
        if control.tag_name == "select":
            options = self.all("option", control)
            next(o for o in options if o.get_attribute("textContent").startswith(text)).click()
        else:
            control.clear()
            control.send_keys(text)

    def tick(self, label):
        self.control(label).click()

    def unfold(self, words):
        self._saying("summary", words).click()

    def choose_file(self, path):
        self.find("input[type=file]").send_keys(str(path))

    def press(self, words, within="main"):
        """Follows a link or sends a form, and waits for the next page."""
        self.leaving(self._saying(f"{within} a, {within} button", words).click)

    def leaving(self, act):
        self.run("document.body.dataset.left = true")
        act()
        until(
            lambda: self.run(
                "return document.readyState == 'complete' && !document.body.dataset.left"
            ),
            seconds=180,
        )

    def inspect(self, name):
        """Checks the page wide and narrow, and saves both in the folder SCREENSHOTS, if set."""
        until(lambda: self.run("return [...document.images].every((image) => image.complete)"), 180)
        assert (
            self.run("return [...document.images].filter((i) => !i.naturalWidth).map((i) => i.src)")
            == []
        )
        self.run(axe_source())
        for width in (NARROW, WIDE):
            self._resize(width, 900)
            if folder := os.environ.get("SCREENSHOTS"):
                self._resize(
                    width, min(self.run("return document.documentElement.scrollHeight"), 9000)
                )
                self.driver.save_screenshot(Path(folder) / f"{name}-{width}.png")
            assert self.run("return document.documentElement.scrollWidth") <= width, (name, width)
            assert self.run(BROKEN_NUMBERS) == [], (name, width)
            assert not (faults := self.driver.execute_async_script(RUN_AXE)), (name, width, faults)
        # A refusal's status is logged too. Anything else is a script's error or a blocked resource.
        logged = [entry["message"] for entry in self.driver.get_log("browser")]
        assert not (errors := [line for line in logged if "status of 4" not in line]), errors

    def _resize(self, width, height):
        metrics = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
        self.driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)
