import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

DESKTOP = {"width": 1360, "height": 860}
PATIENCE_MS = 60_000
"""Only a failing test waits this long. The first dispute loads the comparer, on a machine that may be busy."""


# Playwright keeps an event loop running in this thread, which would break other modules' asyncio.run().
@pytest.fixture(scope="module")
def browser():
    program = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
    if program is None:
        pytest.skip("Chromium is not on PATH")
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=["--disable-gpu"])


@pytest.fixture
def visit(browser, opened):
    """Opens a server's console. A script error, a breach of the policy or a request to another host fails the test."""
    faults = []

    def open_page(client, address="", **options):
        origin = str(client.base_url).rstrip("/") + "/"
        page = opened.enter_context(browser.new_context(**{"viewport": DESKTOP, **options})).new_page()
        page.set_default_timeout(PATIENCE_MS)
        page.on("pageerror", lambda error: faults.append(error.stack or error.message))
        page.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
        page.on("request", lambda request: origin in request.url or faults.append(request.url))
        page.goto(origin + address)
        return page

    yield open_page
    assert faults == []
