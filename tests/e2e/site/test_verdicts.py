import pytest
from support.servers import ThreadServer
from support.site import (
    MARKUP,
    button,
    enter,
    expect,
    judge,
    judged,
    link,
    marked_lines,
    timed,
    verdict,
    write,
)

from assay.batch.machines import open_scheduler
from assay.judging.options import Options
from assay.timing.wording import is_too_noisy
from assay.verdict import Speedup

pytestmark = pytest.mark.slow

STATEMENT = rf"""# Task

{MARKUP} [x](javascript:alert(1)) ![x](/x.png) $a_i^2$

| Aligned |
|--------:|

$$\boxed{{\frac12}}$$
"""


def test_real_verdicts_are_ranked_and_mark_their_lines(page, tmp_path):
    small = Options.of(target="cpu", constants={"rows": 8}, time_budget=0, timeout=5)
    with ThreadServer(tmp_path, keys={}, scheduler=open_scheduler("cpu", 1), options=small) as server:
        page.goto(f"{server.url}/#swiglu")
        expect(page).to_have_url(f"{server.url}/problems/swiglu")
        button(page, "Judge").click()
        expect(verdict(page)).to_contain_text("accepted")
        assert page.locator(".candidate circle").count() == page.locator(".baseline circle").count() > 0
        expect(verdict(page)).not_to_contain_text("--time-budget")

        for line, status in [
            ("return (x))", "compile error"),
            ("return x.chunk(2, 7)", "runtime error"),
            ("while True: pass", "timeout"),
        ]:
            judge(page, f"def kernel(x):\n    x = x + 1\n    {line}\n")
            expect(verdict(page)).to_contain_text(status)
            expect(marked_lines(page)).to_have_text([line])
        expect(verdict(page).get_by_text("line 3 in kernel")).to_be_visible()

        # The lines are those of the text that was sent, and not of a later one.
        write(page, "1\n2\n3\n")
        page.reload()
        expect(verdict(page)).to_contain_text("timeout")
        expect(marked_lines(page)).to_have_count(0)
        button(page, "Go to line 3").click()
        expect(marked_lines(page)).to_have_text(["while True: pass"])

        link(page, "Standings").click()
        expect(page.locator("tbody tr")).to_have_count(1)


def test_the_dots_and_the_legend_both_leave_out_the_overhead(page, server):
    enter(page, server, "cy", f"/submissions/{judged(server, 'cy', **timed(2))}")
    for side, time in (("candidate", "60 µs"), ("baseline", "120 µs")):
        expect(page.locator(f".legend .{side}")).to_contain_text(time)
        expect(page.locator(f".{side} circle")).to_have_text([time] * 5)


def test_a_noisy_interval_is_no_figure_anywhere_just_as_in_the_terminal(page, server):
    submission = judged(server, "cy", **timed(1.37, margin=2))
    enter(page, server, "cy", f"/submissions/{submission}")
    expect(verdict(page)).to_contain_text("Too noisy to tell")
    for path in ("/submissions", "/problems/relu/leaderboard", "/standings"):
        assert "1.37" not in page.locator("main").inner_text()
        page.goto(server.url + path)
        expect(page.locator("tbody")).to_contain_text("too noisy")

    ends = (0.5, 0.9, 0.91, 1, 1.1, 1.11, 2)
    speedups = [
        Speedup(value=low, low=low, high=high, clock="call") for low in ends for high in ends if low <= high
    ]
    script = "async (all) => all.map((await import('/static/lib/wording.js')).isTooNoisy)"
    assert page.evaluate(script, [each.model_dump() for each in speedups]) == list(
        map(is_too_noisy, speedups)
    )


def test_what_users_write_stays_text(page, server, root):
    problem = {"name": "added", "text": f"{root.get('/v1/problems/relu').json()['text']}# {MARKUP}"}
    root.post("/v1/problems", json={**problem, "statement": STATEMENT}).raise_for_status()
    texts = dict.fromkeys(("reason", "detail", "log"), MARKUP)
    submission = judged(server, "cy", MARKUP, "runtime_error", name=MARKUP, problem="added", **texts)

    enter(page, server, "cy", f"/problems/added?submission={submission}")
    expect(page.locator(".statement math")).to_have_count(2)
    for part in (".statement", ".verdict", ".recent", ".viewer"):
        expect(page.locator(part).first).to_contain_text(MARKUP)
    assert page.locator("img:not(.cm-widgetBuffer), b, [href^=javascript]").count() == 0
