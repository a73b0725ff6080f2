"""Chromium, for the tests of pages."""

import importlib.util
import shutil

import pytest

from support.judging import lacking


@pytest.fixture(scope="module")  # while Playwright runs, no other test can start an event loop
def browser():
    path = shutil.which("chromium") or lacking("Chromium")
    if not importlib.util.find_spec("playwright"):
        lacking("playwright")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=["--disable-gpu"])
