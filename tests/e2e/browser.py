"""Debian's Chromium, driven by Playwright. It can reach nothing but loopback."""

import contextlib
import os
import shutil
import site
import sysconfig

import pytest
from det import PROGRAMS
from harness import PATIENCE

site.addsitedir(sysconfig.get_path("purelib", "venv", {"base": str(PROGRAMS.parent)}))
if not os.environ.get("CI"):
    pytest.importorskip("playwright", reason="scripts/test.sh installs it")

from playwright.sync_api import expect, sync_playwright  # noqa: E402

expect.set_options(timeout=PATIENCE * 1000)
FLAGS = ["--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]


@contextlib.contextmanager
def open_page(base_url, **options):
    """Fails if a script throws, or the page tries what its security policy forbids."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=FLAGS)
        page = browser.new_context(base_url=base_url, **options).new_page()
        page.set_default_timeout(PATIENCE * 1000)
        # Chromium drops its requests whenever a link comes or goes, as those of other tests'
        # containers do, and a page that loses a script stays blank. Playwright's own are kept.
        page.route("**/console/**", lambda route: route.fulfill(response=route.fetch()))
        faults = []
        page.on("pageerror", lambda error: faults.append(error.stack))
        page.on("console", lambda line: "Policy" in line.text and faults.append(line.text))
        try:
            yield page
        finally:
            assert not faults, faults[0]


def login_link(cluster):
    return next(word for word in cluster.up().stdout.split() if "code=" in word)
