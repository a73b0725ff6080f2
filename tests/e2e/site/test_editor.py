import re

import pytest
from support.servers import ThreadServer
from support.site import button, editor, enter, expect, judge, judged, lines_of, link, sign_in, verdict, write
from support.tensara_files import CURRENT

pytestmark = pytest.mark.slow

STARTER = "def run(x, scale): ..."


def test_a_draft_survives_reload_and_back_and_belongs_to_one_problem(page, server):
    enter(page, server, "cy", "/problems/scaled")
    expect(editor(page)).to_have_text(STARTER)
    write(page, "import torch")
    expect(editor(page).locator(".tok-keyword")).to_have_text("import")
    page.reload()
    expect(editor(page)).to_have_text("import torch")

    link(page, "Problems").click()
    link(page, "relu").click()
    for text in ("#include <cstddef>", 'import torch\nSOURCE = """\n#include <cmath>\n"""'):
        write(page, text)
        expect(editor(page).locator(".tok-meta")).to_have_text(re.findall("#include.*", text))
    page.go_back()
    page.go_back()
    expect(editor(page)).to_have_text("import torch")

    button(page, "Reset").click()
    expect(editor(page)).to_have_text(STARTER)
    button(page, "Undo").click()
    expect(editor(page)).to_have_text("import torch")


def test_nothing_of_one_user_is_left_for_the_next(page, server):
    enter(page, server, "cy", "/problems/scaled")
    judge(page, "secret_of_cy = 1")
    server.scheduler.next().finish("runtime_error", reason="secret_of_cy failed")
    expect(verdict(page)).to_contain_text("secret_of_cy")

    button(page, "Sign out").click()
    for key, shown in (("wrong", "not valid"), (server.keys["ada"], STARTER)):
        sign_in(page, key)
        expect(page.locator("main")).to_contain_text(shown)
        assert "secret_of_cy" not in page.content()

    button(page, "Sign out").click()
    sign_in(page, server.keys["cy"])
    expect(editor(page)).to_have_text("secret_of_cy = 1")


def test_tabs_share_a_remembered_key_and_a_draft(page, server):
    page.goto(f"{server.url}/problems/scaled")
    page.get_by_label("Stay signed in").check()
    sign_in(page, server.keys["cy"])
    write(page, "first")
    other = page.context.new_page()
    other.goto(page.url)
    expect(editor(other)).to_have_text("first")
    write(other, "second")
    expect(editor(page)).to_have_text("second")
    button(other, "Sign out").click()
    expect(page.get_by_label("API key")).to_be_visible()


def test_a_file_is_read_in_its_encoding_each_time_it_is_chosen(page, server, tmp_path):
    enter(page, server, "cy", "/problems/relu")
    file, status = tmp_path / "mine.py", page.locator("form [role=status]")

    def choose(content):
        file.write_bytes(content)
        with page.expect_file_chooser() as chooser:
            button(page, "Open a file").click()
        chooser.value.set_files(file)

    for encoding in ("utf-8", "utf-8-sig", "utf-16-le", "utf-16-be", "cp1252"):
        mark = "\ufeff" if "16" in encoding else ""
        choose(f"{mark}# {encoding}\r\n# café".encode(encoding))
        expect(lines_of(page)).to_have_text(
            [f"# {encoding}", "# caf\ufffd" if encoding == "cp1252" else "# café"]
        )
        assert ("not UTF-8, first on line 2" in status.inner_text()) == (encoding == "cp1252")
    expect(page.get_by_label("Name")).to_have_value("mine.py")

    for content, refusal in ((b"\x7fELF\0\0", "is not text"), (b"#" * ((1 << 20) + 1), "larger than 1 MiB")):
        choose(content)
        expect(status).to_contain_text(refusal)
        expect(lines_of(page).first).to_have_text("# cp1252")


def test_a_submission_can_be_downloaded_and_edited_again_without_losing_the_draft(page, server):
    submission = judged(server, "cy", "x = 'é'\n", name="old.py", problem="scaled")
    enter(page, server, "cy", "/problems/scaled")
    write(page, "draft")
    link(page, "old.py").click()
    expect(page).to_have_url(f"{server.url}/submissions/{submission}")
    expect(editor(page, "Source")).to_have_text("x = 'é'")
    with page.expect_download() as download:
        button(page, "Download").click()
    assert (download.value.suggested_filename, download.value.path().read_text()) == ("old.py", "x = 'é'\n")

    link(page, "Edit again").click()
    expect(editor(page)).to_have_text("x = 'é'")
    button(page, "Undo").click()
    page.reload()
    expect(editor(page)).to_have_text("draft")


def test_the_signature_is_the_starter_and_the_text_decides_the_language(page, server, root):
    def language_of(text):
        judge(page, text)
        (scheduled := server.scheduler.next()).finish()
        expect(verdict(page)).to_contain_text("accepted")
        return scheduled.job.candidate.language

    root.post("/v1/problems", json={"name": "leaky", "text": CURRENT}).raise_for_status()
    enter(page, server, "cy", "/problems/leaky")
    expect(editor(page)).to_contain_text('extern "C" void solution(')
    assert language_of("def solution(x, slope, y, shape): ...") == "python"
    assert language_of("void solution() {}") == "c++"
    page.get_by_label("Name").fill("try 2")
    assert language_of("void solution() { }") == "c++"

    script = "async (text) => (await import('/static/parts/languages.js')).fittingFile('candidate.c', text)"
    assert [page.evaluate(script, text) for text in ("axpy:\n ret", "void f() {}")] == [
        "candidate.s",
        "candidate.c",
    ]


def test_without_keys_the_entrant_outlasts_a_file_and_a_change_of_problem(page, tmp_path, problems):
    with ThreadServer(tmp_path, problems, keys={}) as server:
        page.goto(f"{server.url}/problems/relu")
        page.get_by_label("Entrant").fill("carol")
        with page.expect_file_chooser() as chooser:
            button(page, "Open a file").click()
        chooser.value.set_files({"name": "fast.py", "mimeType": "text/plain", "buffer": b"pass"})
        expect(editor(page)).to_have_text("pass")
        button(page, "Judge").click()
        assert server.scheduler.next().job.candidate.name == "fast.py"
        assert [each["entrant"] for each in server.api().get("/v1/entrants").json()["entrants"]] == ["carol"]
        page.goto(f"{server.url}/problems/scaled")
        expect(page.get_by_label("Entrant")).to_have_value("carol")


def test_the_keyboard_alone_indents_judges_and_leaves_the_editor(page, server):
    enter(page, server, "cy", "/problems/relu")
    write(page, "pass")
    for key in ("Tab", "Control+Enter"):
        page.keyboard.press(key)
    expect(verdict(page)).to_be_visible()
    assert server.scheduler.next().job.candidate.text == "    pass"
    for key in ("Escape", "Tab"):
        page.keyboard.press(key)
    expect(button(page, "Judge")).to_be_focused()
