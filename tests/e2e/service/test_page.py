import shutil
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright
from support.judging import lacking
from support.servers import ENDLESS, Server
from support.tensara_files import CURRENT

MARKUP = "<img src=x onerror=alert(1)></pre><b>bold</b>"
EXAMPLE = Path(__file__).resolve().parents[3] / "examples/rms_norm"
BROKEN_C = f'void solution() {{\n#error "{MARKUP}"\n}}'


@pytest.fixture
def page():
    browser_path = shutil.which("chromium") or lacking("Chromium")
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=browser_path).new_page()
        expect.set_options(timeout=120_000)
        trouble, page.requests_made = [], []
        page.on("pageerror", lambda error: trouble.append(error))
        page.on("dialog", lambda dialog: trouble.append(dialog))
        page.on("console", lambda message: "401" in message.text or trouble.append(message.text))
        page.on("request", lambda request: page.requests_made.append(request.url))
        yield page
    assert not trouble


def judge(page, name, text, outcome):
    page.get_by_label("Name").fill(name)
    page.get_by_label("Kernel").fill(text)
    page.get_by_role("button", name="Judge").click()
    expect(page.locator("#verdict h2")).to_have_text(outcome + name)


def test_the_bundled_examples_are_judged_ranked_and_shown_as_text(page, tmp_path):
    with Server(tmp_path) as server:
        server.api().post("/v1/problems", json={"name": "leaky", "text": f"{CURRENT}# {MARKUP}"})
        page.goto(server.url)
        expect(page.locator("#reference")).to_have_text((EXAMPLE / "problem.py").read_text())
        for name in ("swiglu", "softmax", "rms_norm"):
            page.get_by_label("Problem").select_option(name)
            expect(page).to_have_url(f"{server.url}/#{name}")
            judge(page, name, page.get_by_label("Kernel").input_value(), "accepted")
        expect(page.locator("#stages")).to_contain_text("Checking other values")
        assert page.locator("svg circle.candidate").count() == page.locator("svg circle.baseline").count() > 0

        starter = page.get_by_label("Kernel").input_value()
        judge(page, MARKUP, f"print({MARKUP!r})\n{starter}", "accepted")
        expect(page.locator("#leaderboard tbody tr")).to_have_count(2)
        for part in ("#leaderboard", "#submissions", "#verdict pre"):
            expect(page.locator(part)).to_contain_text(MARKUP)

        judge(page, "careless", starter.replace("1e-6", "0"), "wrong answer")
        expect(page.locator("#verdict table").first).to_contain_text("Expected")

        page.get_by_label("Problem").select_option("leaky")
        expect(page.locator("#reference")).to_contain_text(MARKUP)
        judge(page, "broken.c", BROKEN_C, "compile error")
        expect(page.locator("#verdict pre").first).to_contain_text(f'#error "{MARKUP}"')
        assert page.locator("img, b").count() == 0

        page.get_by_role("link", name="API").click()
        expect(page.locator("body")).to_contain_text("POST /checker-{gpu}")
    assert all(url.startswith(server.url) for url in page.requests_made)


def test_it_asks_for_a_key_and_can_cancel(page, server):
    page.goto(server.url)
    for key in ("wrong", server.keys["cy"]):
        page.get_by_label("API key").fill(key)
        page.get_by_role("button", name="Use it").click()
        expect(page.locator("body")).to_contain_text("not valid" if key == "wrong" else "for cy")
    expect(page.locator("#reference")).to_contain_text("class Model")
    judge(page, "endless", ENDLESS, "running")
    page.get_by_role("button", name="Cancel").click()
    expect(page.locator("#verdict h2")).to_have_text("cancelledendless")
