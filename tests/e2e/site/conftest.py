from urllib.parse import urlsplit

import pytest
from support.browser import browser, view
from support.servers import ThreadServer
from support.service_fixtures import problems, root
from support.site import faults_of_layout

__all__ = ["browser", "problems", "root", "view"]


@pytest.fixture
def page(browser, view):
    """Fails on a script's error, a breach of the policy, a request to another host, or a broken layout."""
    context = browser.new_context(**view, locale="en-GB", timezone_id="Europe/Berlin")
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
    trouble += [fault for page in context.pages for fault in faults_of_layout(page)]
    context.close()
    assert not trouble
    assert len({urlsplit(url).netloc for url in urls if url.startswith("http")}) == 1


@pytest.fixture
def server(tmp_path, problems):
    with ThreadServer(tmp_path, problems) as started:
        yield started
