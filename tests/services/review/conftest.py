import pytest
from playwright.sync_api import expect, sync_playwright

from tests.pipelines.review.reviewing import Review, pile
from tests.services.review.tab import Tab
from tests.services.test_ui import CHROMIUM, OFFLINE


@pytest.fixture
def browser():
    if not CHROMIUM:
        pytest.skip("Chromium is not installed")
    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=OFFLINE)
        yield browser
        browser.close()


@pytest.fixture
def visit(browser):
    """Opens an address in a new tab. None may have an error, or ask another host."""
    clipboard = ["clipboard-read", "clipboard-write"]
    context = browser.new_context(viewport={"width": 1280, "height": 720}, permissions=clipboard)
    context.set_default_timeout(60_000)
    asked, errors = [], []
    context.on("request", lambda request: asked.append(request.url))
    context.on("weberror", lambda error: errors.append(error.error.stack))
    yield lambda url: Tab(context.new_page(), url)
    context.close()
    assert not errors
    assert all(url.removeprefix("blob:").startswith("http://127.0.0.1:") for url in asked)


@pytest.fixture
def review(ready, browser):
    """It ends before the browser, whose driver waits for all that were forked since it began."""

    class Served(Review):
        def start(self, **documents):
            pile(**documents)
            return self.__enter__().serve()

        def stop(self):
            self.__exit__()

    served = Served(ready)
    yield served
    served.stop()
