"""Fixtures that open a page in a real browser."""

import os
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright


@pytest.fixture(scope="module")
def browser():
    found = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if not found:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Chromium is not on the PATH")
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        # Chromium looks up its maker's hosts as it starts.
        yield playwright.chromium.launch(executable_path=found, args=["--host-resolver-rules=MAP * ~NOTFOUND"])


@pytest.fixture
def visit(browser):
    """Opens a report. A console error or warning, or a request for anything but the file, fails the test."""
    faults, pages = [], []

    def open_(report, link="", width=1300, **context):
        pages.append(page := browser.new_page(viewport={"width": width, "height": 900}, **context))
        page.on("console", lambda message: message.type in ("error", "warning") and faults.append(message.text))
        page.on("pageerror", lambda error: faults.append(str(error)))
        page.on(
            "request", lambda request: request.url.startswith((report.as_uri(), "blob:")) or faults.append(request.url)
        )
        page.goto(report.as_uri() + link)
        return page

    yield open_
    for page in pages:
        page.close()
    assert faults == []
