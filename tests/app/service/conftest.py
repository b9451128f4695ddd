import pytest
from browsers import PHONE, installed, watched
from hosting import hosted, shown_bank
from playwright.sync_api import expect, sync_playwright


@pytest.fixture
def service():
    with hosted(shown_bank(), stop={"max_items": 6}, pretest={"per_session": 2}) as running:
        yield running


@pytest.fixture(scope="module")
def playwright():
    """It keeps an event loop running in this thread, so it must not outlast a module."""
    expect.set_options(timeout=30_000)
    with sync_playwright() as running:
        yield running


@pytest.fixture(scope="module")
def browser(playwright):
    return playwright.chromium.launch(executable_path=installed("chromium", "chromium-browser", "google-chrome"))


@pytest.fixture
def page(browser):
    """A small phone, with a clock that the test can move."""
    with watched(browser, viewport=PHONE, has_touch=True, ignore_https_errors=True) as page:
        page.clock.install()
        # A loaded page's next request can slip past its first route, so interception is on from the start.
        page.route("**/never-requested", lambda route: route.abort())
        yield page
