"""Loading a page in a real browser that can reach no host."""

import json
import os
import shutil
import subprocess

import pytest

CHROMIUM = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
# CI must not pass without having loaded the pages.
needs_browser = pytest.mark.skipif(not CHROMIUM and not os.environ.get("CI"), reason="Chromium is not installed")
_QUIET = (
    "headless disable-gpu disable-quic no-first-run disable-background-networking disable-component-update disable-sync"
)


def load(page):
    """The page's DOM once it has loaded, what it wrote to the console, and the addresses that it asked for."""
    assert CHROMIUM, "Chromium is not installed."
    flags = [f"--{flag}" for flag in _QUIET.split()] + ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    flags += [f"--user-data-dir={page.parent / 'profile'}", f"--log-net-log={page.parent / 'net.json'}"]
    command = [CHROMIUM, *flags, "--host-resolver-rules=MAP * ~NOTFOUND", "--enable-logging=stderr", "--dump-dom"]
    done = subprocess.run([*command, page.as_uri()], capture_output=True, text=True, timeout=120, check=True)
    requests = [event.get("params", {}) for event in json.loads((page.parent / "net.json").read_text())["events"]]
    # The browser's own requests have no initiating origin; a local page's have the opaque one.
    asked = [one["url"] for one in requests if one.get("initiator") in ("null", "file://") and "url" in one]
    return done.stdout, [line for line in done.stderr.splitlines() if ":CONSOLE" in line], asked
