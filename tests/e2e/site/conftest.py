import importlib.util
import shutil
from urllib.parse import urlsplit

import pytest
from support.judging import lacking
from support.servers import ThreadServer
from support.service_fixtures import problems, root
from support.site import DESKTOP

__all__ = ["problems", "root"]


@pytest.fixture(scope="module")  # while Playwright runs, no other test can start an event loop
def browser():
    path = shutil.which("chromium") or lacking("Chromium")
    if not importlib.util.find_spec("playwright"):
        lacking("playwright")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=["--disable-gpu"])


@pytest.fixture
def page(browser):
    """Fails on a script's error, a breach of the Content-Security-Policy, or a request to another host."""
    context = browser.new_context(viewport=DESKTOP, locale="en-GB", timezone_id="Europe/Berlin")
    context.set_default_timeout(60_000)
    trouble, urls = [], []

    def on_console(message):
        # Chromium logs each request that the API refuses, or that a test cuts off.
        if not (message.text.startswith("Failed to load resource") and "/v1/" in message.location["url"]):
            trouble.append(message.text)

    context.on("console", on_console)
    context.on("weberror", lambda error: trouble.append(error.error))
    context.on(
        "dialog", lambda dialog: dialog.accept() if dialog.type == "confirm" else trouble.append(dialog)
    )
    context.on("request", lambda request: urls.append(request.url))
    yield context.new_page()
    context.close()
    assert not trouble
    assert len({urlsplit(url).netloc for url in urls if url.startswith("http")}) == 1


@pytest.fixture
def server(tmp_path, problems):
    with ThreadServer(tmp_path, problems) as started:
        yield started
