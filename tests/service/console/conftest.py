import pytest
from playwright.sync_api import sync_playwright

from tests.service.console import chromium
from tests.service.console.browsing import Visitor
from tests.service.decisions.loans import Desk


@pytest.fixture(scope="module")
def api(sqlite_api):
    """One server for a file. Pages read through logic that is tested on both databases."""
    return sqlite_api


@pytest.fixture
def visitor(api):
    """Signed in with the admin key."""
    with Visitor(api) as client:
        client.sign_in()
        yield client


@pytest.fixture
def desk(api):
    return Desk(api)


@pytest.fixture(scope="module")
def browser():
    if chromium.PROGRAM is None:
        pytest.skip(chromium.NO_BROWSER)
    with sync_playwright() as playwright:
        launched = playwright.chromium.launch(executable_path=chromium.PROGRAM, args=chromium.QUIET)
        yield launched
        launched.close()


@pytest.fixture
def open_tab(browser, api):
    """Tabs with cookies of their own. None may have a script's error, or ask another address."""
    errors, tabs = [], []

    def opened(base_url=api.url):
        def note(said):
            is_refusal = "Failed to load" in said.text and "status of 404" not in said.text
            if said.type in ("error", "warning") and not is_refusal:
                errors.append(said.text)

        size = {"width": 1280, "height": 800}
        tabs.append(
            tab := browser.new_page(base_url=base_url, viewport=size, ignore_https_errors=True)
        )
        tab.on("console", note)
        tab.on("pageerror", lambda error: errors.append(error))
        tab.on("request", lambda sent: sent.url.startswith(base_url) or errors.append(sent.url))
        return tab

    yield opened
    for tab in tabs:
        tab.close()
    assert errors == []
