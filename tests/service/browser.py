"""Chromium, driven by the keyboard. It can reach no host but the loopback address."""

import os
import shutil
from contextlib import contextmanager

import pytest
from selenium import webdriver
from selenium.webdriver import ActionChains, Keys

from tests.report.browser import CHROMIUM
from tests.service.support import TOKENS, wait_for

DRIVER = shutil.which("chromedriver")
needs_driver = pytest.mark.skipif(not (CHROMIUM and DRIVER) and not os.environ.get("CI"), reason="No chromedriver")
_FLAGS = "headless disable-gpu disable-quic no-first-run disable-background-networking disable-component-update"


class Browser(webdriver.Chrome):
    @property
    def text(self):
        return self.execute_script("return document.body.innerText")

    def focused(self):
        return self.execute_script("const e = document.activeElement; return (e.labels?.[0] ?? e).innerText")

    def tab_to(self, label):
        for _ in range(60):
            if self.focused().startswith(label) and self.switch_to.active_element.tag_name != "body":
                return ActionChains(self, 0)
            ActionChains(self, 0).send_keys(Keys.TAB).perform()
        raise AssertionError(f"The keyboard does not reach {label!r} in: {self.text}")

    def type(self, label, text):
        self.tab_to(label).send_keys(text).perform()

    def press(self, label, expected):
        self.type(label, Keys.ENTER)
        wait_for(lambda: expected in self.text)

    def sign_in(self, address, role):
        self.delete_all_cookies()
        self.get(address)
        self.type("Token", TOKENS[role])
        self.press("Sign in", "Erasure requests")

    def resize(self, width, height=800):
        size = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
        self.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", size)

    def overflows(self):
        return self.execute_script("const e = document.documentElement; return e.scrollWidth > e.clientWidth")


@contextmanager
def opened(downloads):
    assert CHROMIUM, "Chromium is not installed."
    assert DRIVER, "chromedriver is not installed."
    options = webdriver.ChromeOptions()
    options.binary_location = CHROMIUM
    for flag in [*_FLAGS.split(), "host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "no-proxy-server"]:
        options.add_argument(f"--{flag}")
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        options.add_argument("--no-sandbox")
    options.add_experimental_option("prefs", {"download.default_directory": str(downloads)})
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    with Browser(options, webdriver.ChromeService(DRIVER)) as browser:  # with a driver given, Selenium fetches none
        browser.downloads = downloads
        yield browser
