import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

expect.set_options(timeout=30_000)


# Playwright's sync API keeps a loop running in this thread, which must be gone before any async test starts.
@pytest.fixture(scope="package")
def browser():
    chromium = shutil.which("chromium")
    assert chromium, "these tests need chromium; scripts/install-test-tools installs it"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def complaints():
    """What the browser logged or threw, CSP violations included. A test removes those that it expects."""
    logged = []
    yield logged
    assert logged == []


@pytest.fixture
def visit(browser, complaints):
    """Opens a tab on a caller's signed-in link, or on a URL."""
    context = browser.new_context()
    context.on("console", lambda message: complaints.append(message.text))
    context.on("weberror", lambda thrown: complaints.append(thrown.error.stack))

    def open_tab(who, path=""):
        page = context.new_page()
        page.goto(who if isinstance(who, str) else f"{who.url}/console/{path}#token={who.token}")
        return page

    yield open_tab
    context.close()
