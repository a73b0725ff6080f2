"""Chromium, for the tests of pages."""

import importlib.util
import shutil

import pytest

from support.judging import lacking

VIEWS = {
    "desktop-light": {"viewport": {"width": 1280, "height": 800}, "color_scheme": "light"},
    "phone-dark": {"viewport": {"width": 360, "height": 700}, "color_scheme": "dark", "has_touch": True},
}


@pytest.fixture(scope="module")  # while Playwright runs, no other test can start an event loop
def browser():
    # The shell opens a page in a third of the whole browser's time.
    path = shutil.which("chromium-headless-shell") or shutil.which("chromium") or lacking("Chromium")
    if not importlib.util.find_spec("playwright"):
        lacking("playwright")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=["--disable-gpu"])


@pytest.fixture(params=VIEWS)
def view(request):
    return VIEWS[request.param]
