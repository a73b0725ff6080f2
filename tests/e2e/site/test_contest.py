import csv

import pytest
from support.judging import RELU
from support.servers import ThreadServer
from support.site import button, editor, enter, expect, judged, link, look_again, timed, verdict, write
from support.trace_files import write_problem

from assay.judging.options import Options

pytestmark = pytest.mark.slow


def test_the_history_has_pages_and_filters_in_its_address(page, server):
    judged(server, "ada", status="wrong_answer", name="wrong.py", problem="scaled")
    server.api("cy").submit(*({"name": f"try-{number}", "text": "pass"} for number in range(26)))
    enter(page, server, "root", "/submissions")
    names = page.locator("td.main")
    expect(names).to_have_count(25)
    link(page, "Older →").click()
    expect(names).to_have_text(["try-0", "wrong.py"])

    for title, choice in (("Outcome", "wrong answer"), ("Entrant", "ada"), ("Problem", "scaled")):
        page.get_by_role("combobox", name=title).select_option(label=choice)
        page.reload()
        expect(names).to_have_text(["wrong.py"])
        page.go_back()
        expect(names).to_have_count(2)
    page.get_by_role("combobox", name="Outcome").select_option("unfinished")
    expect(page.get_by_role("button", name="Cancel")).to_have_count(25)


def test_a_board_updates_and_links_what_the_reader_may_open(page, server):
    own = judged(server, "cy", **timed(2))
    enter(page, server, "cy", "/problems/relu/leaderboard")
    link(page, "cy").focus()
    theirs = judged(server, "ada", **timed(3))
    expect(page.locator("td.main")).to_have_text(["ada", "cy"])
    expect(page.locator("tbody a")).to_be_focused()
    page.keyboard.press("Enter")
    expect(page).to_have_url(f"{server.url}/submissions/{own}")

    for path, title in ((f"/submissions/{theirs}", "Not found"), ("/organiser", "Not allowed")):
        page.goto(server.url + path)
        expect(page.locator("h1")).to_have_text(title)


def test_a_board_under_the_source_rules_shows_who_was_accepted(page, tmp_path, problems):
    with ThreadServer(tmp_path, problems, options=Options.of(rules="source")) as server:
        judged(server, "cy", rules="source", **timed(2))
        enter(page, server, "cy", "/problems/relu/leaderboard")
        expect(page.locator("td.main")).to_have_text(["cy"])
        expect(page.locator("main")).not_to_contain_text("no entries")


def test_an_organiser_runs_a_contest_from_its_problem_to_its_export(page, server, root):
    enter(page, server, "root", "/organiser")
    link(page, "Add a problem").click()
    page.get_by_label("Name").fill("added")
    page.get_by_label("Statement").fill("Be **quick**.")
    write(page, RELU + "def (", "Problem")
    button(page, "Check and add").click()
    expect(page.locator("form .note.bad")).to_be_visible()
    page.reload()
    write(page, RELU, "Problem")
    button(page, "Check and add").click()

    page.get_by_label("Deadline").fill("2099-01-01T12:00")
    page.get_by_label("Quota").fill("5")
    button(page, "Save the rules").click()
    expect(page.locator("main")).to_contain_text("The rules are saved")
    problem = root.get("/v1/problems/added").json()
    assert (problem["deadline"][:16], problem["quota"], problem["statement"]) == (
        "2099-01-01T11:00",
        5,
        "Be **quick**.",
    )
    write(page, f"{RELU}# hidden", "Hidden version")
    button(page, "Check and save").click()
    expect(button(page, "Remove them")).to_be_visible()
    page.get_by_label("Statement").fill("Be right.")
    page.get_by_text("The problem and the starter").click()
    write(page, "pass", "Starter")
    button(page, "Save the problem").click()
    expect(page.locator("main")).to_contain_text("The problem is saved")
    problem = root.get("/v1/problems/added").json()
    assert (problem["statement"], problem["starter"], problem["quota"]) == ("Be right.", "pass", 5)

    judged(server, "cy", "entry_of_cy", problem="added", **timed(2))
    button(page, "Judge the final entries").click()
    expect(page.locator(".note.bad")).to_be_visible()
    button(page, "Close now").click()
    expect(page.locator(".facts .badge")).to_have_text("closed")
    button(page, "Judge the final entries").click()
    expect(page.locator("main")).to_contain_text("Queued 1 submission")
    final = server.scheduler.next()
    assert "# hidden" in final.job.problem.source.text
    final.finish(**timed(1.5))

    with page.expect_download() as download:
        button(page, "CSV").click()
    with download.value.path().open(encoding="utf-8-sig") as file:
        assert any("entry_of_cy" in row for row in csv.reader(file))
    link(page, "Leaderboard").click()
    expect(page.locator("tbody")).to_contain_text("1.5x")
    link(page, "Standings").click()
    link(page, "100.0").click()
    expect(editor(page, "Source")).to_have_text("entry_of_cy")
    contestants = page.context.new_page()
    enter(contestants, server, "cy", page.url.removeprefix(server.url))
    expect(verdict(contestants)).to_contain_text("judged on hidden workloads")

    link(page, "Organiser").click()
    link(page, "added").click()
    button(page, "Remove the problem").click()
    expect(page.locator("table").first.locator("td.main")).to_have_text(["relu", "scaled"])
    page.get_by_label("Quota").fill("7")
    button(page, "Save the rules").click()
    expect(page.get_by_role("cell", name="7 in all")).to_have_count(2)
    page.reload()
    button(page, "Close now").click()
    expect(page.get_by_role("row").filter(has_text="closed").filter(has_text="7 in all")).to_have_count(2)


def test_entries_of_an_earlier_version_stay_visible_and_can_be_judged_again(page, tmp_path, problems):
    with ThreadServer(tmp_path, problems) as earlier:
        judged(earlier, "cy", **timed(2))
    with ThreadServer(tmp_path, problems, keys={}, options=Options.of(allow=["tf32"])) as server:
        server.keys = earlier.keys
        enter(page, server, "root", "/problems/relu/leaderboard")
        page.get_by_role("link", name="Earlier").click()
        expect(page.locator("tbody")).to_contain_text("2x")
        link(page, "Settings").click()
        button(page, "Judge the best earlier entries").click()
        link(page, "Leaderboard").click()
        server.scheduler.next().finish(**timed(3))
        look_again(page)
        expect(page.locator("tbody")).to_contain_text("3x")


def test_settings_show_a_broken_hidden_version_and_where_one_of_several_files_goes(page, tmp_path):
    for name, text in (("relu", RELU), ("relu/hidden", RELU + "def (")):
        (tmp_path / "listed" / name).mkdir(parents=True)
        (tmp_path / "listed" / name / "problem.py").write_text(text)
    write_problem(tmp_path / "listed/scaled")
    with ThreadServer(tmp_path, tmp_path / "listed") as server:
        enter(page, server, "root", "/organiser/problems/relu")
        expect(page.locator(".note.bad")).to_contain_text("SyntaxError")
        page.goto(f"{server.url}/organiser/problems/scaled")
        expect(page.locator("main")).to_contain_text("into hidden/ in its folder")


def test_the_api_viewer_shows_the_routes_and_can_call_them(page, server):
    page.goto(f"{server.url}/problems/relu")
    link(page, "API").click()
    expect(page.locator("#viewer")).to_contain_text("/checker-{gpu}")
    expect(page.locator("#viewer")).to_contain_text(f"SERVER={server.url}")
    page.locator("#operations-Server-health button").first.click()
    page.get_by_role("button", name="Try it out").click()
    page.get_by_role("button", name="Execute").click()
    expect(page.locator(".live-responses-table")).to_contain_text('"status": "ok"')
    page.locator("#operations-Submissions-submit button").first.click()
    expect(page.locator("#operations-Submissions-submit")).to_contain_text("problem_text")
