import importlib.util
import shutil
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from support.judging import lacking
from support.servers import ENDLESS, ThreadServer
from support.tensara_files import CURRENT

from assay.batch.machines import open_scheduler
from assay.judging.options import Options

pytestmark = pytest.mark.slow

MARKUP = "<img src=x onerror=alert(1)></pre><b>bold</b>"
EXAMPLE = Path(__file__).resolve().parents[3] / "examples/rms_norm"
BROKEN_C = f'void solution() {{\n#error "{MARKUP}"\n}}'


@pytest.fixture(scope="module")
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
    page, trouble, urls = browser.new_page(), [], []
    page.set_default_timeout(120_000)
    page.on("pageerror", lambda error: trouble.append(error))
    page.on("dialog", lambda dialog: trouble.append(dialog))
    page.on("console", lambda message: "401" in message.text or trouble.append(message.text))
    page.on("request", lambda request: urls.append(request.url))
    yield page
    page.close()
    assert not trouble
    assert len({urlsplit(url).netloc for url in urls if not url.startswith("data:")}) == 1


@pytest.fixture
def server(tmp_path, problems):
    with ThreadServer(tmp_path, problems) as started:
        yield started


def expect(target):
    from playwright import sync_api

    sync_api.expect.set_options(timeout=120_000)
    return sync_api.expect(target)


def sign_in(page, key):
    page.get_by_label("API key").fill(key)
    page.get_by_role("button", name="Use it").click()


def judge(page, name, text, outcome):
    page.get_by_label("Name").fill(name)
    page.get_by_label("Kernel").fill(text)
    page.get_by_role("button", name="Judge").click()
    expect(page.locator("#verdict h2")).to_have_text(outcome + name)


def test_the_bundled_examples_are_judged_ranked_and_shown_as_text(page, tmp_path):
    small = Options.of(target="cpu", constants={"rows": 8}, time_budget=0)
    with ThreadServer(tmp_path, keys={}, scheduler=open_scheduler("cpu", 1), options=small) as server:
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


def test_it_asks_for_a_key_and_can_cancel(page, server):
    page.goto(server.url)
    for key, shown in (("wrong", "not valid"), (server.keys["cy"], "for cy")):
        sign_in(page, key)
        expect(page.locator("body")).to_contain_text(shown)
    expect(page.locator("#reference")).to_contain_text("class Model")
    judge(page, "endless", ENDLESS, "queued")
    server.scheduler.next().handle.progress("Loading")
    expect(page.locator("#verdict h2")).to_have_text("runningendless")
    page.get_by_role("button", name="Cancel").click()
    expect(page.locator("#verdict h2")).to_have_text("cancelledendless")


def test_a_file_is_read_in_its_encoding_and_a_bad_byte_is_pointed_out(page, server):
    page.goto(server.url)
    sign_in(page, server.keys["cy"])
    expect(page.locator("#reference")).to_contain_text("class Model")
    text = "x = 1\n# café\n"
    for name, content, expected in [
        ("bad-byte", text.encode() + b"# \xff\n", text + "# \ufffd\n"),
        ("utf-8", text.encode(), text),
        ("utf-8-mark", text.encode("utf-8-sig"), text),
        ("utf-16-le", f"\ufeff{text}".encode("utf-16-le"), text),
        ("utf-16-be", f"\ufeff{text}".encode("utf-16-be"), text),
        ("windows-1252", text.encode("cp1252"), text.replace("é", "\ufffd")),
    ]:
        page.get_by_label("open a file").set_input_files(
            {"name": name, "mimeType": "text/plain", "buffer": content}
        )
        expect(page.get_by_label("Name")).to_have_value(name)
        assert page.get_by_label("Kernel").input_value() == expected
        assert page.locator("#file-warning").is_visible() == (expected != text)
    expect(page.locator("#file-warning")).to_contain_text("not UTF-8, first on line 2")


def test_the_api_viewer_shows_the_routes_and_can_call_them(page, server):
    page.goto(server.url)
    page.get_by_role("link", name="API").click()
    expect(page.locator("#viewer")).to_contain_text("/checker-{gpu}")
    page.locator("#operations-Server-health button").first.click()
    page.get_by_role("button", name="Try it out").click()
    page.get_by_role("button", name="Execute").click()
    expect(page.locator(".live-responses-table")).to_contain_text('"status": "ok"')
    page.locator("#operations-Submissions-submit button").first.click()
    expect(page.locator("#operations-Submissions-submit")).to_contain_text("problem_text")
