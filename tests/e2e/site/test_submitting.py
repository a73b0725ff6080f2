from contextlib import closing

import pytest
from support.site import button, editor, enter, expect, judge, link, look_again, verdict, write

from assay.service.database import Database
from assay.service.keys import Keys

pytestmark = pytest.mark.slow


def entered(root):
    return [each["problem"] for each in root.get("/v1/submissions").json()["submissions"]]


def test_a_repeated_press_enters_one_submission_until_it_has_its_verdict(page, server, root):
    enter(page, server, "cy", "/problems/scaled")
    button(page, "Judge").dblclick()
    expect(verdict(page)).to_be_visible()
    button(page, "Judge").click()
    link(page, "Leaderboard").click()
    link(page, "Solve").click()
    button(page, "Judge").click()
    expect(verdict(page)).to_be_visible()
    server.scheduler.next().finish()
    expect(verdict(page)).to_contain_text("accepted")
    assert entered(root) == ["scaled"]

    button(page, "Judge").click()
    expect(page.locator(".recent tbody tr")).to_have_count(2)


def test_a_lost_answer_is_asked_for_again_and_enters_nothing_more(page, server, root):
    def lose_answer(route):
        route.fetch()
        route.abort()

    enter(page, server, "cy", "/problems/scaled")
    page.route("**/v1/submissions", lose_answer, times=1)
    judge(page, "first")
    expect(verdict(page)).to_be_visible()
    assert len(entered(root)) == 1

    page.route("**/v1/submissions", lose_answer)
    judge(page, "second")
    expect(page.locator("form")).to_contain_text("may or may not have been entered")
    page.unroute("**/v1/submissions")
    page.goto(f"{server.url}/problems/scaled")
    button(page, "Judge").click()
    expect(verdict(page)).to_be_visible()
    assert len(entered(root)) == 2


def test_a_failed_or_late_answer_never_leaves_another_problem_to_submit_to(page, server, root):
    enter(page, server, "cy", "/problems/scaled")
    page.route("**/v1/problems/relu", lambda route: route.abort(), times=1)
    link(page, "Problems").click()
    link(page, "relu").click()
    expect(page.locator("main")).to_contain_text("The server does not answer")
    expect(button(page, "Judge")).to_have_count(0)

    held = []
    page.route("**/v1/problems/relu", lambda route: held.append(route))
    page.go_back()
    with page.expect_request("**/v1/problems/relu"):
        link(page, "relu").click()
    page.go_back()
    link(page, "scaled").click()
    write(page, "mine")
    held[0].continue_()
    button(page, "Judge").click()
    expect(verdict(page)).to_be_visible()
    assert entered(root) == ["scaled"]


def test_each_unfinished_submission_has_its_own_cancel(page, server):
    enter(page, server, "cy", "/problems/scaled")
    for name in ("first", "second"):
        page.get_by_label("Name").fill(name)
        button(page, "Judge").click()
        expect(verdict(page)).to_contain_text(name)
        server.scheduler.next().handle.progress(f"Loading the {name}")
    page.reload()
    expect(verdict(page)).to_contain_text("Loading the second")

    button(page, "Cancel first").click()
    expect(page.locator(".recent td.outcome")).to_have_text(["running", "cancelled"])
    button(verdict(page), "Cancel second").click()
    expect(verdict(page)).to_contain_text("cancelled")


def test_the_quota_and_the_deadline_are_shown_and_a_refusal_keeps_the_draft(page, server, root):
    root.put(
        "/v1/problems/scaled/rules", json={"deadline": "2099-01-01T11:00:00Z", "quota": 1}
    ).raise_for_status()
    enter(page, server, "cy", "/problems/scaled")
    expect(page.locator("main")).to_contain_text("1 Jan 2099, 12:00 CET")
    expect(page.locator("main")).to_contain_text("1 left of 1 in all")
    judge(page, "first")
    expect(page.locator("main")).to_contain_text("0 left of 1 in all")
    judge(page, "second")
    expect(page.locator("form .note.bad")).to_be_visible()
    expect(editor(page)).to_have_text("second")
    assert len(entered(root)) == 1


def test_a_page_says_when_it_has_lost_the_server_and_empties_when_its_key_is_revoked(page, server):
    enter(page, server, "cy", "/problems/scaled")
    write(page, "secret_of_cy")
    page.context.set_offline(True)
    look_again(page)
    expect(page.locator("#offline")).to_contain_text("keeps trying")
    page.context.set_offline(False)
    look_again(page)
    expect(page.locator("#offline")).to_be_empty()

    with closing(Database(server.data)) as database:
        Keys(database).revoke("cy")
    look_again(page)
    expect(page.get_by_label("API key")).to_be_visible()
    assert "secret_of_cy" not in page.content()
