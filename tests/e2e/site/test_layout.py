import pytest
from support.site import button, enter, expect, faults_of_layout, judged, timed, verdict

pytestmark = pytest.mark.slow

BRIGHTNESS = """() => ["color", "backgroundColor"]
    .map((part) => getComputedStyle(document.body)[part].match(/\\d+/g))
    .map((channels) => channels.reduce((sum, each) => sum + each / 765, 0))"""


def test_every_page_loads_at_its_address_and_fits_in_light_and_dark(page, server):
    accepted = judged(server, "cy", name="a_long_name_" * 12, **timed(2))
    failed = judged(server, "ada", "x = 1 " * 99, "compile_error", reason="word" * 99, detail="word " * 99)
    server.api("cy").submit("pass")
    enter(page, server, "root")
    for path, title in {
        "/": "Problems",
        f"/problems/relu?submission={failed}": "relu",
        "/problems/relu/leaderboard": "relu",
        "/submissions": "Submissions",
        f"/submissions/{accepted}": "a_long_name_" * 12,
        "/standings": "Standings",
        "/organiser": "Organiser",
        "/organiser/new": "Add a problem",
        "/organiser/problems/relu": "relu",
    }.items():
        page.goto(server.url + path)
        expect(page).to_have_title(f"{title} · Assay")
        for scheme, sign in (("light", 1), ("dark", -1)):
            page.emulate_media(color_scheme=scheme)
            text, background = page.evaluate(BRIGHTNESS)
            assert sign * (background - text) > 0.7
            assert faults_of_layout(page) == [], path


def test_a_verdict_opens_in_view(page, server):
    enter(page, server, "cy", "/problems/scaled")
    button(page, "Judge").evaluate("(button) => button.scrollIntoView({ block: 'end' })")
    button(page, "Judge").click()
    expect(verdict(page).get_by_role("status")).to_be_in_viewport()
    server.scheduler.next().finish(**timed(2))
    expect(verdict(page).locator(".headline")).to_be_in_viewport(ratio=1)
    page.goto(f"{page.url}&shared")
    expect(verdict(page).locator(".headline")).to_be_in_viewport(ratio=1)

    page.locator(".recent tbody a").click()
    expect(page.locator("h1")).not_to_have_text("scaled")
    expect(verdict(page).locator(".headline")).to_be_in_viewport(ratio=1)
